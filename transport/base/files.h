/* Small files, read or written whole with blocking calls. Results are 0 or a negated errno. */
#pragma once

#include "transport/base/codec.h"

#include <sys/types.h>

/* Adds the content to `out`. More than `bytes_max` is -EFBIG. `mode` may be NULL. */
int file_read_whole(int directory, const char *name, size_t bytes_max, struct encoder *out, mode_t *mode);

/* The same from a descriptor, which may be a pipe. */
int file_read_rest(int fd, size_t bytes_max, struct encoder *out);

/* Unlike the others here, it returns false with errno set. */
bool write_all(int fd, struct flowring_slice bytes);

int file_fill_and_close(int fd, const struct flowring_slice *parts, size_t part_count, bool sync);

/* Makes the name of a file or directory outlast a power loss. */
int file_sync_name(const char *path);

/* Like mkdir -p. It calls `sync_name`, unless that is NULL, for each directory that it has made. */
int file_make_path(const char *path, mode_t mode, int (*sync_name)(const char *path));

/* Makes a private path, synced so that a power loss cannot take a directory from under its files. */
int file_make_directory(const char *path);
