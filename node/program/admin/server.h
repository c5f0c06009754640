/* A node's web port. */
#pragma once

#include "node/program/net/address.h"
#include "node/program/net/network.h"

struct admin;
struct http_config;
struct flow_snapshot;

struct admin_config {
    struct flowring_node *node;
    struct flow_snapshot *processors;
    struct listen_address address;
    struct certificates *certificates; /* NULL for plain HTTP. It must outlast the server. */
    const struct http_config *guest;   /* Or NULL: see struct http_config. */
};

bool admin_start(const struct admin_config *config, struct admin **admin, struct failure *failure);

/* The one that was chosen, if the config's was 0. */
uint16_t admin_port(const struct admin *admin);

/* Call it after flowring_shutdown(), which ends the requests that wait. NULL is allowed. */
void admin_stop(struct admin *admin);
