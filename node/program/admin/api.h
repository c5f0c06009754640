/* What each route of the web port does. The server has already checked the token, the method and the size. */
#pragma once

#include "node/program/base/json.h"
#include "node/program/net/http.h"

#define FLOW_VERSION_HEADER "Flowring-Flow-Version"

/* Longer than the coordinator itself waits for members to store a flow. */
enum { COORDINATOR_TIMEOUT_MS = 10000 };

struct api_request {
    struct flowring_node *node;
    struct flow_snapshot *processors;
    const char *subpath; /* What follows the route's own path, decoded. */
    bool force;
    struct flowring_slice body;
};

/* Runs on its connection's own thread, so it may block. */
typedef struct http_reply api_handler(const struct api_request *request);

api_handler api_health, api_metrics, api_status, api_get_flow, api_put_flow, api_act;
api_handler api_page, api_page_file;

/* The "queues" of the status: each in the whole cluster, and on each member. NULL without memory. */
json_t *describe_queues(struct flowring_node *node);

/*
 * The "one_copy" of the status: the data that is meant to have two copies and has one. NULL without memory.
 */
json_t *describe_one_copy(struct flowring_node *node);

/* Finds a member by its id. If there is none, it leaves all zeros. */
bool member_find(struct flowring_node *node, const char *id, struct flowring_member_status *member);

/* No other node can take what a disconnected one holds. */
static inline bool member_is_stranded(const struct flowring_member_status *member) {
    return member->state == FLOWRING_DISCONNECTED;
}

static inline unsigned member_copy_count(const struct flowring_member_status *member) {
    return member->copy_state == FLOWRING_COPY_WHOLE ? 2 : 1;
}
