#include "node/program/flow/snapshot.h"

#include "node/program/flow/worker.h"

void roll_take(struct roll *roll, const struct worker *workers) {
    size_t count = 0;

    for (const struct worker *worker = workers; worker != NULL; worker = worker->next)
        count++;
    struct roll_entry *entries = calloc(count + 1, sizeof *entries);
    if (entries == NULL)
        return;

    struct roll_entry *entry = entries;
    for (const struct worker *worker = workers; worker != NULL; worker = worker->next) {
        if (worker->is_obsolete)
            continue;
        *entry = (struct roll_entry){.type = worker->spec->type->name,
                                     .is_running = worker_is_running(worker),
                                     .failure_count = worker->failure_count};
        snprintf(entry->name, sizeof entry->name, "%s", worker->spec->name);
        entry++;
    }
    pthread_mutex_lock(&roll->lock);
    free(roll->entries);
    roll->entries = entries;
    roll->count = (size_t)(entry - entries);
    pthread_mutex_unlock(&roll->lock);
}

void roll_call(struct roll *roll, void (*visit)(void *context, const struct roll_entry *entry),
               void *context) {
    pthread_mutex_lock(&roll->lock);
    for (size_t index = 0; index < roll->count; index++)
        visit(context, &roll->entries[index]);
    pthread_mutex_unlock(&roll->lock);
}

void roll_fini(struct roll *roll) {
    free(roll->entries);
}
