/*
 * Shared bytes. One buffer holds a batch for the journal, a link and a consumer at once, and the last
 * of them returns it to the pool. The pool exists because a fresh mapping costs a fault per page, which
 * is more than the copy into it. Once a link can use an arena, the pool's buffers lie in that, as far as it
 * has room. Any thread may call these.
 */
#pragma once

#include "transport/base/arena.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

enum { BUFFER_CLASS_COUNT = 33 }; /* Four to each doubling, from 16 KiB to 4 MiB. */

struct buffer {
    alignas(16) uint8_t *data; /* Right behind this struct, or in an arena. */
    size_t capacity;
    size_t size;
    atomic_uint references;
    struct buffer_pool *pool;
    void (*give_back)(struct buffer *buffer); /* Only if a peer has lent it. It cannot be written then. */
    struct buffer *next_idle;
    uint64_t release_number; /* While it is idle. */
};

struct buffer_pool {
    pthread_mutex_t lock;
    struct buffer *idle[BUFFER_CLASS_COUNT];
    uint64_t release_count;
    size_t idle_bytes;
    size_t idle_bytes_max;
    struct arena *_Atomic arena;
};

void buffer_pool_init(struct buffer_pool *pool, size_t idle_bytes_max);
void buffer_pool_fini(struct buffer_pool *pool);

/* Returns the pool's arena, which the first call makes, or NULL. */
struct arena *buffer_pool_share(struct buffer_pool *pool, struct flowring_error *error);

/* Returns an empty buffer with at least that capacity, or NULL. */
struct buffer *buffer_create(struct buffer_pool *pool, size_t capacity);

/* NULL is allowed. */
void buffer_release(struct buffer *buffer);

/* Whole pages for a disk to read from, to free(): huge ones if there are enough, which pin far faster. */
void *pages_allocate(size_t bytes);

static inline struct buffer *buffer_retain(struct buffer *buffer) {
    atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
    return buffer;
}

/*
 * Its pages may be swapped for a copy at any time, so nothing may pin them: no zero-copy send, and no card.
 */
static inline bool buffer_is_borrowed(const struct buffer *buffer) {
    return buffer->give_back != NULL;
}

static inline struct flowring_slice buffer_slice(const struct buffer *buffer) {
    return (struct flowring_slice){buffer->data, buffer->size};
}
