#include "transport/io/linux.h"

#include "transport/base/files.h"
#include "transport/base/forks.h"

#include <dirent.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

/* A killed process's ring keeps its sockets and files for a moment after the process is gone. */
enum { LINGER_TRIES = 50, LINGER_PAUSE_US = 20000 };

static int or_errno(int result) {
    return result < 0 ? -errno : result;
}

static int close_with(int fd, int result) {
    (void)close(fd); /* Linux frees the descriptor whatever it returns, and syncs have their own results. */
    return result;
}

static int lock_or_close(int fd, int operation) {
    if (fd < 0)
        return fd;
    int result;
    for (int tries = 1;
         (result = or_errno(flock(fd, operation | LOCK_NB))) == -EWOULDBLOCK && tries < LINGER_TRIES; tries++)
        (void)usleep(LINGER_PAUSE_US);
    return result < 0 ? close_with(fd, result) : fd;
}

static int lock_directory(struct io *io, const char *path) {
    (void)io;
    int result = file_make_directory(path);
    return result < 0
               ? result
               : lock_or_close(or_errno(open_privately(AT_FDCWD, path, O_RDONLY | O_DIRECTORY)), LOCK_EX);
}

/* NFS gives an exclusive lock only to a writer. A shared one still keeps any writer out. */
static int lock_file(struct io *io, int directory, const char *name, bool create) {
    (void)io;
    int fd = or_errno(open_privately(directory, name, O_RDWR | (create ? O_CREAT : 0)));
    if (create || (fd != -EROFS && fd != -EACCES))
        return lock_or_close(fd, LOCK_EX);
    return lock_or_close(or_errno(open_privately(directory, name, O_RDONLY)), LOCK_SH);
}

/* Links stay as they are, since the next start would follow them anew. */
static int absolute_path(struct io *io, const char *path, char absolute[PATH_MAX]) {
    (void)io;
    char here[PATH_MAX] = "";
    if (path[0] != '/' && getcwd(here, sizeof here) == NULL)
        return -errno;
    const char *slash = strlen(here) > 1 ? "/" : "";
    return snprintf(absolute, PATH_MAX, "%s%s%s", here, slash, path) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* Asking for times would make NFS flush the file, and recent kernels stamp each later write. */
static bool is_at(struct io *io, int fd, int directory, const char *name) {
    (void)io;
    struct statx held;
    struct statx named;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &held) < 0 ||
        statx(directory, name, AT_STATX_DONT_SYNC, STATX_INO, &named) < 0)
        return errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != EACCES && errno != ESTALE;
    return held.stx_ino == named.stx_ino && held.stx_dev_major == named.stx_dev_major &&
           held.stx_dev_minor == named.stx_dev_minor;
}

static int list_names(struct io *io, int directory, const char *inner,
                      void (*visit)(void *context, const char *name), void *context) {
    (void)io;
    int fd = openat(directory, inner, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    DIR *stream = fdopendir(fd);
    if (stream == NULL)
        return close_with(fd, -errno);
    for (struct dirent *entry; errno = 0, (entry = readdir(stream)) != NULL;)
        visit(context, entry->d_name);
    int result = -errno;
    (void)closedir(stream);
    return result;
}

static int open_file(struct io *io, int directory, const char *name, bool create) {
    (void)io;
    return or_errno(open_privately(directory, name, O_RDWR | (create ? O_CREAT | O_TRUNC : 0)));
}

static bool takes_blocks_directly(int fd) {
    struct statx file;
    return statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &file) == 0 && (file.stx_mask & STATX_DIOALIGN) &&
           file.stx_dio_offset_align > 0 &&
           MAX(file.stx_dio_offset_align, file.stx_dio_mem_align) <= IO_BLOCK_BYTES;
}

/* The lock lasts as long as any request holds the file, which is what await_writes() waits for. */
static void bypass_cache(struct io *io, int fd) {
    (void)io;
    if (flock(fd, LOCK_SH | LOCK_NB) == 0 && takes_blocks_directly(fd))
        (void)fcntl(fd, F_SETFL, O_DIRECT); /* Without O_DIRECT, the page cache does the job. */
}

static int await_writes(struct io *io, int directory, const char *name) {
    int fd = open_file(io, directory, name, false);
    if (fd == -EROFS || fd == -EACCES)
        fd = or_errno(open_privately(directory, name, O_RDONLY));
    if (fd < 0)
        return fd;
    (void)TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)); /* Where there are no locks, nothing bypassed the cache. */
    return close_with(fd, 0);
}

static int allocate_file(struct io *io, int fd, uint64_t bytes) {
    (void)io;
    int code;
    while ((code = posix_fallocate(fd, 0, (off_t)bytes)) == EINTR)
        continue;
    return -code;
}

static int hollow_file(struct io *io, int fd, uint64_t bytes) {
    (void)io;
    return or_errno(ftruncate(fd, 0) < 0 ? -1 : ftruncate(fd, (off_t)bytes));
}

static int read_file(struct io *io, int fd, struct iovec bytes, uint64_t offset) {
    (void)io;
    return or_errno((int)TEMP_FAILURE_RETRY(preadv(fd, &bytes, 1, (off_t)offset)));
}

static int write_file(struct io *io, enum io_kind kind, int fd, struct iovec bytes, uint64_t offset) {
    (void)io;
    int flags = kind == IO_WRITE_SYNCED ? RWF_DSYNC : 0;
    return or_errno((int)TEMP_FAILURE_RETRY(pwritev2(fd, &bytes, 1, (off_t)offset, flags)));
}

static int sync_file(struct io *io, int fd) {
    (void)io;
    return or_errno(fsync(fd));
}

static int64_t file_size(struct io *io, int fd) {
    (void)io;
    struct stat status;
    return fstat(fd, &status) < 0 ? -errno : status.st_size;
}

static int64_t free_bytes(struct io *io, int directory) {
    (void)io;
    struct statvfs disk;
    return fstatvfs(directory, &disk) < 0 ? -errno : (int64_t)MIN(disk.f_bavail * disk.f_frsize, INT64_MAX);
}

static int rename_file(struct io *io, int directory, const char *from, const char *to) {
    (void)io;
    return or_errno(renameat(directory, from, directory, to));
}

static int remove_file(struct io *io, int directory, const char *name) {
    (void)io;
    int result = or_errno(unlinkat(directory, name, 0));
    return result == -EISDIR ? or_errno(unlinkat(directory, name, AT_REMOVEDIR)) : result;
}

/* Accepted sockets inherit these options. Batching is ours to do, so the kernel must not delay. */
static int open_socket(struct io *io, const struct address *peer) {
    (void)io;
    const int on = 1;
    int fd = keep_from_children(socket(peer->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return -errno;
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0)
        return close_with(fd, -errno);
    /*
     * Loopback cannot be congested, and BBR would arm a timer for each packet. A refusal costs only speed.
     */
    if (address_is_loopback(peer))
        (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return fd;
}

static int listen_on(struct io *io, struct address *address) {
    int fd = open_socket(io, address);
    if (fd < 0)
        return fd;
    int result;
    socklen_t size = address_size(address);
    for (int tries = 1;
         (result = or_errno(bind(fd, &address->any, size))) == -EADDRINUSE && tries < LINGER_TRIES; tries++)
        (void)usleep(LINGER_PAUSE_US);
    if (result == 0 && (listen(fd, SOMAXCONN) < 0 || getsockname(fd, &address->any, &size) < 0))
        result = -errno;
    return result < 0 ? close_with(fd, result) : fd;
}

static int64_t retransmit_count(struct io *io, int socket) {
    (void)io;
    struct tcp_info info;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0)
        return -errno;
    return info.tcpi_total_retrans;
}

static void close_descriptor(struct io *io, int fd) {
    (void)io;
    close_with(fd, 0);
}

static int random_bytes(struct io *io, void *bytes, size_t size) {
    (void)io;
    return or_errno(getentropy(bytes, size));
}

uint64_t linux_now_ns(void) {
    struct timespec now;
    ASSERT(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

uint64_t linux_descriptor_count_max(void) {
    struct rlimit limit;
    ASSERT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    return limit.rlim_cur;
}

size_t linux_processor_count(void) {
    cpu_set_t allowed;
    /* It fails only on a machine with more than the set holds. */
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : CPU_SETSIZE;
}

static uint64_t now_ns(struct io *io) {
    (void)io;
    return linux_now_ns();
}

const struct io_system linux_system = {
    .lock_directory = lock_directory,
    .lock_file = lock_file,
    .absolute_path = absolute_path,
    .is_at = is_at,
    .list = list_names,
    .open = open_file,
    .bypass_cache = bypass_cache,
    .await_writes = await_writes,
    .allocate = allocate_file,
    .hollow = hollow_file,
    .read = read_file,
    .write = write_file,
    .sync = sync_file,
    .size = file_size,
    .free_bytes = free_bytes,
    .rename = rename_file,
    .remove = remove_file,
    .socket = open_socket,
    .listen = listen_on,
    .retransmit_count = retransmit_count,
    .close = close_descriptor,
    .random = random_bytes,
    .now_ns = now_ns,
};
