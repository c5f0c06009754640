/* The sink that acknowledges flowfiles and keeps nothing. */
#pragma once

#include "node/program/processors/processor.h"

struct discard_config {
    struct flowring_queue *from;
};

processor_main discard;
