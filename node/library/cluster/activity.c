#include "node/library/cluster/activity.h"

#include <stdlib.h>

void encode_tally(struct encoder *out, struct tally tally) {
    encode_number(out, tally.count);
    encode_number(out, tally.bytes);
}

struct tally decode_tally(struct decoder *decoder) {
    uint64_t count = decode_number(decoder);
    return (struct tally){count, decode_number(decoder)};
}

struct share share_of_queue(const struct queue *queue, uint64_t oldest_age_ms) {
    struct share share = {.queued = queue->stored->tallies[SHELF_QUEUED],
                          .outbound = store_queue_outbound(queue->stored),
                          .limit = queue->config.limit,
                          .in_doubt_count = queue_in_doubt_count(queue),
                          .oldest_age_s = oldest_age_ms / 1000,
                          .stalled_s = (queue_stalled_ns(queue) + SECOND_NS - 1) / SECOND_NS};
    name_copy(share.name, queue->stored->name);
    memcpy(share.strategy, rule_format(&queue->config.rule).text, sizeof share.strategy);
    return share;
}

void share_grow_older(struct share *share, uint64_t seconds) {
    share->oldest_age_s += share->queued.count + share->outbound.count > 0 ? seconds : 0;
    share->stalled_s += share->stalled_s > 0 ? seconds : 0;
}

/* ---- Lists ---- */

/* Frees the entry. */
static void add_entry(struct encoder *list, struct encoder *entry) {
    if (!entry->failed && list->size < HEARTBEAT_SHARES_BYTES_MAX)
        encode_slice(list, encoder_slice(entry));
    encoder_fini(entry);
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

void activity_add_share(struct activity *activity, const struct share *share) {
    struct encoder entry = {0};
    encode_name(&entry, share->name);
    encode_name(&entry, share->strategy);
    encode_tally(&entry, share->queued);
    encode_tally(&entry, share->outbound);
    encode_tally(&entry, share->limit);
    encode_number(&entry, share->in_doubt_count);
    encode_number(&entry, share->oldest_age_s);
    encode_number(&entry, share->stalled_s);
    add_entry(&activity->lists[LIST_OF_SHARES], &entry);
}

static bool decode_share(struct decoder entry, struct share *share) {
    decode_name(&entry, share->name);
    decode_text(&entry, share->strategy, sizeof share->strategy);
    share->queued = decode_tally(&entry);
    share->outbound = decode_tally(&entry);
    share->limit = decode_tally(&entry);
    share->in_doubt_count = decode_number(&entry);
    share->oldest_age_s = decode_optional(&entry);
    share->stalled_s = decode_optional(&entry);
    return !entry.failed;
}

bool activity_share_at(const struct activity *activity, size_t index, struct share *share) {
    return decode_share(entry_at(&activity->lists[LIST_OF_SHARES], index), share);
}

static bool tally_equal(struct tally a, struct tally b) {
    return a.count == b.count && a.bytes == b.bytes;
}

static bool share_is_alike(const struct share *a, const struct share *b) {
    return strcmp(a->name, b->name) == 0 && strcmp(a->strategy, b->strategy) == 0 &&
           tally_equal(a->queued, b->queued) && tally_equal(a->outbound, b->outbound) &&
           tally_equal(a->limit, b->limit) && a->in_doubt_count == b->in_doubt_count &&
           (a->stalled_s > 0) == (b->stalled_s > 0);
}

static bool shares_are_alike(const struct encoder *a, const struct encoder *b) {
    struct decoder left = decoder_of(encoder_slice(a));
    struct decoder right = decoder_of(encoder_slice(b));
    for (struct share one, other; left.left > 0;)
        if (!decode_share(decoder_of(decode_slice(&left)), &one) ||
            !decode_share(decoder_of(decode_slice(&right)), &other) || !share_is_alike(&one, &other))
            return false;
    return right.left == 0;
}

void activity_add_link(struct activity *activity, const struct link_summary *link) {
    struct encoder entry = {0};
    encode_name(&entry, link->peer_id);
    encode_number(&entry, link->channel);
    encode_number(&entry, link->is_encrypted);
    encode_number(&entry, link->is_for_mirror);
    encode_slice(&entry, flowring_text(link->refusal));
    add_entry(&activity->lists[LIST_OF_LINKS], &entry);
}

bool activity_link_at(const struct activity *activity, size_t index, struct link_summary *link) {
    struct decoder entry = entry_at(&activity->lists[LIST_OF_LINKS], index);
    decode_name(&entry, link->peer_id);
    link->channel = decode_u32(&entry, CHANNEL_RDMA);
    link->is_encrypted = decode_u32(&entry, 1);
    link->is_for_mirror = decode_u32(&entry, 1);
    decode_text(&entry, link->refusal, sizeof link->refusal);
    return !entry.failed;
}

void activity_add_debts(struct activity *activity, const struct balancer *balancer) {
    uint64_t(*counts)[SHELF_KIND_COUNT] = calloc(balancer->peer_count + 1, sizeof *counts);
    if (counts == NULL)
        return;
    EACH_SHELF (shelf, balancer->store) {
        const struct peer *peer =
            shelf->tally.count > 0 ? balancer_find_peer(balancer, shelf->key.node) : NULL;
        if (peer != NULL && !peer->is_self)
            counts[peer - balancer->peers][shelf->key.kind] += shelf->tally.count;
    }
    for (size_t i = 0; i < balancer->peer_count; i++) {
        struct encoder entry = {0};
        if (counts[i][SHELF_ASSIGNED] + counts[i][SHELF_WAITING] == 0)
            continue;
        encode_name(&entry, balancer->peers[i].member.id);
        encode_number(&entry, counts[i][SHELF_ASSIGNED]);
        encode_number(&entry, counts[i][SHELF_WAITING]);
        add_entry(&activity->lists[LIST_OF_DEBTS], &entry);
    }
    free((void *)counts);
}

void activity_sum_debt(const struct activity *activity, struct debt *sum) {
    for (struct decoder rest = decoder_of(encoder_slice(&activity->lists[LIST_OF_DEBTS])); rest.left > 0;) {
        struct decoder entry = decoder_of(decode_slice(&rest));
        if (!slice_equal(decode_slice(&entry), flowring_text(sum->peer_id)))
            continue;
        sum->assigned_count += decode_number(&entry);
        sum->waiting_count += decode_number(&entry);
    }
}

#define RATE_SCALE 1000.0
#define RATE_MAX 1e15

static void encode_field(struct encoder *out, const char *text, size_t capacity) {
    encode_slice(out, (struct flowring_slice){text, strnlen(text, capacity - 1)});
}

void processor_encode(struct encoder *list, const struct flowring_processor_status *processor) {
    struct encoder entry = {0};
    encode_field(&entry, processor->name, sizeof processor->name);
    encode_number(&entry, processor->state);
    encode_number(&entry, processor->trouble_s);
    encode_number(&entry, processor->count);
    encode_number(&entry, processor->rate > 0 ? (uint64_t)(MIN(processor->rate, RATE_MAX) * RATE_SCALE) : 0);
    encode_number(&entry, processor->failure_count);
    encode_number(&entry, processor->set_aside_count);
    encode_field(&entry, processor->last_error, sizeof processor->last_error);
    encode_number(&entry, processor->last_error_time_ms);
    add_entry(list, &entry);
}

bool processor_decode_at(const struct encoder *list, size_t index,
                         struct flowring_processor_status *processor) {
    struct decoder entry = entry_at(list, index);
    decode_text(&entry, processor->name, sizeof processor->name);
    processor->state = decode_u32(&entry, INT32_MAX);
    processor->trouble_s = decode_number(&entry);
    processor->count = decode_number(&entry);
    processor->rate = (double)decode_number(&entry) / RATE_SCALE;
    processor->failure_count = decode_number(&entry);
    processor->set_aside_count = decode_number(&entry);
    decode_text(&entry, processor->last_error, sizeof processor->last_error);
    processor->last_error_time_ms = decode_number(&entry);
    return !entry.failed;
}

/* ---- The whole ---- */

void activity_fini(struct activity *activity) {
    for (size_t list = 0; list < ACTIVITY_LIST_COUNT; list++)
        encoder_fini(&activity->lists[list]);
    *activity = (struct activity){0};
}

/* Replaces all of it but the memory of its lists. */
static void assign(struct activity *activity, struct activity rest, const struct flowring_slice *lists) {
    for (size_t list = 0; list < ACTIVITY_LIST_COUNT; list++) {
        rest.lists[list] = activity->lists[list];
        encode_raw(encoder_reset(&rest.lists[list]), lists[list].data, lists[list].size);
    }
    *activity = rest;
}

void activity_copy(struct activity *copy, const struct activity *original) {
    struct flowring_slice lists[ACTIVITY_LIST_COUNT];
    for (size_t list = 0; list < ACTIVITY_LIST_COUNT; list++)
        lists[list] = encoder_slice(&original->lists[list]);
    assign(copy, *original, lists);
}

bool activity_equal(const struct activity *a, const struct activity *b) {
    for (size_t list = LIST_OF_LINKS; list < ACTIVITY_LIST_COUNT; list++)
        if (!slice_equal(encoder_slice(&a->lists[list]), encoder_slice(&b->lists[list])))
            return false;
    return a->put.count == b->put.count && a->acked.count == b->acked.count &&
           a->received_count == b->received_count && a->queue_count == b->queue_count &&
           a->priority == b->priority && strcmp(a->metadata, b->metadata) == 0 &&
           strcmp(a->trouble, b->trouble) == 0 && strcmp(a->secret_id, b->secret_id) == 0 &&
           shares_are_alike(&a->lists[LIST_OF_SHARES], &b->lists[LIST_OF_SHARES]);
}

void activity_encode(struct encoder *out, const struct activity *activity, size_t list_bytes_max) {
    struct encoder whole = {0};
    encode_number(&whole, activity->uptime_ms);
    encode_tally(&whole, activity->put);
    encode_tally(&whole, activity->acked);
    encode_number(&whole, activity->queue_count);
    encode_slice(&whole, first_entries(encoder_slice(&activity->lists[LIST_OF_SHARES]), list_bytes_max));
    encode_slice(&whole, flowring_text(activity->metadata));
    encode_number(&whole, activity->priority);
    encode_slice(&whole, flowring_text(activity->trouble));
    for (size_t list = LIST_OF_LINKS; list < ACTIVITY_LIST_COUNT; list++)
        encode_slice(&whole, first_entries(encoder_slice(&activity->lists[list]), list_bytes_max));
    encode_number(&whole, activity->received_count);
    encode_slice(&whole, flowring_text(activity->secret_id));
    encode_slice(out, encoder_slice(&whole));
    out->failed |= whole.failed;
    encoder_fini(&whole);
}

void activity_decode(struct decoder *decoder, struct activity *activity) {
    if (decoder->left == 0) {
        activity_fini(activity);
        return;
    }
    struct flowring_slice lists[ACTIVITY_LIST_COUNT] = {0};
    struct decoder whole = decoder_of(decode_slice(decoder));
    struct activity read = {.uptime_ms = decode_number(&whole)};
    read.put = decode_tally(&whole);
    read.acked = decode_tally(&whole);
    read.queue_count = decode_u32(&whole, QUEUE_COUNT_MAX);
    lists[LIST_OF_SHARES] = first_entries(decode_slice(&whole), HEARTBEAT_SHARES_BYTES_MAX);
    if (whole.left > 0)
        decode_text(&whole, read.metadata, sizeof read.metadata);
    if (whole.left > 0) {
        read.priority = decode_u32(&whole, PRIORITY_NEEDED);
        decode_text(&whole, read.trouble, sizeof read.trouble);
        for (size_t list = LIST_OF_LINKS; list < ACTIVITY_LIST_COUNT; list++)
            lists[list] = first_entries(decode_slice(&whole), HEARTBEAT_SHARES_BYTES_MAX);
        read.received_count = decode_number(&whole);
        decode_text(&whole, read.secret_id, sizeof read.secret_id);
    }
    if (whole.failed)
        decoder_fail(decoder);
    else
        assign(activity, read, lists);
}
