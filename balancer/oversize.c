/*
 * Parcels that a node's disk cannot hold. Each goes to another node if its strategy allows. Otherwise it is
 * set aside until there is room for it, and the rest of its queue passes it by.
 */
#include "balancer/internal.h"

#include <inttypes.h>

/* In the tag of a lane's waiting shelf, it makes the key of the shelf beside that one. */
#define ASIDE_FLAG (UINT64_C(1) << 32)

/* A node that starts on a briefly full disk looks small, and that must not cost keys their order. */
#define ORDER_TIMEOUT_NS (5 * SECOND_NS)

enum { SHOWN_NAME_BYTES_MAX = 128 };

static struct shelf_key aside_key(const struct lane *lane) {
    struct shelf_key key = lane->waiting->key;
    key.tag.low |= ASIDE_FLAG;
    return key;
}

bool shelf_is_aside(const struct shelf *shelf) {
    return shelf->key.kind == SHELF_WAITING && (shelf->key.tag.low & ASIDE_FLAG) != 0;
}

/* Returns false while its first batch is still being opened. */
static bool report(struct queue *queue, const struct lane *lane, struct parcel *parcel) {
    struct store *store = queue->balancer->store;
    struct sorter *sorter = &queue->balancer->sorter;
    if (!sorter_ask(sorter, store, parcel, NULL, false))
        return false;
    struct flowring_slice name = flowring_text("");
    struct batch_cursor cursor = view_seek(sorter->view, 0);
    struct batch_item item;
    cursor_next(&cursor, &item);
    item_find(&item, flowring_text("filename"), &name);
    RUNTIME_ALARM(store->runtime,
                  "queue \"%s\": the flowfile \"%.*s\" of %" PRIu64
                  " bytes is too large for the disk of %s; it waits on this node while the rest flows, so "
                  "give that disk more room",
                  queue->stored->name, (int)MIN(name.size, SHOWN_NAME_BYTES_MAX), (const char *)name.data,
                  parcel->content_bytes > 0 ? parcel->content_bytes : parcel->bytes, lane->peer->member.id);
    sorter_clear(sorter);
    runtime_wake(store->runtime);
    return true;
}

static bool may_be_overtaken(struct runtime *runtime, struct lane *lane) {
    if (lane->overtaking_ns == 0)
        lane->overtaking_ns = runtime->now_ns + ORDER_TIMEOUT_NS;
    return runtime_reached(runtime, lane->overtaking_ns);
}

bool oversize_divert(struct queue *queue, struct lane *lane, struct parcel *parcel) {
    struct store *store = queue->balancer->store;
    const struct rule *rule = &queue->config.rule;
    struct lane *other = rule_is_keyed(rule) ? NULL : rule->strategy->adopt(queue, parcel);
    if (other != NULL) {
        store->runtime->counters.flowfiles_rerouted += parcel->count;
        lane_assign(queue, other, parcel);
        return true;
    }
    if (rule_is_keyed(rule) && !may_be_overtaken(store->runtime, lane)) {
        outbound_ask_for_room(lane->peer->links[lane->link_index]);
        return false;
    }
    struct shelf_key key = aside_key(lane);
    struct shelf *aside = store_shelf(store, queue->stored, &key);
    if (aside == NULL || !report(queue, lane, parcel))
        return false;
    store_place(store, parcel, aside, 0);
    return true;
}

static struct lane *lane_beside(const struct queue *queue, const struct shelf *aside) {
    for (struct lane *lane = queue->lanes; lane < queue->lanes + queue->lane_count; lane++) {
        struct shelf_key key = aside_key(lane);
        if (shelf_key_equal(&key, &aside->key))
            return lane;
    }
    return NULL;
}

bool oversize_retry(struct queue *queue, struct shelf *aside) {
    const struct rule *rule = &queue->config.rule;
    struct lane *own = lane_beside(queue, aside);
    if (own == NULL || (rule_is_keyed(rule) && !own->eligible))
        return false;
    LIST_EACH_SAFE (parcel, &aside->parcels, struct parcel, entry) {
        struct lane *lane = rule_is_keyed(rule) ? own : rule->strategy->adopt(queue, parcel);
        if (lane != NULL && lane_takes(queue, lane, parcel))
            lane_assign(queue, lane, parcel);
    }
    for (size_t i = 0; i < queue->lane_count; i++)
        if (lane_stream(queue, &queue->lanes[i]) != NULL)
            outbound_ask_for_room(queue->lanes[i].peer->links[queue->lanes[i].link_index]);
    return true;
}

/* The peer has dropped all that lies on the shelf, so none of it is in doubt. */
void oversize_take_back(struct queue *queue, struct lane *lane) {
    struct store *store = queue->balancer->store;
    const struct stream_out *stream = lane_stream(queue, lane);
    struct parcel *first = stream != NULL && stream->ack.refused != 0 ? shelf_first(stream->shelf) : NULL;
    if (first == NULL || first->sequence != stream->ack.refused)
        return;
    if (!lane_fits(queue, lane, first)) {
        if (oversize_divert(queue, lane, first))
            outbound_start_again(lane->peer->links[lane->link_index]);
    } else if (!rule_is_keyed(&queue->config.rule)) {
        store->runtime->counters.flowfiles_rerouted += stream->shelf->tally.count;
        LIST_EACH_SAFE (parcel, &stream->shelf->parcels, struct parcel, entry)
            store_place(store, parcel, queue->unrouted, 0);
        runtime_wake(store->runtime);
    }
}
