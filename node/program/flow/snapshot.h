/* What the processors are doing, as of the engine's last review, for other threads to read. */
#pragma once

#include "node/program/flow/document.h"

#include <pthread.h>

struct roll_entry {
    char name[FLOW_NAME_BYTES_MAX + 1];
    const char *type; /* Static. */
    bool is_running;
    uint64_t failure_count;
};

/* Start it as {.lock = PTHREAD_MUTEX_INITIALIZER}. */
struct roll {
    pthread_mutex_t lock;
    struct roll_entry *entries;
    size_t count;
};

struct worker;

/* Without memory it stays as it was. */
void roll_take(struct roll *roll, const struct worker *workers);

/* Visits under the lock, so that no name comes twice. */
void roll_call(struct roll *roll, void (*visit)(void *context, const struct roll_entry *entry),
               void *context);

void roll_fini(struct roll *roll);
