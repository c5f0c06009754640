/*
 * Decides which lines of a log to hold back, in fixed memory. It reads no clock.
 *
 * Lines of one level that begin alike are a family: a fault's text tends to vary in its numbers, its paths
 * and its end. A family may write a few copies of a line, and some more lines that differ. The rest are
 * counted, and reported once a period, until a whole period has had none.
 */
#pragma once

#include "node/program/base/clock.h"
#include "node/program/base/log.h"

#define THROTTLE_PERIOD_NS (60 * SECOND_NS)

enum {
    THROTTLE_COPIES_MAX = 3,
    THROTTLE_LINES_MAX = 20,
    THROTTLE_FAMILIES_MAX = 32, /* Of each level. The last takes in all the lines that find no room. */
    THROTTLE_SAMPLE_SIZE = 512,
};

struct held_back {
    enum log_level level;
    uint64_t count;
    char latest[THROTTLE_SAMPLE_SIZE];
};

struct line_family {
    uint64_t likeness;
    uint64_t due_ns;
    uint64_t written[THROTTLE_LINES_MAX]; /* Their digests. */
    size_t written_count;                 /* 0 while it is unused. */
    struct held_back held;
};

/* All zeros has seen nothing. */
struct throttle {
    struct line_family families[LEVEL_DEBUG + 1][THROTTLE_FAMILIES_MAX];
};

bool throttle_admits(struct throttle *throttle, enum log_level level, const char *line, uint64_t now_ns);

/* Gives the next report that is due, or returns false. It also forgets the families that have calmed down. */
bool throttle_collect(struct throttle *throttle, uint64_t now_ns, struct held_back *held);
