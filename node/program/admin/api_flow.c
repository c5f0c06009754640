/* GET and PUT /api/flow */
#include "node/program/admin/reply.h"

#include <inttypes.h>

struct flow *read_current_flow(struct flowring_node *node) {
    struct flow *flow = NULL;
    char *text;
    size_t size;
    uint64_t version;

    if (flowring_flow_get(node, &text, &size, &version) != FLOWRING_OK)
        return NULL;
    bool is_read = flow_parse((struct flowring_slice){text, size}, "flow", &flow, &(struct failure){""});
    free(text);
    return is_read ? flow : NULL;
}

struct http_reply api_get_flow(const struct api_request *request) {
    char *flow;
    size_t size;
    uint64_t version;

    enum flowring_status status = flowring_flow_get(request->node, &flow, &size, &version);
    if (status == FLOWRING_AGAIN)
        return reply_error(MHD_HTTP_NOT_FOUND,
                           "this node has no flow; if the cluster has none either, run flowring flow apply");
    if (status != FLOWRING_OK)
        return reply_error(MHD_HTTP_INTERNAL_SERVER_ERROR, "this node is out of memory; ask another");
    return reply_with_header(reply_bytes(MHD_HTTP_OK, "application/yaml", flow, size), FLOW_VERSION_HEADER,
                             text_format("%" PRIu64, version).text);
}

static struct http_reply apply(const struct api_request *request, const struct flow *flow) {
    struct flowring_flow_change change = {.size = sizeof change,
                                          .flow = request->body,
                                          .queues = flow_queue_names(flow),
                                          .replaces_version = FLOWRING_ANY_VERSION,
                                          .force = request->force};
    struct flowring_node_status node = {.size = sizeof node};
    struct flowring_error outcome;

    enum flowring_status status =
        flowring_flow_apply(request->node, &change, COORDINATOR_TIMEOUT_MS, &outcome);
    if (status == FLOWRING_OK)
        status = flowring_node_status_get(request->node, &node, &outcome);
    if (status != FLOWRING_OK)
        return reply_not_done(status, &outcome);

    resume_departed(request->node, flow);
    json_t *warnings = json_array();
    for (size_t index = 0; flow_warning(flow, index) != NULL; index++)
        warnings = list_with(warnings, text_to_json(flow_warning(flow, index)));
    return reply_json(MHD_HTTP_OK, json_pack("{so so so}", "flow_version", count_to_json(node.flow_version),
                                             "message", text_to_json(outcome.message), "warnings", warnings));
}

struct http_reply api_put_flow(const struct api_request *request) {
    struct failure failure = {""};
    struct flow *flow;
    char *running;
    size_t size;
    uint64_t version;

    if (!flow_parse_strictly(request->body, "flow", &flow, &failure))
        return reply_error(MHD_HTTP_BAD_REQUEST, "%s", failure.message);
    if (flowring_flow_get(request->node, &running, &size, &version) == FLOWRING_OK) {
        flow_compare(flow, (struct flowring_slice){running, size});
        free(running);
    }
    struct http_reply reply = apply(request, flow);
    flow_destroy(flow);
    return reply;
}
