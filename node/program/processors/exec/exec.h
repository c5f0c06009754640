/* The processor that runs a program of the user's. The program's own effects happen at least once. */
#pragma once

#include "node/program/processors/records/splitter.h"
#include "node/program/processors/type.h"

struct exec_config {
    const char *const *argv;
    const char *label;   /* What messages call the program. */
    uint64_t timeout_ns; /* For one run, or 0. */

    /* Each run is fed a chunk of one file's lines, or one file. */
    struct named_queue from;
    enum split input_split;

    /* Without `from`, it runs on the primary, by a schedule that is kept in cluster state. */
    uint64_t every_ns;

    /* What a run that exits with 0 has printed goes here, in the commit that settles the run. */
    struct named_queue to;
    struct record_format format;

    /*
     * Without `to`, it goes to standard output, or as a file to this function, which sets errno if it fails.
     */
    bool (*print)(void *context, int fd);
    void *print_context;
};

extern const struct processor_type EXEC_TYPE;

processor_main exec_main;
