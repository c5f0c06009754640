/* The source that follows growing files, record by record, through their rotations. */
#pragma once

#include "node/program/processors/reader/reader.h"
#include "node/program/processors/reader/selection.h"
#include "node/program/processors/tree.h"

struct tail_config {
    const char *path;    /* One file, or a glob. */
    const char *rotated; /* A glob for further places where rotation puts older parts, or NULL. */
    const char *const *exclude;
    bool starts_at_end;
    enum links links;
    uint64_t settle_ns;
    uint64_t forget_ns;
    struct record_format format;
    struct named_queue to;
};

/* What release 0.1.0 stored besides its marks. See migration.c. */
struct tail_legacy {
    bool is_present;
    bool had_same_rotated;
    uint64_t horizon_ns;
    uint64_t newest_ns;
};

struct tail {
    struct reader reader;
    const struct tail_config *config;
    struct tail_legacy legacy;

    /* These last for a scan. */
    bool is_glob;       /* `path` has wildcards, and no file has that very name. */
    size_t root_length; /* Of the folders that `path` names before any wildcard. */
    bool is_complete;

    int notify_fd;
    uint64_t missing_due_ns; /* When the live file's absence is worth a bulletin. */
};

extern const struct processor_type TAIL_TYPE;

processor_main tail_main;

/* listing.c: shows the reader every live file and rotated part. */
bool tail_scan(struct tail *tail);

/* Oldest first within each family, and the live file last. */
int tail_compare(const void *left, const void *right);

/* vetting.c: like reader_ops.open. It keeps to what `links` allows. */
int tail_open(struct tail *tail, const struct sighting *sighting);

/* migration.c */
bool tail_migrate(struct tail *tail, struct record_reader *earlier);
bool tail_legacy_has_passed(struct tail *tail, struct watched_file *part);
