/* The cluster as this node sees it. It never waits for the coordinator, so it answers in an outage. */
#include "node/program/admin/ensemble_monitor.h"
#include "node/program/admin/reply.h"
#include "node/program/net/metadata.h"

#include <inttypes.h>

/* As the file `store` spells it. */
static json_t *describe_store(struct flowring_id id) {
    return id.high == 0 && id.low == 0 ? json_null()
                                       : json_sprintf("%016" PRIx64 "-%016" PRIx64, id.high, id.low);
}

static json_t *describe_links(struct flowring_node *node, const char *id) {
    struct flowring_link_status link = {.size = sizeof link};
    json_t *links = json_array();

    for (size_t index = 0; flowring_link_status_at(node, id, index, &link); index++)
        links = list_with(links, json_pack("{so so sb sb so}", "peer", text_to_json(link.peer), "link",
                                           optional_text_to_json(link.link), "encrypted", link.encrypted,
                                           "carries_copy", link.carries_copy, "refusal",
                                           optional_text_to_json(link.refusal)));
    return links;
}

static json_t *describe_member(const struct flowring_member_status *member) {
    bool is_stranded = member_is_stranded(member);
    bool was_heard = member->heartbeat_age_ms != UINT64_MAX;

    /* clang-format off */
    return json_pack("{so so ss sb sb so so so so so sb sb so so so so so so so so sb so so so so so ss so so so sb so so so so so}",
        "id", text_to_json(member->id),
        "version", text_to_json(member->version),
        "state", flowring_node_state_name(member->state),
        "primary", member->primary,
        "coordinator", member->coordinator,
        "queued", count_to_json(member->held_count),
        "queued_bytes", count_to_json(member->held_bytes),
        "stranded", count_to_json(is_stranded ? member->held_count : 0),
        "stranded_bytes", count_to_json(is_stranded ? member->held_bytes : 0),
        "address", text_to_json(member->address),
        "reachable", member->reachable,
        "send_only", member->send_only,
        "heartbeat_age_ms", was_heard ? count_to_json(member->heartbeat_age_ms) : json_null(),
        "note", optional_text_to_json(member->note),
        "uptime_ms", count_to_json(member->uptime_ms),
        "put", count_to_json(member->put_count),
        "put_bytes", count_to_json(member->put_bytes),
        "acked", count_to_json(member->acked_count),
        "acked_bytes", count_to_json(member->acked_bytes),
        "open_queues", count_to_json(member->queue_count),
        "queued_is_known", member->held_is_known,
        "trouble", optional_text_to_json(member->trouble),
        "feature_level", count_to_json(member->feature_level),
        "store", describe_store(member->store_id),
        "store_progress", count_to_json(member->store_progress),
        "copies", count_to_json(member_copy_count(member)),
        "copy_state", flowring_copy_state_name(member->copy_state),
        "buddy", optional_text_to_json(member->buddy),
        "zone", optional_text_to_json(member->zone),
        "copy_note", optional_text_to_json(member->copy_note),
        "in_touch", member->in_touch,
        "received", count_to_json(member->received_count),
        "in_doubt", count_to_json(member->in_doubt_count),
        "awaiting", count_to_json(member->awaiting_count),
        "secret_id", optional_text_to_json(member->secret_id),
        "url", optional_text_to_json(metadata_read(member, METADATA_WEB).text));
    /* clang-format on */
}

static json_t *describe_members(struct flowring_node *node) {
    struct flowring_member_status member = {.size = sizeof member};
    json_t *members = json_array();

    for (size_t index = 0; flowring_member_status_at(node, index, &member); index++)
        members = list_with(members,
                            object_with(describe_member(&member), "links", describe_links(node, member.id)));
    return members;
}

static json_t *describe_bulletins(struct flowring_node *node) {
    struct flowring_bulletin bulletin = {.size = sizeof bulletin};
    json_t *bulletins = json_array();

    for (size_t index = 0; flowring_bulletin_at(node, index, &bulletin); index++)
        bulletins = list_with(bulletins, json_pack("{ss so so}", "time",
                                                   format_time(bulletin.time_ms * MILLISECOND_NS).text,
                                                   "node", text_to_json(bulletin.node_id), "message",
                                                   text_to_json(bulletin.message)));
    return bulletins;
}

struct http_reply api_status(const struct api_request *request) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_error failure;
    bool has_stopped = flowring_node_status_get(request->node, &status, &failure) != FLOWRING_OK;
    struct flow *flow = read_current_flow(request->node);
    struct quorum quorum;

    ensemble_monitor_get(&quorum);
    /* clang-format off */
    json_t *view = json_pack("{so so so so so so so so so so}",
        "node", text_to_json(status.id),
        "cluster", optional_text_to_json(status.cluster_id),
        "feature_level", count_to_json(status.feature_level),
        "flow_version", count_to_json(status.flow_version),
        "one_copy", describe_one_copy(request->node),
        "nodes", describe_members(request->node),
        "zookeeper", quorum_to_json(&quorum),
        "queues", describe_queues(request->node, flow),
        "processors", describe_processors(request->node, flow),
        "bulletins", describe_bulletins(request->node));
    /* clang-format on */
    flow_destroy(flow);
    json_t *troubles = describe_troubles(view, &status, has_stopped ? failure.message : NULL);
    view = object_with(view, "trouble",
                       optional_text_to_json(text_field(json_array_get(troubles, 0), "message")));
    return reply_json(MHD_HTTP_OK, object_with(view, "troubles", troubles));
}

/* Anyone may ask, so it names no node, address or path. */
struct http_reply api_health(const struct api_request *request) {
    struct flowring_node_status status = {.size = sizeof status};

    /* First, since a disk that hangs may hold up the other call. */
    if (flowring_health_check(request->node, NULL) != FLOWRING_OK)
        return reply_json(MHD_HTTP_SERVICE_UNAVAILABLE, json_pack("{ss}", "state", "unfit"));
    bool has_stopped = flowring_node_status_get(request->node, &status, NULL) != FLOWRING_OK;
    enum flowring_node_state state = has_stopped ? FLOWRING_DISCONNECTED : status.state;

    return reply_json(state == FLOWRING_CONNECTED ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
                      json_pack("{ss}", "state", flowring_node_state_name(state)));
}
