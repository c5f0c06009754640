/* The source that takes in each file that appears anywhere under a directory. */
#pragma once

#include "node/program/processors/directory/migration.h"
#include "node/program/processors/reader/selection.h"
#include "node/program/processors/tree.h"

enum after { AFTER_KEEP, AFTER_DELETE, AFTER_MOVE };

struct directory_config {
    const char *path;
    struct selection selection;
    uint64_t settle_ns; /* How long a file must have been left alone. */
    uint64_t forget_ns;
    enum after after;
    const char *move_to;
    enum links links;
    struct record_format format;
    struct named_queue to;
};

struct directory {
    struct reader reader;
    const struct directory_config *config;
    struct watermarks earlier;

    /* These last from one scan to the next. */
    struct tree tree;
    struct encoder folders; /* A record of each folder's path and change time. */
    uint64_t scan_cost_ns;
    struct {
        int fd;
        char path[PATH_MAX];
    } last_folder; /* Files are opened in the order of their folders. */
};

#define DIRECTORY_OF(pointer) CONTAINER_OF(pointer, struct directory, reader)

extern const struct processor_type DIRECTORY_TYPE;

processor_main directory_main;

/* The length of the folders in its key, with their last slash. */
static inline size_t folder_length_of(const struct sighting *seen) {
    return strlen(seen->key) - strlen(seen->filename);
}

/* Lends the folder that holds a file. Returns -1 with errno set. */
int directory_folder_of(struct directory *directory, const struct sighting *seen);

/* scan.c: shows the reader every file. */
bool directory_scan(struct directory *directory);

/* Whether a name has come or gone in any folder since the scan. It looks at no file. */
bool directory_has_changed(const struct directory *directory);

/* disposal.c: like reader_ops.dispose. */
bool directory_dispose(struct reader *reader, struct watched_file *const *files, size_t count);
