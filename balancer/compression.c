/*
 * `compress: auto`. A producer compresses only while a disk or a link is behind, which is time that it would
 * spend waiting. That slows it until the backlog is gone, so the share of batches that are compressed settles
 * where both the processor and the disk or link are busy.
 */
#include "balancer/internal.h"

#define BACKLOG_BYTES (4 * MIB)

/* A link that stays behind is so slow that plain batches would gain little, and fill it at once. */
#define LASTING_NS (10 * MILLISECOND_NS)
#define MEMORY_NS_MAX SECOND_NS
enum { MEMORY_FACTOR = 4 };

static bool links_are_behind(const struct queue *queue) {
    uint64_t backlog_bytes = MIN(BACKLOG_BYTES, queue->config.limit.bytes / 2);
    /* Where each ack waits for a sync, much is always under way. */
    if (journal_is_synced(&queue->balancer->store->journal))
        return queue_waiting_bytes(queue) >= backlog_bytes;
    return queue->leaves_machine && queue_outbound(queue).bytes >= backlog_bytes;
}

void compression_step(struct queue *queue) {
    uint64_t now_ns = queue->balancer->store->runtime->now_ns;
    if (!queue->leaves_machine || !links_are_behind(queue)) {
        queue->behind_since_ns = NEVER;
        return;
    }
    queue->behind_since_ns = MIN(queue->behind_since_ns, now_ns);
    uint64_t behind_ns = now_ns - queue->behind_since_ns;
    if (behind_ns > LASTING_NS)
        queue->compress_until_ns = MAX(queue->compress_until_ns,
                                       now_ns + MIN(MEMORY_FACTOR * (behind_ns - LASTING_NS), MEMORY_NS_MAX));
}

bool queue_wants_compression(const struct queue *queue) {
    const struct store *store = queue->balancer->store;
    if (queue->config.compression != COMPRESS_AUTO)
        return queue->config.compression == COMPRESS_LZ4;
    return (journal_is_synced(&store->journal) && store_disk_is_behind(store)) || links_are_behind(queue) ||
           store->runtime->now_ns < queue->compress_until_ns;
}
