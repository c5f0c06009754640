#include "node/program/flow/snapshot.h"

#include "node/program/flow/worker.h"

void snapshot_take(struct flow_snapshot *snapshot, const struct worker *workers) {
    size_t count = 0;

    for (const struct worker *worker = workers; worker != NULL; worker = worker->next)
        count++;
    struct snapshot_entry *entries = calloc(count + 1, sizeof *entries);
    if (entries == NULL)
        return;

    struct snapshot_entry *entry = entries;
    for (const struct worker *worker = workers; worker != NULL; worker = worker->next) {
        if (worker->is_obsolete)
            continue;
        *entry = (struct snapshot_entry){.type = worker->spec->type->name,
                                         .is_running = worker_is_running(worker),
                                         .failure_count = worker->failure_count};
        snprintf(entry->name, sizeof entry->name, "%s", worker->spec->name);
        entry++;
    }
    pthread_mutex_lock(&snapshot->lock);
    free(snapshot->entries);
    snapshot->entries = entries;
    snapshot->count = (size_t)(entry - entries);
    pthread_mutex_unlock(&snapshot->lock);
}

void snapshot_visit(struct flow_snapshot *snapshot,
                    void (*visit)(void *context, const struct snapshot_entry *entry), void *context) {
    pthread_mutex_lock(&snapshot->lock);
    for (size_t index = 0; index < snapshot->count; index++)
        visit(context, &snapshot->entries[index]);
    pthread_mutex_unlock(&snapshot->lock);
}

void snapshot_fini(struct flow_snapshot *snapshot) {
    free(snapshot->entries);
}
