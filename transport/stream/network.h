/* The load-balance port, and every link of a node. */
#pragma once

#include "transport/link/listener.h"
#include "transport/stream/inbound.h"
#include "transport/stream/outbound.h"

struct network {
    struct store *store;
    struct link_context context;
    struct list outbounds;
    struct listener listener; /* Of struct inbound. */
    enum intake intake;
    struct list mirror_links; /* That have opened, for whoever keeps mirrors to take. */
};

void network_init(struct network *network, struct store *store, const struct link_config *config);

static inline const struct link_config *network_config(const struct network *network) {
    return &network->context.config;
}

/* Links take it up in the next turn. */
static inline void network_set_intake(struct network *network, enum intake intake) {
    network->intake = intake;
}

/* Whether that peer has said that, for good, it holds nothing assigned to this node. */
bool network_is_settled_by(const struct network *network, const char *peer_id);

/* Keeps a link to that peer until it is abandoned. Returns NULL without memory. */
struct outbound *network_dial(struct network *network, const char *peer_id, uint32_t link_index,
                              const struct address *address);

/* A turn is: receive, let the balancer assign, send. */
void network_receive(struct network *network);
void network_send(struct network *network);

/* Gives the last acks a moment to leave, so that peers are left in no needless doubt. Blocks. */
void network_take_leave(struct network *network);

/* Ends every link and stops listening. Blocks. Neither network_receive() nor network_send() may follow. */
void network_close(struct network *network);
void network_fini(struct network *network);
