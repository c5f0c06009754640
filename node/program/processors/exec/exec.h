/* The processors that run a program of the user's. Its own effects happen at least once. */
#pragma once

#include "node/program/processors/splitter.h"

struct exec_config {
    struct flowring_queue *from;
    enum split split;
    const char *const *argv;
    const char *label;           /* What messages call the program. */
    const char *spool_directory; /* For input and output that is too large for memory. */
    uint64_t timeout_ns;         /* For one run, or 0. */

    /* Without `to`, is given the file of what each run printed, if anything. Returns false with errno set. */
    bool (*take_output)(void *host_context, int fd);

    /* What a run that exits with 0 has printed goes here, in the commit that settles the run. */
    struct flowring_queue *to;
    enum split output_split;
    struct extractor *extractor;

    uint64_t every_ns; /* From the start of one run of the source to the start of the next. */
};

/* Feeds it a chunk of one file's lines, or one file, at a time. */
processor_main exec_sink;

/* Runs it without input on the primary, by a schedule that is kept in cluster state. */
processor_main exec_source;
