/* The source that follows a growing file, line by line, through its rotations. */
#pragma once

#include "node/program/processors/splitter.h"
#include "node/program/processors/tree.h"

struct tail_config {
    const char *path;
    const char *rotated; /* A glob for where rotation puts older parts, or NULL. */
    enum links links;
    enum flowring_state_scope scope;
    struct extractor *extractor;
    struct flowring_queue *to;
};

processor_main tail_main;
