/* The source that makes up flowfiles: each is its number in 20 digits, and then filler. */
#pragma once

#include "node/program/processors/processor.h"

struct generate_config {
    struct flowring_queue *to;
    enum flowring_state_scope scope; /* Where it counts what it has made. */
    uint64_t size;
    double rate;    /* Flowfiles a second, or 0 for as fast as the queue takes them. */
    uint64_t count; /* 0 for no end. */
};

processor_main generate;
