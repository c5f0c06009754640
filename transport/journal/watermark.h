/* How far the journal has reached, kept outside it. */
#pragma once

#include "transport/io/io.h"

struct watermark {
    struct io_request write;
};
