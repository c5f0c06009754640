/* Members report queue by queue. An operator wants the other way round: a queue, and then its members. */
#include "node/program/admin/api.h"

#include <stdlib.h>

enum { SHOWN_QUEUES_MAX = 4096 };

struct total {
    struct flowring_share_status sum; /* With the settings of a member that is connected, if any is. */
    json_t *shares;
};

typedef ARRAY(struct total) total_list;

static json_t *describe_share(const char *id, const struct flowring_share_status *share) {
    /* clang-format off */
    return json_pack("{so so so so so sf sb so so so}",
        "id", text_to_json(id),
        "queued", count_to_json(share->queued_count + share->outbound_count),
        "queued_bytes", count_to_json(share->queued_bytes + share->outbound_bytes),
        "outbound", count_to_json(share->outbound_count),
        "outbound_bytes", count_to_json(share->outbound_bytes),
        "fullness", share->fullness,
        "back_pressure", share->fullness >= 1,
        "oldest_age_s", count_to_json(share->oldest_age_s),
        "stalled_s", count_to_json(share->stalled_s),
        "in_doubt", count_to_json(share->in_doubt_count));
    /* clang-format on */
}

json_t *describe_failure_of(const struct flow *flow, const char *queue) {
    struct processor_outline outline;
    json_t *names = json_array();

    for (size_t index = 0; flow != NULL && flow_outline(flow, index, &outline); index++)
        if (outline.failure != NULL && strcmp(outline.failure, queue) == 0)
            names = list_with(names, text_to_json(outline.name));
    return names;
}

static json_t *describe_total(const struct total *total, const struct flow *flow) {
    const struct flowring_share_status *sum = &total->sum;

    /* clang-format off */
    return json_pack("{so so so so so so sf sb so so sO}",
        "name", text_to_json(sum->queue),
        "strategy", text_to_json(sum->strategy),
        "queued", count_to_json(sum->queued_count),
        "queued_bytes", count_to_json(sum->queued_bytes),
        "max_count", sum->max_count == UINT64_MAX ? json_null() : count_to_json(sum->max_count),
        "max_bytes", count_to_json(sum->max_bytes),
        "fullness", sum->fullness,
        "back_pressure", sum->fullness >= 1,
        "oldest_age_s", count_to_json(sum->oldest_age_s),
        "failure_of", describe_failure_of(flow, sum->queue),
        "nodes", total->shares);
    /* clang-format on */
}

/* Members mostly list their queues in the same order, so the search begins at `guess`. */
static struct total *total_for(total_list *totals, const struct flowring_share_status *share, size_t guess) {
    for (size_t step = 0; step < totals->count; step++) {
        struct total *total = &totals->items[(guess + step) % totals->count];
        if (strcmp(total->sum.queue, share->queue) == 0)
            return total;
    }
    if (!ARRAY_APPEND(totals, (struct total){0}))
        return NULL;
    ARRAY_LAST(totals)->shares = json_array();
    return ARRAY_LAST(totals);
}

static void add_share(struct total *total, const struct flowring_member_status *member,
                      const struct flowring_share_status *share) {
    struct flowring_share_status before = total->sum;

    if (before.size == 0 || member->state == FLOWRING_CONNECTED)
        total->sum = *share;
    total->sum.queued_count = before.queued_count + share->queued_count + share->outbound_count;
    total->sum.queued_bytes = before.queued_bytes + share->queued_bytes + share->outbound_bytes;
    total->sum.fullness = before.fullness > share->fullness ? before.fullness : share->fullness;
    total->sum.oldest_age_s = MAX(before.oldest_age_s, share->oldest_age_s);
    total->shares = list_with(total->shares, describe_share(member->id, share));
}

static bool add_up(struct flowring_node *node, total_list *totals) {
    struct flowring_member_status member = {.size = sizeof member};
    struct flowring_share_status share = {.size = sizeof share};

    for (size_t row = 0; flowring_member_status_at(node, row, &member); row++) {
        if (member.copy_state >=
            FLOWRING_COPY_TAKING_OVER) /* What it last told of is passing to the others. */
            continue;
        for (size_t index = 0;
             totals->count < SHOWN_QUEUES_MAX && flowring_share_status_at(node, member.id, index, &share);
             index++) {
            struct total *total = total_for(totals, &share, index);
            if (total == NULL)
                return false;
            add_share(total, &member, &share);
        }
    }
    return true;
}

/* A member tells of a queue of an earlier flow until it has closed it, and one that is down never does. */
static bool is_leftover(const struct total *total, const struct flow *flow) {
    if (flow == NULL || total->sum.queued_count > 0)
        return false;
    const char *const *name = flow_queue_names(flow);
    while (*name != NULL && strcmp(*name, total->sum.queue) != 0)
        name++;
    return *name == NULL;
}

static int by_queue(const void *a, const void *b) {
    return strcmp(((const struct total *)a)->sum.queue, ((const struct total *)b)->sum.queue);
}

json_t *describe_queues(struct flowring_node *node, const struct flow *flow) {
    total_list totals = {0};
    json_t *queues = add_up(node, &totals) ? json_array() : NULL;

    if (totals.count > 0)
        qsort(totals.items, totals.count, sizeof *totals.items, by_queue);
    for (size_t index = 0; index < totals.count; index++) {
        if (!is_leftover(&totals.items[index], flow))
            queues = list_with(queues, describe_total(&totals.items[index], flow));
        json_decref(totals.items[index].shares);
    }
    ARRAY_FINI(&totals);
    return queues;
}
