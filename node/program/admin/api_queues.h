/* The routes under /api/queues/. Each is given a queue that exists. */
#pragma once

#include "node/program/admin/api.h"

enum { LISTED_COUNT_USUAL = 100, LISTED_COUNT_MAX = 10000 };

struct queue_request {
    const struct api_request *api;
    const struct flow *flow; /* Or NULL. */
    const char *queue;
    const char *uuid; /* Only for the content. */
};

typedef struct http_reply queue_handler(const struct queue_request *request);

queue_handler queue_list, queue_content, queue_drop, queue_purge, queue_move;

/* Gives HTTP_GO_ON if the flow has that queue, or a member still holds some of it. */
struct http_reply queue_check(const struct queue_request *request, const char *name);
