/*
 * An owner's side of one mirror.
 *
 *                      the older segments            the head
 *     the journal      [ 3 ] [ 7 ] [ 8 ]     [ 9 ..........|..........>
 *                      in the background       caught up   |  tapped, and
 *                                              from disk   |  queued until then
 *
 * A new mirror gets all three. A whole one is caught up from where it ends, and has no background.
 */
#pragma once

#include "transport/mirror/buddy_link.h"
#include "transport/mirror/reader.h"
#include "transport/mirror/receiver.h"
#include "transport/store/store.h"

struct shipper {
    struct list entry;
    struct store *store;
    struct buddy_link buddy_link;
    bool
        is_binding; /* The mirror is whole, or may be taken to be. It holds the gate, and is never emptied. */
    bool is_abandoned; /* It holds nothing, and waits only to be freed. */
    uint64_t lsn;      /* That the mirror has. */
    bool has_agreed;   /* It has all that this run replayed. */
    uint64_t lease_end_ns;

    /* Of this link. */
    enum { AWAITING_STATE, AWAITING_STAGER, SHIPPING } phase;
    struct mirror_state state;
    struct reader reader;
    struct journal_location head, head_end; /* What is left to catch up. */
    bool is_caught_up;
    struct chunks tapped;
    struct journal_location background;
    uint64_t background_end_number; /* 0 unless it is filling. */
    struct receiver_bytes sent, acknowledged;
    uint64_t catch_up_bytes; /* Once more is acknowledged, the mirror agrees. */
    bool is_tight;
    bool has_asked_for_range;
};

/* Returns NULL without memory, which stops the node. */
struct shipper *shipper_create(struct store *store, struct link_context *context,
                               const struct flowring_buddy *buddy, const struct address *address);

/* Takes its share of what the journal has tapped, which the caller then clears. */
void shipper_step(struct shipper *shipper);

/* Narrows the gate to what this mirror allows. */
void shipper_narrow(const struct shipper *shipper, struct gate *gate);

/* For a mirror that the plan calls whole. Whatever was being done to fill it ends. */
void shipper_bind(struct shipper *shipper);

void shipper_abandon(struct shipper *shipper);

static inline bool shipper_is_busy(const struct shipper *shipper) {
    return shipper->reader.request.pending;
}

/* Blocks while it is busy. */
void shipper_destroy(struct shipper *shipper);
