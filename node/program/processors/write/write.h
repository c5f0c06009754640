/* The sinks that write into a directory, exactly once. Whatever the attributes say, they stay inside it. */
#pragma once

#include "node/program/processors/type.h"

/* Its values are stored. */
enum write_format { WRITE_LINES, WRITE_FILES, WRITE_JSONL, WRITE_PACKAGE };

enum write_task {
    WRITE_DELIVER,
    WRITE_RECOVER, /* Only undo what a crash left half done. It takes no flowfiles, and creates nothing. */
    WRITE_FINISH,  /* Likewise, and finish the files that would have rolled later. */
};

struct write_config {
    struct named_queue from;
    const char *directory;
    enum write_format format;
    enum write_task task;
    uint64_t roll_bytes; /* Either may be 0, for never. */
    uint64_t roll_interval_ns;
};

extern const struct processor_type WRITE_TYPE;

/* Appends each flowfile and an LF to DIRECTORY/FILENAME, or as JSON or a package to one file there. */
void write_records(struct processor *processor, const struct write_config *config);

/* Makes each flowfile the file DIRECTORY/PATH/FILENAME, or a numbered one beside it if that name is taken. */
void write_whole_files(struct processor *processor, const struct write_config *config);
