#include "node/library/cluster/activity.h"

#include <stdio.h>

void encode_tally(struct encoder *out, struct tally tally) {
    encode_number(out, tally.count);
    encode_number(out, tally.bytes);
}

struct tally decode_tally(struct decoder *decoder) {
    uint64_t count = decode_number(decoder);
    return (struct tally){count, decode_number(decoder)};
}

struct share share_of_queue(const struct queue *queue) {
    const struct rule *rule = &queue->config.rule;
    struct share share = {.queued = queue->stored->tallies[SHELF_QUEUED],
                          .outbound = store_queue_outbound(queue->stored),
                          .limit = queue->config.limit,
                          .in_doubt_count = queue_in_doubt_count(queue)};
    name_copy(share.name, queue->stored->name);
    (void)snprintf(share.strategy, sizeof share.strategy, "%s%s%s", rule->strategy->name,
                   rule->strategy->takes_attribute ? ":" : "", rule->attribute);
    return share;
}

static void encode_share(struct encoder *out, const struct share *share) {
    encode_name(out, share->name);
    encode_name(out, share->strategy);
    encode_tally(out, share->queued);
    encode_tally(out, share->outbound);
    encode_tally(out, share->limit);
    encode_number(out, share->in_doubt_count);
}

static bool decode_share(struct decoder decoder, struct share *share) {
    decode_name(&decoder, share->name);
    decode_text(&decoder, share->strategy, sizeof share->strategy);
    share->queued = decode_tally(&decoder);
    share->outbound = decode_tally(&decoder);
    share->limit = decode_tally(&decoder);
    share->in_doubt_count = decode_number(&decoder);
    return !decoder.failed;
}

/* As many whole ones as fit. */
static struct flowring_slice first_shares(struct flowring_slice shares, size_t bytes_max) {
    struct decoder decoder = decoder_of((struct flowring_slice){shares.data, MIN(shares.size, bytes_max)});
    struct flowring_slice first = {shares.data, 0};
    for (decode_slice(&decoder); !decoder.failed; decode_slice(&decoder))
        first.size = (size_t)(decoder.at - (const uint8_t *)shares.data);
    return first;
}

bool activity_share_at(const struct activity *activity, size_t index, struct share *share) {
    struct decoder shares = decoder_of(encoder_slice(&activity->shares));
    for (; index > 0 && shares.left > 0; index--)
        decode_slice(&shares);
    return decode_share(decoder_of(decode_slice(&shares)), share);
}

void activity_fini(struct activity *activity) {
    encoder_fini(&activity->shares);
    *activity = (struct activity){0};
}

void activity_add_shares(struct activity *activity, const struct balancer *balancer) {
    struct encoder *shares = &activity->shares;
    struct encoder one = {0};
    LIST_EACH (queue, &balancer->queues, struct queue, entry) {
        if (shares->size >= HEARTBEAT_SHARES_BYTES_MAX)
            break;
        struct share share = share_of_queue(queue);
        encode_share(encoder_reset(&one), &share);
        if (!one.failed)
            encode_slice(shares, encoder_slice(&one));
    }
    encoder_fini(&one);
}

void activity_copy(struct activity *copy, const struct activity *original) {
    struct encoder shares = copy->shares;
    encode_raw(encoder_reset(&shares), original->shares.data, original->shares.size);
    *copy = *original;
    copy->shares = shares;
}

bool activity_equal(const struct activity *a, const struct activity *b) {
    return a->put.count == b->put.count && a->acked.count == b->acked.count &&
           a->queue_count == b->queue_count && a->priority == b->priority &&
           strcmp(a->metadata, b->metadata) == 0 && strcmp(a->trouble, b->trouble) == 0 &&
           slice_equal(encoder_slice(&a->shares), encoder_slice(&b->shares));
}

void activity_encode(struct encoder *out, const struct activity *activity, size_t shares_bytes_max) {
    struct encoder whole = {0};
    encode_number(&whole, activity->uptime_ms);
    encode_tally(&whole, activity->put);
    encode_tally(&whole, activity->acked);
    encode_number(&whole, activity->queue_count);
    encode_slice(&whole, first_shares(encoder_slice(&activity->shares), shares_bytes_max));
    encode_slice(&whole, flowring_text(activity->metadata));
    encode_number(&whole, activity->priority);
    encode_slice(&whole, flowring_text(activity->trouble));
    encode_slice(out, encoder_slice(&whole));
    out->failed |= whole.failed;
    encoder_fini(&whole);
}

void activity_decode(struct decoder *decoder, struct activity *activity) {
    if (decoder->left == 0) {
        activity_fini(activity);
        return;
    }
    struct decoder whole = decoder_of(decode_slice(decoder));
    struct activity read = {.uptime_ms = decode_number(&whole)};
    read.put = decode_tally(&whole);
    read.acked = decode_tally(&whole);
    read.queue_count = decode_u32(&whole, QUEUE_COUNT_MAX);
    struct flowring_slice shares = first_shares(decode_slice(&whole), HEARTBEAT_SHARES_BYTES_MAX);
    if (whole.left > 0)
        decode_text(&whole, read.metadata, sizeof read.metadata);
    if (whole.left > 0) {
        read.priority = decode_u32(&whole, PRIORITY_NEEDED);
        decode_text(&whole, read.trouble, sizeof read.trouble);
    }
    if (whole.failed) {
        decoder_fail(decoder);
        return;
    }
    read.shares = activity->shares;
    encode_raw(encoder_reset(&read.shares), shares.data, shares.size);
    *activity = read;
}
