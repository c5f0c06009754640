/* Claims flowfiles under the lock, and walks them in place without it. */
#include "node/library/session/session.h"
#include "transport/io/linux.h"

/* One take pins no more than this, and one batch. */
#define TAKE_BYTES_MAX MIB

enum { TAKE_CLAIM_COUNT_MAX = 256 };

bool takes_hold_from(const struct takes *takes, const struct store_queue *queue) {
    ARRAY_EACH (held, &takes->claims)
        if (held->claim.count > 0 && held->claim.parcel->shelf->queue == queue)
            return true;
    return false;
}

/*
 * A queue only ever loses flowfiles or gains later ones, so the count covers these for as long as they stay.
 */
uint64_t flowring_take_reach(struct flowring_session *session, struct flowring_queue *queue) {
    if (node_is_inherited(session->node))
        return 0;
    uint64_t reach = 0;
    size_t sought_count = 0;
    node_lock(session->node);
    const struct store_queue *stored = queue->branches[0]->balanced.stored;
    ARRAY_EACH (held, &session->takes.claims) {
        struct parcel *parcel = held->claim.parcel;
        if (held->claim.count > 0 && parcel->shelf == stored->queued && !parcel->is_sought) {
            parcel->is_sought = true;
            sought_count++;
        }
    }
    for (struct parcel *parcel = NULL; sought_count > 0; parcel->is_sought = false) {
        parcel = parcel == NULL ? shelf_first(stored->queued) : parcel_next(parcel);
        reach += parcel->count - parcel->acked_count;
        sought_count -= parcel->is_sought;
    }
    monitor_unlock_unchanged(&session->node->monitor);
    return reach;
}

uint64_t takes_stored_bytes(const struct takes *takes) {
    uint64_t bytes = 0;
    ARRAY_EACH (held, &takes->claims)
        if (held->claim.count > 0)
            bytes += held->claim.parcel->stored_bytes * held->claim.count / held->claim.parcel->count;
    return bytes;
}

static void release_held(struct held_claim *held) {
    view_release(held->view);
    buffer_release(held->batch);
    kept_free(held->adopted);
}

static void weigh_walked(struct takes *takes) {
    if (takes->end_index > 0)
        walked_claim(takes)->claim.bytes = (uint32_t)(takes->cursor.at - takes->claim_start);
}

static void give_back_unwalked(struct takes *takes, struct store *store) {
    struct held_claim *claims = takes->claims.items;
    weigh_walked(takes);
    if (takes->next_index < takes->end_index) {
        struct claim *claim = &claims[takes->entered_count - 1].claim;
        claim->count = takes->next_index - claim->first;
        store_give_back(
            store,
            (struct claim){claim->parcel, takes->next_index, .count = takes->end_index - takes->next_index},
            false);
    }
    for (size_t i = takes->entered_count; i < takes->claims.count; i++) {
        store_give_back(store, claims[i].claim, false);
        release_held(&claims[i]);
    }
    takes->claims.count = takes->entered_count;
    takes->alike_end_index = takes->end_index = takes->next_index;
}

static void end_walk(struct takes *takes, struct store *store) {
    struct held_claim *claims = takes->claims.items;
    give_back_unwalked(takes, store);
    /* A host that keeps every flowfile need never commit. */
    while (takes->entered_count > 0 && claims[takes->entered_count - 1].claim.count == 0)
        release_held(&claims[--takes->entered_count]);
    takes->claims.count = takes->entered_count;
    takes->next_index = takes->alike_end_index = takes->end_index = 0;
    takes->has_current = false;
    takes->many.count = 0;
}

void takes_commit(struct flowring_session *session) {
    struct store_queue *served = NULL;
    bool only_transfers = session->puts.open != NULL && !session->puts.has_made;
    end_walk(&session->takes, &session->node->store);
    ARRAY_EACH (held, &session->takes.claims) {
        if (held->claim.count == 0)
            continue;
        if (!session->is_errand)
            note_work(&session->node->store, held->claim, &served);
        store_add_claim(&session->node->store, session_transaction(session), held->claim);
        only_transfers &= held->marks == held->claim.parcel->marks; /* Or it was marked after the take. */
    }
    store_add_marks(&session->node->store, session->transaction,
                    only_transfers ? session->takes.host_marks : session->takes.kept_marks);
    if (only_transfers)
        store_note_only_transfers(&session->node->store, session->transaction);
}

void takes_roll_back(struct flowring_session *session) {
    end_walk(&session->takes, &session->node->store);
    const struct held_claim *claims = session->takes.claims.items;
    for (size_t i = session->takes.claims.count;
         i-- > 0;) /* Backwards, so that one mark covers all of a parcel's. */
        if (claims[i].claim.count > 0)
            store_give_back(&session->node->store, claims[i].claim, !session->is_errand);
}

void takes_release(struct takes *takes) {
    ARRAY_EACH (held, &takes->claims)
        release_held(held);
    loans_end(&takes->loans);
    takes->claims.count = takes->entered_count = 0;
    takes->kept_marks = takes->host_marks = 0;
}

void takes_fini(struct takes *takes) {
    view_release(takes->piece.view);
    buffer_release(takes->kept_common);
    ARRAY_FINI(&takes->claims);
    ARRAY_FINI(&takes->loans.all);
    ARRAY_FINI(&takes->many);
}

void flowring_mark_commit(struct flowring_session *session) {
    session->takes.kept_marks |= session->takes.host_marks = FLOWRING_POSSIBLE_DUPLICATE;
}

/* ---- Taking ---- */

/* The number says whether it is a consumer who asks. */
static bool has_flowfile(const struct condition *condition) {
    const struct flowring_queue *queue = CONTAINER_OF(condition->subject, struct flowring_queue, balanced);
    struct flowring_node *node = queue->node;
    if (!store_queue_is_open(queue->balanced.stored))
        return true;
    if (condition->number)
        store_note_asking(&node->store, queue->balanced.stored);
    /* Until its cluster has seen the store, a node cannot know that what it holds is not an old copy's. */
    bool is_admitted = node->kind != NODE_ELECTED || node->balancer.peers != NULL;
    /* Nor, once its buddy is silent, that it has not been taken over. */
    uint64_t lease_end_ns = node->store.journal.gate.lease_end_ns;
    return is_admitted && (lease_end_ns == NEVER || linux_now_ns() < lease_end_ns) &&
           !state_is_leaving(node->balancer.state) && store_can_claim(&node->store, queue->balanced.stored);
}

static enum flowring_status await_flowfile(struct flowring_session *session, struct flowring_queue *queue,
                                           int timeout_ms) {
    if (queue->balanced.stored->terms.abstains && !session->is_errand)
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "this node does not consume the queue \"%s\"; open it with consume set to true",
                            queue->name);
    session->notifier.is_taking = true;
    enum flowring_status status =
        session_await_queue(session, (struct condition){has_flowfile, &queue->balanced, !session->is_errand},
                            &(struct timeout){timeout_ms, 0});
    session->notifier.is_taking = false;
    return status;
}

static enum flowring_status claim_some(struct flowring_session *session, struct store_queue *queue,
                                       size_t count_max) {
    struct store *store = &session->node->store;
    struct takes *takes = &session->takes;
    struct claim claim;
    const struct parcel *last = NULL;
    size_t bytes = 0;
    for (size_t i = 0; i < TAKE_CLAIM_COUNT_MAX && count_max > 0 && bytes < TAKE_BYTES_MAX &&
                       store_claim(store, queue, count_max, &claim);
         i++) {
        const struct parcel *parcel = claim.parcel;
        const struct piece *piece = parcel->pieces[0];
        ASSERT(parcel->committed && parcel_is_safe(store, parcel),
               "a consumer sees a flowfile only once it is safe");
        if (!ARRAY_RESERVE(&takes->claims, takes->claims.count + 1)) {
            store_give_back(store, claim, false);
            return FAIL_NO_MEMORY(&session->error);
        }
        takes->claims.items[takes->claims.count++] =
            (struct held_claim){.claim = claim,
                                .view = piece->view != NULL ? view_retain(piece->view) : NULL,
                                .batch = piece->view == NULL ? buffer_retain(piece->batch) : NULL,
                                .marks = parcel->marks,
                                .seen_count = parcel->seen_count,
                                .return_count = claim_return_count(claim),
                                .large_size = parcel->piece_count > 1 ? parcel->content_bytes : 0};
        count_max -= claim.count;
        bytes += parcel != last ? parcel->bytes : 0;
        last = parcel;
    }
    return session_check(session);
}

/* A batch that is taken a part at a time is checked and decompressed only once. */
static void share_view(struct flowring_node *node, const struct held_claim *held) {
    node_lock(node);
    struct piece *piece = held->claim.parcel->pieces[0];
    if (piece->batch == held->batch && piece->view == NULL)
        piece->view = view_retain(held->view);
    node_unlock(node);
}

static enum flowring_status open_views(struct flowring_session *session) {
    for (size_t i = session->takes.entered_count; i < session->takes.claims.count; i++) {
        struct held_claim *held = &session->takes.claims.items[i];
        if (held->view != NULL)
            continue;
        if (i > session->takes.entered_count && held[-1].claim.parcel == held->claim.parcel) {
            held->view = view_retain(held[-1].view);
        } else {
            enum flowring_status status = view_open(held->batch, &held->view, &session->error);
            if (status != FLOWRING_OK)
                return status;
            if (held->claim.count < held->view->count)
                share_view(session->node, held);
        }
        buffer_release(held->batch);
        held->batch = NULL;
    }
    return FLOWRING_OK;
}

enum flowring_status flowring_take(struct flowring_session *session, struct flowring_queue *queue,
                                   size_t count_max, int timeout_ms) {
    if (node_is_inherited(session->node))
        return refuse_inherited(&session->error);
    struct flowring_node *node = session->node;
    if (session_check_queue(session, queue) != FLOWRING_OK)
        return FLOWRING_INVALID;
    if (queue_is_fan_out(queue))
        return SESSION_FAIL(session, FLOWRING_INVALID, "a fan-out is for puts; take from one of its queues");
    if (count_max == 0)
        return SESSION_FAIL(session, FLOWRING_INVALID, "a take needs a count_max of at least 1");

    loans_review(&session->takes.loans);
    bool held_nothing = session->takes.claims.count == 0;
    node_lock(node);
    end_walk(&session->takes, &node->store);
    thin_sparse_batches(node);
    enum flowring_status status = await_flowfile(session, queue, timeout_ms);
    if (status == FLOWRING_OK)
        status = claim_some(session, queue->balanced.stored, count_max);
    /* A host that polls many queues would otherwise have all their conditions evaluated each time. */
    if (status == FLOWRING_AGAIN && held_nothing)
        monitor_unlock_unchanged(&node->monitor);
    else
        node_unlock(node);

    if (status == FLOWRING_OK)
        status = open_views(session);
    if (status < 0) {
        node_lock(node);
        end_walk(&session->takes, &node->store);
        node_unlock(node);
    }
    return status;
}

void flowring_take_end(struct flowring_session *session) {
    if (node_is_inherited(session->node))
        return;
    node_lock(session->node);
    give_back_unwalked(&session->takes, &session->node->store);
    node_unlock(session->node);
}

/* ---- Walking ---- */

static inline void show(struct takes *takes, struct flowring_slice attributes,
                        struct flowring_slice content) {
    struct taken *current = &takes->current;
    current->shown.content = content;
    current->shown.size = content.size;
    current->attributes = attributes;
    current->next_piece = 0;
    current->has_uuid_text = false;
    takes->has_current = true;
    takes->is_transferred = false;
    takes->next_index++;
}

/* For the first flowfile of a claim, and wherever ids, common attributes or marks change. */
__attribute__((noinline)) static const struct flowring_flowfile *next_slowly(struct takes *takes) {
    if (takes->next_index == takes->end_index) {
        if (takes->entered_count == takes->claims.count)
            return NULL;
        weigh_walked(takes);
        takes->entered_count++;
        const struct held_claim *entered = walked_claim(takes);
        takes->cursor = view_seek(entered->view, entered->claim.first);
        takes->claim_start = takes->cursor.at;
        takes->next_index = entered->claim.first;
        takes->end_index = entered->claim.first + entered->claim.count;
    }
    const struct held_claim *held = walked_claim(takes);
    struct taken *current = &takes->current;
    bool is_seen = takes->next_index < held->seen_count;
    struct batch_item item;
    cursor_next(&takes->cursor, &item);
    show(takes, item.attributes, item.content);

    current->shown.id = item.id;
    current->shown.size = held->large_size != 0 ? held->large_size : item.content.size;
    current->shown.marks = held->marks | (is_seen ? FLOWRING_POSSIBLY_SEEN : 0);
    current->shown.delivery_count = held->return_count + 1;
    current->common = item.common;
    current->parcel = held->claim.parcel;
    takes->alike_end_index = is_seen ? MIN(held->seen_count, takes->end_index) : takes->end_index;
    return &current->shown;
}

static inline const struct flowring_flowfile *walk(struct takes *takes) {
    struct batch_cursor *cursor = &takes->cursor;
    struct flowring_slice attributes;
    struct flowring_slice content;
    if (takes->next_index >= takes->alike_end_index || !cursor_next_alike(cursor, &attributes, &content))
        return next_slowly(takes);
    takes->current.shown.id.low++;
    show(takes, attributes, content);
    return &takes->current.shown;
}

const struct flowring_flowfile *flowring_next(struct flowring_session *session) {
    return node_is_inherited(session->node) ? NULL : walk(&session->takes);
}

size_t flowring_next_alike(struct flowring_session *session, struct flowring_slice *contents,
                           size_t count_max, size_t bytes_max) {
    struct takes *takes = &session->takes;
    if (node_is_inherited(session->node) || !takes->has_current || takes->current.attributes.size > 0 ||
        takes->next_index >= takes->alike_end_index)
        return 0;
    count_max = MIN(count_max, takes->alike_end_index - takes->next_index);

    struct batch_cursor cursor = takes->cursor;
    struct flowring_slice attributes, content;
    size_t count = 0;
    for (struct batch_cursor ahead = cursor;
         count < count_max && cursor_next_alike(&ahead, &attributes, &content) && attributes.size == 0 &&
         content.size <= bytes_max;
         cursor = ahead) {
        bytes_max -= content.size;
        contents[count++] = content;
    }
    if (count > 0) {
        takes->cursor = cursor;
        takes->current.shown.id.low += count;
        takes->next_index += (uint32_t)count - 1;
        show(takes, takes->current.attributes, contents[count - 1]);
    }
    return count;
}

bool flowring_has_next(const struct flowring_session *session) {
    const struct takes *takes = &session->takes;
    return !node_is_inherited(session->node) &&
           (takes->next_index < takes->end_index || takes->entered_count < takes->claims.count);
}

enum flowring_status flowring_take_many(struct flowring_session *session, struct flowring_queue *queue,
                                        const struct flowring_flowfile **flowfiles, size_t count_max,
                                        size_t *count, int timeout_ms) {
    struct takes *takes = &session->takes;
    size_t claimed_count = *count = 0;
    enum flowring_status status = flowring_take(session, queue, count_max, timeout_ms);
    if (status != FLOWRING_OK)
        return status;
    for (size_t i = takes->entered_count; i < takes->claims.count; i++)
        claimed_count += takes->claims.items[i].claim.count;
    if (!ARRAY_RESERVE(&takes->many, claimed_count)) {
        flowring_take_end(session);
        return FAIL_NO_MEMORY(&session->error);
    }
    for (size_t i = 0; i < claimed_count; i++) {
        (void)walk(takes);
        takes->many.items[i] = takes->current;
        flowfiles[i] = &takes->many.items[i].shown;
    }
    takes->has_current = false;
    *count = takes->many.count = claimed_count;
    return FLOWRING_OK;
}
