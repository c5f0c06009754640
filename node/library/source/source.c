/* Sources, and the life of their prepared commits. */
#include "node/library/source/commit.h"

#include <stdlib.h>

static void forget_commits(struct source *source) {
    LIST_EACH_SAFE (commit, &source->undecided, struct prepared_commit, entry)
        free(commit);
    LIST_EACH_SAFE (commit, &source->released, struct prepared_commit, entry)
        free(commit);
    list_init(&source->undecided);
    list_init(&source->released);
    source->backlog = (struct tally){0, 0};
}

static void source_clear(struct source *source) {
    forget_commits(source);
    if (index_find(&source->sources->by_key, source->key, by_name) == source) /* Unless memory ran out. */
        index_remove(&source->sources->by_key, source, by_name);
    list_remove(&source->entry);
    query_close(source);
    encoder_fini(&source->bytes);
}

/* Its memory is used again and not freed, since a session's notifier may still point to it. */
static struct source *take_idle_source(struct sources *sources) {
    LIST_EACH (source, &sources->all, struct source, entry) {
        if (source->user_count == 0 && !source->has_call && list_is_empty(&source->undecided) &&
            list_is_empty(&source->released)) {
            source_clear(source);
            return source;
        }
    }
    return NULL;
}

struct source *source_named(struct sources *sources, const char *key) {
    struct runtime *runtime = sources->store->runtime;
    struct source *source = index_find(&sources->by_key, key, by_name);
    if (source != NULL)
        return source;
    source = sources->by_key.count < SOURCE_COUNT_MAX ? runtime_allocate(runtime, sizeof *source)
                                                      : take_idle_source(sources);
    if (source == NULL)
        return NULL;
    *source = (struct source){.sources = sources, .grant = 1};
    name_copy(source->key, key);
    source->serial_min = remembered_ledger(source).serial;
    list_init(&source->undecided);
    list_init(&source->released);
    list_append(&sources->all, &source->entry);
    if (index_add(&sources->by_key, source, by_name))
        return source;
    runtime_fail_no_memory(runtime);
    return NULL;
}

struct prepared_commit *source_add_commit(struct source *source, uint64_t transaction, uint64_t number,
                                          const struct flowring_slice *value) {
    struct flowring_slice bytes = value != NULL ? *value : (struct flowring_slice){NULL, 0};
    struct prepared_commit *commit =
        runtime_allocate(source->sources->store->runtime, sizeof *commit + bytes.size);
    if (commit == NULL)
        return NULL;
    commit->transaction = transaction;
    commit->number = number;
    commit->is_set = bytes.data != NULL;
    commit->size = bytes.size;
    bytes_copy(commit->value, bytes);
    list_append(&source->undecided, &commit->entry);
    source->backlog = tally_plus(source->backlog, (struct tally){1, bytes.size});
    return commit;
}

static void note_decided(struct source *source, struct prepared_commit *commit) {
    commit->lsn = source->lsn = source->sources->store->journal.appended;
    source->backlog = tally_minus(source->backlog, (struct tally){1, commit->size});
    list_remove(&commit->entry);
}

static void forget_safe_commits(struct source *source) {
    LIST_EACH_SAFE (commit, &source->released, struct prepared_commit, entry) {
        if (!store_is_safe(source->sources->store, commit->lsn))
            return;
        list_remove(&commit->entry);
        free(commit);
    }
}

void source_release(struct source *source, uint64_t receipt, uint32_t marks) {
    LIST_EACH_SAFE (commit, &source->undecided, struct prepared_commit, entry) {
        if (commit->number > receipt && !commit->is_follower)
            break;
        store_publish(source->sources->store, commit->transaction, marks);
        note_decided(source, commit);
        list_append(&source->released, &commit->entry);
    }
    forget_safe_commits(source);
}

void source_drop_undecided(struct source *source) {
    struct store *store = source->sources->store;
    struct source_writer *owner = source->owner;
    ASSERT(!source->has_call, "a commit is dropped only when no write that covers it can still land");
    ASSERT(!source->is_in_doubt, "cluster state that has vanished or gone back is no reason to drop");
    if (owner != NULL && !list_is_empty(&source->undecided)) {
        owner->is_fenced = true;
        owner->forgotten_last = owner->fenced_last;
        owner->fenced_first = first_commit(&source->undecided)->ticket;
        owner->fenced_last = LIST_LAST(&source->undecided, struct prepared_commit, entry)->ticket;
    }
    LIST_EACH_SAFE (commit, &source->undecided, struct prepared_commit, entry) {
        store_abort(store, commit->transaction);
        store->runtime->counters.commits_fenced++;
        note_decided(source, commit);
        free(commit);
    }
}

void sources_release_all(struct sources *sources) {
    LIST_EACH (source, &sources->all, struct source, entry)
        source_release(source, UINT64_MAX, FLOWRING_POSSIBLE_DUPLICATE);
}

static void take_charge(struct sources *sources) {
    struct store *store = sources->store;
    LIST_EACH (transaction, &store->transactions, struct transaction, entry) {
        struct source *source = source_named(sources, transaction->source);
        if (source == NULL)
            continue;
        source_add_commit(source, transaction->number, transaction->commit_number, NULL);
        if (remembered_ledger(source).is_stale)
            store_add_marks(store, transaction->number, FLOWRING_POSSIBLE_DUPLICATE);
    }
}

void sources_init(struct sources *sources, const struct balancer *balancer, bool is_alone) {
    *sources =
        (struct sources){.store = balancer->store, .balancer = balancer, .is_alone = is_alone, .term = 1};
    list_init(&sources->all);
    take_charge(sources);
}

void sources_start_over(struct sources *sources) {
    LIST_EACH (source, &sources->all, struct source, entry) {
        forget_commits(source);
        source->serial_min = remembered_ledger(source).serial;
        source->lsn = 0;
    }
    if (sources->store->runtime->failure == FLOWRING_OK) /* Otherwise the store may be half replayed. */
        take_charge(sources);
}

void sources_fini(struct sources *sources) {
    LIST_EACH_SAFE (source, &sources->all, struct source, entry) {
        source_clear(source);
        free(source);
    }
    encoder_fini(&sources->outgoing);
}

void sources_step(struct sources *sources) {
    LIST_EACH (source, &sources->all, struct source, entry) {
        forget_safe_commits(source);
        query_step(source);
    }
}

void sources_set_cluster(struct sources *sources, const struct cluster_view *cluster) {
    sources->term += cluster->restoration != 0 && cluster->restoration != sources->cluster.restoration;
    sources->cluster = *cluster;
}

void sources_note_new_members(struct sources *sources) {
    LIST_EACH (source, &sources->all, struct source, entry)
        source->is_news |= sources->is_primary && source_is_loaded(source);
}

void sources_set_role(struct sources *sources, bool is_primary, uint64_t epoch) {
    if (is_primary == sources->is_primary && (!is_primary || epoch == sources->epoch))
        return;
    sources->is_primary = is_primary;
    sources->epoch = epoch;
    sources->term++;
}

bool sources_are_settled(const struct sources *sources) {
    LIST_EACH (source, &sources->all, struct source, entry)
        if (!list_is_empty(&source->undecided))
            return false;
    return true;
}
