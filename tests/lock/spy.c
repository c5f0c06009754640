#include "tests/lock/spy.h"

#include "node/library/core/node.h"
#include "transport/link/tls/traffic.h"

#include <lz4.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Names are hashed and small structs are copied as a part of deciding. */
#define CHECKSUMMED_BYTES_MAX (2 * NAME_SIZE)
#define COPIED_BYTES_MAX (8 * KIB)

enum { WATCHED_COUNT_MAX = 8 };

static _Atomic(pthread_mutex_t *) watched[WATCHED_COUNT_MAX];
static atomic_size_t watched_count;
static _Thread_local pthread_mutex_t *held;
static atomic_uint counts[COST_COUNT];
static _Atomic(const char *) culprit;

void spy_watch(struct flowring_node *node) {
    watched[watched_count] = &node->monitor.lock;
    watched_count++;
}

void spy_stop(void) {
    watched_count = 0;
}

unsigned spy_count(enum cost cost) {
    return counts[cost];
}

const char *spy_culprit(void) {
    return culprit;
}

void spy_checksum_under_lock(struct flowring_node *node) {
    node_lock(node);
    (void)checksum(node->config.data_dir, sizeof node->config.data_dir, 0);
    node_unlock(node);
}

static void note(enum cost cost, const char *name) {
    if (watched_count == 0)
        return;
    counts[cost]++;
    if (held != NULL)
        atomic_compare_exchange_strong(&culprit, &(const char *){NULL}, name);
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker chooses these names. */

#define WRAP(type, name, parameters, arguments, cost, is_costly) \
    type __real_##name parameters;                               \
    type __wrap_##name parameters;                               \
    type __wrap_##name parameters {                              \
        if (is_costly)                                           \
            note(cost, #name);                                   \
        return __real_##name arguments;                          \
    }
#define WRAP_FILE_CALL(name, parameters, arguments) \
    WRAP(int, name, parameters, arguments, COST_FILE_CALL, true)
#define WRAP_COPY(name, type)                                                           \
    WRAP(void *, name, (void *to, type from, size_t size), (to, from, size), COST_COPY, \
         size > COPIED_BYTES_MAX)

/* clang-format off */
WRAP_FILE_CALL(openat, (int directory, const char *name, int flags, mode_t mode), (directory, name, flags, mode))
WRAP_FILE_CALL(close, (int fd), (fd))
WRAP_FILE_CALL(renameat, (int at, const char *from, int to_at, const char *to), (at, from, to_at, to))
WRAP_FILE_CALL(unlinkat, (int directory, const char *name, int flags), (directory, name, flags))
WRAP_FILE_CALL(posix_fallocate, (int fd, off_t offset, off_t size), (fd, offset, size))
WRAP_FILE_CALL(flock, (int fd, int operation), (fd, operation))
WRAP_FILE_CALL(fstat, (int fd, struct stat *file), (fd, file))
WRAP_FILE_CALL(fstatvfs, (int fd, struct statvfs *disk), (fd, disk))
WRAP_FILE_CALL(statx, (int at, const char *name, int flags, unsigned mask, struct statx *file),
               (at, name, flags, mask, file))
WRAP(int, io_await, (struct io *io, struct io_request *request), (io, request), COST_FILE_CALL, request->pending)
WRAP_FILE_CALL(fsync, (int fd), (fd))
WRAP_FILE_CALL(io_read_all, (struct io *io, int fd, void *data, size_t size, uint64_t at), (io, fd, data, size, at))
WRAP_FILE_CALL(io_write_all, (struct io *io, int fd, const void *data, size_t size, uint64_t at),
               (io, fd, data, size, at))
WRAP_FILE_CALL(io_write_all_synced, (struct io *io, int fd, const void *data, size_t size, uint64_t at),
               (io, fd, data, size, at))

WRAP(uint64_t, checksum, (const void *data, size_t size, uint64_t seed), (data, size, seed),
     COST_CHECKSUM, size > CHECKSUMMED_BYTES_MAX)

WRAP(int, SSL_do_handshake, (SSL *ssl), (ssl), COST_CIPHER, true)
WRAP(bool, traffic_seal, (struct traffic *traffic, uint8_t **at, enum tls_content_type type,
                          const struct iovec *content, size_t count),
     (traffic, at, type, content, count), COST_CIPHER, true)
WRAP(enum tls_content_type, traffic_open, (struct traffic *traffic, uint8_t *record, uint8_t *to, size_t *size),
     (traffic, record, to, size), COST_CIPHER, true)

WRAP(int, LZ4_compress_default, (const char *from, char *to, int size, int capacity), (from, to, size, capacity),
     COST_COMPRESSION, true)
WRAP(int, LZ4_decompress_safe, (const char *from, char *to, int size, int capacity), (from, to, size, capacity),
     COST_COMPRESSION, true)

WRAP_COPY(memcpy, const void *)
WRAP_COPY(mempcpy, const void *)
WRAP_COPY(memmove, const void *)
WRAP_COPY(memset, int)
/* clang-format on */

extern __typeof__(pthread_mutex_lock) __real_pthread_mutex_lock, __wrap_pthread_mutex_lock;
extern __typeof__(pthread_mutex_unlock) __real_pthread_mutex_unlock, __wrap_pthread_mutex_unlock;

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
    for (size_t i = 0; i < watched_count; i++)
        if (watched[i] == mutex)
            held = mutex;
    return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex) {
    if (held == mutex)
        held = NULL;
    return __real_pthread_mutex_unlock(mutex);
}

/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
