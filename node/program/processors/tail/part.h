/* One file of a log: the live one, or one that rotation has set aside. A false result leaves errno set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* How far a file has been delivered. It names the file by content, since names and inodes change. */
struct mark {
    uint64_t offset;
    uint64_t fingerprint; /* Of the bytes before `offset`. */
    uint64_t inode;       /* Only decides between files of the same content. */
    bool is_live;
};

struct log_part {
    char *name;
    int fd; /* -1 unless it is in use or may still grow. */
    dev_t device;
    ino_t inode;
    uint64_t size;
    uint64_t modified_ns;
    bool is_live;
    bool was_live;    /* It was rotated while open here, so its writer may not have let go of it. */
    bool is_stray;    /* It is open, but has moved out of sight. */
    bool is_unlinked; /* A stray that has no name at all. */
    bool is_ignored;  /* Compressed, unreadable, or a copy of the live file. */

    struct mark mark;
    uint64_t searched; /* There is no LF between the mark and here. */
    uint64_t grown_ns; /* When it was last seen to change, by the monotonic clock. */
};

/* Oldest first, and the live one last. */
struct parts {
    struct log_part *items;
    size_t count;
    size_t capacity;
};

/* Adds a closed part. Pointers to the others do not outlast this. */
struct log_part *parts_add(struct parts *parts, const char *name, const struct stat *status);
void parts_free(struct parts *parts);

/* NULL while the live file is missing. */
struct log_part *parts_live(const struct parts *parts);

/* Opens a plain file to read it. Anything else gives EISDIR or ESPIPE. */
int open_plain_file(const char *name, struct stat *status);

/* Opens it unless it is open. ESTALE means that its name now leads to another file. */
bool part_open(struct log_part *part);

bool part_is(const struct log_part *part, const struct stat *status);

/* The rest need it open. */

/* Takes note of its size and time. */
bool part_refresh(struct log_part *part);

/* Whether it begins with the `length` bytes of that fingerprint. False also if it cannot be read. */
bool part_begins_with(const struct log_part *part, uint64_t length, uint64_t fingerprint);

bool part_is_compressed(const struct log_part *part, bool *is_compressed);

/*
 * Finds where a run of whole lines after the mark ends: near `bytes` on, or at the mark if there are none. A
 * run that is longer than that is one line.
 */
bool part_find_line_end(struct log_part *part, uint64_t bytes, uint64_t *end);

/* Counts the NUL bytes that it begins with, up to `end`. */
bool part_measure_hole(const struct log_part *part, uint64_t end, uint64_t *size);
