/* What a journal knows of its hold on the data directory. */
#pragma once

#include "transport/io/io.h"

struct custody {
    int lock;
};
