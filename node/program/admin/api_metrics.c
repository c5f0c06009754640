/* GET /metrics: samples each metric in the table of metrics.c. */
#include "node/program/admin/api.h"
#include "node/program/admin/ensemble_monitor.h"
#include "node/program/admin/metrics.h"
#include "node/program/flow/snapshot.h"

static void expose_role(struct exposition *out, const char *role, bool is_held, const char *holder,
                        uint64_t epoch) {
    expose(out, "node_role", LABELS(role), is_held);
    expose(out, "role_filled", LABELS(role), *holder != '\0');
    expose(out, "role_epoch", LABELS(role), (double)epoch);
}

static void expose_node(struct exposition *out, const struct flowring_node_status *status) {
    expose(out, "node_info", LABELS(status->id, flowring_version(), status->io), 1);
    for (enum flowring_node_state state = FLOWRING_CONNECTED; state <= FLOWRING_REMOVED; state++)
        expose(out, "node_state", LABELS(flowring_node_state_name(state)), status->state == state);
    expose_role(out, "primary", status->primary, status->primary_id, status->primary_epoch);
    expose_role(out, "coordinator", status->coordinator, status->coordinator_id, status->coordinator_epoch);
    expose(out, "node_trouble", NULL, status->trouble[0] != '\0');
    expose(out, "node_disk_full", NULL, status->disk_full);
    expose(out, "node_mirrors", NULL, (double)status->mirror_count);
    expose(out, "flow_version", NULL, (double)status->flow_version);
}

static void expose_copies(struct exposition *out, const struct flowring_member_status *member) {
    const char *const *labels = LABELS(member->id);
    unsigned copy_count = member_copy_count(member);

    expose(out, "member_copies", labels, copy_count);
    for (enum flowring_copy_state state = FLOWRING_COPY_OFF; state <= FLOWRING_COPY_TAKEN_OVER; state++)
        expose(out, "member_copy_state", LABELS(member->id, flowring_copy_state_name(state)),
               member->copy_state == state);
    if (copy_count == 1 && !member->held_is_known)
        return;
    expose(out, "member_one_copy_flowfiles", labels, copy_count == 1 ? (double)member->held_count : 0);
    expose(out, "member_one_copy_bytes", labels, copy_count == 1 ? (double)member->held_bytes : 0);
}

static void expose_member(struct exposition *out, const struct flowring_member_status *member) {
    const char *const *labels = LABELS(member->id);

    for (enum flowring_node_state state = FLOWRING_CONNECTED; state < FLOWRING_REMOVED; state++)
        expose(out, "member_state", LABELS(member->id, flowring_node_state_name(state)),
               member->state == state);
    if (!member->send_only)
        expose(out, "member_reachable", labels, member->reachable);
    expose(out, "member_in_touch", labels, member->in_touch);
    if (member->heartbeat_age_ms != UINT64_MAX)
        expose(out, "member_heartbeat_age_seconds", labels, (double)member->heartbeat_age_ms / 1000);
    expose(out, "member_trouble", labels, member->trouble[0] != '\0');
    expose_copies(out, member);
    if (!member->held_is_known)
        return;
    expose(out, "member_held_flowfiles", labels, (double)member->held_count);
    expose(out, "member_held_bytes", labels, (double)member->held_bytes);
}

/* Counts alone, since anyone may ask and a server's name is an address. */
static void expose_zookeeper(struct exposition *out) {
    struct quorum quorum;

    ensemble_monitor_get(&quorum);
    struct quorum_tally tally = quorum_tally(&quorum);
    if (tally.state == QUORUM_UNKNOWN)
        return;
    expose(out, "zookeeper_voters", NULL, tally.voter_count);
    expose(out, "zookeeper_voters_serving", NULL, tally.serving_count);
    expose(out, "zookeeper_voters_spare", NULL, tally.spare_count);
}

static void expose_queue(struct exposition *out, const struct flowring_share_status *share) {
    const char *const *labels = LABELS(share->queue);

    expose(out, "queue_queued_flowfiles", labels, (double)share->queued_count);
    expose(out, "queue_queued_bytes", labels, (double)share->queued_bytes);
    expose(out, "queue_outbound_flowfiles", labels, (double)share->outbound_count);
    expose(out, "queue_outbound_bytes", labels, (double)share->outbound_bytes);
    expose(out, "queue_in_doubt_flowfiles", labels, (double)share->in_doubt_count);
    if (share->max_count != UINT64_MAX)
        expose(out, "queue_limit_flowfiles", labels, (double)share->max_count);
    expose(out, "queue_limit_bytes", labels, (double)share->max_bytes);
    expose(out, "queue_fullness_ratio", labels, share->fullness);
    expose(out, "queue_back_pressure", labels, share->fullness >= 1);
    expose(out, "queue_oldest_age_seconds", labels, (double)share->oldest_age_s);
}

static bool is_to_work(struct flowring_node *node, const char *id, const char *name, size_t index) {
    struct flowring_processor_status status;

    return processor_status_find(node, id, name, index, &status) &&
           status.state != FLOWRING_PROCESSOR_STANDBY && !flowring_is_paused(node, name);
}

/* What only the flow can say of a queue. One that nobody is meant to take from has not stalled. */
static void expose_queue_use(struct exposition *out, struct flowring_node *node, const char *id,
                             const struct flow *flow, const struct flowring_share_status *share) {
    struct processor_outline outline;
    bool is_for_failures = false, has_consumer = false;

    for (size_t index = 0; flow != NULL && flow_outline(flow, index, &outline); index++) {
        is_for_failures |= outline.failure != NULL && strcmp(outline.failure, share->queue) == 0;
        has_consumer |= outline.from != NULL && strcmp(outline.from, share->queue) == 0 &&
                        is_to_work(node, id, outline.name, index);
    }
    if (has_consumer)
        expose(out, "queue_stalled_seconds", LABELS(share->queue), (double)share->stalled_s);
    if (is_for_failures)
        expose(out, "queue_failed_flowfiles", LABELS(share->queue),
               (double)(share->queued_count + share->outbound_count));
}

static void expose_states(struct exposition *out, struct flowring_node *node, const char *id,
                          const struct flow *flow) {
    struct flowring_processor_status status;
    struct processor_outline outline;

    for (size_t index = 0; flow != NULL && flow_outline(flow, index, &outline); index++) {
        const char *const *labels = LABELS(outline.name, outline.type);
        if (!processor_status_find(node, id, outline.name, index, &status))
            continue;
        for (enum flowring_processor_state state = FLOWRING_PROCESSOR_STANDBY;
             state <= FLOWRING_PROCESSOR_HUNG; state++)
            expose(out, "processor_state",
                   LABELS(outline.name, outline.type, flowring_processor_state_name(state)),
                   status.state == state);
        expose(out, "processor_flowfiles_total", labels, (double)status.count);
        expose(out, "processor_set_aside_total", labels, (double)status.set_aside_count);
    }
}

static void expose_processor(void *out, const struct snapshot_entry *entry) {
    const char *const *labels = LABELS(entry->name, entry->type);

    expose(out, "processor_running", labels, entry->is_running);
    expose(out, "processor_failures_total", labels, (double)entry->failure_count);
    expose(out, "processor_flawed_records_total", labels, (double)entry->flaw_count);
}

struct http_reply api_metrics(const struct api_request *request) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_member_status member = {.size = sizeof member};
    struct flowring_share_status share = {.size = sizeof share};
    struct flow *flow = read_current_flow(request->node);
    struct exposition out = {0};

    if (flowring_node_status_get(request->node, &status, NULL) != FLOWRING_OK)
        status.state = FLOWRING_DISCONNECTED;
    expose_node(&out, &status);
    expose_zookeeper(&out);
    for (size_t index = 0; flowring_member_status_at(request->node, index, &member); index++)
        expose_member(&out, &member);
    for (size_t index = 0; flowring_share_status_at(request->node, status.id, index, &share); index++) {
        expose_queue(&out, &share);
        expose_queue_use(&out, request->node, status.id, flow, &share);
    }
    expose_states(&out, request->node, status.id, flow);
    flow_destroy(flow);
    snapshot_visit(request->processors, expose_processor, &out);
    struct encoder text = exposition_finish(&out, request->node);
    if (!text.failed)
        return reply_bytes(MHD_HTTP_OK, EXPOSITION_CONTENT_TYPE, encoder_text(&text), text.size);
    encoder_fini(&text);
    return (struct http_reply){0};
}
