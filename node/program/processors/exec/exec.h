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
    uint64_t retries;
    struct named_queue failure; /* Only `flowring run` has none, and then the first failure is final. */

    /* Without `from`, it runs on the primary, and keeps its schedule and its cursor in cluster state. */
    uint64_t every_ns; /* 0 for one that runs for as long as it likes. */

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

/* With `from`, and without. */
void exec_consume(struct processor *processor, const struct exec_config *config);
void exec_produce(struct processor *processor, const struct exec_config *config);
