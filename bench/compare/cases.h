/* What is compared with what. */
#pragma once

#include "bench/compare/measure.h"

enum { CONTENDERS_MAX = 4 };

struct figure_unit {
    const char *name;
    bool less_is_better;
    bool is_time;
    bool is_share; /* From 0 to 1. */
};

/* A change to the common plan. What is left zero stays as it is. */
struct variation {
    uint64_t size_bytes;
    uint64_t rate;
    uint64_t receiver_count;
    uint64_t queue_count;
    const char *link; /* "shm", where ZeroMQ takes ipc://. Otherwise it is TCP. */
    bool is_random;
    bool warms_up_long; /* Round robin's runs grow with the load, and at 32 receivers take over a second. */
    struct flowring_setting node;
    struct flowring_setting queue;
};

struct contender {
    const char *name;
    measure_fn *measure;
    const struct bench_peer *peer; /* NULL for flowring, and for what is no transport. */
    struct variation variation;
    const char *description; /* For one that no peer describes. May be NULL. */
};

struct compare_case {
    const char *name;
    const struct figure_unit *unit;
    struct variation variation;
    struct contender contenders[CONTENDERS_MAX + 1]; /* flowring comes first, and a NULL name ends them. */
};

/* Ends with a NULL name. */
extern const struct compare_case compare_cases[];

/* What its figure is for. One that is no transport has "-". */
static inline const char *contender_link(const struct compare_case *compare_case, size_t index) {
    const struct contender *contender = &compare_case->contenders[index];
    const char *tls = contender->variation.node.name;

    if (contender->measure == measure_restart || (contender->peer == NULL && contender->description != NULL))
        return "-";
    if (contender->variation.link != NULL)
        return contender->peer != NULL ? "ipc" : contender->variation.link;
    return tls != NULL && strcmp(tls, "tls") == 0 ? "tls" : "tcp";
}

static inline size_t case_contender_count(const struct compare_case *compare_case) {
    size_t count = 0;

    while (compare_case->contenders[count].name != NULL)
        count++;
    return count;
}
