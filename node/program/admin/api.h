/* What each route of the web port does. The server has already checked the token, the method and the size. */
#pragma once

#include "node/program/base/json.h"
#include "node/program/flow/flow.h"
#include "node/program/net/http.h"
#include "transport/base/array.h"

#define FLOW_VERSION_HEADER "Flowring-Flow-Version"

/* Longer than the coordinator itself waits for members to store a flow. */
enum { COORDINATOR_TIMEOUT_MS = 10000 };

struct api_request {
    struct flowring_node *node;
    struct flow_snapshot *processors;
    const char *subpath; /* What follows the route's own path, decoded. */
    bool force;
    struct flowring_slice body;
    struct MHD_Connection *connection;
    const struct request_proof *proof;
};

/* Decoded, or NULL if the query has none. */
const char *api_parameter(const struct api_request *request, const char *name);

/* Leaves *count alone if the query has none. Returns false if it is not a number. */
bool api_count_parameter(const struct api_request *request, const char *name, uint64_t *count);

/* Runs on its connection's own thread, so it may block. */
typedef struct http_reply api_handler(const struct api_request *request);

api_handler api_health, api_metrics, api_status, api_get_flow, api_put_flow, api_act;
api_handler api_read_queue, api_change_queue, api_processors, api_pause;
api_handler api_page, api_page_file;

/* NULL if the node has none that this release can read. The functions below take that too. */
struct flow *read_current_flow(struct flowring_node *node);

/* The "queues" of the status: each in the whole cluster, and on each member. NULL without memory. */
json_t *describe_queues(struct flowring_node *node, const struct flow *flow);

/* The names of the processors that set flowfiles aside in a queue. */
json_t *describe_failure_of(const struct flow *flow, const char *queue);

json_t *describe_processors(struct flowring_node *node, const struct flow *flow);

/* Members mostly list their processors in the flow's order, so the index `guess` is tried first. */
bool processor_status_find(struct flowring_node *node, const char *id, const char *name, size_t guess,
                           struct flowring_processor_status *status);

/* Resumes the paused names that a new flow lacks, so that a later processor of such a name runs. */
void resume_departed(struct flowring_node *node, const struct flow *flow);

/* The "troubles" of the status, from the rest of it. `stop` is why this node has stopped, or NULL. */
json_t *describe_troubles(const json_t *view, const struct flowring_node_status *status, const char *stop);

/*
 * The "one_copy" of the status: the data that is meant to have two copies and has one. NULL without memory.
 */
json_t *describe_one_copy(struct flowring_node *node);

/* Finds a member by its id, or by how JSON spells one that is not UTF-8. If there is none, it leaves all
 * zeros. */
bool member_find(struct flowring_node *node, const char *id, struct flowring_member_status *member);

/* No other node can take what a disconnected one holds. */
static inline bool member_is_stranded(const struct flowring_member_status *member) {
    return member->state == FLOWRING_DISCONNECTED;
}

static inline unsigned member_copy_count(const struct flowring_member_status *member) {
    return member->copy_state == FLOWRING_COPY_WHOLE ? 2 : 1;
}
