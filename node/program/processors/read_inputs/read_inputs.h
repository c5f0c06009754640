/* The source that reads a fixed list of files and streams once, on whichever node is the primary. */
#pragma once

#include "node/program/processors/records/splitter.h"
#include "node/program/processors/type.h"

struct read_inputs_config {
    int list_fd; /* See input_list.h. It must be the same list on every node. */
    struct record_format format;
    struct named_queue to;
};

/* Only `flowring run` makes one. The table of types leaves it out, so no flow file can name it. */
extern const struct processor_type READ_INPUTS_TYPE;
