#include "bench/second_copy.h"

#include "bench/plan.h"
#include "node/program/base/json.h"
#include "transport/base/error.h"

#include <stdio.h>

bool second_copy_obey(struct second_copy *copy, const json_t *order, struct flowring_error *error) {
    const json_t *listed = json_object_get(order, "members");
    size_t count = json_array_size(listed);
    struct flowring_member members[RECEIVERS_MAX + 1];
    struct flowring_copy_plan plans[COUNT_OF(members)] = {0};

    if (copy->node == NULL || count == 0 || count > COUNT_OF(members))
        return FAIL(error, false, "the request has no valid ring; run one release on both ends");
    copy->is_planned_whole = json_is_true(json_object_get(order, "whole"));
    for (size_t index = 0; index < count; index++) {
        const json_t *member = json_array_get(listed, index);
        struct flowring_buddy *buddy = copy->is_planned_whole ? &plans[index].whole : &plans[index].filling;
        buddy->generation = count_field(member, "generation");
        snprintf(buddy->id, sizeof buddy->id, "%s", text_field(member, "buddy"));
        members[index] =
            (struct flowring_member){.size = sizeof *members,
                                     .id = text_field(member, "id"),
                                     .host = text_field(member, "host"),
                                     .balance_port = (uint16_t)count_field(member, "port"),
                                     .send_only = json_is_true(json_object_get(member, "send_only")),
                                     .copy_plan = &plans[index]};
    }
    copy->buddy = copy->is_planned_whole ? plans[0].whole : plans[0].filling;
    return flowring_set_members(copy->node, members, count, error) == FLOWRING_OK;
}

/* Takes all of the node's events, and prints the bulletins. */
static bool has_news_of_copy(struct flowring_node *node) {
    struct flowring_event event = {.size = sizeof event};
    bool has_news = false;

    while (flowring_event_next(node, &event, 0) == FLOWRING_OK) {
        has_news = has_news || event.kind == FLOWRING_EVENT_COPIES;
        if (event.kind == FLOWRING_EVENT_BULLETIN)
            complain("%s", event.message);
    }
    return has_news;
}

bool second_copy_check(struct second_copy *copy, struct flowring_error *error) {
    struct flowring_copy_report report = {.size = sizeof report};

    if (copy->buddy.generation == 0)
        return true;
    /* A report is withdrawn if the buddy comes back, so only its event shows a loss between two checks. */
    flowring_copy_report_get(copy->node, &report);
    bool has_news = has_news_of_copy(copy->node);
    if (report.lost_whole != 0 || (copy->stage == COPY_WHOLE && has_news))
        return FAIL(error, false, "it lost its second copy on %s, so the trial does not count",
                    copy->buddy.id);
    if (copy->is_planned_whole && report.filled == 0 && report.lost_filling == 0)
        copy->stage = COPY_WHOLE;
    else if (report.filled == copy->buddy.generation)
        copy->stage = COPY_FILLED;
    return true;
}
