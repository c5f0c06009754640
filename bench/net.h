/* Addresses and plain TCP sockets. */
#pragma once

#include "bench/plan.h"

/* Reads HOST:PORT, [HOST]:PORT, or HOST alone, which leaves the port as it was. */
bool host_port_parse(struct host_port *address, const char *text, size_t size, struct flowring_error *error);

/*
 * Each returns a descriptor, or -1. A listener never blocks, and its address is replaced by the one that
 * was bound. A connection blocks, and has Nagle's delay off. Writers rely on SIGPIPE being ignored.
 */
int net_listen(struct host_port *where, struct flowring_error *error);
int net_accept(int listener, struct host_port *from, struct flowring_error *error);
int net_connect(const struct host_port *where, struct flowring_error *error);
