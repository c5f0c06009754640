/* A way to carry flowfiles: flowring, or something to compare it with. A trial treats them all alike. */
#pragma once

#include "bench/feed.h"
#include "bench/receiver.h"

#define SENDER_ID "sender"

struct receiver_address {
    char id[32];
    struct host_port address;
};

/* What one end has counted of itself. */
struct end_counters {
    uint64_t wire_bytes_sent;
    uint64_t wire_bytes_received;
    uint64_t retransmits;  /* Of TCP segments. */
    uint64_t copied_bytes; /* These two are of links that are not on TCP. */
    uint64_t wakeups;
    uint64_t lock_held_ns;
};

/* Each side gets zeroed state of the size that it asks for, and is closed even if it failed to open. */
struct bench_peer {
    const char *name;
    struct long_text (*describe)(void); /* Its version, its settings and what it promises. */

    size_t receiver_size;
    bool (*receiver_open)(void *state, const struct trial_plan *plan, uint16_t *port,
                          struct flowring_error *error);
    /* Consumes some flowfiles, or waits up to a tick for them. It is called over and over. */
    bool (*receive)(void *state, struct receiver_tally *tally, struct flowring_error *error);
    /* Since the receiver opened. It runs beside receive(). May be NULL. */
    struct end_counters (*receiver_counters)(void *state);
    /* The hosted node, for a plan with two copies. NULL for any peer but flowring. */
    struct flowring_node *(*receiver_node)(void *state);
    void (*receiver_close)(void *state);

    size_t sender_size;
    bool (*sender_open)(void *state, const struct trial_plan *plan,
                        const struct receiver_address *destinations, struct flowring_error *error);
    /* Whether every receiver is connected. If not, says which is not. NULL if opening sees to that. */
    bool (*sender_is_linked)(void *state, struct flowring_error *why_not);
    /* Runs on each producer thread, until the feed's period is over. */
    bool (*send)(void *state, struct feed *feed, struct flowring_error *error);
    /* Makes a blocked send() return. */
    void (*sender_abort)(void *state);
    /* Once all has been received, waits until the counters cover it. May be NULL. */
    void (*sender_settle)(void *state);
    /* Since the sender opened. May be NULL. */
    struct end_counters (*sender_counters)(void *state);
    struct flowring_node *(*sender_node)(void *state); /* Like receiver_node(). */
    void (*sender_close)(void *state);
};

extern const struct bench_peer peer_flowring;
