/* The program's file operations, beside the library's. Those that return false or -1 leave errno set. */
#pragma once

#include "node/program/base/failure.h"
#include "transport/base/files.h"

#include <limits.h>

/* Reads a whole file of settings, which may be a pipe. Returns it with a NUL after it, to free(), or NULL. */
char *text_file_read(const char *path, size_t *size, struct failure *failure);

/* Copies the whole of the regular file `from`, whatever its position. */
bool copy_all(int from, int to);

/* Closes *fd if it is open, and sets it to -1. Keeps errno, so use it only where nothing is left to flush. */
void close_fd(int *fd);

/* Opens the directory, first making it and its parents if need be. With `sync` they outlast a power cut. */
int open_directory_creating(const char *path, bool sync);

/* Removes a file, or a directory and all that it holds, without following links. A missing one is fine. */
bool remove_tree(const char *path);

/*
 * Recognises the first `length` bytes of a file by a hash of their two ends, so it stays the same while the
 * file grows, and changes if the file is cut short or is another one.
 */
bool fingerprint_file(int fd, uint64_t length, uint64_t *fingerprint);

/* Drops "." and spare slashes, so that the usual spellings of one path compare equal. Touches no file. */
bool tidy_path(const char *path, char tidy[PATH_MAX]);

/* Whether both are given, and are the same once tidied. */
bool same_path(const char *first, const char *second);

struct entry_name {
    char text[NAME_MAX + 1];
};

/* Turns any bytes into the name of one directory entry: never empty, "." or "..", and without a slash. */
void safe_file_name(struct flowring_slice wanted, struct entry_name *name);
