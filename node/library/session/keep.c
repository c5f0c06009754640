/*
 * Flowfiles outside any session. Each is a claim of its own, with a copy of its bytes, so that it pins no
 * batch. The store's batch is then let go or thinned, once little else is left of it.
 */
#include "node/library/session/session.h"

#include <stdlib.h>

/* ---- Keeping ---- */

/* Makes room for a claim among those that were walked, ahead of the one that the walk is in. */
static struct held_claim *insert_walked(struct takes *takes) {
    if (!ARRAY_RESERVE(&takes->claims, takes->claims.count + 1))
        return NULL;
    size_t position = MAX(takes->entered_count, 1) - 1;
    takes->entered_count++;
    struct held_claim *inserted = &takes->claims.items[position];
    memmove(inserted + 1, inserted, (takes->claims.count++ - position) * sizeof *inserted);
    return inserted;
}

static uint32_t weight_of(const struct taken *taken) {
    return (uint32_t)(1 + taken->attributes.size + taken->shown.content.size);
}

/* Cuts the last walked flowfile out of its claim. Those before it become a claim of their own. */
static bool cut_out_current(struct takes *takes) {
    uint32_t before_count = takes->next_index - 1 - walked_claim(takes)->claim.first;
    if (before_count > 0) {
        struct held_claim *before = insert_walked(takes);
        if (before == NULL)
            return false;
        before->claim.count = before_count;
        before->claim.bytes = (uint32_t)(takes->cursor.at - takes->claim_start) - weight_of(&takes->current);
        view_retain(before->view);
    }
    struct claim *after = &walked_claim(takes)->claim;
    *after = (struct claim){after->parcel, takes->next_index, .count = takes->end_index - takes->next_index};
    takes->claim_start = takes->cursor.at;
    takes->has_current = false;
    return true;
}

static struct buffer *share_common(struct flowring_session *session, struct flowring_slice common) {
    struct buffer **last = &session->takes.kept_common;
    if (*last == NULL || !slice_equal(buffer_slice(*last), common)) {
        buffer_release(*last);
        if ((*last = buffer_create(&session->node->runtime.buffers, common.size)) == NULL)
            return NULL;
        bytes_copy((*last)->data, common);
        (*last)->size = common.size;
    }
    return buffer_retain(*last);
}

/* One that is most of its batch needs no copy. */
static struct kept *copy_current(struct flowring_session *session) {
    struct takes *takes = &session->takes;
    const struct taken *current = &takes->current;
    const struct held_claim *held = walked_claim(takes);
    size_t bytes = current->attributes.size + current->shown.content.size;
    bool is_copied = bytes < held->view->body.size / 2;
    struct kept *kept = malloc(sizeof *kept + (is_copied ? bytes : 0));
    if (kept == NULL)
        return NULL;
    *kept =
        (struct kept){*current, session->node, .index = takes->next_index - 1, .parcel_marks = held->marks};
    kept->shared = is_copied ? share_common(session, current->common) : buffer_retain(held->view->buffer);
    if (kept->shared == NULL || (is_copied && (kept->loan = loan_take(&takes->loans, held->view)) == NULL)) {
        kept_free(kept);
        return NULL;
    }
    if (is_copied) {
        uint8_t *content = bytes_copy(kept->bytes, current->attributes);
        bytes_copy(content, current->shown.content);
        kept->taken.attributes.data = kept->bytes;
        kept->taken.shown.content.data = content;
        kept->taken.common = buffer_slice(kept->shared);
    }
    return kept;
}

void kept_free(struct kept *kept) {
    if (kept == NULL)
        return;
    buffer_release(kept->shared);
    loan_repay(kept->loan);
    free(kept);
}

enum flowring_status flowring_keep(struct flowring_session *session, struct flowring_flowfile **kept) {
    struct takes *takes = &session->takes;
    if (node_is_inherited(session->node))
        return refuse_inherited(&session->error);
    if (!takes->has_current || takes->is_transferred)
        return SESSION_FAIL(
            session, FLOWRING_INVALID,
            "only the flowfile that flowring_next() just gave can be kept, and not once it is transferred");
    struct kept *copy = copy_current(session);
    if (copy == NULL || !cut_out_current(takes)) {
        kept_free(copy);
        return FAIL_NO_MEMORY(&session->error);
    }
    takes->kept_marks |= copy->taken.shown.marks & INHERITED_MARKS;
    taken_uuid(&copy->taken); /* Now, so that threads may share it. */
    *kept = &copy->taken.shown;
    return FLOWRING_OK;
}

/* Consumers do this before they take more, so it cannot fall behind them. Without memory a batch stays. */
void thin_sparse_batches(struct flowring_node *node) {
    for (const struct parcel *parcel; (parcel = store_next_to_thin(&node->store)) != NULL;) {
        uint64_t acked[BATCH_COUNT_MAX / 64];
        uint64_t number = parcel->number;
        struct buffer *whole = buffer_retain(parcel->pieces[0]->batch);
        memcpy(acked, parcel->acked, bits_word_count(parcel->count) * sizeof *acked);
        node_unlock(node);
        struct buffer *thinned = batch_thin(whole, acked);
        buffer_release(whole);
        node_lock(node);
        if (thinned != NULL)
            store_thin(&node->store, number, thinned);
        buffer_release(thinned);
    }
}

/* ---- Settling ---- */

static struct claim claim_of(const struct flowring_flowfile *flowfile) {
    const struct kept *kept = kept_of(flowfile);
    ASSERT(kept->adopter == NULL, "only its session settles a flowfile that is adopted");
    return (struct claim){kept->taken.parcel, kept->index, 1, weight_of(&kept->taken)};
}

enum flowring_status flowring_adopt(struct flowring_session *session, struct flowring_flowfile *kept) {
    struct kept *own = kept_of(kept);
    if (session_verdict(session) != FLOWRING_OK)
        return session->verdict;
    if (own->node != session->node || own->adopter != NULL)
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "a session adopts only a flowfile that is kept on its own node, and only once");
    struct held_claim *held = insert_walked(&session->takes);
    if (held == NULL)
        return FAIL_NO_MEMORY(&session->error);
    *held = (struct held_claim){claim_of(kept), .adopted = own, .marks = own->parcel_marks};
    own->adopter = session;
    return FLOWRING_OK;
}

/* One claim for as many of the first flowfiles as lie side by side. */
static struct claim join_claims(struct flowring_flowfile *const *flowfiles, size_t count) {
    struct claim joined = claim_of(flowfiles[0]);
    for (; joined.count < count; joined.count++) {
        struct claim next = claim_of(flowfiles[joined.count]);
        if (next.parcel != joined.parcel || next.first != joined.first + joined.count)
            break;
        joined.bytes += next.bytes;
    }
    return joined;
}

enum settlement { ACKNOWLEDGED, SEEN, UNSEEN };

static void settle(struct flowring_flowfile *const *flowfiles, size_t count, enum settlement how,
                   uint32_t delay_ms) {
    if (count == 0 || node_is_inherited(kept_of(flowfiles[0])->node))
        return;
    struct flowring_node *node = kept_of(flowfiles[0])->node;
    struct store *store = &node->store;
    struct store_queue *served = NULL;
    node_lock(node);
    journal_begin_unawaited(&store->journal);
    uint64_t transaction = how == ACKNOWLEDGED ? store_next_number(store) : 0;
    for (size_t i = 0; i < count;) {
        struct claim claim = join_claims(flowfiles + i, count - i);
        if (how == ACKNOWLEDGED) {
            note_work(store, claim, &served);
            store_add_claim(store, transaction, claim);
        } else if (how == SEEN) {
            store_delay(store, claim, delay_ms * MILLISECOND_NS);
        } else {
            store_give_back(store, claim, false);
        }
        i += claim.count;
    }
    if (how == ACKNOWLEDGED)
        store_publish(store, transaction, 0);
    journal_end_unawaited(&store->journal);
    node_unlock(node);

    for (size_t i = 0; i < count; i++)
        kept_free(kept_of(flowfiles[i]));
}

void flowring_ack(struct flowring_flowfile *kept) {
    settle(&kept, 1, ACKNOWLEDGED, 0);
}

void flowring_nack(struct flowring_flowfile *kept) {
    settle(&kept, 1, SEEN, 0);
}

void flowring_release(struct flowring_flowfile *kept) {
    settle(&kept, 1, UNSEEN, 0);
}

void flowring_ack_many(struct flowring_flowfile *const *kept, size_t count) {
    settle(kept, count, ACKNOWLEDGED, 0);
}

void flowring_nack_many(struct flowring_flowfile *const *kept, size_t count) {
    settle(kept, count, SEEN, 0);
}

void flowring_nack_later(struct flowring_flowfile *const *kept, size_t count, uint32_t delay_ms) {
    settle(kept, count, SEEN, delay_ms);
}
