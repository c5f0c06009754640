/* The sinks that write into a directory, exactly once. Whatever the attributes say, they stay inside it. */
#pragma once

#include "node/program/processors/processor.h"

/* Its values are stored. */
enum write_format { WRITE_LINES, WRITE_FILES, WRITE_JSONL, WRITE_PACKAGE };

enum write_task {
    WRITE_DELIVER,
    WRITE_RECOVER, /* Only undo what a crash left half done. It needs no `from`, and creates nothing. */
    WRITE_FINISH,  /* Likewise, and finish the files that would have rolled later. */
};

struct write_plan {
    struct flowring_queue *from;
    const char *directory;
    enum write_format format;
    enum write_task task;
    uint64_t roll_bytes; /* Either may be 0, for never. */
    uint64_t roll_interval_ns;
    const char *queue_name; /* For a long-running host: whose flowfiles are marked if an undo fails. */
};

/* Appends each flowfile and an LF to DIRECTORY/FILENAME, or as JSON or a package to one file there. */
void write_appending(struct processor *processor, const struct write_plan *plan);

/* Makes each flowfile the file DIRECTORY/PATH/FILENAME, or a numbered one beside it if that name is taken. */
void write_separately(struct processor *processor, const struct write_plan *plan);

/* Its config is a struct write_plan. */
processor_main write_main;

/* For a host that only delivers, in one format and without rolling. */
struct write_config {
    struct flowring_queue *from;
    const char *directory;
};

processor_main write_lines;
processor_main write_files;
