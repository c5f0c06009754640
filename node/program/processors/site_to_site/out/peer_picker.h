/* Whose turn it is among a site's peers. One that is full or down rests, for longer each time. */
#pragma once

#include "node/program/processors/site_to_site/out/transport.h"

struct remote {
    struct site_endpoint endpoint;
    struct line line;
    double weight;
    double credit;
    bool is_down; /* The last call to it failed. */
    uint64_t rest_ns;
    uint64_t refusal_count;
    uint64_t ready_ns;
};

/* All zeros is empty. */
struct rota {
    size_t count;
    struct remote remotes[SITE_PEERS_MAX];
};

/* Keeps what is known of those that stay, and hangs up on the others. An empty list ends the rota. */
void rota_adopt(struct rota *rota, const struct peer_list *list);

/* When the first is ready. */
uint64_t rota_ready_ns(const struct rota *rota);

/* Gives the next turn to one that is ready, or returns NULL. */
struct remote *rota_choose(struct rota *rota, uint64_t now_ns);

bool rota_is_all_down(const struct rota *rota);

void remote_note(struct remote *remote, enum delivery delivery, uint64_t now_ns);

/* It answers, but has failed a shipment whose flowfiles may be to blame. */
void remote_note_refusal(struct remote *remote, uint64_t now_ns);
