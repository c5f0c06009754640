/* Asks a ZooKeeper server how it is, with four-letter words, which open no session. Every call blocks. */
#pragma once

#include "node/program/base/sockets.h"

enum { HOST_SIZE = NAME_SIZE, PROBE_SECONDS_MAX = 3 };

/* From SERVER_LEADER on, it serves. */
enum server_mode {
    SERVER_UNKNOWN,
    SERVER_UNREACHABLE,
    SERVER_WITHOUT_QUORUM,
    SERVER_STOPPING, /* No probe finds this: its node has just been removed. */
    SERVER_LEADER,
    SERVER_FOLLOWER,
    SERVER_OBSERVER,
    SERVER_STANDALONE,
    SERVER_SERVING, /* It does not say as what. */
};

struct probe {
    enum server_mode mode;
    char fault[160];                /* Why it does not serve, as the words after its name. */
    char address[INET6_ADDRSTRLEN]; /* What its name stands for, or empty. */
};

const char *server_mode_name(enum server_mode mode);

static inline bool server_mode_serves(enum server_mode mode) {
    return mode >= SERVER_LEADER;
}

/* Reads one server from a list that the library has checked, and moves past it. False at the end. */
bool server_list_next(const char **list, struct host_port *target);

/* By "srvr", the one word that a server allows unless it is told otherwise. */
struct probe probe_server(const struct host_port *target);

/* By "mntr", of a leader: the ensemble's voters, and those in step with it. False if it does not tell. */
bool probe_leader(const struct host_port *target, unsigned *voter_count, unsigned *serving_count);
