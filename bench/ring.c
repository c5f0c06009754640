#include "bench/ring.h"

#include "bench/net.h"
#include "bench/wait.h"
#include "node/program/base/json.h"
#include "transport/base/error.h"

/* A node's place is its index among the receivers. The sender's follows theirs. */
struct ring {
    struct receiver_set *receivers;
    size_t sender_place;
    struct receiver_address sender;
};

static const struct receiver_address *node_at(const struct ring *ring, size_t place) {
    return place == ring->sender_place ? &ring->sender : &ring->receivers->destinations[place];
}

static size_t buddy_of(const struct ring *ring, size_t place) {
    size_t count = ring->receivers->count;

    return place == ring->sender_place ? 0 : count == 1 ? ring->sender_place : (place + 1) % count;
}

static bool find_sender(struct ring *ring, struct flowring_node *sender, struct flowring_error *error) {
    struct flowring_member_status member = {.size = sizeof member};

    for (size_t index = 0; flowring_member_status_at(sender, index, &member); index++)
        if (strcmp(member.id, ring->sender.id) == 0)
            return host_port_parse(&ring->sender.address, member.address, strlen(member.address), error);
    return FAIL(error, false, "the sender does not know its own address");
}

/* ---- Orders ---- */

static json_t *member_json(const struct ring *ring, size_t place) {
    const struct receiver_address *node = node_at(ring, place);

    return json_pack("{ss ss si sb ss sI}", "id", node->id, "host", node->address.host, "port",
                     node->address.port, "send_only", place == ring->sender_place, "buddy",
                     node_at(ring, buddy_of(ring, place))->id, "generation", (json_int_t)place + 1);
}

/* A receiver hears only of its buddy and its wards, or every receiver would dial every other. */
static json_t *order_for(const struct ring *ring, size_t place, enum copy_stage goal) {
    json_t *members = list_with(json_array(), member_json(ring, place));

    for (size_t other = 0; other <= ring->sender_place; other++)
        if (other != place &&
            (place == ring->sender_place || other == buddy_of(ring, place) || place == buddy_of(ring, other)))
            members = list_with(members, member_json(ring, other));
    return json_pack("{sb so}", "whole", goal == COPY_WHOLE, "members", members);
}

static bool give_orders(const struct ring *ring, enum copy_stage goal, struct flowring_error *error) {
    for (size_t place = 0; place < ring->receivers->count; place++)
        if (!receivers_order(ring->receivers, place, order_for(ring, place, goal), error))
            return false;

    json_t *order = order_for(ring, ring->sender_place, goal);
    bool ok = order != NULL ? second_copy_obey(&ring->receivers->sender_copy, order, error)
                            : FAIL(error, false, "out of memory");
    json_decref(order);
    return ok;
}

/* ---- Waiting ---- */

/* If some copy is not that far, says which. */
static bool have_all_reached(const struct ring *ring, enum copy_stage goal, struct flowring_error *why_not) {
    const struct receiver_set *receivers = ring->receivers;

    for (size_t place = 0; place <= ring->sender_place; place++) {
        size_t buddy_place = buddy_of(ring, place);
        const struct receiver_address *buddy = node_at(ring, buddy_place);
        if ((place == ring->sender_place ? receivers->sender_copy.stage
                                         : receivers->entries[place].copy_stage) < goal)
            return FAIL(why_not, false, "%s could not make its second copy on %s, at %s; %s",
                        node_at(ring, place)->id, buddy->id,
                        host_port_format(buddy->address.host, buddy->address.port).text,
                        buddy_place == ring->sender_place
                            ? "give the sender a --host that the receiver can reach, and the same --tls"
                            : "it must reach that address, and both need the same --tls and release");
    }
    return true;
}

static bool advance(const struct ring *ring, enum copy_stage goal, struct flowring_error *error) {
    uint64_t deadline_ns = monotonic_ns() + STALL_TIMEOUT_NS;
    uint64_t flowfiles;

    if (!give_orders(ring, goal, error))
        return false;
    while (!have_all_reached(ring, goal, error))
        if (monotonic_ns() >= deadline_ns ||
            !receivers_listen(ring->receivers, monotonic_ns() + 5 * MILLISECOND_NS, error) ||
            !receivers_count(ring->receivers, &flowfiles, error))
            return false;
    return true;
}

bool ring_form(struct receiver_set *receivers, struct flowring_node *sender, struct flowring_error *error) {
    struct ring ring = {.receivers = receivers, .sender_place = receivers->count, .sender.id = SENDER_ID};

    receivers->sender_copy.node = sender;
    return find_sender(&ring, sender, error) && advance(&ring, COPY_FILLED, error) &&
           advance(&ring, COPY_WHOLE, error);
}
