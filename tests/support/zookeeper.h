/* Real ZooKeeper servers on free loopback ports. They are killed when the test ends. */
#pragma once

#include "tests/support/process.h"

enum { ZOOKEEPER_SERVERS_MAX = 3 };

struct zookeeper {
    size_t count;
    struct process servers[ZOOKEEPER_SERVERS_MAX];
    unsigned ports[ZOOKEEPER_SERVERS_MAX];
    bool running[ZOOKEEPER_SERVERS_MAX];
    const char *address; /* For the setting `zookeeper`. */
};

/* One server, or an ensemble. It ticks every 100 ms, so sessions may be short. Returns once it serves. */
void zookeeper_start(struct zookeeper *zookeeper, size_t count);

struct zookeeper_options {
    const char *settings; /* More lines for zoo.cfg, or NULL. */
    /* Or NULL. Gives the port at which that server is to dial a peer's quorum port. */
    unsigned (*detour)(size_t index, unsigned quorum_port);
};
void zookeeper_start_with(struct zookeeper *zookeeper, size_t count, struct zookeeper_options options);

void zookeeper_kill(struct zookeeper *zookeeper, size_t index);
void zookeeper_revive(struct zookeeper *zookeeper, size_t index);
void zookeeper_stop(struct zookeeper *zookeeper);

/* A server's answer to a four-letter command such as "dump", or "" if it does not answer. */
const char *zookeeper_ask(const struct zookeeper *zookeeper, size_t index, const char *command);

/* All that ZooKeeper's own shell prints for those lines, as a client without any identity. */
const char *zookeeper_shell(const struct zookeeper *zookeeper, const char *lines);

/* Below the range that the kernel gives to sockets, and reserved against other tests until this one ends. */
unsigned port_reserve(void);
