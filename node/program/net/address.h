/* Host names, and the sockets that listen on them. */
#pragma once

#include "node/program/base/failure.h"
#include "node/program/base/sockets.h"

/* Goes by the spelling alone, and asks no name server. */
bool host_is_loopback(const char *host);

/* 0.0.0.0 or ::, which stand for every address of the machine. */
bool host_is_wildcard(const char *host);

struct listen_address {
    const char *host;
    uint16_t port;       /* 0 for a free one. */
    const char *user;    /* Who listens there, for messages. */
    const char *options; /* The settings that choose it, for messages. */
};

/* Returns a listening socket that does not block, and fills in the port. Otherwise -1, with errno set. */
int address_listen(struct listen_address *address, struct failure *failure);

/* Checks that address_listen() could succeed now, and sets errno if not. */
bool address_check(struct listen_address address, struct failure *failure);
