/* The measured period, piece by piece, while it runs. */
#pragma once

#include "transport/base/array.h"

/* Flowfiles and bytes are those that the consumers counted in it. */
struct interval {
    uint64_t start_ns; /* From the start of the period. */
    uint64_t end_ns;
    uint64_t flowfiles;
    uint64_t bytes;
    uint64_t wire_bytes_sent;
    uint64_t retransmits;
};

typedef ARRAY(struct interval) interval_list;

/* Is given each interval as it ends. A failure ends the trial. */
struct interval_watcher {
    uint64_t every_ns; /* 0 for never. */
    bool (*watch)(void *context, const struct interval *interval, struct flowring_error *error);
    void *context;
};

/* A watcher whose context is an interval_list. Once that is full, its last interval grows instead. */
bool interval_keep(void *list, const struct interval *interval, struct flowring_error *error);

static inline double interval_per_second(const struct interval *interval, uint64_t amount) {
    return (double)amount * 1e9 / (double)(interval->end_ns - interval->start_ns);
}
