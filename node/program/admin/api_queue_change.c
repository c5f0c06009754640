/* POST /api/queues/QUEUE/drop, purge and move */
#include "node/program/admin/api_queues.h"
#include "node/program/admin/canvass.h"
#include "node/program/admin/reply.h"
#include "node/program/base/clock.h"
#include "node/program/processors/failure_attributes.h"

#include <unistd.h>

#define PURGE_PATIENCE_NS (2 * SECOND_NS)

enum { PURGE_PAUSE_US = 50 * 1000, TOLD_COUNT_MAX = 4 };

struct order {
    const struct queue_request *request;
    const char *deed; /* "dropped" */
    const char *to;
    bool clears_failure;
    const char *uuids[FLOWRING_DROP_COUNT_MAX];
    size_t uuid_count;
};

/* ---- Saying what came of it ---- */

static struct flowring_queue_change add_up(const struct canvass *canvass) {
    struct flowring_queue_change sum = {0};

    ARRAY_EACH (member, &canvass->members) {
        sum.done_count += member->change.done_count;
        sum.taken_count += member->change.taken_count;
        sum.outbound_count += member->change.outbound_count;
        sum.blocked_count += member->change.blocked_count;
    }
    return sum;
}

static uint64_t count_left(struct flowring_queue_change change) {
    return change.taken_count + change.outbound_count + change.blocked_count;
}

static struct long_text explain_taken(const struct queue_request *request) {
    struct processor_outline outline;

    for (size_t index = 0; request->flow != NULL && flow_outline(request->flow, index, &outline); index++)
        if (outline.from != NULL && strcmp(outline.from, request->queue) == 0)
            return text_format("held by a consumer; run flowring processors pause %s, and try again",
                               shell_word(outline.name).text);
    return text_format("held by a consumer; pause it, and try again");
}

static const char *explain_blocked(const struct canvass *canvass, const char *id) {
    struct flowring_member_status member = {.size = sizeof member};

    for (size_t index = 0; flowring_member_status_at(canvass->node, index, &member); index++)
        if (strcmp(member.id, id) == 0 && member.state != FLOWRING_CONNECTED)
            return "that node is not connected; connect it, and try again";
    return "the other queue takes no more; try again once it has room";
}

static json_t *with_left(json_t *left, const char *id, uint64_t count, const char *reason) {
    return count == 0 ? left
                      : list_with(left, json_pack("{so so so}", "node", text_to_json(id), "count",
                                                  count_to_json(count), "reason", text_to_json(reason)));
}

static json_t *describe_left(const struct canvass *canvass, const struct order *order) {
    struct long_text taken = explain_taken(order->request);
    json_t *left = json_array();

    ARRAY_EACH (member, &canvass->members) {
        left = with_left(left, member->id, member->change.taken_count, taken.text);
        left = with_left(left, member->id, member->change.outbound_count,
                         "on the way to another node; try again once that has taken delivery");
        left =
            with_left(left, member->id, member->change.blocked_count, explain_blocked(canvass, member->id));
    }
    return left;
}

static struct long_text summarize(const struct order *order, uint64_t done_count, uint64_t missing_count,
                                  const json_t *left) {
    struct long_text text = text_format("%s %s from %s%s%s", order->deed, format_flowfiles(done_count).text,
                                        order->request->queue, order->to != NULL ? " to " : "",
                                        order->to != NULL ? order->to : "");

    if (missing_count > 0)
        text = text_format("%s; %s of the uuids %s not found", text.text, format_count(missing_count).text,
                           missing_count == 1 ? "was" : "were");
    for (size_t index = 0; index < MIN(json_array_size(left), TOLD_COUNT_MAX); index++) {
        const json_t *some = json_array_get(left, index);
        text = text_format("%s; left %s on %s: %s", text.text, format_count(count_field(some, "count")).text,
                           text_field(some, "node"), text_field(some, "reason"));
    }
    return json_array_size(left) > TOLD_COUNT_MAX ? text_format("%s; and left more elsewhere", text.text)
                                                  : text;
}

static json_t *report(const struct canvass *canvass, const struct order *order) {
    struct flowring_queue_change sum = add_up(canvass);
    uint64_t missing_count = order->uuid_count - MIN(order->uuid_count, sum.done_count + count_left(sum));
    json_t *left = describe_left(canvass, order);
    json_t *unreached = canvass_describe_unreached(canvass);
    bool is_drop = order->uuid_count > 0;
    bool is_complete = count_left(sum) == 0 && (is_drop ? missing_count : json_array_size(unreached)) == 0;
    struct long_text message = text_format("%s%s", summarize(order, sum.done_count, missing_count, left).text,
                                           unreached_to_text(unreached).text);

    flowring_bulletin_post_as(canvass->node, is_complete ? FLOWRING_SEVERITY_INFO : FLOWRING_SEVERITY_WARNING,
                              text_format("an operator has %s", message.text).text);
    json_t *reply =
        json_pack("{so sb so so so}", "done", count_to_json(sum.done_count), "complete", is_complete, "left",
                  left, "unreached", unreached, "message", text_to_json(message.text));
    return is_drop ? object_with(reply, "missing", count_to_json(missing_count)) : reply;
}

/* ---- Asking ---- */

static enum flowring_status drop_there(struct canvassed *member, const void *context) {
    const struct order *order = context;

    member->change.size = sizeof member->change;
    return flowring_queue_drop(member->canvass->node, member->id, member->canvass->queue, order->uuids,
                               order->uuid_count, &member->change, MEMBER_TIMEOUT_MS, &member->error);
}

/* What is done adds up over the rounds, and what is left is the latest's. */
static enum flowring_status purge_there(struct canvassed *member, const void *context) {
    uint64_t earlier_count = member->change.done_count;

    (void)context;
    member->change = (struct flowring_queue_change){.size = sizeof member->change};
    enum flowring_status status =
        flowring_queue_purge(member->canvass->node, member->id, member->canvass->queue, &member->change,
                             MEMBER_TIMEOUT_MS, &member->error);
    member->change.done_count += earlier_count;
    return status;
}

static enum flowring_status move_there(struct canvassed *member, const void *context) {
    const struct order *order = context;
    const struct flowring_attribute removals[] = {{.name = flowring_text(FAILURE_REASON_ATTRIBUTE)},
                                                  {.name = flowring_text(FAILURE_PROCESSOR_ATTRIBUTE)},
                                                  {.name = flowring_text(FAILURE_ATTEMPTS_ATTRIBUTE)}};

    member->change.size = sizeof member->change;
    return flowring_queue_move(member->canvass->node, member->id, member->canvass->queue, order->to, removals,
                               order->clears_failure ? COUNT_OF(removals) : 0, &member->change,
                               MEMBER_TIMEOUT_MS, &member->error);
}

/*
 * A flowfile in flight may land where the round has been, and be acknowledged before the round comes to its
 * sender. So a round that leaves nothing is followed by one more.
 */
static void finish_purge(struct canvass *canvass) {
    uint64_t deadline_ns = monotonic_ns() + PURGE_PATIENCE_NS;
    bool was_clean;

    do {
        was_clean = count_left(add_up(canvass)) == 0;
        if (!was_clean)
            (void)usleep(PURGE_PAUSE_US); /* A short sleep only means another round. */
        canvass_ask(canvass, purge_there, NULL);
    } while (count_left(add_up(canvass)) == 0 ? !was_clean : monotonic_ns() < deadline_ns);
}

static struct http_reply carry_out(const struct order *order, canvass_question *question) {
    struct canvass canvass;
    json_t *reply = NULL;

    if (canvass_init(&canvass, order->request->api->node, order->request->queue, NULL)) {
        canvass_ask(&canvass, question, order);
        if (question == purge_there)
            finish_purge(&canvass);
        reply = report(&canvass, order);
    }
    canvass_fini(&canvass);
    return reply_json(MHD_HTTP_OK, reply);
}

/* ---- The routes ---- */

/* Takes each once. */
static bool read_uuids(const json_t *list, struct order *order) {
    if (json_array_size(list) > FLOWRING_DROP_COUNT_MAX)
        return false;
    for (size_t index = 0; index < json_array_size(list); index++) {
        const char *uuid = json_string_value(json_array_get(list, index));
        size_t at = 0;
        if (uuid == NULL)
            return false;
        while (at < order->uuid_count && strcmp(order->uuids[at], uuid) != 0)
            at++;
        if (at == order->uuid_count)
            order->uuids[order->uuid_count++] = uuid;
    }
    return order->uuid_count > 0;
}

struct http_reply queue_drop(const struct queue_request *request) {
    json_t *body = json_loadb(request->api->body.data, request->api->body.size, 0, NULL);
    struct order order = {request, .deed = "dropped"};
    struct http_reply reply =
        read_uuids(json_object_get(body, "uuids"), &order)
            ? carry_out(&order, drop_there)
            : reply_error(MHD_HTTP_BAD_REQUEST,
                          "a drop takes {\"uuids\": [...]} with 1 to %d texts; for more, purge",
                          FLOWRING_DROP_COUNT_MAX);

    json_decref(body);
    return reply;
}

struct http_reply queue_purge(const struct queue_request *request) {
    return carry_out(&(struct order){request, .deed = "purged"}, purge_there);
}

struct http_reply queue_move(const struct queue_request *request) {
    struct order order = {request, "moved", .to = api_parameter(request->api, "to")};

    if (order.to == NULL)
        return reply_error(MHD_HTTP_BAD_REQUEST, "a move needs a queue to move to; add ?to=QUEUE");
    if (strcmp(order.to, request->queue) == 0)
        return reply_error(MHD_HTTP_BAD_REQUEST, "the flowfiles are in %s already; name another queue",
                           order.to);
    struct http_reply refusal = queue_check(request, order.to);
    if (refusal.status != 0)
        return refusal;
    json_t *failure_of = describe_failure_of(request->flow, request->queue);
    if (failure_of == NULL)
        return reply_json(MHD_HTTP_OK, NULL);
    order.clears_failure = json_array_size(failure_of) > 0;
    json_decref(failure_of);
    return carry_out(&order, move_there);
}
