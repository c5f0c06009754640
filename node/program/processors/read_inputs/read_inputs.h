/* The source that reads a fixed list of files and streams once, on whichever node is the primary. */
#pragma once

#include "node/program/processors/splitter.h"

struct read_inputs_config {
    int list_fd; /* See input_list.h. It must be the same list on every node. */
    enum split split;
    struct extractor *extractor;
    struct flowring_queue *to;
};

processor_main read_inputs;
