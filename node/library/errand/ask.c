/* The host's calls, each of which is one errand after another. */
#include "node/library/core/flowfile.h"
#include "node/library/core/membership.h"
#include "node/library/core/sized.h"
#include "node/library/errand/internal.h"
#include "transport/batch/amendment.h"

#include <stdlib.h>

#define ARGUMENTS_BYTES_MAX MIB

enum { CHECKS_PER_REPEAT = 15 };

struct flowring_browser {
    struct flowring_node *node;
    char member_id[NAME_SIZE];
    struct errand errand;
    struct encoder arguments;
    struct answer answer;
    struct decoder unseen; /* Of the answer's sightings. */

    struct flowring_sighting sighting;
    struct taken taken;
    struct errand reading;
    struct answer piece;
    uint64_t read_bytes;
};

const char *flowring_stage_name(enum flowring_stage stage) {
    static const char *const names[] = {"queued", "taken", "outbound", "sent"};
    return (unsigned)stage < COUNT_OF(names) ? names[stage] : "unknown";
}

/* ---- One errand ---- */

static enum flowring_status check_reach(struct flowring_node *node, const char *member_id,
                                        struct flowring_error *error) {
    struct flowring_member_status member = {.size = sizeof member};
    if (node->membership == NULL)
        return FAIL(error, FLOWRING_INVALID, "this node has no coordinator, so it can ask only itself");
    monitor_lock(&node->membership->monitor);
    bool is_served = node->membership->cluster.agent.is_served;
    monitor_unlock_unchanged(&node->membership->monitor);
    if (!is_served)
        return FAIL(error, FLOWRING_AGAIN,
                    "this node is out of touch with the coordinator; the status says why");
    for (size_t index = 0; flowring_member_status_at(node, index, &member); index++) {
        if (strcmp(member.id, member_id) != 0)
            continue;
        if (!member.in_touch)
            return FAIL(error, FLOWRING_AGAIN, "it is not running, or does not answer");
        if (member.feature_level == 0)
            return FAIL(error, FLOWRING_INVALID, "it or the coordinator runs release 0.1.0; upgrade that");
        return FLOWRING_OK;
    }
    return FAIL(error, FLOWRING_INVALID, "there is no member \"%s\"; the status lists them", member_id);
}

/* A relayed message may be lost, so no wait is for ever, and what changes nothing is asked again. */
static enum flowring_status await_answer(struct flowring_node *node, const char *member_id,
                                         const struct errand *errand, struct asker *asker, int timeout_ms,
                                         struct flowring_error *error) {
    struct encoder body = {0};
    enum flowring_status status;
    int left_ms = timeout_ms < 0 ? 2 * ERRAND_PATIENCE_MS_MAX : timeout_ms;
    errand_encode(&body, asker->number, errand);
    for (unsigned turn = 0; (status = check_reach(node, member_id, error)) == FLOWRING_OK; turn++) {
        struct timeout timeout = {MIN(left_ms, ERRAND_CHECK_MS), 0};
        left_ms -= timeout.timeout_ms;
        node_lock(node);
        if (turn == 0 || (errand->kind <= ERRAND_READ && turn % CHECKS_PER_REPEAT == 0))
            errand_send(node, member_id, &body);
        status = monitor_await(&node->monitor, (struct condition){flag_is_set, &asker->is_answered, 0},
                               &timeout, NULL, error);
        node_unlock(node);
        if (status == FLOWRING_AGAIN)
            error_write(error, "it did not answer in time");
        if (status != FLOWRING_AGAIN || left_ms == 0)
            break;
    }
    encoder_fini(&body);
    return status;
}

static void ask_other(struct flowring_node *node, const char *member_id, const struct errand *errand,
                      struct answer *answer, int timeout_ms) {
    struct flowring_error error;
    node_lock(node);
    /* The number differs from those of earlier runs, whose answers may still come. */
    struct asker asker = {.number = node->id_high + ++node->errands.asked_count, .answer = answer};
    list_append(&node->errands.askers, &asker.entry);
    node_unlock(node);
    enum flowring_status status = await_answer(node, member_id, errand, &asker, timeout_ms, &error);
    node_lock(node);
    list_remove(&asker.entry);
    node_unlock(node);
    if (!asker.is_answered)
        answer->status = FAIL(&answer->error, status, "%s", error.message);
}

/* Moves the errand on to where the answer stopped. */
static enum flowring_status ask(struct flowring_node *node, const char *member_id, struct errand *errand,
                                struct answer *answer, int timeout_ms, struct flowring_error *error) {
    *answer = (struct answer){.payload = *encoder_reset(&answer->payload)};
    errand->patience_ms =
        timeout_ms < 0 ? ERRAND_PATIENCE_MS_MAX
                       : (uint32_t)MIN(MAX(timeout_ms / 2, ERRAND_PATIENCE_MS_MIN), ERRAND_PATIENCE_MS_MAX);
    if (member_id == NULL || strcmp(member_id, node->config.id) == 0)
        errand_run(node, errand, answer);
    else
        ask_other(node, member_id, errand, answer, timeout_ms);
    if (answer->status != FLOWRING_OK && answer->status != FLOWRING_END)
        return FAIL(error, answer->status, "%s", answer->error.message);
    errand->from = answer->next;
    errand->bound = answer->bound;
    return answer->status;
}

static enum flowring_status errand_init(struct errand *errand, enum errand_kind kind, const char *queue_name,
                                        const struct encoder *arguments, struct flowring_error *error) {
    if (name_check(queue_name, "a queue's name", error) != FLOWRING_OK)
        return FLOWRING_INVALID;
    if (arguments->failed)
        return FAIL_NO_MEMORY(error);
    if (arguments->size > ARGUMENTS_BYTES_MAX)
        return FAIL(error, FLOWRING_TOO_LARGE, "uuids or changes take at most %zu KiB; give fewer",
                    ARGUMENTS_BYTES_MAX / KIB);
    *errand = (struct errand){.kind = kind, .arguments = encoder_slice(arguments)};
    name_copy(errand->queue, queue_name);
    return FLOWRING_OK;
}

/* ---- Browsing ---- */

enum flowring_status flowring_browse(struct flowring_node *node, const char *member_id,
                                     const char *queue_name, const char *uuid,
                                     struct flowring_browser **browser, struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    member_id = member_id != NULL ? member_id : node->config.id;
    if (name_check(member_id, "a node's id", error) != FLOWRING_OK)
        return FLOWRING_INVALID;
    struct flowring_browser *created = calloc(1, sizeof *created);
    if (created == NULL)
        return FAIL_NO_MEMORY(error);
    created->node = node;
    name_copy(created->member_id, member_id);
    if (uuid != NULL)
        encode_slice(&created->arguments, flowring_text(uuid));
    enum flowring_status status =
        errand_init(&created->errand, ERRAND_LIST, queue_name, &created->arguments, error);
    if (status == FLOWRING_OK)
        *browser = created;
    else
        flowring_browser_destroy(created);
    return status;
}

void flowring_browser_destroy(struct flowring_browser *browser) {
    if (browser == NULL)
        return;
    encoder_fini(&browser->arguments);
    encoder_fini(&browser->answer.payload);
    encoder_fini(&browser->piece.payload);
    free(browser);
}

static bool decode_sighting(struct flowring_browser *browser) {
    struct decoder *from = &browser->unseen;
    struct taken *taken = &browser->taken;
    browser->reading = (struct errand){ERRAND_READ, .from.parcel = decode_number(from)};
    browser->reading.from.index = decode_number(from);
    browser->read_bytes = 0;
    *taken = (struct taken){.shown.id = decode_id(from)};
    taken->shown.size = decode_number(from);
    taken->shown.marks = decode_u32(from, UINT32_MAX);
    browser->sighting.stage = decode_u32(from, INT32_MAX);
    decode_name(from, browser->sighting.destination);
    browser->sighting.age_ms = decode_number(from);
    taken->attributes = decode_slice(from);
    taken->common = decode_slice(from);
    return !from->failed;
}

enum flowring_status flowring_browser_next(struct flowring_browser *browser,
                                           const struct flowring_sighting **sighting, int timeout_ms,
                                           struct flowring_error *error) {
    if (node_is_inherited(browser->node))
        return refuse_inherited(error);
    browser->sighting.flowfile = NULL;
    while (browser->unseen.left == 0) {
        if (browser->answer.status == FLOWRING_END)
            return FLOWRING_END;
        enum flowring_status status =
            ask(browser->node, browser->member_id, &browser->errand, &browser->answer, timeout_ms, error);
        if (status != FLOWRING_OK && status != FLOWRING_END)
            return status;
        browser->unseen = decoder_of(encoder_slice(&browser->answer.payload));
    }
    if (!decode_sighting(browser))
        return FAIL(error, FLOWRING_DAMAGED, "its answer makes no sense; upgrade this node");
    browser->sighting.flowfile = &browser->taken.shown;
    *sighting = &browser->sighting;
    return FLOWRING_OK;
}

enum flowring_status flowring_browser_read(struct flowring_browser *browser, struct flowring_slice *piece,
                                           int timeout_ms, struct flowring_error *error) {
    if (node_is_inherited(browser->node))
        return refuse_inherited(error);
    if (browser->sighting.flowfile == NULL)
        return FAIL(error, FLOWRING_INVALID, "only what flowring_browser_next() just gave can be read");
    if (browser->read_bytes >= browser->taken.shown.size)
        return FLOWRING_END;
    struct errand reading = browser->reading;
    enum flowring_status status =
        ask(browser->node, browser->member_id, &reading, &browser->piece, timeout_ms, error);
    if (status != FLOWRING_OK)
        return status;
    *piece = encoder_slice(&browser->piece.payload);
    browser->read_bytes += piece->size;
    browser->reading.bound++;
    return FLOWRING_OK;
}

/* ---- Changing ---- */

/* Frees the arguments. */
static enum flowring_status change_share(struct flowring_node *node, const char *member_id,
                                         enum errand_kind kind, const char *queue_name,
                                         struct encoder *arguments, struct flowring_queue_change *change,
                                         int timeout_ms, struct flowring_error *error) {
    struct flowring_queue_change sum = {.size = sizeof sum};
    struct answer answer = {.status = FLOWRING_OK};
    struct errand errand;
    enum flowring_status status = node_is_inherited(node)
                                      ? refuse_inherited(error)
                                      : sized_check(change, "flowring_queue_change", error);
    if (status == FLOWRING_OK)
        status = errand_init(&errand, kind, queue_name, arguments, error);
    while (status == FLOWRING_OK) {
        status = ask(node, member_id, &errand, &answer, timeout_ms, error);
        sum.done_count += answer.change.done_count;
        sum.taken_count += answer.change.taken_count;
        sum.outbound_count += answer.change.outbound_count;
        sum.blocked_count += answer.change.blocked_count;
    }
    sized_copy(change, &sum);
    encoder_fini(&answer.payload);
    encoder_fini(arguments);
    return status == FLOWRING_END ? FLOWRING_OK : status;
}

enum flowring_status flowring_queue_drop(struct flowring_node *node, const char *member_id,
                                         const char *queue_name, const char *const *uuids, size_t uuid_count,
                                         struct flowring_queue_change *change, int timeout_ms,
                                         struct flowring_error *error) {
    struct encoder arguments = {0};
    if (uuid_count > FLOWRING_DROP_COUNT_MAX)
        return FAIL(error, FLOWRING_TOO_LARGE,
                    "at most %d flowfiles are dropped at once; give fewer, or purge",
                    FLOWRING_DROP_COUNT_MAX);
    for (size_t i = 0; i < uuid_count; i++)
        encode_slice(&arguments, flowring_text(uuids[i]));
    return change_share(node, member_id, ERRAND_DROP, queue_name, &arguments, change, timeout_ms, error);
}

enum flowring_status flowring_queue_purge(struct flowring_node *node, const char *member_id,
                                          const char *queue_name, struct flowring_queue_change *change,
                                          int timeout_ms, struct flowring_error *error) {
    return change_share(node, member_id, ERRAND_PURGE, queue_name, &(struct encoder){0}, change, timeout_ms,
                        error);
}

enum flowring_status flowring_queue_move(struct flowring_node *node, const char *member_id, const char *from,
                                         const char *to, const struct flowring_attribute *changes,
                                         size_t change_count, struct flowring_queue_change *change,
                                         int timeout_ms, struct flowring_error *error) {
    struct encoder arguments = {0};
    if (name_check(to, "a queue's name", error) != FLOWRING_OK)
        return FLOWRING_INVALID;
    encode_name(&arguments, to);
    changes_encode(&arguments, changes, change_count);
    return change_share(node, member_id, ERRAND_MOVE, from, &arguments, change, timeout_ms, error);
}
