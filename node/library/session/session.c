/*
 * A session's life, and how its work ends: as one commit, or not at all.
 *
 * A commit seals the drafts without the lock. Then it waits for room, and under one hold of the lock adds its
 * batches, claims and state to a transaction of the store. Its ticket is the journal's position after that,
 * and it is complete once that position is safe and, if it set cluster state, the source has released it.
 *
 * A timeout leaves the work as it was, to be tried again. An error after which the work cannot be completed
 * becomes the session's verdict, which every call returns until a rollback. Destroying a session rolls back
 * its open work; commits that it has already made go on without it.
 */
#include "node/library/session/output.h"

#include <stdlib.h>

/* Bounds the memory of commits that only set state. Puts wait for the disk long before this. */
#define UNWRITTEN_BYTES_MAX (32 * MIB)

enum flowring_status flowring_session_create(struct flowring_node *node, struct flowring_session **session,
                                             struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    struct flowring_session *created = *session = calloc(1, sizeof *created);
    if (created == NULL)
        return FAIL_NO_MEMORY(error);
    created->node = node;
    created->puts.common_revision = 1;
    list_init(&created->states.staged);
    notifier_init(&created->notifier);
    return FLOWRING_OK;
}

void flowring_session_destroy(struct flowring_session *session) {
    if (session == NULL || node_is_inherited(session->node))
        return;
    flowring_rollback(session);
    node_lock(session->node);
    writer_leave(&session->writer);
    ARRAY_EACH (peek, &session->states.peeks)
        peek_abandon(*peek);
    ARRAY_FINI(&session->states.peeks);
    notifier_fini(&session->notifier);
    node_unlock(session->node);

    puts_fini(&session->puts);
    takes_fini(&session->takes);
    encoder_fini(&session->states.value);
    free(session);
}

const char *flowring_session_error(const struct flowring_session *session) {
    return session->error.message;
}

int flowring_session_fd(struct flowring_session *session) {
    if (node_is_inherited(session->node))
        return -1;
    return notifier_fd(&session->notifier);
}

void flowring_session_interrupt(struct flowring_session *session) {
    if (node_is_inherited(session->node))
        return;
    node_lock(session->node);
    session->notifier.is_interrupted = true;
    node_unlock(session->node);
}

uint64_t flowring_room_bytes(struct flowring_node *node) {
    if (node_is_inherited(node))
        return 0;
    node_lock(node);
    store_watch_room(&node->store);
    uint64_t bytes = store_room_bytes(&node->store);
    monitor_unlock_unchanged(&node->monitor);
    return bytes;
}

/* ---- Checks and waits ---- */

enum flowring_status session_spoil(struct flowring_session *session, enum flowring_status status) {
    session->puts.current = NULL;
    return session->verdict = status;
}

enum flowring_status session_fence(struct flowring_session *session) {
    session->writer.is_fenced = false;
    session->refused_ticket = session->writer.fenced_last;
    return session_spoil(session,
                         SESSION_FAIL(session, FLOWRING_NOT_PRIMARY,
                                      "the commit did not happen, as the primary or the cluster state has "
                                      "changed; roll back and read the state again"));
}

enum flowring_status session_check_queue(struct flowring_session *session,
                                         const struct flowring_queue *queue) {
    if (queue == NULL || queue->node != session->node)
        return SESSION_FAIL(session, FLOWRING_INVALID, "a session works only on queues of its own node");
    return FLOWRING_OK;
}

enum flowring_status session_check_unstreamed(struct flowring_session *session) {
    if (session_verdict(session) == FLOWRING_OK && session->puts.streamed.output != NULL)
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "a flowfile is being streamed; call flowring_put_end() first, or roll back");
    return session->verdict;
}

static enum flowring_status verdict_of(struct flowring_session *session) {
    return session->writer.is_fenced ? session_fence(session) : session->verdict;
}

enum flowring_status session_check(struct flowring_session *session) {
    enum flowring_status status = verdict_of(session);
    return status != FLOWRING_OK ? status : monitor_check(&session->node->monitor, &session->error);
}

static enum flowring_status wait_for(struct flowring_session *session, struct condition condition,
                                     struct timeout *timeout) {
    return monitor_await(&session->node->monitor, condition, timeout, &session->notifier, &session->error);
}

enum flowring_status session_await(struct flowring_session *session, struct condition condition,
                                   struct timeout *timeout) {
    enum flowring_status status = session_check(session);
    if (status == FLOWRING_OK)
        status = wait_for(session, condition, timeout);
    return status == FLOWRING_OK ? session_check(session) : status;
}

enum flowring_status session_await_queue(struct flowring_session *session, struct condition condition,
                                         struct timeout *timeout) {
    const struct queue *queue = condition.subject;
    enum flowring_status status = session_await(session, condition, timeout);
    if (status == FLOWRING_OK && !store_queue_is_open(queue->stored))
        return SESSION_FAIL(session, FLOWRING_CLOSED,
                            "the queue \"%s\" is closed on this node; open it again",
                            CONTAINER_OF(queue, struct flowring_queue, balanced)->name);
    return status;
}

static bool is_decided(const struct condition *condition) {
    const struct flowring_session *session = condition->subject;
    return store_is_safe(&session->node->store, condition->number) &&
           !writer_is_behind(&session->writer, condition->number);
}

/* A host that only looks, and has no descriptor to be told by, is not waiting. */
static enum flowring_status await_decision(struct flowring_session *session, uint64_t ticket,
                                           struct timeout *timeout) {
    if (timeout->timeout_ms != 0 || session->notifier.fd >= 0)
        journal_hasten(&session->node->store.journal, ticket);
    return wait_for(session, (struct condition){is_decided, session, ticket}, timeout);
}

enum flowring_status session_await_all_commits(struct flowring_session *session, struct timeout *timeout) {
    enum flowring_status status = await_decision(session, session->last_ticket, timeout);
    return status == FLOWRING_OK ? verdict_of(session) : status;
}

enum flowring_status flowring_await(struct flowring_session *session, uint64_t ticket, int timeout_ms) {
    if (node_is_inherited(session->node))
        return refuse_inherited(&session->error);
    const struct source_writer *writer = &session->writer;
    if (ticket > session->last_ticket)
        return SESSION_FAIL(session, FLOWRING_INVALID, "this session gave no such ticket");

    node_lock(session->node);
    enum flowring_status status = await_decision(session, ticket, &(struct timeout){timeout_ms, 0});
    if (status == FLOWRING_OK && ticket > 0 && ticket <= writer->forgotten_last)
        status =
            SESSION_FAIL(session, FLOWRING_INVALID, "that ticket is too old for its outcome to be known");
    else if (status == FLOWRING_OK && ticket > 0 && ticket >= writer->fenced_first &&
             ticket <= writer->fenced_last)
        status = session_fence(session);
    node_unlock(session->node);
    return status;
}

/* ---- Ending the work ---- */

uint64_t session_transaction(struct flowring_session *session) {
    if (session->transaction == 0)
        session->transaction = store_next_number(&session->node->store);
    return session->transaction;
}

/* A commit that only acknowledges always fits, since that is what frees a full disk. */
static bool fits(const struct flowring_session *session) {
    uint64_t bytes = session->puts.demand.bytes;
    return bytes == 0 || store_has_room(&session->node->store, ROOM_FOR_COMMIT, bytes);
}

/* A store that is held may yet be replaced by its mirror. */
static bool may_commit(const struct condition *condition) {
    const struct flowring_session *session = condition->subject;
    return writer_has_room(&session->writer) && !session->node->store.journal.gate.is_held &&
           session->node->store.journal.unwritten_bytes < UNWRITTEN_BYTES_MAX &&
           (fits(session) || puts_must_give_way(session));
}

static enum flowring_status add_work(struct flowring_session *session, struct timeout *timeout) {
    struct store *store = &session->node->store;
    if (session->puts.open == NULL && session->takes.claims.count == 0 &&
        !states_are_staged(&session->states)) {
        takes_release(&session->takes);
        return verdict_of(session);
    }

    puts_demand(session, puts_sealed_bytes(&session->puts));
    enum flowring_status status = wait_for(session, (struct condition){may_commit, session, 0}, timeout);
    if (status != FLOWRING_OK)
        return as_back_pressure(status);
    if ((status = verdict_of(session)) != FLOWRING_OK || (status = states_check(session)) != FLOWRING_OK)
        return status;
    if (!fits(session))
        return puts_give_way(session);

    /* Nothing but its own session can be waiting for a commit that only acknowledges. */
    if (session->puts.open == NULL && !states_are_staged(&session->states))
        journal_begin_unawaited(&store->journal);
    puts_commit(session);
    takes_commit(session);
    puts_close(&session->puts);
    const struct flowring_slice *cluster_value = states_commit(session);
    if (session->transaction != 0 || cluster_value != NULL)
        session->last_ticket =
            writer_commit(&session->writer, store, session_transaction(session), cluster_value);
    journal_end_unawaited(&store->journal);
    session->transaction = 0;
    takes_release(&session->takes);
    states_clear(&session->states);
    /* A node that has failed appends nothing, so the ticket may name a position that is already safe. */
    if (store->runtime->failure != FLOWRING_OK)
        session->last_ticket = NEVER;
    return runtime_check(store->runtime, &session->error);
}

static enum flowring_status commit(struct flowring_session *session, bool waits, int timeout_ms) {
    struct timeout timeout = {timeout_ms, 0};
    enum flowring_status status = session_check_unstreamed(session);
    if (status != FLOWRING_OK)
        return status;
    puts_seal_all(session);
    if (store_is_oversized(&session->node->store, puts_sealed_bytes(&session->puts)) &&
        (status = puts_hand_over(session, &timeout)) != FLOWRING_OK)
        return status;

    node_lock(session->node);
    status = add_work(session, &timeout);
    if (status == FLOWRING_OK && waits &&
        (status = session_await_all_commits(session, &timeout)) == FLOWRING_OK)
        ASSERT(store_is_safe(&session->node->store, session->last_ticket) &&
                   !writer_is_behind(&session->writer, session->last_ticket),
               "a commit returns only once it is safe, and released if it was prepared");
    node_unlock(session->node);
    return status;
}

enum flowring_status flowring_commit(struct flowring_session *session, int timeout_ms) {
    return commit(session, true, timeout_ms);
}

enum flowring_status flowring_commit_async(struct flowring_session *session, uint64_t *ticket,
                                           int timeout_ms) {
    enum flowring_status status = commit(session, false, timeout_ms);
    /* An empty commit must not inherit the fate of a refused one. */
    if (status == FLOWRING_OK && ticket != NULL)
        *ticket = session->last_ticket == session->refused_ticket ? 0 : session->last_ticket;
    return status;
}

void flowring_rollback(struct flowring_session *session) {
    if (node_is_inherited(session->node))
        return;
    node_lock(session->node);
    if (session->transaction != 0)
        store_abort(&session->node->store, session->transaction);
    puts_roll_back(&session->puts);
    takes_roll_back(session);
    node_unlock(session->node);

    takes_release(&session->takes);
    states_clear(&session->states);
    session->transaction = 0;
    session->verdict = FLOWRING_OK;
}
