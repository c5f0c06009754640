/*
 * A transfer copies the flowfile into a draft, as a put does, since consumers and links need whole batches.
 * Beside the draft it notes the step that makes that batch out of the one it was taken from, and the store
 * journals the step instead of the batch. So a draft ends where its origin does, unless it is too small to
 * be worth a step.
 */
#include "node/library/session/output.h"

#include <stdlib.h>

/* A flowfile that the session holds. */
struct original {
    const struct taken *taken;
    uint32_t index; /* In its parcel. */
    struct batch_item item;
};

static size_t count_changed(struct flowring_slice common, struct flowring_slice changes) {
    struct flowring_attribute attribute;
    struct flowring_slice value;
    size_t count = 0;
    for (struct decoder rest = decoder_of(common); attributes_next(&rest, &attribute);)
        count += !changes_find(changes, attribute.name, &value);
    for (struct decoder rest = decoder_of(changes); changes_next(&rest, &attribute);)
        count += attribute.value.data != NULL;
    return count;
}

/* An attribute takes two bytes at least, so most need no counting. */
static bool fits_in_common(struct flowring_slice common, struct flowring_slice changes) {
    return common.size + changes.size <= 2 * (size_t)FLOWRING_ATTRIBUTE_COUNT_MAX ||
           (count_changed(common, changes) <= FLOWRING_ATTRIBUTE_COUNT_MAX &&
            changed_attributes_encode(NULL, common, changes) <= FLOWRING_ATTRIBUTE_BYTES_MAX);
}

static enum flowring_status set_changes(struct flowring_session *session, struct flowring_slice common,
                                        const struct flowring_attribute *changes, size_t count) {
    struct encoder *encoded = encoder_reset(&session->puts.changes);
    bool are_few = count <= FLOWRING_ATTRIBUTE_COUNT_MAX &&
                   attributes_bytes(changes, count) <= FLOWRING_ATTRIBUTE_BYTES_MAX;
    struct attribute_list list = {changes, are_few ? count : 0};
    if (!attributes_make_distinct(&list, &session->puts.distinct))
        return FAIL_NO_MEMORY(&session->error);
    changes_encode(encoded, list.items, list.count);
    if (encoded->failed)
        return FAIL_NO_MEMORY(&session->error);
    if (!are_few || !fits_in_common(common, encoder_slice(encoded)))
        return SESSION_FAIL(session, FLOWRING_TOO_LARGE,
                            "a flowfile's common attributes and what its transfers set are at most %d, of "
                            "%d KiB together; set fewer, or remove some",
                            FLOWRING_ATTRIBUTE_COUNT_MAX, FLOWRING_ATTRIBUTE_BYTES_MAX / 1024);
    return FLOWRING_OK;
}

static bool has_settled_format(const struct condition *condition) {
    return !journal_awaits_format(condition->subject);
}

/* The first amendment in a data directory needs a later format, which takes a moment to store. */
static enum flowring_status allow_amendments(struct flowring_session *session, const struct parcel *origin,
                                             struct timeout *timeout) {
    struct journal *journal = &session->node->store.journal;
    if (session->puts.has_asked_for_format || origin->bytes < AMENDED_BYTES_MIN)
        return FLOWRING_OK;
    node_lock(session->node);
    journal_want_format(journal, FORMAT_AMENDED);
    enum flowring_status status =
        session_await(session, (struct condition){has_settled_format, journal, 0}, timeout);
    node_unlock(session->node);
    session->puts.has_asked_for_format = status == FLOWRING_OK;
    return as_back_pressure(status);
}

static bool is_large(const struct taken *taken) {
    return taken->parcel->piece_count > 1;
}

static bool must_begin_anew(const struct flowring_session *session, const struct taken *taken,
                            const struct draft *draft) {
    const struct transfers *transfers = draft->transfers;
    if (is_large(taken) || transfers->marks != taken->shown.marks)
        return true;
    return session->node->config.durability != DURABILITY_MEMORY &&
           (transfers->origin != taken->parcel || transfers->is_mixed) &&
           MAX(builder_bytes(&draft->builder), taken->shown.size) >= AMENDED_BYTES_MIN;
}

static struct choice choose(const struct flowring_session *session, const struct output *output,
                            const struct batch_item *item) {
    struct flowring_slice key;
    bool has_key =
        output->route->slots != NULL &&
        changed_item_find(item, encoder_slice(&session->puts.changes), output->route->attribute, &key);
    return output_choose(output, has_key ? &key : NULL);
}

/* Returns the bytes that the copy takes, or 0 without memory. */
static size_t prepare_draft(struct flowring_session *session, const struct branch *branch,
                            const struct original *original) {
    struct output *output = branch->output;
    struct flowring_slice changes = encoder_slice(&session->puts.changes);
    struct draft *draft = &output->drafts[branch->choice.target];
    size_t bytes = copy_bytes(&(struct copier){.common.data = NULL}, &original->item, changes);
    if (draft->transfers == NULL && (draft->transfers = calloc(1, sizeof *draft->transfers)) == NULL)
        return 0;
    if (must_begin_anew(session, original->taken, draft))
        output_seal_draft(session, output, branch->choice.target);
    draft_seal_if_full(session, output, branch->choice.target, bytes);
    return bytes;
}

static void add_copy(struct flowring_session *session, const struct branch *branch,
                     const struct original *original) {
    const struct taken *taken = original->taken;
    const struct batch_item *item = &original->item;
    struct flowring_slice changes = encoder_slice(&session->puts.changes);
    struct draft *draft = &branch->output->drafts[branch->choice.target];
    struct transfers *transfers = draft->transfers;
    uint32_t index = original->index;

    transfers->is_mixed |= session->node->config.durability == DURABILITY_MEMORY ||
                           (transfers->origin != NULL && transfers->origin != taken->parcel) ||
                           index < transfers->step.end;
    transfers->origin = taken->parcel;
    transfers->marks = taken->shown.marks;
    if (step_add(&transfers->step, index, changes))
        transfers->copier.common.data = NULL;
    builder_add_copy(&draft->builder, &transfers->copier, item, changes);

    if (is_large(taken)) {
        output_seal(session, branch->output, branch->choice.target, &draft->builder, BATCH_CONTINUES,
                    item->content.size);
        deal_cut_run(&branch->output->deal);
    }
    output_count_choice(branch->output, branch->choice);
}

static enum flowring_status transfer(struct flowring_session *session, const struct taken *taken,
                                     uint32_t index, struct flowring_queue *queue,
                                     struct attribute_list changes, int timeout_ms) {
    const struct original original = {
        taken, index, {taken->shown.id, taken->common, taken->attributes, taken->shown.content}};
    struct timeout timeout = {timeout_ms, 0};
    enum flowring_status status = outputs_open(session, queue, true, &timeout);
    if (status != FLOWRING_OK ||
        (status = set_changes(session, taken->common, changes.items, changes.count)) != FLOWRING_OK ||
        (status = allow_amendments(session, taken->parcel, &timeout)) != FLOWRING_OK)
        return status;
    EACH_BRANCH (branch, session)
        branch->choice = choose(session, branch->output, &original.item);
    if ((status = branches_check(session)) != FLOWRING_OK)
        return status;

    size_t bytes = 0;
    EACH_BRANCH (branch, session)
        if ((bytes = prepare_draft(session, branch, &original)) == 0)
            return FAIL_NO_MEMORY(&session->error);
    if ((status = puts_make_way(session, bytes * queue->branch_count, &timeout)) != FLOWRING_OK)
        return status;
    EACH_BRANCH (branch, session)
        if (!draft_reserve(session, branch->output, branch->choice.target, bytes))
            return FAIL_NO_MEMORY(&session->error);
    EACH_BRANCH (branch, session)
        add_copy(session, branch, &original);
    session->takes.is_transferred |= taken == &session->takes.current;
    return session->verdict;
}

enum flowring_status flowring_transfer(struct flowring_session *session, struct flowring_queue *queue,
                                       const struct flowring_attribute *changes, size_t change_count,
                                       int timeout_ms) {
    const struct takes *takes = &session->takes;
    if (session_verdict(session) == FLOWRING_OK && !takes->has_current)
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "only the flowfile that flowring_next() just gave can be transferred");
    return transfer(session, &takes->current, takes->next_index - 1, queue,
                    (struct attribute_list){changes, change_count}, timeout_ms);
}

enum flowring_status flowring_transfer_adopted(struct flowring_session *session,
                                               const struct flowring_flowfile *adopted,
                                               struct flowring_queue *queue,
                                               const struct flowring_attribute *changes, size_t change_count,
                                               int timeout_ms) {
    const struct kept *kept = kept_of(adopted);
    if (session_verdict(session) == FLOWRING_OK && kept->adopter != session)
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "this session has not adopted that flowfile; call flowring_adopt() first");
    return transfer(session, &kept->taken, kept->index, queue, (struct attribute_list){changes, change_count},
                    timeout_ms);
}
