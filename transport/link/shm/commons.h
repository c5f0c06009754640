/*
 * What the two ends of a channel in shared memory have in common, and how they come by it.
 *
 * They meet on a Unix socket without a name in the filesystem, since only that can pass a descriptor. Its
 * name and the passwords on it come from the link's key. Each step is prompted over the link, and so finds
 * what it needs at once:
 *
 *     listener   listens
 *     dialler    connects, checks the user, and gives its password
 *     listener   checks both, and gives its own, with its arena, its lookout and the commons
 *     dialler    checks that, maps them, and gives its arena and lookout
 *     listener   maps that
 */
#pragma once

#include "transport/base/buffer.h"
#include "transport/link/key.h"

#define RING_BYTES (128 * KIB)

enum { LOAN_COUNT = 256 };

/* Bytes for one reader. The counts only grow. */
struct ring {
    alignas(CACHE_LINE_BYTES) atomic_uint_least64_t written_bytes;
    alignas(CACHE_LINE_BYTES) atomic_uint_least64_t read_bytes;
    alignas(CACHE_LINE_BYTES) uint8_t bytes[RING_BYTES];
};

enum wait { WAITS_FOR_BYTES = 1, WAITS_FOR_ROOM = 2, HAS_LOOKOUT = 4 };

struct side {
    alignas(CACHE_LINE_BYTES) atomic_uint waits; /* While it sleeps. Whoever wakes it clears this. */
    alignas(CACHE_LINE_BYTES) atomic_bool is_lent[LOAN_COUNT]; /* It sets these, and the other clears them. */
    struct ring ring;                                          /* That it writes. */
};

struct commons {
    bool is_dialler;
    struct key key;
    unsigned step_count;
    int listener, socket;
    int peer_lookout;   /* Its eventfd. */
    struct side *sides; /* The listener's, and the dialler's. */
    uint8_t *peer_arena;
};

static inline struct side *commons_own(const struct commons *commons) {
    return &commons->sides[commons->is_dialler];
}

static inline struct side *commons_peer(const struct commons *commons) {
    return &commons->sides[!commons->is_dialler];
}

static inline bool commons_are_whole(const struct commons *commons) {
    return commons->peer_arena != NULL;
}

void commons_init(struct commons *commons, const struct key *key, bool is_dialler);

/* Takes this end's next step. None blocks. */
bool commons_step(struct commons *commons, struct buffer_pool *pool, int lookout,
                  struct flowring_error *error);
void commons_close_sockets(struct commons *commons);
void commons_fini(struct commons *commons);
