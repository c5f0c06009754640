/* The RAW port: sockets, TLS, and a thread for each connection. */
#pragma once

#include "node/program/net/address.h"
#include "node/program/net/network.h"
#include "node/program/processors/site_to_site/in/ports.h"

struct raw_server;

/* Fills in the address's port. Returns NULL on failure. */
struct raw_server *raw_server_start(struct ports *ports, struct listen_address *address,
                                    const struct port_security *security, struct failure *failure);

/* Close the ports first, so that no connection waits for room. NULL is allowed. */
void raw_server_stop(struct raw_server *server);
