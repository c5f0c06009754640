#include "node/program/cli/node/seed.h"

#include "node/program/base/files.h"
#include "node/program/base/log.h"

#include <inttypes.h>
#include <stdlib.h>

static enum flowring_status propose(void *context, struct flowring_error *outcome) {
    const struct seed *seed = context;
    const struct flowring_flow_change change = {.size = sizeof change,
                                                .flow = {seed->text, seed->size},
                                                .queues = flow_queue_names(seed->flow),
                                                .replaces_version = 0,
                                                .force = true};
    return flowring_flow_apply(seed->node, &change, REQUEST_TIMEOUT_MS, outcome);
}

bool seed_init(struct seed *seed, const char *path, struct failure *failure) {
    const char *warning;

    *seed = (struct seed){.path = path, .request = {.ask = propose, .context = seed}};
    seed->text = text_file_read(path, &seed->size, failure);
    if (seed->text == NULL ||
        !flow_parse((struct flowring_slice){seed->text, seed->size}, path, &seed->flow, failure))
        return false;
    for (size_t index = 0; (warning = flow_warning(seed->flow, index)) != NULL; index++)
        log_warning("%s", warning);
    return true;
}

static void compare(struct seed *seed) {
    char *text;
    size_t size;
    uint64_t version;

    if (flowring_flow_get(seed->node, &text, &size, &version) != FLOWRING_OK)
        return;
    if (size != seed->size || memcmp(text, seed->text, size) != 0)
        log_warning("%s differs from the cluster's flow (version %" PRIu64
                    "), which is the one that runs; to replace that, use flowring flow apply",
                    seed->path, version);
    free(text);
    seed->is_settled = true;
}

void seed_review(struct seed *seed, struct flowring_node *node, const struct flowring_node_status *status) {
    const struct coordinator_request *request = &seed->request;

    if (seed->flow == NULL)
        return;
    if (seed->node == NULL)
        seed->node = node;
    /* Nodes that start together all propose, so the first refusal is not logged. */
    if (request_collect(&seed->request) && request->status != FLOWRING_OK && status->flow_version == 0 &&
        seed->refusal_count++ > 0 && strcmp(request->outcome.message, seed->last_refusal.message) != 0) {
        log_warning("%s is not the cluster's flow yet: %s", seed->path, request->outcome.message);
        seed->last_refusal = request->outcome;
    }
    if (seed->is_settled || status->state != FLOWRING_CONNECTED)
        return;
    if (status->flow_version == 0)
        request_make(&seed->request);
    else
        compare(seed);
}

void seed_fini(struct seed *seed) {
    request_fini(&seed->request);
    flow_destroy(seed->flow);
    free(seed->text);
    *seed = (struct seed){0};
}
