/*
 * The position that release 0.1.0 stored. It had read the files of a folder whose change times were at most
 * that folder's watermark, and in an unfinished round those up to a ceiling and a last path. The first scan
 * gives each such file its row.
 */
#pragma once

#include "node/program/processors/reader/reader.h"

struct watermark_row {
    uint64_t key;
    uint64_t values[2];
};

/* In the order of their keys. */
typedef ARRAY(struct watermark_row) watermark_rows;

struct watermarks {
    bool is_present;
    uint64_t ceiling_ns;
    char last_folder[PATH_MAX];
    char last_name[NAME_MAX + 1]; /* Empty between rounds. */
    uint64_t untracked_ns;        /* The watermark of the folders that have no row. */
    watermark_rows folders;       /* Its watermark, and its birth time. */
    watermark_rows owed;          /* Of files that were read in part or not at all: a mark. */
    watermark_rows delivered;     /* Of files that were yet to be deleted: a change time, or 0. */
};

/* Returns false if it is damaged. One of another path than `root` is left absent. */
bool watermarks_decode(struct watermarks *watermarks, const char *root, struct record_reader *saved);
void watermarks_fini(struct watermarks *watermarks);

/* Whether any file of the folder may have been read. */
bool watermarks_cover(const struct watermarks *watermarks, const char *folder);

struct first_look watermarks_judge(const struct watermarks *watermarks, const struct reader *reader,
                                   int folder_fd, const char *folder, const struct sighting *file);
