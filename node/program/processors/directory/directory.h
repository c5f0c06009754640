/* The source that takes in each file that appears anywhere under a directory. */
#pragma once

#include "node/program/processors/splitter.h"
#include "node/program/processors/tree.h"

#define DIRECTORY_SETTLE_PRESET "5 sec"

struct directory_config {
    const char *path;
    enum split split;
    uint64_t settle_ns; /* How long a file must have been left alone. */
    bool deletes;
    enum links links;
    enum flowring_state_scope scope;
    struct extractor *extractor;
    struct flowring_queue *to;
};

processor_main directory_main;
