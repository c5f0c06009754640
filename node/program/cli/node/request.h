/* A request to the coordinator. It waits on a thread of its own, so that the node goes on hearing signals. */
#pragma once

#include <flowring/flowring.h>

#include <pthread.h>

enum { REQUEST_TIMEOUT_MS = 30000 };

struct coordinator_request {
    enum flowring_status (*ask)(void *context, struct flowring_error *outcome);
    void *context;
    enum flowring_status status;
    struct flowring_error outcome;

    bool is_under_way;
    pthread_t thread;
    uint64_t not_before_ns;
};

/* Asks, unless it is under way or was answered only a moment ago. */
void request_make(struct coordinator_request *request);

/* Returns true once for each answer, which is then in `status` and `outcome`. */
bool request_collect(struct coordinator_request *request);

/* Waits for the thread, so call it between flowring_shutdown(), which wakes that, and flowring_close(). */
void request_fini(struct coordinator_request *request);
