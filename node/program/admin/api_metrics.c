/* What this node counts and sees, for Prometheus. The names are public: add metrics, and never change one. */
#include "node/program/admin/ensemble_monitor.h"
#include "node/program/admin/exposition.h"
#include "node/program/admin/reply.h"
#include "node/program/flow/snapshot.h"

/* Prometheus wants the unit last, so link_bytes_sent becomes link_sent_bytes_total. */
static void expose_counters(struct exposition *out, struct flowring_node *node) {
    static const char unit[] = "bytes_";
    struct flowring_counter counter = {.size = sizeof counter};
    char name[METRIC_NAME_SIZE];

    for (size_t index = 0; flowring_counter_at(node, index, &counter); index++) {
        const char *at = strstr(counter.name, unit);
        if (at == NULL)
            snprintf(name, sizeof name, "%s_total", counter.name);
        else
            snprintf(name, sizeof name, "%.*s%s_bytes_total", (int)(at - counter.name), counter.name,
                     at + strlen(unit));
        expose(out, name, NULL, (double)counter.value, counter.help);
    }
}

static void expose_role(struct exposition *out, const char *role, bool is_held, const char *holder,
                        uint64_t epoch) {
    expose(out, "node_role", LABELS("role", role), is_held, "1 for each role that this node holds.");
    expose(out, "role_filled", LABELS("role", role), *holder != '\0',
           "1 while this node knows who holds the role.");
    expose(out, "role_epoch", LABELS("role", role), (double)epoch,
           "A number that grows with each election of the role.");
}

static void expose_node(struct exposition *out, const struct flowring_node_status *status) {
    expose(out, "node_info", LABELS("node", status->id, "version", flowring_version(), "io", status->io), 1,
           "Always 1. Its labels are this node's id, release and I/O back end.");
    for (enum flowring_node_state state = FLOWRING_CONNECTED; state <= FLOWRING_REMOVED; state++)
        expose(out, "node_state", LABELS("state", flowring_node_state_name(state)), status->state == state,
               "1 for the state that this node is in, and 0 for the others.");
    expose_role(out, "primary", status->primary, status->primary_id, status->primary_epoch);
    expose_role(out, "coordinator", status->coordinator, status->coordinator_id, status->coordinator_epoch);
    expose(out, "node_trouble", NULL, status->trouble[0] != '\0',
           "1 while this node is out of touch with the election or the coordinator, or waits for min-nodes.");
    expose(out, "node_disk_full", NULL, status->disk_full,
           "1 while the journal cannot grow, so that this node pushes back.");
    expose(out, "flow_version", NULL, (double)status->flow_version,
           "The version of the flow that this node has, or 0.");
}

static void expose_member(struct exposition *out, const struct flowring_member_status *member) {
    const char *const *labels = LABELS("member", member->id);

    for (enum flowring_node_state state = FLOWRING_CONNECTED; state < FLOWRING_REMOVED; state++)
        expose(out, "member_state", LABELS("member", member->id, "state", flowring_node_state_name(state)),
               member->state == state,
               "1 for the state that this node sees a member in, and 0 for the others.");
    if (!member->send_only)
        expose(
            out, "member_reachable", labels, member->reachable,
            "1 while this node has a working link to a member, or is it. Absent for one that is send-only.");
    if (member->heartbeat_age_ms != UINT64_MAX)
        expose(out, "member_heartbeat_age_seconds", labels, (double)member->heartbeat_age_ms / 1000,
               "The time since a member's last heartbeat. Absent until this coordinator has heard it.");
    expose(out, "member_trouble", labels, member->trouble[0] != '\0',
           "1 while a member reports something that keeps it, or its sources, from working.");
    if (!member->held_is_known)
        return;
    expose(out, "member_held_flowfiles", labels, (double)member->held_count,
           "What a member last said that it holds, in all queues. It is stranded while the member is "
           "disconnected. Absent if no running member saw it end.");
    expose(out, "member_held_bytes", labels, (double)member->held_bytes, "The same in bytes.");
}

/* Counts alone, since anyone may ask and a server's name is an address. */
static void expose_zookeeper(struct exposition *out) {
    struct quorum quorum;

    ensemble_monitor_get(&quorum);
    struct quorum_tally tally = quorum_tally(&quorum);
    if (tally.state == QUORUM_UNKNOWN)
        return;
    expose(out, "zookeeper_voters", NULL, tally.voter_count,
           "The ensemble's servers, without its observers.");
    expose(out, "zookeeper_voters_serving", NULL, tally.serving_count, "Those of them that serve.");
    expose(out, "zookeeper_voters_spare", NULL, tally.spare_count,
           "How many more may fail before the ensemble halts.");
}

static void expose_queue(struct exposition *out, const struct flowring_share_status *share) {
    const char *const *labels = LABELS("queue", share->queue);

    expose(out, "queue_queued_flowfiles", labels, (double)share->queued_count,
           "What awaits this node's consumers, or was taken and is not yet acknowledged.");
    expose(out, "queue_queued_bytes", labels, (double)share->queued_bytes,
           "The same in bytes: content and attributes, before compression.");
    expose(out, "queue_outbound_flowfiles", labels, (double)share->outbound_count,
           "What waits here for room at its destination, or for that node's acknowledgement.");
    expose(out, "queue_outbound_bytes", labels, (double)share->outbound_bytes, "The same in bytes.");
    expose(out, "queue_in_doubt_flowfiles", labels, (double)share->in_doubt_count,
           "Those of the outbound that are assigned to a node that is now out of reach.");
    if (share->max_count != UINT64_MAX)
        expose(out, "queue_limit_flowfiles", labels, (double)share->max_count,
               "The queue's max-count. Absent if it has none.");
    expose(out, "queue_limit_bytes", labels, (double)share->max_bytes, "The queue's max-bytes.");
    expose(out, "queue_fullness_ratio", labels, share->fullness,
           "The queued or the outbound, whichever is nearer a limit, as a fraction of that limit.");
    expose(out, "queue_back_pressure", labels, share->fullness >= 1,
           "1 while the queue is at a limit on this node.");
}

static void expose_processor(void *out, const struct snapshot_entry *entry) {
    const char *const *labels = LABELS("processor", entry->name, "type", entry->type);

    expose(
        out, "processor_running", labels, entry->is_running,
        "1 while it runs here, and 0 while it waits out a failure, has finished or belongs on the primary.");
    expose(out, "processor_failures_total", labels, (double)entry->failure_count,
           "Times that it has failed here, since its settings last changed.");
}

struct http_reply api_metrics(const struct api_request *request) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_member_status member = {.size = sizeof member};
    struct flowring_share_status share = {.size = sizeof share};
    struct exposition out = {0};
    size_t size;

    if (flowring_node_status_get(request->node, &status, NULL) != FLOWRING_OK)
        status.state = FLOWRING_DISCONNECTED;
    expose_node(&out, &status);
    expose_zookeeper(&out);
    for (size_t index = 0; flowring_member_status_at(request->node, index, &member); index++)
        expose_member(&out, &member);
    for (size_t index = 0; flowring_share_status_at(request->node, status.id, index, &share); index++)
        expose_queue(&out, &share);
    snapshot_visit(request->processors, expose_processor, &out);
    expose_counters(&out, request->node);

    char *text = exposition_finish(&out, &size);
    return text != NULL ? reply_bytes(MHD_HTTP_OK, EXPOSITION_CONTENT_TYPE, text, size)
                        : (struct http_reply){0};
}
