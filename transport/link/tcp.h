#pragma once

#include "transport/link/channel.h"

/* For the I/O thread. Both return NULL without memory. Any other failure gives a channel that soon breaks. */
struct channel *tcp_dial(struct runtime *runtime, const struct address *peer);

/* Takes over an accepted socket, unless it returns NULL. */
struct channel *tcp_adopt(struct runtime *runtime, int fd, const struct address *peer);

/*
 * For a channel that was accepted and has lent its first frame: ends it, and leaves its socket to the caller.
 */
int tcp_give_up_socket(struct channel *channel);
