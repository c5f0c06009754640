/* The source that takes in each file that appears anywhere under a directory. */
#pragma once

#include "node/program/processors/records/splitter.h"
#include "node/program/processors/tree.h"
#include "node/program/processors/type.h"

struct directory_config {
    const char *path;
    uint64_t settle_ns; /* How long a file must have been left alone. */
    bool deletes;
    enum links links;
    struct record_format format;
    struct named_queue to;
};

extern const struct processor_type DIRECTORY_TYPE;

processor_main directory_main;
