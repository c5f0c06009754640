/* Who may set a source's value, and the first step of their commits. */
#include "node/library/source/commit.h"

#define BACKLOG_MAX ((struct tally){4096, 16 * MIB})

bool writer_has_grant(const struct source_writer *writer) {
    const struct source *source = writer->source;
    return source != NULL && writer->grant == source->grant &&
           (source->sources->is_alone || source_is_loaded(source));
}

static bool owns_commits(const struct source_writer *writer) {
    return writer->source != NULL && writer->source->owner == writer;
}

void source_request(struct source *source, const struct source_writer *writer) {
    source->is_wanted = true;
    if (writer->source != source || !writer_has_grant(writer))
        source->grant++;
}

bool source_is_ready(const struct source *source) {
    const struct store *store = source->sources->store;
    if (source->sources->is_alone)
        return store_is_safe(store, store_state_lsn(store, state_key_of(STATE_CLUSTER, source->key).text));
    return source_is_loaded(source) && list_is_empty(&source->undecided) &&
           list_is_empty(&source->released) && store_is_safe(store, source->lsn) &&
           source_receipt(source) != 0;
}

struct flowring_slice source_value(const struct source *source) {
    if (source->sources->is_alone)
        return store_state(source->sources->store, state_key_of(STATE_CLUSTER, source->key).text);
    return source->ledger.value;
}

void writer_take_over(struct source_writer *writer, struct source *source) {
    ASSERT(source_is_ready(source), "earlier commits are durably settled before a session gets the position");
    writer_leave(writer);
    writer->source = source;
    writer->grant = ++source->grant;
    writer->is_stale = source->ledger.is_stale;
    source->owner = writer;
    source->user_count++;
}

void writer_leave(struct source_writer *writer) {
    if (owns_commits(writer))
        writer->source->owner = NULL;
    if (writer->source != NULL)
        writer->source->user_count--;
    writer->source = NULL;
}

bool writer_has_room(const struct source_writer *writer) {
    return !owns_commits(writer) || tally_is_below(writer->source->backlog, BACKLOG_MAX);
}

void stage_value(struct store *store, uint64_t transaction, const char *key, struct flowring_slice value,
                 bool lags) {
    bool is_stale = store_state_is_stale(store, key);
    store_add_state(store, transaction, key, value, is_stale && lags);
    if (is_stale)
        store_add_marks(store, transaction, FLOWRING_POSSIBLE_DUPLICATE);
}

uint64_t writer_commit(struct source_writer *writer, struct store *store, uint64_t transaction,
                       const struct flowring_slice *value) {
    struct source *source = writer->source;
    if (value != NULL && source->sources->is_alone) {
        stage_value(store, transaction, state_key_of(STATE_CLUSTER, source->key).text, *value, writer->lags);
        value = NULL;
    }
    if (value == NULL &&
        (!owns_commits(writer) || source->sources->is_alone || list_is_empty(&source->undecided))) {
        store_publish(store, transaction, 0);
        return store->journal.appended;
    }

    ASSERT(owns_commits(writer) && (value == NULL || writer_has_grant(writer)),
           "a position is prepared only after the last was loaded, with no failure or election since");
    const struct prepared_commit *last = LIST_LAST(&source->undecided, struct prepared_commit, entry);
    uint64_t number = store_prepare(store, transaction, source->key);
    ASSERT(last == NULL || number != last->number, "commit numbers never repeat in a store");
    if (writer->is_stale)
        store_add_marks(store, transaction, FLOWRING_POSSIBLE_DUPLICATE);
    writer->is_stale &= value == NULL || writer->lags;
    struct prepared_commit *commit = source_add_commit(source, transaction, number, value);
    if (commit != NULL) {
        commit->ticket = store->journal.appended;
        commit->is_follower = value == NULL;
        commit->is_stale = writer->is_stale;
    }
    return store->journal.appended;
}

bool writer_is_behind(const struct source_writer *writer, uint64_t ticket) {
    if (!owns_commits(writer) || writer->source->sources->is_alone)
        return false;
    const struct prepared_commit *oldest = first_commit(&writer->source->released);
    if (oldest == NULL)
        oldest = first_commit(&writer->source->undecided);
    return oldest != NULL && oldest->ticket <= ticket;
}
