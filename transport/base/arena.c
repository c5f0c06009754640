#include "transport/base/arena.h"

#include "transport/base/bits.h"
#include "transport/base/error.h"
#include "transport/base/forks.h"
#include "transport/base/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Files in memory ---- */

int memory_file_create(size_t bytes, struct flowring_error *error) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) /* Trying would raise a signal. */
        return (error_write_system(error, EFBIG, "cannot make shared memory"), -1);
    int fd = keep_from_children(memfd_create("flowring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (fd >= 0 && ftruncate(fd, (off_t)bytes) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return fd;
    error_write_system(error, errno, "cannot make shared memory");
    if (fd >= 0)
        (void)close(fd);
    return -1;
}

void *memory_file_map(int fd, size_t bytes, int protection, struct flowring_error *error) {
    struct stat file;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) < 0 || (size_t)file.st_size != bytes)
        return FAIL(error, NULL, "the shared memory is not of the size that this release has");
    void *start = mmap(NULL, bytes, protection, MAP_SHARED, fd, 0);
    if (start != MAP_FAILED)
        return start;
    if (errno == ENOMEM)
        return FAIL(error, NULL, "cannot map shared memory; raise the limit on address space (ulimit -v)");
    error_write_system(error, errno, "cannot map shared memory");
    return NULL;
}

/* ---- The arena ---- */

struct arena *arena_create(struct flowring_error *error) {
    struct arena *arena = calloc(1, sizeof *arena);
    if (arena == NULL)
        return FAIL(error, NULL, "out of memory");
    arena->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if ((arena->fd = memory_file_create(ARENA_BYTES, error)) >= 0 &&
        (arena->bytes = memory_file_map(arena->fd, ARENA_BYTES, PROT_READ | PROT_WRITE, error)) != NULL)
        return arena;
    arena_destroy(arena);
    return NULL;
}

void arena_destroy(struct arena *arena) {
    if (arena == NULL)
        return;
    if (arena->bytes != NULL)
        ASSERT(munmap(arena->bytes, ARENA_BYTES) == 0);
    if (arena->fd >= 0)
        (void)close(arena->fd);
    ASSERT(pthread_mutex_destroy(&arena->lock) == 0);
    free(arena);
}

/* The lowest run of so many free pages, or ARENA_PAGE_COUNT. */
static uint32_t find_run(const struct arena *arena, uint32_t page_count) {
    for (uint32_t first, end = 0;;) {
        first = bits_find(arena->is_used, end, ARENA_PAGE_COUNT, false);
        end = bits_find(arena->is_used, first, MIN(first + page_count, ARENA_PAGE_COUNT), true);
        if (end - first == page_count || first == ARENA_PAGE_COUNT)
            return first;
    }
}

uint8_t *arena_carve(struct arena *arena, size_t bytes) {
    uint32_t page_count = (uint32_t)(bytes / ARENA_PAGE_BYTES);
    mutex_lock(&arena->lock);
    uint32_t first = arena->is_sealed ? ARENA_PAGE_COUNT : find_run(arena, page_count);
    if (first < ARENA_PAGE_COUNT)
        bits_assign(arena->is_used, first, page_count, true);
    else
        arena->is_full = true;
    bool has_pages = arena->is_pinned;
    mutex_unlock(&arena->lock);
    if (first == ARENA_PAGE_COUNT)
        return NULL;

    /* Left to the first touch, a lack of memory would be a signal. */
    uint8_t *start = arena->bytes + first * ARENA_PAGE_BYTES;
    if (has_pages || madvise(start, bytes, MADV_POPULATE_WRITE) == 0 ||
        (errno == EINVAL && fallocate(arena->fd, 0, start - arena->bytes, (off_t)bytes) == 0))
        return start;
    arena_give_back(arena, start, bytes);
    return NULL;
}

void arena_give_back(struct arena *arena, uint8_t *start, size_t bytes) {
    mutex_lock(&arena->lock);
    if (!arena->is_sealed) {
        if (!arena->is_pinned) /* If it fails, the pages stay for the next use. */
            (void)madvise(start, bytes, MADV_REMOVE);
        bits_assign(arena->is_used, (uint32_t)((size_t)(start - arena->bytes) / ARENA_PAGE_BYTES),
                    (uint32_t)(bytes / ARENA_PAGE_BYTES), false);
        arena->is_full = false;
    }
    mutex_unlock(&arena->lock);
}

void arena_pin(struct arena *arena) {
    mutex_lock(&arena->lock);
    arena->is_pinned = true;
    mutex_unlock(&arena->lock);
}
