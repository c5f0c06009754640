/* TCP sockets, and the hosts and ports that people name. What fails leaves errno set. */
#pragma once

#include "node/program/base/format.h"
#include "transport/base/address.h"

struct host_port {
    char host[FLOWRING_NAME_BYTES_MAX + 1];
    uint16_t port;
};

/* As a URL has them: "node-1:6342", "[::1]:6342". */
struct long_text host_port_format(const char *host, unsigned port);

/* Returns a socket that is bound and does not block, or -1. */
int socket_bind(const struct address *address);

/* Returns a socket that listens and does not block, or -1. It fills in the port that was chosen for 0. */
int socket_listen(struct address *address);
