/* State that a session reads, or sets as part of its commit. */
#include "node/library/session/session.h"
#include "transport/io/linux.h"

#include <stdlib.h>

#define PEEK_RETRY_NS (100 * MILLISECOND_NS)
#define PEEK_COUNT_MAX 1024

struct staged_state {
    struct state_key key;
    struct list entry;
    struct flowring_slice value;
    bool lags;
    uint8_t bytes[];
};

static enum flowring_status check_key(struct flowring_session *session, enum flowring_state_scope scope,
                                      const char *key) {
    if (session_verdict(session) != FLOWRING_OK)
        return session->verdict;
    if (scope != FLOWRING_LOCAL_STATE && scope != FLOWRING_CLUSTER_STATE)
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "the scope is FLOWRING_LOCAL_STATE or FLOWRING_CLUSTER_STATE");
    return name_check(key, "a state's key", &session->error);
}

static bool writes_key(const struct flowring_session *session, const char *key) {
    return session->writer.source != NULL && strcmp(session->writer.source->key, key) == 0;
}

/* ---- Reading ---- */

static enum flowring_status keep_value(struct flowring_session *session, struct flowring_slice stored,
                                       struct flowring_slice *value) {
    struct encoder *copy = encoder_reset(&session->states.value);
    encode_raw(copy, stored.data, stored.size);
    if (copy->failed)
        return FAIL_NO_MEMORY(&session->error);
    *value = (struct flowring_slice){stored.data != NULL ? copy->data : NULL, stored.size};
    return FLOWRING_OK;
}

/* Nobody may act on a value that a crash could take back. */
static enum flowring_status get_stored(struct flowring_session *session, struct state_key name,
                                       struct flowring_slice *value, struct timeout *timeout) {
    struct store *store = &session->node->store;
    enum flowring_status status = FLOWRING_OK;
    while (status == FLOWRING_OK && !store_is_safe(store, store_state_lsn(store, name.text)))
        status =
            session_await(session, condition_of_safety(store, store_state_lsn(store, name.text)), timeout);
    return status == FLOWRING_OK ? keep_value(session, store_state(store, name.text), value) : status;
}

static bool has_answer(const struct condition *condition) {
    const struct source *source = condition->subject;
    return !source->sources->is_primary || source_is_ready(source) || source_is_broken(source);
}

static enum flowring_status not_primary(struct flowring_session *session) {
    return SESSION_FAIL(session, FLOWRING_NOT_PRIMARY,
                        "this node is not the primary; read cluster state once it is");
}

static bool has_provider(const struct flowring_node *node) {
    return node->election.state[FLOWRING_PRIMARY].read_state != NULL;
}

static enum flowring_status no_provider(struct flowring_session *session) {
    return SESSION_FAIL(session, FLOWRING_INVALID,
                        "cluster state needs a provider; give one to flowring_open_hosted()");
}

static enum flowring_status get_cluster(struct flowring_session *session, const char *key,
                                        struct flowring_slice *value, struct timeout *timeout) {
    struct flowring_node *node = session->node;
    struct source_writer *writer = &session->writer;
    if (node->kind == NODE_HOSTED && !has_provider(node))
        return no_provider(session);
    if (session->states.cluster != NULL && !writes_key(session, key))
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "a session writes one cluster key at a time; commit first");
    node->fitness.uses_cluster_state = true;
    if (!node_holds(node, FLOWRING_PRIMARY))
        return not_primary(session);
    struct source *source = source_named(&node->sources, key);
    if (source == NULL)
        return session_check(session) != FLOWRING_OK
                   ? FLOWRING_NO_MEMORY
                   : SESSION_FAIL(session, FLOWRING_TOO_LARGE, "a node uses at most %d cluster keys at once",
                                  SOURCE_COUNT_MAX);

    source_request(source, writer);
    source->user_count++;
    enum flowring_status status = session_await(session, (struct condition){has_answer, source, 0}, timeout);
    source->user_count--;
    if (status != FLOWRING_OK)
        return status;
    if (!node->sources.is_primary)
        return not_primary(session);
    if (!source_is_ready(source))
        return SESSION_FAIL(session, source->trouble, "cannot use the cluster state \"%s\": %.200s", key,
                            source->trouble_text.message);
    /* The open work was made from a value that may since have moved on. */
    if (writer->source == source && !writer_has_grant(writer) &&
        (session->states.cluster != NULL || session->puts.open != NULL))
        return session_fence(session);
    if ((status = keep_value(session, source_value(source), value)) == FLOWRING_OK)
        writer_take_over(writer, source);
    return status;
}

enum flowring_status flowring_state_get(struct flowring_session *session, enum flowring_state_scope scope,
                                        const char *key, struct flowring_slice *value, int timeout_ms) {
    struct timeout timeout = {timeout_ms, 0};
    enum flowring_status status = check_key(session, scope, key);
    if (status != FLOWRING_OK)
        return status;
    node_lock(session->node);
    if ((status = session_await_all_commits(session, &timeout)) == FLOWRING_OK &&
        (status = session_check(session)) == FLOWRING_OK)
        status = scope == FLOWRING_LOCAL_STATE
                     ? get_stored(session, state_key_of(STATE_LOCAL, key), value, &timeout)
                     : get_cluster(session, key, value, &timeout);
    node_unlock(session->node);
    return status;
}

static bool has_peeked(const struct condition *condition) {
    const struct peek *peek = ((const struct flowring_session *)condition->subject)->states.awaited_peek;
    return peek == NULL || peek->stage == PEEK_ANSWERED;
}

static void drop_peek(struct states *states, size_t index) {
    struct peek **at = &states->peeks.items[index];
    states->awaited_peek = NULL;
    peek_abandon(*at);
    memmove(at, at + 1, (--states->peeks.count - index) * sizeof(struct peek *));
}

/* Returns the index of the one for that key, or SIZE_MAX without memory. */
static size_t find_or_ask(struct flowring_session *session, const char *key, uint64_t due_ns) {
    struct states *states = &session->states;
    for (size_t i = 0; i < states->peeks.count; i++)
        if (strcmp(states->peeks.items[i]->key, key) == 0)
            return i;
    if (states->peeks.count == PEEK_COUNT_MAX)
        drop_peek(states, 0);
    if (!ARRAY_RESERVE(&states->peeks, states->peeks.count + 1) ||
        (states->peeks.items[states->peeks.count] = peek_ask(session->node, key, due_ns)) == NULL)
        return SIZE_MAX;
    return states->peeks.count++;
}

/* A provider that is out of reach is asked again, for as long as the host waits. */
static enum flowring_status peek_at_provider(struct flowring_session *session, const char *key,
                                             struct flowring_slice *value, struct timeout *timeout) {
    struct states *states = &session->states;
    for (uint64_t due_ns = 0;; due_ns = linux_now_ns() + PEEK_RETRY_NS) {
        size_t index = find_or_ask(session, key, due_ns);
        if (index == SIZE_MAX)
            return FAIL_NO_MEMORY(&session->error);
        states->awaited_peek = states->peeks.items[index];
        enum flowring_status status =
            session_await(session, (struct condition){has_peeked, session, 0}, timeout);
        if (status != FLOWRING_OK)
            return status;
        if ((status = peek_value(session->node, states->awaited_peek, value, &session->error)) == FLOWRING_OK)
            status = keep_value(session, *value, value);
        drop_peek(states, index);
        if (status != FLOWRING_SYSTEM && status <= FLOWRING_OK)
            return status;
    }
}

enum flowring_status flowring_state_peek(struct flowring_session *session, const char *key,
                                         struct flowring_slice *value, int timeout_ms) {
    struct flowring_node *node = session->node;
    struct timeout timeout = {timeout_ms, 0};
    enum flowring_status status = check_key(session, FLOWRING_CLUSTER_STATE, key);
    if (status != FLOWRING_OK)
        return status;
    if (node->kind != NODE_ALONE && !has_provider(node))
        return no_provider(session);
    node_lock(node);
    if ((status = session_await_all_commits(session, &timeout)) == FLOWRING_OK &&
        (status = session_check(session)) == FLOWRING_OK)
        status = node->kind == NODE_ALONE
                     ? get_stored(session, state_key_of(STATE_CLUSTER, key), value, &timeout)
                     : peek_at_provider(session, key, value, &timeout);
    node_unlock(node);
    return status;
}

bool flowring_state_is_stale(struct flowring_session *session, const char *key) {
    if (node_is_inherited(session->node))
        return true;
    node_lock(session->node);
    bool is_stale = store_state_is_stale(&session->node->store, state_key_of(STATE_LOCAL, key).text);
    node_unlock(session->node);
    return is_stale;
}

/* ---- Setting ---- */

static struct staged_state *staged_create(const char *key, struct flowring_slice value) {
    size_t size = value.data != NULL ? value.size : 0;
    struct staged_state *staged = malloc(sizeof *staged + size);
    if (staged == NULL)
        return NULL;
    staged->key = state_key_of(STATE_LOCAL, key);
    staged->lags = false;
    staged->value = (struct flowring_slice){value.data != NULL ? staged->bytes : NULL, size};
    bytes_copy(staged->bytes, (struct flowring_slice){value.data, size});
    return staged;
}

static void unstage(struct states *states, struct staged_state *staged) {
    states->staged_bytes -= staged->value.size;
    index_remove(&states->by_key, staged, by_name);
    list_remove(&staged->entry);
    free(staged);
}

static enum flowring_status refuse_growth(struct flowring_session *session) {
    return SESSION_FAIL(session, FLOWRING_TOO_LARGE,
                        "a node's state takes at most %d keys, of %zu MiB together; remove some",
                        STATE_COUNT_MAX, STATE_BYTES_MAX / MIB);
}

/* Takes over `staged`. */
static enum flowring_status stage_local(struct flowring_session *session, struct staged_state *staged) {
    struct states *states = &session->states;
    if (states->by_key.count >= STATE_COUNT_MAX ||
        states->staged_bytes + staged->value.size > STATE_BYTES_MAX) {
        free(staged);
        return refuse_growth(session);
    }
    struct staged_state *older = index_find(&states->by_key, staged, by_name);
    if (older != NULL)
        unstage(states, older);
    if (!index_add(&states->by_key, staged, by_name)) {
        free(staged);
        return session_spoil(session, FAIL_NO_MEMORY(&session->error));
    }
    list_append(&states->staged, &staged->entry);
    states->staged_bytes += staged->value.size;
    return FLOWRING_OK;
}

enum flowring_status flowring_state_set(struct flowring_session *session, enum flowring_state_scope scope,
                                        const char *key, struct flowring_slice value) {
    enum flowring_status status = check_key(session, scope, key);
    if (status != FLOWRING_OK)
        return status;
    if (value.size > (size_t)FLOWRING_STATE_BYTES_MAX)
        return SESSION_FAIL(session, FLOWRING_TOO_LARGE,
                            "a state's value takes at most %d KiB; use several keys",
                            FLOWRING_STATE_BYTES_MAX / 1024);
    if (scope == FLOWRING_CLUSTER_STATE && !writes_key(session, key))
        return SESSION_FAIL(
            session, FLOWRING_INVALID,
            "a session sets only the cluster key that it last read; call flowring_state_get() first");

    struct staged_state *staged = staged_create(key, value);
    if (staged == NULL)
        return FAIL_NO_MEMORY(&session->error);
    if (scope == FLOWRING_LOCAL_STATE)
        return stage_local(session, staged);
    free(session->states.cluster);
    session->states.cluster = staged;
    return FLOWRING_OK;
}

void flowring_state_lags(struct flowring_session *session, enum flowring_state_scope scope, const char *key) {
    struct staged_state *staged =
        scope == FLOWRING_CLUSTER_STATE
            ? session->states.cluster
            : index_find(&session->states.by_key, state_key_of(STATE_LOCAL, key).text, by_name);
    if (staged != NULL)
        staged->lags = true;
}

/* ---- Committing ---- */

static struct tally weight_of(const struct state_key *key, struct flowring_slice value) {
    return value.data != NULL ? (struct tally){1, strlen(key->text) + value.size} : (struct tally){0, 0};
}

enum flowring_status states_check(struct flowring_session *session) {
    const struct store *store = &session->node->store;
    if (session->states.cluster != NULL && !writer_has_grant(&session->writer))
        return session_fence(session);

    const struct tally before = {store->state_index.count, store->state_bytes};
    struct tally after = before;
    LIST_EACH (staged, &session->states.staged, struct staged_state, entry)
        after = tally_minus(tally_plus(after, weight_of(&staged->key, staged->value)),
                            weight_of(&staged->key, store_state(store, staged->key.text)));
    if (after.count > MAX(before.count, STATE_COUNT_MAX) || after.bytes > MAX(before.bytes, STATE_BYTES_MAX))
        return refuse_growth(session);
    return FLOWRING_OK;
}

const struct flowring_slice *states_commit(struct flowring_session *session) {
    LIST_EACH (staged, &session->states.staged, struct staged_state, entry)
        stage_value(&session->node->store, session_transaction(session), staged->key.text, staged->value,
                    staged->lags);
    session->writer.lags = session->states.cluster != NULL && session->states.cluster->lags;
    return session->states.cluster != NULL ? &session->states.cluster->value : NULL;
}

void states_clear(struct states *states) {
    LIST_EACH_SAFE (staged, &states->staged, struct staged_state, entry)
        unstage(states, staged);
    free(states->cluster);
    states->cluster = NULL;
}
