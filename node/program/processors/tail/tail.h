/* The source that follows a growing file, line by line, through its rotations. */
#pragma once

#include "node/program/processors/records/splitter.h"
#include "node/program/processors/tree.h"
#include "node/program/processors/type.h"

struct tail_config {
    const char *path;
    const char *rotated; /* A glob for where rotation puts older parts, or NULL. */
    enum links links;
    struct record_format format;
    struct named_queue to;
};

extern const struct processor_type TAIL_TYPE;

processor_main tail_main;
