/* What the processors are doing, as of the engine's last review, for other threads to read. */
#pragma once

#include "node/program/flow/document.h"
#include "transport/base/array.h"

#include <pthread.h>

struct snapshot_entry {
    char name[FLOW_NAME_BYTES_MAX + 1];
    const char *type; /* Static. */
    bool is_running;
    uint64_t failure_count;
    uint64_t flaw_count;
};

/* Start it as {.lock = PTHREAD_MUTEX_INITIALIZER}. */
struct flow_snapshot {
    pthread_mutex_t lock;
    ARRAY(struct snapshot_entry) entries;
};

struct list;

/* Without memory, some workers are left out. */
void snapshot_take(struct flow_snapshot *snapshot, const struct list *workers);

/* Visits under the lock, so that no name comes twice. */
void snapshot_visit(struct flow_snapshot *snapshot,
                    void (*visit)(void *context, const struct snapshot_entry *entry), void *context);

void snapshot_fini(struct flow_snapshot *snapshot);
