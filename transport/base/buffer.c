#include "transport/base/buffer.h"

#include <stdlib.h>
#include <sys/mman.h>

#define POOLED_BYTES_MIN (16 * KIB)
#define POOLED_BYTES_MAX (4 * MIB)
#define PAGE_BYTES (4 * KIB)
#define HUGE_PAGE_BYTES (2 * MIB)

/* malloc would keep what one thread had freed from the use of the next, and so double the resident size. */
#define MAPPED_BYTES_MIN (128 * KIB)

static void *map_pages(size_t bytes) {
    void *pages =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return pages != MAP_FAILED ? pages : NULL;
}

static struct buffer *allocate_on_heap(size_t capacity) {
    size_t bytes = sizeof(struct buffer) + capacity;
    struct buffer *buffer = capacity < MAPPED_BYTES_MIN ? malloc(bytes) : map_pages(bytes);
    if (buffer == NULL)
        return NULL;
    *buffer = (struct buffer){.data = (uint8_t *)(buffer + 1), .capacity = capacity};
    return buffer;
}

static struct buffer *allocate_in_arena(struct arena *arena, size_t capacity) {
    struct buffer *buffer = malloc(sizeof *buffer);
    uint8_t *data = buffer != NULL ? arena_carve(arena, capacity) : NULL;
    if (data == NULL) {
        free(buffer);
        return NULL;
    }
    *buffer = (struct buffer){.data = data, .capacity = capacity};
    return buffer;
}

static void deallocate(struct buffer *buffer) {
    struct arena *arena = buffer->pool->arena;
    if (arena_holds(arena, buffer->data)) {
        arena_give_back(arena, buffer->data, buffer->capacity);
        free(buffer);
    } else if (buffer->capacity < MAPPED_BYTES_MIN) {
        free(buffer);
    } else { /* If the kernel cannot split a mapping, the pages stay. */
        (void)munmap(buffer, sizeof *buffer + buffer->capacity);
    }
}

void *pages_allocate(size_t bytes) {
    bool is_huge = bytes % HUGE_PAGE_BYTES == 0;
    void *pages = aligned_alloc(is_huge ? HUGE_PAGE_BYTES : PAGE_BYTES, bytes);
    if (pages != NULL && is_huge) /* Small pages will do. */
        (void)madvise(pages, bytes, MADV_HUGEPAGE);
    return pages;
}

static size_t class_bytes(size_t size_class) {
    return (POOLED_BYTES_MIN / 4 << size_class / 4) * (4 + size_class % 4);
}

static bool is_pooled(size_t capacity) {
    return capacity >= POOLED_BYTES_MIN && capacity <= POOLED_BYTES_MAX;
}

static size_t class_of(size_t capacity) {
    size_t size_class = 0;
    while (class_bytes(size_class) < capacity)
        size_class++;
    return size_class;
}

void buffer_pool_init(struct buffer_pool *pool, size_t idle_bytes_max) {
    *pool =
        (struct buffer_pool){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .idle_bytes_max = idle_bytes_max};
}

/* Frees one idle buffer, of any class but `spared`. */
static bool free_idle(struct buffer_pool *pool, size_t spared) {
    for (size_t size_class = 0; size_class < BUFFER_CLASS_COUNT; size_class++) {
        struct buffer *buffer = pool->idle[size_class];
        if (buffer != NULL && size_class != spared) {
            pool->idle[size_class] = buffer->next_idle;
            pool->idle_bytes -= buffer->capacity;
            deallocate(buffer);
            return true;
        }
    }
    return false;
}

void buffer_pool_fini(struct buffer_pool *pool) {
    while (free_idle(pool, BUFFER_CLASS_COUNT))
        continue;
    arena_destroy(pool->arena);
    pthread_mutex_destroy(&pool->lock);
}

struct arena *buffer_pool_share(struct buffer_pool *pool, struct flowring_error *error) {
    pthread_mutex_lock(&pool->lock);
    if (pool->arena == NULL) {
        pool->arena = arena_create(error);
        while (pool->arena != NULL && free_idle(pool, BUFFER_CLASS_COUNT))
            continue;
    }
    pthread_mutex_unlock(&pool->lock);
    return pool->arena;
}

/* The last that was released is the likeliest to be in the cache, which is worth up to twice the size. */
static struct buffer *take_idle(struct buffer_pool *pool, size_t size_class) {
    struct buffer **warmest = &pool->idle[size_class];
    for (size_t larger = size_class + 1; larger < MIN(size_class + 4, BUFFER_CLASS_COUNT); larger++)
        if (pool->idle[larger] != NULL &&
            (*warmest == NULL || pool->idle[larger]->release_number > (*warmest)->release_number))
            warmest = &pool->idle[larger];
    struct buffer *buffer = *warmest;
    if (buffer != NULL) {
        *warmest = buffer->next_idle;
        pool->idle_bytes -= buffer->capacity;
    }
    return buffer;
}

struct buffer *buffer_create(struct buffer_pool *pool, size_t capacity) {
    struct buffer *buffer = NULL;
    if (is_pooled(capacity)) {
        size_t size_class = class_of(capacity);
        pthread_mutex_lock(&pool->lock);
        buffer = take_idle(pool, size_class);
        pthread_mutex_unlock(&pool->lock);
        capacity = buffer != NULL ? buffer->capacity : class_bytes(size_class);
        if (buffer == NULL && pool->arena != NULL)
            buffer = allocate_in_arena(pool->arena, capacity);
    }
    if (buffer == NULL && (buffer = allocate_on_heap(capacity)) == NULL)
        return NULL;
    buffer->pool = pool;
    buffer->size = 0;
    atomic_init(&buffer->references, 1);
    return buffer;
}

/* One on the heap would keep taking the place of one that links need not copy. */
static bool is_worth_keeping(const struct buffer *buffer) {
    const struct arena *arena = buffer->pool->arena;
    if (arena == NULL)
        return true;
    return arena_holds(arena, buffer->data) ? !arena->is_sealed : arena->is_full;
}

void buffer_release(struct buffer *buffer) {
    if (buffer == NULL || atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) > 1)
        return;
    if (buffer_is_borrowed(buffer)) {
        buffer->give_back(buffer);
        return;
    }
    if (is_pooled(buffer->capacity) && is_worth_keeping(buffer)) {
        struct buffer_pool *pool = buffer->pool;
        size_t size_class = class_of(buffer->capacity);
        pthread_mutex_lock(&pool->lock);
        /* Sizes that are no longer asked for must not keep the pool full. */
        while (pool->idle_bytes + buffer->capacity > pool->idle_bytes_max && free_idle(pool, size_class))
            continue;
        if (pool->idle_bytes + buffer->capacity <= pool->idle_bytes_max) {
            buffer->release_number = ++pool->release_count;
            buffer->next_idle = pool->idle[size_class];
            pool->idle[size_class] = buffer;
            pool->idle_bytes += buffer->capacity;
            buffer = NULL;
        }
        pthread_mutex_unlock(&pool->lock);
    }
    if (buffer != NULL)
        deallocate(buffer);
}
