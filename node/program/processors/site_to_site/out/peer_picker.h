/* Picks the peer for each transfer. A peer that is full or down is paused, for longer each time. */
#pragma once

#include "node/program/processors/site_to_site/out/transport.h"

struct remote_peer {
    struct site_endpoint endpoint;
    struct raw_socket raw;
    double weight;
    double credit;
    bool is_down; /* The last call to it failed. */
    uint64_t pause_ns;
    uint64_t refusal_count;
    uint64_t ready_ns;
};

/* All zeros is empty. */
struct peer_picker {
    size_t count;
    struct remote_peer remotes[SITE_PEERS_MAX];
};

/* Keeps what is known of those that stay, and hangs up on the others. An empty list ends the picker. */
void picker_adopt(struct peer_picker *picker, const struct peer_list *list);

/* When the first is ready. */
uint64_t picker_ready_ns(const struct peer_picker *picker);

/* Gives the next turn to one that is ready, or returns NULL. */
struct remote_peer *picker_choose(struct peer_picker *picker, uint64_t now_ns);

bool picker_is_all_down(const struct peer_picker *picker);

void remote_note(struct remote_peer *remote, enum delivery delivery, uint64_t now_ns);

/* The peer answers, but has failed a transfer whose flowfiles may be to blame. */
void remote_note_refusal(struct remote_peer *remote, uint64_t now_ns);
