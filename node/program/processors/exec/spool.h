/* A file without a name for a command's input or output: in memory while it is small, and then on disk. */
#pragma once

#include <flowring/flowring.h>

/* Start it as {.directory = ..., .fd = -1}. What returns false has set errno. */
struct spool {
    const char *directory;
    int fd;
    uint64_t size;
    bool is_on_disk;
};

/* Always makes a new file, with room for that many bytes: a command's child may still hold the last. */
bool spool_open(struct spool *spool, uint64_t size);

/* Adds all of the bytes or none. */
bool spool_write(struct spool *spool, struct flowring_slice bytes);

void spool_close(struct spool *spool);
