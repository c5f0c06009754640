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
static struct flowring_slice first_entries(struct flowring_slice entries, size_t bytes_max) {
    struct decoder decoder = decoder_of((struct flowring_slice){entries.data, MIN(entries.size, bytes_max)});
    struct flowring_slice first = {entries.data, 0};
    for (decode_slice(&decoder); !decoder.failed; decode_slice(&decoder))
        first.size = (size_t)(decoder.at - (const uint8_t *)entries.data);
    return first;
}

static struct decoder entry_at(const struct encoder *entries, size_t index) {
    struct decoder rest = decoder_of(encoder_slice(entries));
    for (; index > 0 && rest.left > 0; index--)
        decode_slice(&rest);
    return decoder_of(decode_slice(&rest));
}

bool activity_share_at(const struct activity *activity, size_t index, struct share *share) {
    return decode_share(entry_at(&activity->shares, index), share);
}

bool activity_link_at(const struct activity *activity, size_t index, struct link_summary *link) {
    struct decoder entry = entry_at(&activity->links, index);
    decode_name(&entry, link->peer_id);
    link->channel = decode_u32(&entry, CHANNEL_RDMA);
    link->is_encrypted = decode_u32(&entry, 1);
    link->is_for_mirror = decode_u32(&entry, 1);
    decode_text(&entry, link->refusal, sizeof link->refusal);
    return !entry.failed;
}

void activity_add_link(struct activity *activity, const struct link_summary *link) {
    struct encoder entry = {0};
    encode_name(&entry, link->peer_id);
    encode_number(&entry, link->channel);
    encode_number(&entry, link->is_encrypted);
    encode_number(&entry, link->is_for_mirror);
    encode_slice(&entry, flowring_text(link->refusal));
    if (!entry.failed && activity->links.size < HEARTBEAT_SHARES_BYTES_MAX)
        encode_slice(&activity->links, encoder_slice(&entry));
    encoder_fini(&entry);
}

void activity_fini(struct activity *activity) {
    encoder_fini(&activity->shares);
    encoder_fini(&activity->links);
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
    struct encoder shares = copy->shares, links = copy->links;
    encode_raw(encoder_reset(&links), original->links.data, original->links.size);
    encode_raw(encoder_reset(&shares), original->shares.data, original->shares.size);
    *copy = *original;
    copy->shares = shares;
    copy->links = links;
}

bool activity_equal(const struct activity *a, const struct activity *b) {
    return a->put.count == b->put.count && a->acked.count == b->acked.count &&
           a->queue_count == b->queue_count && a->priority == b->priority &&
           strcmp(a->metadata, b->metadata) == 0 && strcmp(a->trouble, b->trouble) == 0 &&
           slice_equal(encoder_slice(&a->shares), encoder_slice(&b->shares)) &&
           slice_equal(encoder_slice(&a->links), encoder_slice(&b->links));
}

void activity_encode(struct encoder *out, const struct activity *activity, size_t shares_bytes_max) {
    struct encoder whole = {0};
    encode_number(&whole, activity->uptime_ms);
    encode_tally(&whole, activity->put);
    encode_tally(&whole, activity->acked);
    encode_number(&whole, activity->queue_count);
    encode_slice(&whole, first_entries(encoder_slice(&activity->shares), shares_bytes_max));
    encode_slice(&whole, flowring_text(activity->metadata));
    encode_number(&whole, activity->priority);
    encode_slice(&whole, flowring_text(activity->trouble));
    encode_slice(&whole, first_entries(encoder_slice(&activity->links), shares_bytes_max));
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
    struct flowring_slice shares = first_entries(decode_slice(&whole), HEARTBEAT_SHARES_BYTES_MAX);
    if (whole.left > 0)
        decode_text(&whole, read.metadata, sizeof read.metadata);
    if (whole.left > 0) {
        read.priority = decode_u32(&whole, PRIORITY_NEEDED);
        decode_text(&whole, read.trouble, sizeof read.trouble);
    }
    struct flowring_slice links = {0};
    if (whole.left > 0)
        links = first_entries(decode_slice(&whole), HEARTBEAT_SHARES_BYTES_MAX);
    if (whole.failed) {
        decoder_fail(decoder);
        return;
    }
    read.shares = activity->shares;
    encode_raw(encoder_reset(&read.shares), shares.data, shares.size);
    read.links = activity->links;
    encode_raw(encoder_reset(&read.links), links.data, links.size);
    *activity = read;
}
