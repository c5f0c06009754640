/* The processor that sends each flowfile on to the queues of the first route that matches it. */
#pragma once

#include "node/program/processors/records/extract.h"
#include "node/program/processors/type.h"

enum { ROUTES_MAX = 64 };

struct route_rule {
    const char *attribute; /* NULL to match the content. */
    struct extractor *pattern;
    struct named_queue to;
    size_t line;
};

struct routes {
    struct route_rule *items;
    size_t count;
};

extern const struct processor_type ROUTE_TYPE;
