/* Claims flowfiles under the lock, and walks them in place without it. */
#include "node/library/session/session.h"
#include "transport/io/linux.h"

#include <stdlib.h>

/* One take pins no more than this, and one batch. */
#define TAKE_BYTES_MAX MIB

enum { TAKE_CLAIM_COUNT_MAX = 256 };

struct kept {
    struct taken taken;
    struct flowring_node *node;
    struct claim claim;
    struct batch_view *view;
};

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
}

static void give_back_unwalked(struct takes *takes, struct store *store) {
    struct held_claim *claims = takes->claims.items;
    if (takes->next_index < takes->end_index) {
        struct claim *claim = &claims[takes->entered_count - 1].claim;
        claim->count = takes->next_index - claim->first;
        store_give_back(
            store, (struct claim){claim->parcel, takes->next_index, takes->end_index - takes->next_index},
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
}

/* Once for each run of claims on one queue, since each note halves what is remembered of its pace. */
static void note_work(struct store *store, struct claim claim, struct store_queue **last) {
    if (claim.parcel->shelf->queue != *last)
        store_note_work(store, *last = claim.parcel->shelf->queue);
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
    takes->claims.count = takes->entered_count = 0;
    takes->kept_marks = takes->host_marks = 0;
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

static enum flowring_status claim_some(struct flowring_session *session, struct store_queue *queue,
                                       size_t count_max) {
    struct store *store = &session->node->store;
    struct takes *takes = &session->takes;
    struct claim claim;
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
                                .large_size = parcel->piece_count > 1 ? parcel->content_bytes : 0};
        count_max -= claim.count;
        bytes += parcel->bytes;
    }
    return session_check(session);
}

/* A batch that is taken a part at a time is checked and decompressed only once. */
static void share_view(struct flowring_node *node, const struct held_claim *held) {
    node_lock(node);
    struct piece *piece = held->claim.parcel->pieces[0];
    if (piece->batch != NULL && piece->view == NULL)
        piece->view = view_retain(held->view);
    node_unlock(node);
}

static enum flowring_status open_views(struct flowring_session *session) {
    for (size_t i = session->takes.entered_count; i < session->takes.claims.count; i++) {
        struct held_claim *held = &session->takes.claims.items[i];
        if (held->view != NULL)
            continue;
        enum flowring_status status = view_open(held->batch, &held->view, &session->error);
        if (status != FLOWRING_OK)
            return status;
        buffer_release(held->batch);
        held->batch = NULL;
        if (held->claim.count < held->view->count)
            share_view(session->node, held);
    }
    return FLOWRING_OK;
}

enum flowring_status flowring_take(struct flowring_session *session, struct flowring_queue *queue,
                                   size_t count_max, int timeout_ms) {
    struct flowring_node *node = session->node;
    if (session_check_queue(session, queue) != FLOWRING_OK)
        return FLOWRING_INVALID;
    if (queue_is_fan_out(queue))
        return SESSION_FAIL(session, FLOWRING_INVALID, "a fan-out is for puts; take from one of its queues");
    if (count_max == 0)
        return SESSION_FAIL(session, FLOWRING_INVALID, "a take needs a count_max of at least 1");

    bool held_nothing = session->takes.claims.count == 0;
    node_lock(node);
    end_walk(&session->takes, &node->store);
    session->notifier.is_taking = true;
    enum flowring_status status =
        session_await_queue(session, (struct condition){has_flowfile, &queue->balanced, !session->is_errand},
                            &(struct timeout){timeout_ms, 0});
    session->notifier.is_taking = false;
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
        takes->entered_count++;
        const struct held_claim *entered = walked_claim(takes);
        takes->cursor = view_seek(entered->view, entered->claim.first);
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
    current->common = item.common;
    current->parcel = held->claim.parcel;
    takes->alike_end_index = is_seen ? MIN(held->seen_count, takes->end_index) : takes->end_index;
    return &current->shown;
}

const struct flowring_flowfile *flowring_next(struct flowring_session *session) {
    struct takes *takes = &session->takes;
    struct batch_cursor *cursor = &takes->cursor;
    struct flowring_slice attributes;
    struct flowring_slice content;
    if (takes->next_index >= takes->alike_end_index || !cursor_next_alike(cursor, &attributes, &content))
        return next_slowly(takes);
    takes->current.shown.id.low++;
    show(takes, attributes, content);
    return &takes->current.shown;
}

/* ---- Reading ---- */

/* Not "this piece is here", because a notifier's condition may outlast the piece. */
static bool has_loaded_more(const struct condition *condition) {
    return ((const struct counters *)condition->subject)->batches_loaded > condition->number;
}

static enum flowring_status fetch_piece(struct flowring_session *session, const struct taken *taken,
                                        struct timeout *timeout, struct buffer **batch) {
    struct store *store = &session->node->store;
    struct counters *counters = &store->runtime->counters;
    if (taken->next_piece == taken->parcel->piece_count)
        return FLOWRING_END;
    struct piece *piece = taken->parcel->pieces[taken->next_piece];

    enum flowring_status status = session_check(session);
    while (status == FLOWRING_OK && !taken->parcel->is_damaged && store_fetch(store, piece) == NULL)
        status = session_await(
            session, (struct condition){has_loaded_more, counters, counters->batches_loaded}, timeout);
    /* Whatever the session has made of the first pieces must not be committed. */
    if (status == FLOWRING_OK && taken->parcel->is_damaged)
        return session_spoil(session, SESSION_FAIL(session, FLOWRING_DAMAGED,
                                                   "the rest of this flowfile is damaged in the journal; "
                                                   "roll back, and it will not be offered again"));
    if (status == FLOWRING_OK) {
        *batch = buffer_retain(piece->batch);
        store_read_ahead(store, piece);
    }
    return status;
}

enum flowring_status flowring_read(struct flowring_session *session, const struct flowring_flowfile *flowfile,
                                   struct flowring_slice *piece, int timeout_ms) {
    struct takes *takes = &session->takes;
    struct taken *taken = taken_of(flowfile);
    if (flowfile == NULL || (taken == &takes->current && !takes->has_current))
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "only a flowfile that was just walked, or is kept, can be read");
    takes->kept_marks |= flowfile->marks & INHERITED_MARKS;
    view_release(takes->piece_view);
    takes->piece_view = NULL;
    if (taken->next_piece == 0) {
        taken->next_piece++;
        *piece = flowfile->content;
        return FLOWRING_OK;
    }
    if (flowfile->size == flowfile->content.size)
        return FLOWRING_END;

    struct buffer *batch = NULL;
    node_lock(session->node);
    enum flowring_status status = fetch_piece(session, taken, &(struct timeout){timeout_ms, 0}, &batch);
    node_unlock(session->node);
    if (status == FLOWRING_OK)
        status = view_open(batch, &takes->piece_view, &session->error);
    buffer_release(batch);
    if (status != FLOWRING_OK)
        return status;

    struct batch_cursor cursor = view_seek(takes->piece_view, 0);
    struct batch_item item;
    cursor_next(&cursor, &item);
    *piece = item.content;
    taken->next_piece++;
    /* The last piece is empty if room was reserved in it, and nothing more came. */
    return item.content.size > 0 ? FLOWRING_OK : FLOWRING_END;
}

/* ---- Keeping ---- */

/* Cuts the last walked flowfile out of its claim. Those before it become a claim of their own. */
static bool cut_out_current(struct takes *takes) {
    uint32_t before_count = takes->next_index - 1 - walked_claim(takes)->claim.first;
    if (before_count > 0) {
        if (!ARRAY_RESERVE(&takes->claims, takes->claims.count + 1))
            return false;
        struct held_claim *before = walked_claim(takes);
        memmove(before + 1, before, (++takes->claims.count - takes->entered_count) * sizeof *before);
        before->claim.count = before_count;
        view_retain(before->view);
        takes->entered_count++;
    }
    struct claim *after = &walked_claim(takes)->claim;
    *after = (struct claim){after->parcel, takes->next_index, takes->end_index - takes->next_index};
    takes->has_current = false;
    return true;
}

enum flowring_status flowring_keep(struct flowring_session *session, struct flowring_flowfile **kept) {
    struct takes *takes = &session->takes;
    if (!takes->has_current || takes->is_transferred)
        return SESSION_FAIL(
            session, FLOWRING_INVALID,
            "only the flowfile that flowring_next() just gave can be kept, and not once it is transferred");
    struct kept *copy = malloc(sizeof *copy);
    if (copy == NULL || !cut_out_current(takes)) {
        free(copy);
        return FAIL_NO_MEMORY(&session->error);
    }
    *copy = (struct kept){takes->current,
                          session->node,
                          {takes->current.parcel, takes->next_index - 1, 1},
                          view_retain(walked_claim(takes)->view)};
    takes->kept_marks |= copy->taken.shown.marks & INHERITED_MARKS;
    taken_uuid(&copy->taken); /* Now, so that threads may share it. */
    *kept = &copy->taken.shown;
    return FLOWRING_OK;
}

static struct kept *kept_of(struct flowring_flowfile *flowfile) {
    return CONTAINER_OF(flowfile, struct kept, taken.shown);
}

/* One claim for as many of the first flowfiles as lie side by side. */
static struct claim join_claims(struct flowring_flowfile *const *flowfiles, size_t count) {
    struct claim joined = kept_of(flowfiles[0])->claim;
    for (; joined.count < count; joined.count++) {
        const struct claim *next = &kept_of(flowfiles[joined.count])->claim;
        if (next->parcel != joined.parcel || next->first != joined.first + joined.count)
            break;
    }
    return joined;
}

enum settlement { ACKNOWLEDGED, SEEN, UNSEEN };

static void settle(struct flowring_flowfile *const *flowfiles, size_t count, enum settlement how) {
    bool acknowledges = how == ACKNOWLEDGED;
    if (count == 0)
        return;
    struct flowring_node *node = kept_of(flowfiles[0])->node;
    struct store *store = &node->store;
    struct store_queue *served = NULL;
    node_lock(node);
    journal_begin_unawaited(&store->journal);
    uint64_t transaction = acknowledges ? store_next_number(store) : 0;
    for (size_t i = 0; i < count;) {
        struct claim claim = join_claims(flowfiles + i, count - i);
        if (acknowledges) {
            note_work(store, claim, &served);
            store_add_claim(store, transaction, claim);
        } else {
            store_give_back(store, claim, how == SEEN);
        }
        i += claim.count;
    }
    if (acknowledges)
        store_publish(store, transaction, 0);
    journal_end_unawaited(&store->journal);
    node_unlock(node);

    for (size_t i = 0; i < count; i++) {
        view_release(kept_of(flowfiles[i])->view);
        free(kept_of(flowfiles[i]));
    }
}

void flowring_ack(struct flowring_flowfile *kept) {
    settle(&kept, 1, ACKNOWLEDGED);
}

void flowring_nack(struct flowring_flowfile *kept) {
    settle(&kept, 1, SEEN);
}

void flowring_release(struct flowring_flowfile *kept) {
    settle(&kept, 1, UNSEEN);
}

void flowring_ack_many(struct flowring_flowfile *const *kept, size_t count) {
    settle(kept, count, ACKNOWLEDGED);
}

void flowring_nack_many(struct flowring_flowfile *const *kept, size_t count) {
    settle(kept, count, SEEN);
}
