/* A buddy's side: it keeps a mirror for each owner that the plan gives it, and gives it back when asked. */
#pragma once

#include "transport/mirror/reader.h"
#include "transport/mirror/receiver.h"
#include "transport/stream/network.h"

#define MIRRORS_NAME "mirrors"

/* In segments. Below the first, owners' sources wait. Below the second, a mirror cannot grow. */
enum { KEEPER_TIGHT_SEGMENT_COUNT = 8, KEEPER_RESERVED_SEGMENT_COUNT = 2 };

/* What is to be done with one node's mirror. */
struct keeping {
    enum { KEEP_NOTHING, KEEP_UNTOUCHED, KEEP_FOR_FETCHING, KEEP_MIRRORING } kind;
    uint64_t generation; /* For the last two. */
};

struct keeper {
    struct network *network;
    struct keeping (*look_up)(const struct keeper *keeper, const char *node_id);
    struct list mirrors; /* Of struct kept_mirror. */
    bool has_listed;     /* So those are all. */
};

/* Blocks, to find the mirrors that earlier runs have left. */
void keeper_init(struct keeper *keeper, struct network *network,
                 struct keeping (*look_up)(const struct keeper *keeper, const char *node_id));
void keeper_step(struct keeper *keeper);

/* Whether it has closed that node's mirror, which it is told not to touch. */
bool keeper_has_let_go(const struct keeper *keeper, const char *node_id);

bool keeper_lacks(const struct keeper *keeper, const char *node_id);

/* Ends every link, and blocks. It may be repeated. */
void keeper_fini(struct keeper *keeper);
