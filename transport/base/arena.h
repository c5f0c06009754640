/*
 * One stretch of memory that others can be given: a peer on this host maps its file, and an RDMA card has it
 * registered. Buffers are carved from it in whole pages. It has no name, so it ends with its last user. Any
 * thread may call these.
 */
#pragma once

#include "transport/base/basics.h"

#include <pthread.h>
#include <stdatomic.h>

#define ARENA_BYTES (128 * MIB)
#define ARENA_PAGE_BYTES (4 * KIB)

/* For RDMA: an arena, another to send on a lost member's flowfiles, and what links register beside them. */
#define RDMA_LOCKED_BYTES (4 * ARENA_BYTES)

enum { ARENA_PAGE_COUNT = ARENA_BYTES / ARENA_PAGE_BYTES };

struct arena {
    int fd;
    uint8_t *bytes;
    atomic_size_t lent_bytes; /* To all peers together. */
    atomic_bool is_full;      /* Nothing has come back since it last lacked room. */
    atomic_bool is_sealed;    /* A peer may read on unheard, so no part of it is ever used again. */

    pthread_mutex_t lock; /* For what follows. */
    bool is_pinned;
    uint64_t is_used[ARENA_PAGE_COUNT / 64];
};

/* Returns NULL on failure. */
struct arena *arena_create(struct flowring_error *error);
void arena_destroy(struct arena *arena); /* NULL is allowed. */

/* Returns NULL if there is no room. Only what is carved takes memory. */
uint8_t *arena_carve(struct arena *arena, size_t bytes);
void arena_give_back(struct arena *arena, uint8_t *start, size_t bytes);

/* From now on pages stay where they are, as a card needs. */
void arena_pin(struct arena *arena);

/* `arena` may be NULL. */
static inline bool arena_holds(const struct arena *arena, const uint8_t *at) {
    return arena != NULL && (uintptr_t)at - (uintptr_t)arena->bytes < ARENA_BYTES;
}

/* A file in memory whose size nobody can change, so that a mapping of it cannot fault. -1 on failure. */
int memory_file_create(size_t bytes, struct flowring_error *error);

/* Maps all of such a file, whoever made it. Returns NULL on failure. */
void *memory_file_map(int fd, size_t bytes, int protection, struct flowring_error *error);
