#include "node/program/flow/snapshot.h"

#include "node/program/flow/worker.h"
#include "transport/base/threads.h"

void snapshot_take(struct flow_snapshot *snapshot, const struct list *workers) {
    mutex_lock(&snapshot->lock);
    snapshot->entries.count = 0;
    LIST_EACH (worker, workers, struct worker, entry) {
        struct snapshot_entry entry = {.type = worker->spec->type->name,
                                       .is_running = worker_is_running(worker),
                                       .failure_count = health_read(&worker->health).failure_count,
                                       .flaw_count = worker->flaw_count + worker->processor.flaw_count};
        snprintf(entry.name, sizeof entry.name, "%s", worker->spec->name);
        if (!worker->is_obsolete && !ARRAY_APPEND(&snapshot->entries, entry))
            break;
    }
    mutex_unlock(&snapshot->lock);
}

void snapshot_visit(struct flow_snapshot *snapshot,
                    void (*visit)(void *context, const struct snapshot_entry *entry), void *context) {
    mutex_lock(&snapshot->lock);
    ARRAY_EACH (entry, &snapshot->entries)
        visit(context, entry);
    mutex_unlock(&snapshot->lock);
}

void snapshot_fini(struct flow_snapshot *snapshot) {
    ARRAY_FINI(&snapshot->entries);
}
