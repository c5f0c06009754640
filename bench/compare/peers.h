/* What flowring is compared with. Each is one file here, named in the table of cases. */
#pragma once

#include "bench/peer.h"
#include "node/program/base/child.h"

extern const struct bench_peer peer_zeromq;
extern const struct bench_peer peer_zeromq_copy;
extern const struct bench_peer peer_tcp;

/* It needs its server, from before a trial until after it. */
extern const struct bench_peer peer_jetstream;
bool jetstream_is_installed(void);
bool jetstream_start(struct child *server, const char *directory, struct flowring_error *error);
void jetstream_stop(struct child *server);
