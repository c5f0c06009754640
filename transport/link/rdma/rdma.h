#pragma once

#include "transport/link/channel.h"

/* A node's card. Zeroed, with its address, is ready. */
struct rdma_context {
    struct address address; /* The card that has it is preferred. */
    pthread_mutex_t lock;
    struct card *card;
};

/* Loads libibverbs, opens a card and registers the pool's arena, unless that is done. Any thread may. */
bool rdma_prepare(struct rdma_context *context, struct buffer_pool *pool, struct flowring_error *error);

/* After its last channel. */
void rdma_context_fini(struct rdma_context *context);

/*
 * For the I/O thread. FRAME_SWITCH sets the channel up, and once it is open, tells it why the peer is gone.
 * Returns NULL without memory.
 */
struct channel *rdma_begin(struct runtime *runtime, const struct address *peer, struct rdma_context *context);
