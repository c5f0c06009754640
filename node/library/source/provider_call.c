/*
 * Chooses the next call to the provider, and acts on its result. Only provider_call_run() is without the
 * lock.
 *
 * A source is first read: this store's receipt decides which prepared commits are released, and the rest are
 * dropped. Then each write covers the commits that have become safe, and releases them. A call that fails may
 * still have landed, so the next is a read, after a pause. What is undecided at closing stays prepared.
 *
 * A ledger that may be behind what the members remember decides nothing: query.c restores it first. A store
 * writes a receipt before it prepares its first commit, and journals the latest that it knows to have landed.
 * So if its receipt is missing, or older than that, its commits are released as possible duplicates.
 */
#include "node/library/source/commit.h"
#include "transport/base/backoff.h"

#define RETRY_NS_MIN (10 * MILLISECOND_NS)
#define RETRY_NS_MAX (2560 * MILLISECOND_NS)
#define DOUBT_RETRY_NS (100 * MILLISECOND_NS)
#define COMPLAINT_PAUSE_NS (60 * SECOND_NS)

/* ---- Choosing ---- */

static bool needs_call(const struct source *source) {
    const struct sources *sources = source->sources;
    const struct prepared_commit *oldest = first_commit(&source->undecided);
    bool is_in_use = source->is_wanted && sources->is_primary;
    if (query_is_open(source))
        return query_is_answered(source);
    if (!source_is_loaded(source))
        return oldest != NULL || is_in_use;
    if (oldest != NULL)
        return store_is_safe(sources->store, oldest->ticket);
    return is_in_use && store_is_safe(sources->store, source->lsn) && source_receipt(source) == 0;
}

static struct source *next_source(const struct sources *sources) {
    struct source *next = NULL;
    if (sources->store->runtime->failure == FLOWRING_OK && sources->cluster.is_known &&
        !sources->store->journal.gate.is_held)
        LIST_EACH (source, &sources->all, struct source, entry)
            if ((next == NULL || source->retry_ns < next->retry_ns) && needs_call(source))
                next = source;
    return next;
}

uint64_t provider_call_due_ns(const struct sources *sources) {
    const struct source *source = next_source(sources);
    return source != NULL ? source->retry_ns : NEVER;
}

static void plan(struct provider_call *call, struct ledger ledger, const struct receipt *own) {
    ledger.serial++;
    ledger_encode(&call->bytes, &ledger, own, sources_retired(call->source->sources));
    if (call->bytes.failed)
        call->status = FAIL_NO_MEMORY(&call->error);
}

/* A receipt may name only commits that a crash cannot take back. */
static void plan_write(struct provider_call *call) {
    const struct source *source = call->source;
    struct store *store = source->sources->store;
    struct ledger ledger = source->ledger;
    if (list_is_empty(&source->undecided))
        call->commit_number = store_next_number(store);
    else
        ASSERT(store_is_safe(store, first_commit(&source->undecided)->ticket),
               "a receipt names only commits that a crash cannot take back");
    if (source->version == 0) /* The value is from when this store was alone, or in another cluster. */
        ledger.value = store_state(store, state_key_of(STATE_CLUSTER, source->key).text);
    LIST_EACH (commit, &source->undecided, struct prepared_commit, entry) {
        if (!store_is_safe(store, commit->ticket))
            break;
        call->commit_number = commit->number;
        ledger.is_stale = commit->is_stale;
        if (!commit->is_follower)
            ledger.value = (struct flowring_slice){commit->is_set ? commit->value : NULL, commit->size};
    }

    struct receipt own = {store->journal.store_id, call->commit_number, journal_is_in_memory(&store->journal),
                          ""};
    name_copy(own.node_id, store->journal.config.node_id);
    plan(call, ledger, &own);
}

bool provider_call_start(struct sources *sources, uint64_t now_ns, struct provider_call *call) {
    struct source *source = next_source(sources);
    if (source == NULL || source->retry_ns > now_ns)
        return false;
    *call = (struct provider_call){.key = source->key,
                                   .source = source,
                                   .kind = query_is_open(source)      ? CALL_RESTORE
                                           : source_is_loaded(source) ? CALL_WRITE
                                                                      : CALL_READ,
                                   .serial_min = source->serial_min,
                                   .term = sources->term,
                                   .epoch = sources->epoch,
                                   .version = source->version,
                                   .error = {"the provider gave no reason"}};
    ASSERT(!source->has_call, "a call starts only after the last has ended, and so from its version");
    ASSERT(call->kind == CALL_READ || sources->is_primary,
           "only the primary writes, and under its own epoch");
    source->has_call = true;
    if (call->kind == CALL_WRITE)
        plan_write(call);
    if (call->kind == CALL_RESTORE)
        plan(call, query_conclude(source), NULL);
    return true;
}

/* ---- Asking ---- */

void provider_call_run(struct provider_call *call, const struct flowring_provider *provider) {
    const char *key = call->key;
    struct flowring_slice value = encoder_slice(&call->bytes);
    if (call->status != FLOWRING_OK)
        return;
    if (call->kind != CALL_READ) {
        call->status =
            provider->write_state(provider->context, key, value, call->epoch, &call->version, &call->error);
        return;
    }
    call->status = provider->read_state(provider->context, key, &value, &call->version, &call->error);
    if (call->status == FLOWRING_OK)
        encode_raw(&call->bytes, value.data, value.size);
    if (call->bytes.failed)
        call->status = FAIL_NO_MEMORY(&call->error);
}

/* ---- Deciding ---- */

static void settle_by_receipt(struct source *source, uint64_t receipt) {
    struct store *store = source->sources->store;
    const struct prepared_commit *oldest = first_commit(&source->undecided);
    if (receipt < remembered_receipt(source)) {
        if (oldest != NULL)
            RUNTIME_BULLETIN(store->runtime,
                             "this node's receipt has vanished from the cluster state \"%s\" or gone back in "
                             "time, so the commits that it had prepared go on as possible duplicates",
                             source->key);
        source_release(source, UINT64_MAX, FLOWRING_POSSIBLE_DUPLICATE);
    } else {
        /* A receipt from this store's future: it was restored from a backup. */
        bool went_back =
            oldest != NULL && oldest->number <= store->opened_number && receipt > store->opened_number;
        source_release(source, receipt, went_back ? FLOWRING_POSSIBLE_DUPLICATE : 0);
        source_drop_undecided(source);
    }
    store->last_number = MAX(store->last_number, receipt);
    source->grant++;
}

/* Nothing is assumed of a write that failed. The next provider call reads, to find out. */
static void note_failure(struct source *source, const struct provider_call *call, uint64_t now_ns) {
    if (call->status != FLOWRING_NOT_PRIMARY && now_ns >= source->complaint_ns) {
        source->complaint_ns = now_ns + COMPLAINT_PAUSE_NS;
        RUNTIME_BULLETIN(source->sources->store->runtime,
                         "cannot %s the cluster state \"%s\", and will try again: %s",
                         call->kind == CALL_READ ? "read" : "write", source->key, call->error.message);
    }
    source->loaded_term = 0;
    source->trouble = call->status;
    source->trouble_text = call->error;
    source->retry_pause_ns = backoff_next(source->retry_pause_ns, RETRY_NS_MIN, RETRY_NS_MAX);
    source->retry_ns = now_ns + source->retry_pause_ns;
}

/* Returns whether the ledger that was read must be restored first, or else read again. */
static bool doubt(struct source *source, const struct provider_call *call, uint64_t now_ns) {
    const struct sources *sources = source->sources;
    const struct cluster_view *cluster = &sources->cluster;
    bool is_behind = source->ledger.serial < call->serial_min ||
                     (cluster->restoration != 0 && source->ledger.restoration != cluster->restoration);
    bool awaits_roster = !cluster->is_current && (is_behind || source->version == 0);
    if (!awaits_roster && !(is_behind && (sources->is_primary || cluster->can_query)))
        return false;

    source->loaded_term = 0;
    source->retry_ns = now_ns + (awaits_roster ? RETRY_NS_MIN : DOUBT_RETRY_NS);
    if (awaits_roster)
        return true;
    source->serial_min = MAX(source->serial_min, source->ledger.serial + 1);
    if (sources->is_primary && call->term == sources->term) {
        source->retry_ns = now_ns;
        query_open(source, now_ns);
    }
    runtime_wake(sources->store->runtime);
    return true;
}

void provider_call_finish(struct provider_call *call, uint64_t now_ns) {
    struct source *source = call->source;
    struct ledger ledger;
    source->has_call = false;
    if (call->status == FLOWRING_OK)
        call->status = ledger_parse(encoder_slice(&call->bytes), &ledger, &call->error);
    if (call->status != FLOWRING_OK) {
        note_failure(source, call, now_ns);
        encoder_fini(&call->bytes);
        return;
    }

    encoder_fini(&source->bytes);
    source->bytes = call->bytes;
    source->ledger = ledger;
    source->version = call->version;
    source->loaded_term = call->term;
    source->trouble = FLOWRING_OK;
    source->retry_ns = now_ns; /* So that sources take turns. */
    if ((source->is_in_doubt = call->kind == CALL_READ && doubt(source, call, now_ns)))
        return;

    /* First, so that the journal has no release without the ledger that it rests on. */
    remember_ledger(source, encoder_slice(&source->bytes), ledger.serial);
    source->is_news = source->sources->is_primary && source->version != 0;
    if (source->is_news && now_ns >= source->message_ns)
        runtime_wake(source->sources->store->runtime);
    if (call->kind != CALL_READ)
        source->retry_pause_ns = 0;
    if (call->kind == CALL_WRITE) {
        ASSERT(source_receipt(source) == call->commit_number, "a write leaves this store's receipt");
        source_release(source, call->commit_number, 0);
    } else {
        settle_by_receipt(source, source_receipt(source));
        ASSERT(list_is_empty(&source->undecided), "loading the position settles every prepared commit");
    }
    remember_receipt(source, source_receipt(source));
}
