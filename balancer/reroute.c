/* Taking flowfiles back from where they were bound. */
#include "balancer/internal.h"
#include "balancer/slot.h"
#include "transport/batch/builder.h"

#include <inttypes.h>

enum { REROUTED_PER_TURN = 8 };

/* ---- Out of doubt ---- */

static const char *reason_to_release(const struct queue *queue, const struct shelf *assigned) {
    const struct peer *peer = balancer_find_peer(queue->balancer, assigned->key.node);
    if (peer == NULL || peer->is_self)
        return "is no longer a member";

    const struct outbound *outbound = peer->links[assigned->key.link_index % LINK_COUNT_MAX];
    if (outbound != NULL && outbound_leads_to_other(outbound, assigned->key.tag))
        return "has come back without its data";

    uint64_t timeout_ns = queue->config.in_doubt_timeout_ns;
    if (timeout_ns < NEVER - assigned->detached_ns &&
        runtime_reached(queue->balancer->store->runtime, assigned->detached_ns + timeout_ns))
        return "has been away for longer than in-doubt-timeout";
    return NULL;
}

void release_if_due(struct queue *queue, struct shelf *assigned) {
    struct store *store = queue->balancer->store;
    const char *reason = reason_to_release(queue, assigned);
    if (reason == NULL)
        return;
    RUNTIME_BULLETIN(store->runtime,
                     "queue \"%s\": %s %s, so %" PRIu64 " flowfiles that it never acknowledged are sent "
                     "again as possible duplicates",
                     queue->stored->name, assigned->key.node, reason, assigned->tally.count);
    store->runtime->counters.flowfiles_released_in_doubt += assigned->tally.count;
    LIST_EACH_SAFE (parcel, &assigned->parcels, struct parcel, entry)
        store_place(store, parcel, queue->unrouted, FLOWRING_POSSIBLE_DUPLICATE);
}

/* ---- To the owners of their keys ---- */

struct split_part {
    struct batch_builder builder;
    struct flowring_id next_id;
    const void *common;
};

static size_t target_of(const struct route *route, const struct batch_item *item) {
    struct flowring_slice key = {"", 0};
    if (route == NULL)
        return 0;
    if (!item_find(item, route->attribute, &key) && route->keys_are_ids)
        key = (struct flowring_slice){&item->id, sizeof item->id};
    return route->slots[slot_of_key(key)];
}

static bool part_add(struct split_part *part, struct buffer_pool *pool, const struct batch_item *item) {
    struct batch_builder *builder = &part->builder;
    bool is_first = builder->count == 0;
    bool repeats_common = !is_first && part->common == item->common.data;
    size_t bytes = (repeats_common ? 0 : item->common.size) + item->attributes.size + item->content.size +
                   ITEM_OVERHEAD_BYTES;
    if (!builder_reserve(builder, pool, bytes, 2 * builder_bytes(builder)))
        return false;

    if (is_first || !id_equal(part->next_id, item->id))
        builder_add_id(builder, item->id);
    if (!repeats_common)
        builder_add_item(builder, ITEM_COMMON, item->common);
    bytes_copy(builder_add_flowfile(builder, item->attributes.size, item->content), item->attributes);
    part->next_id = (struct flowring_id){item->id.high, item->id.low + 1};
    part->common = item->common.data;
    return true;
}

static void claim_remainder(struct store *store, uint64_t transaction, struct parcel *parcel) {
    if (parcel->acked_count == 0) {
        store_add_claim(store, transaction, (struct claim){parcel, 0, parcel->count});
        return;
    }
    for (uint32_t first, end = 0;
         (first = bits_find(parcel->acked, end, parcel->count, false)) < parcel->count;) {
        end = bits_find(parcel->acked, first, parcel->count, true);
        store_add_claim(store, transaction, (struct claim){parcel, first, end - first});
    }
}

/* Where the flowfiles of a parcel go: by the route's slots, or without one all to the only target. */
struct sorting {
    const struct route *route;
    struct shelf *const *targets;
    size_t target_count;
};

/* Replaces a parcel with one for each target, in one commit. The flowfiles keep their ids and their order. */
static void split(struct store *store, struct sorting sorting, struct parcel *parcel,
                  const struct batch_view *view, unsigned flags) {
    struct split_part *parts = runtime_allocate(store->runtime, sorting.target_count * sizeof *parts);
    if (parts == NULL)
        return;
    struct batch_cursor cursor = view_seek(view, 0);
    for (uint32_t i = 0; i < view->count && store->runtime->failure == FLOWRING_OK; i++) {
        struct batch_item item;
        cursor_next(&cursor, &item);
        if (!parcel_has_acked(parcel, i) &&
            !part_add(&parts[target_of(sorting.route, &item)], &store->runtime->buffers, &item))
            runtime_fail_no_memory(store->runtime);
    }

    uint64_t transaction = store_next_number(store);
    for (size_t i = 0; i < sorting.target_count; i++) {
        if (parts[i].builder.count == 0)
            continue;
        struct buffer *batch = builder_seal(&parts[i].builder, flags, 0);
        store_add_parcel(store, transaction, sorting.targets[i], parcel_marks_to_carry(parcel), batch);
        buffer_release(batch);
    }
    claim_remainder(store, transaction, parcel);
    store_commit(store, transaction);
    free(parts);
}

static bool sort(struct store *store, struct sorting sorting, struct parcel *parcel) {
    struct buffer *batch = store_fetch(store, parcel->pieces[0]);
    store_read_ahead(store, parcel->pieces[0]);
    if (batch == NULL || (parcel->count > 1 && !store_has_room(store, ROOM_FOR_COPY, batch->size)))
        return false;

    struct flowring_error error;
    struct batch_view *view;
    enum flowring_status status = view_open(batch, &view, &error);
    if (status != FLOWRING_OK) {
        runtime_fail(store->runtime, status, &error);
        return false;
    }
    if (parcel->count > 1) {
        split(store, sorting, parcel, view, batch_header(batch).flags & BATCH_LZ4);
    } else {
        struct batch_cursor cursor = view_seek(view, 0);
        struct batch_item item;
        cursor_next(&cursor, &item);
        store_place(store, parcel, sorting.targets[target_of(sorting.route, &item)], 0);
    }
    view_release(view);
    return true;
}

bool reroute_remainder(struct store *store, struct parcel *parcel, struct shelf *shelf) {
    return sort(store, (struct sorting){NULL, &shelf, 1}, parcel);
}

/* A long backlog is sorted a little at a time, because the lock is held meanwhile. */
void reroute_by_key(struct queue *queue, struct shelf *shelf) {
    struct store *store = queue->balancer->store;
    const struct route *route = queue->route;
    struct parcel *parcel;
    for (int i = 0; i < REROUTED_PER_TURN && store->runtime->failure == FLOWRING_OK &&
                    (parcel = shelf_first(shelf)) != NULL;
         i++) {
        uint32_t count = parcel->count;
        if (route->slots == NULL)
            store_place(store, parcel, route->targets[0], 0);
        else if (!sort(store, (struct sorting){route, route->targets, route->target_count}, parcel))
            return;
        if (shelf != queue->unrouted)
            store->runtime->counters.flowfiles_rerouted += count;
        runtime_wake(store->runtime);
    }
}
