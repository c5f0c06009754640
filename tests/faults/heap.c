#include "tests/faults/heap.h"

#include <dirent.h>
#include <errno.h>
#include <liburing.h>
#include <netdb.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Each name is also in tests/CMakeLists.txt. */
#define WRAP(type, name, ...)                                        \
    extern __typeof__(name) real_##name __asm__("__real_" #name);    \
    extern __typeof__(name) wrapped_##name __asm__("__wrap_" #name); \
    type wrapped_##name(__VA_ARGS__)

static struct {
    atomic_bool is_short;
    atomic_bool stays_short;
    atomic_bool has_failed;
    atomic_long countdown;
    atomic_long live_count;
} heap;

void heap_fail_at(long number, enum shortage shortage) {
    heap.countdown = number;
    heap.has_failed = false;
    heap.stays_short = shortage == FROM_THEN_ON;
    heap.is_short = true;
}

bool heap_has_failed(void) {
    return heap.has_failed;
}

void heap_relent(void) {
    heap.is_short = false;
}

long heap_live_count(void) {
    return heap.live_count;
}

static bool refuses(void) {
    if (!heap.is_short)
        return false;
    long left = --heap.countdown;
    if (left > 0 || (left < 0 && !heap.stays_short))
        return false;
    heap.has_failed = true;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block, bool is_new) {
    heap.live_count += block != NULL && is_new;
    return block;
}

WRAP(void *, malloc, size_t size) {
    return refuses() ? NULL : counted(real_malloc(size), true);
}

WRAP(void *, calloc, size_t count, size_t size) {
    return refuses() ? NULL : counted(real_calloc(count, size), true);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size) {
    return refuses() ? NULL : counted(real_aligned_alloc(alignment, size), true);
}

WRAP(void *, realloc, void *block, size_t size) {
    return refuses() ? NULL : counted(real_realloc(block, size), block == NULL);
}

WRAP(void *, reallocarray, void *block, size_t count, size_t size) {
    return refuses() ? NULL : counted(real_reallocarray(block, count, size), block == NULL);
}

WRAP(char *, strdup, const char *text) {
    return refuses() ? NULL : counted(real_strdup(text), true);
}

WRAP(void, free, void *block) {
    heap.live_count -= block != NULL;
    real_free(block);
}

WRAP(void *, mmap, void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    flags &= ~MAP_POPULATE; /* For lives as short as these, it would be most of the work. */
    void *pages = refuses() ? MAP_FAILED : real_mmap(address, size, protection, flags, fd, offset);
    return counted(pages, pages != MAP_FAILED);
}

WRAP(int, munmap, void *pages, size_t size) {
    heap.live_count--;
    return real_munmap(pages, size);
}

/* The library only ever moves one mapping over another, which leaves one. */
WRAP(void *, mremap, void *pages, size_t size, size_t new_size, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *moved = real_mremap(pages, size, new_size, flags, va_arg(arguments, void *));
    va_end(arguments);
    heap.live_count -= moved != MAP_FAILED;
    return moved;
}

WRAP(void *, tsearch, const void *key, void **root, comparison_fn_t order) {
    void *found = tfind(key, root, order);
    return found != NULL || refuses() ? found : counted(real_tsearch(key, root, order), true);
}

WRAP(void *, tdelete, const void *key, void **root, comparison_fn_t order) {
    void *parent = real_tdelete(key, root, order);
    heap.live_count -= parent != NULL;
    return parent;
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument) {
    int code = refuses() ? EAGAIN : real_pthread_create(thread, attributes, run, argument);
    heap.live_count += code == 0;
    return code;
}

WRAP(int, pthread_join, pthread_t thread, void **result) {
    heap.live_count--;
    return real_pthread_join(thread, result);
}

WRAP(DIR *, fdopendir, int fd) {
    return refuses() ? NULL : real_fdopendir(fd);
}

WRAP(int, getaddrinfo, const char *host, const char *service, const struct addrinfo *hints,
     struct addrinfo **found) {
    return refuses() ? EAI_MEMORY : real_getaddrinfo(host, service, hints, found);
}

WRAP(int, io_uring_queue_init_params, unsigned count, struct io_uring *ring,
     struct io_uring_params *parameters) {
    return refuses() ? -ENOMEM : real_io_uring_queue_init_params(count, ring, parameters);
}
