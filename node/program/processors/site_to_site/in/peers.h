/* Where the cluster takes Site-to-Site. Each node tells the others in its member's metadata. */
#pragma once

#include "node/program/processors/site_to_site/protocol.h"

enum { TRANSPORT_COUNT = SITE_HTTP + 1 };

enum { PEER_HOST_BYTES_MAX = 230 }; /* So that two fit in the metadata. */

struct endpoint {
    char host[PEER_HOST_BYTES_MAX + 1];
    uint16_t port; /* 0 if that transport is off. */
};

struct endpoints {
    struct endpoint over[TRANSPORT_COUNT];
    bool is_secure;
};

/* NULL takes this node off the list. */
void peers_publish(struct flowring_node *node, const struct endpoints *own);

struct listed_peer {
    struct endpoint endpoint;
    bool is_secure;
    bool is_this_node;
    uint32_t flowfile_count; /* At most INT32_MAX. */
};

typedef void peer_visitor(void *context, const struct listed_peer *peer);

/*
 * Visits the connected nodes that have that transport. Senders cannot take an empty list, so if there are
 * none it visits this node.
 */
void peers_visit(struct flowring_node *node, enum site_transport transport, peer_visitor *visit,
                 void *context);
