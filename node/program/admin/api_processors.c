/* GET /api/processors, and POST /api/processors/NAME/pause and resume */
#include "node/program/admin/canvass.h"
#include "node/program/admin/reply.h"
#include "node/program/base/clock.h"

#include <unistd.h>

#define EFFECT_PATIENCE_NS (5 * SECOND_NS)

enum { EFFECT_PAUSE_US = 20 * 1000 };

/* ---- Listing ---- */

struct total {
    json_t *nodes;
    struct flowring_processor_status sum; /* With the gravest state, and the latest error. */
};

/* One that has finished on the primary stands by elsewhere, and one that still runs anywhere is running. */
static int gravity_of(enum flowring_processor_state state) {
    static const int gravities[] = {
        [FLOWRING_PROCESSOR_STANDBY] = 0, [FLOWRING_PROCESSOR_FINISHED] = 1, [FLOWRING_PROCESSOR_PAUSED] = 2,
        [FLOWRING_PROCESSOR_RUNNING] = 3, [FLOWRING_PROCESSOR_FAILING] = 4,  [FLOWRING_PROCESSOR_HUNG] = 5};
    return (size_t)state < COUNT_OF(gravities) ? gravities[state] : 0;
}

static json_t *describe_on_node(const char *id, const struct flowring_processor_status *status) {
    struct formatted time = format_time(status->last_error_time_ms * MILLISECOND_NS);

    /* clang-format off */
    return json_pack("{so ss so sf so so so so so}",
        "id", text_to_json(id),
        "state", flowring_processor_state_name(status->state),
        "trouble_s", count_to_json(status->trouble_s),
        "rate", status->rate,
        "count", count_to_json(status->count),
        "failures", count_to_json(status->failure_count),
        "set_aside", count_to_json(status->set_aside_count),
        "last_error", optional_text_to_json(status->last_error),
        "last_error_time", optional_text_to_json(status->last_error_time_ms != 0 ? time.text : ""));
    /* clang-format on */
}

static void add_to_total(struct total *total, const char *id,
                         const struct flowring_processor_status *status) {
    struct flowring_processor_status *sum = &total->sum;

    total->nodes = list_with(total->nodes, describe_on_node(id, status));
    if (gravity_of(status->state) > gravity_of(sum->state))
        sum->state = status->state;
    sum->rate += status->rate;
    sum->count += status->count;
    sum->set_aside_count += status->set_aside_count;
    if (status->last_error[0] != '\0' && status->last_error_time_ms >= sum->last_error_time_ms) {
        memcpy(sum->last_error, status->last_error, sizeof sum->last_error);
        sum->last_error_time_ms = status->last_error_time_ms;
    }
}

bool processor_status_find(struct flowring_node *node, const char *id, const char *name, size_t guess,
                           struct flowring_processor_status *status) {
    status->size = sizeof *status;
    if (flowring_processor_status_at(node, id, guess, status) && strcmp(status->name, name) == 0)
        return true;
    for (size_t index = 0; flowring_processor_status_at(node, id, index, status); index++)
        if (strcmp(status->name, name) == 0)
            return true;
    return false;
}

/* What a member said before it fell silent is no longer so. */
static struct total add_up(struct flowring_node *node, const char *name, size_t guess) {
    struct flowring_member_status member = {.size = sizeof member};
    struct total total = {.nodes = json_array()};
    struct flowring_processor_status status;

    for (size_t row = 0; flowring_member_status_at(node, row, &member); row++)
        if (member.in_touch && processor_status_find(node, member.id, name, guess, &status))
            add_to_total(&total, member.id, &status);
    return total;
}

static json_t *describe_processor(struct flowring_node *node, const struct processor_outline *outline,
                                  size_t index) {
    struct total total = add_up(node, outline->name, index);
    json_t *to = json_array();

    for (const char *const *queue = outline->to; *queue != NULL; queue++)
        to = list_with(to, text_to_json(*queue));
    /* clang-format off */
    return json_pack("{so ss ss so so so sb ss sf so so so so}",
        "name", text_to_json(outline->name),
        "type", outline->type,
        "run_on", outline->is_for_primary ? "primary" : "all",
        "from", outline->from != NULL ? text_to_json(outline->from) : json_null(),
        "to", to,
        "failure", outline->failure != NULL ? text_to_json(outline->failure) : json_null(),
        "paused", flowring_is_paused(node, outline->name),
        "state", flowring_processor_state_name(total.sum.state),
        "rate", total.sum.rate,
        "count", count_to_json(total.sum.count),
        "set_aside", count_to_json(total.sum.set_aside_count),
        "last_error", optional_text_to_json(total.sum.last_error),
        "nodes", total.nodes);
    /* clang-format on */
}

json_t *describe_processors(struct flowring_node *node, const struct flow *flow) {
    struct processor_outline outline;
    json_t *processors = json_array();

    for (size_t index = 0; flow != NULL && flow_outline(flow, index, &outline); index++)
        processors = list_with(processors, describe_processor(node, &outline, index));
    return processors;
}

/* The members whose part the sums lack. */
static json_t *describe_unheard(struct flowring_node *node) {
    struct flowring_member_status member = {.size = sizeof member};
    struct flowring_processor_status status = {.size = sizeof status};
    json_t *unheard = describe_out_of_touch(node);

    for (size_t row = 0; flowring_member_status_at(node, row, &member); row++)
        if (member.in_touch && member.feature_level == 0 &&
            !flowring_processor_status_at(node, member.id, 0, &status))
            unheard = list_with(unheard, json_pack("{so ss}", "node", text_to_json(member.id), "reason",
                                                   "it or the coordinator runs release 0.1.0; upgrade that"));
    return unheard;
}

struct http_reply api_processors(const struct api_request *request) {
    struct flow *flow = read_current_flow(request->node);
    json_t *processors = describe_processors(request->node, flow);

    flow_destroy(flow);
    return reply_json(MHD_HTTP_OK, json_pack("{so so}", "processors", processors, "unreached",
                                             describe_unheard(request->node)));
}

/* ---- Pausing ---- */

/* Finds a member on which the order has yet to show. */
static bool find_laggard(struct flowring_node *node, const char *name, bool is_paused,
                         struct flowring_member_status *member) {
    struct flowring_processor_status status;

    for (size_t row = 0; flowring_member_status_at(node, row, member); row++)
        if (member->in_touch && processor_status_find(node, member->id, name, 0, &status) &&
            (is_paused ? gravity_of(status.state) > gravity_of(FLOWRING_PROCESSOR_PAUSED)
                       : status.state == FLOWRING_PROCESSOR_PAUSED))
            return true;
    return false;
}

/* A script that pauses and then purges relies on the pause having taken hold. */
static struct long_text await_effect(struct flowring_node *node, const char *name, bool is_paused) {
    struct flowring_member_status member = {.size = sizeof member};
    uint64_t deadline_ns = monotonic_ns() + EFFECT_PATIENCE_NS;
    bool lags;

    while (((lags = find_laggard(node, name, is_paused, &member)) ||
            flowring_is_paused(node, name) != is_paused) &&
           monotonic_ns() < deadline_ns)
        (void)usleep(EFFECT_PAUSE_US); /* The loop makes up for a short sleep. */
    return lags ? text_format("; on %s it has yet to %s", member.id, is_paused ? "stop" : "start")
                : (struct long_text){""};
}

static struct http_reply set_paused(struct flowring_node *node, const char *name, bool is_paused) {
    struct flowring_error outcome;
    enum flowring_status status = flowring_pause(node, name, is_paused, COORDINATOR_TIMEOUT_MS, &outcome);

    if (status != FLOWRING_OK)
        return reply_not_done(status, &outcome);
    struct long_text lag = await_effect(node, name, is_paused);
    json_t *unreached = describe_out_of_touch(node);
    struct long_text message =
        text_format("%s%s%s%s", outcome.message, lag.text, unreached_to_text(unreached).text,
                    json_array_size(unreached) > 0 ? ", and will follow once it is back" : "");
    json_decref(unreached);
    return reply_json(MHD_HTTP_OK, json_pack("{so sb so}", "name", text_to_json(name), "paused", is_paused,
                                             "message", text_to_json(message.text)));
}

static bool has_processor(const struct flow *flow, struct suggestion *suggestion) {
    struct processor_outline outline;

    for (size_t index = 0; flow != NULL && flow_outline(flow, index, &outline); index++) {
        if (strcmp(outline.name, suggestion->typed) == 0)
            return true;
        suggestion_consider(suggestion, outline.name);
    }
    return false;
}

struct http_reply api_pause(const struct api_request *request) {
    bool is_paused = ends_with(request->subpath, "/pause");

    if (!is_paused && !ends_with(request->subpath, "/resume"))
        return reply_error(MHD_HTTP_NOT_FOUND,
                           "there is no such action; use /api/processors/NAME/ACTION with pause or resume");
    struct long_text name =
        text_format("%.*s", (int)(strrchr(request->subpath, '/') - request->subpath), request->subpath);
    struct suggestion suggestion = {.typed = name.text};
    struct flow *flow = read_current_flow(request->node);
    struct http_reply reply =
        has_processor(flow, &suggestion) || (!is_paused && flowring_is_paused(request->node, name.text))
            ? set_paused(request->node, name.text, is_paused)
            : reply_unknown("processor", &suggestion, "flowring processors");

    flow_destroy(flow);
    return reply;
}

/* The list is copied first, since resuming changes it. */
void resume_departed(struct flowring_node *node, const struct flow *flow) {
    char names[FLOWRING_PAUSED_COUNT_MAX][FLOWRING_NAME_BYTES_MAX + 1];
    uint64_t deadline_ns = monotonic_ns() + EFFECT_PATIENCE_NS;
    struct flowring_error outcome;
    size_t count = 0;

    while (count < COUNT_OF(names) && flowring_paused_at(node, count, names[count]))
        count++;
    for (size_t index = 0; index < count; index++)
        if (!has_processor(flow, &(struct suggestion){.typed = names[index]}) &&
            flowring_pause(node, names[index], false, timeout_until(deadline_ns, monotonic_ns()), &outcome) !=
                FLOWRING_OK)
            flowring_bulletin_post(node, text_format("the flow has no processor %s now, and one of that name "
                                                     "may start paused: %s",
                                                     names[index], outcome.message)
                                             .text);
}
