#pragma once

#include "transport/link/channel.h"

/* For the I/O thread. The channel is set up by FRAME_SWITCH. Returns NULL without memory. */
struct channel *shm_begin(struct runtime *runtime, const struct address *peer, const struct key *key,
                          bool is_dialler);
