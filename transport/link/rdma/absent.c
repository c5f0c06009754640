/* For a build without the headers of libibverbs. */
#include "transport/link/rdma/rdma.h"

#include "transport/link/pump.h"

#include <stdlib.h>

#define CAUSE "this flowring was built without RDMA; install libibverbs-dev, and build it again"

bool rdma_prepare(struct rdma_context *context, struct buffer_pool *pool, struct flowring_error *error) {
    (void)context, (void)pool;
    return FAIL(error, false, CAUSE);
}

void rdma_context_fini(struct rdma_context *context) {
    (void)context;
}

static void refuse(struct pump *pump, const struct frame *frame) {
    (void)frame;
    pump_fail(pump, CAUSE);
}

static size_t move_nothing(struct pump *pump) {
    (void)pump;
    return 0;
}

static bool free_nothing(struct pump *pump) {
    (void)pump;
    return true;
}

struct channel *rdma_begin(struct runtime *runtime, const struct address *peer,
                           struct rdma_context *context) {
    static const struct pump_ops ops = {CHANNEL_RDMA, refuse, move_nothing, free_nothing};
    struct pump *pump = calloc(1, sizeof *pump);
    (void)context;
    if (pump != NULL)
        pump->ops = &ops;
    return channel_create(runtime, pump, peer);
}
