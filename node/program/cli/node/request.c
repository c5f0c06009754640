#include "node/program/cli/node/request.h"

#include "node/program/base/clock.h"
#include "node/program/base/log.h"

#define RETRY_PAUSE_NS (500 * MILLISECOND_NS)

static void *await_answer(void *context) {
    struct coordinator_request *request = context;

    request->status = request->ask(request->context, &request->outcome);
    return NULL;
}

void request_make(struct coordinator_request *request) {
    if (request->is_under_way || monotonic_ns() < request->not_before_ns)
        return;
    int cause = pthread_create(&request->thread, NULL, await_answer, request);
    request->is_under_way = cause == 0;
    if (cause != 0) {
        log_warning("cannot start a thread to ask the coordinator: %s; trying again", strerror(cause));
        request->not_before_ns = monotonic_ns() + RETRY_PAUSE_NS;
    }
}

bool request_collect(struct coordinator_request *request) {
    if (!request->is_under_way || pthread_tryjoin_np(request->thread, NULL) != 0)
        return false;
    request->is_under_way = false;
    request->not_before_ns = monotonic_ns() + RETRY_PAUSE_NS;
    return true;
}

void request_fini(struct coordinator_request *request) {
    if (request->is_under_way)
        pthread_join(request->thread, NULL);
    request->is_under_way = false;
}
