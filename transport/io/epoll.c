/*
 * The epoll back end, for hosts that forbid io_uring. It turns readiness into completions:
 *
 *     submit()      wait()                                              complete()
 *     submitted --> a socket: try it --- done -------------> finished --> done()
 *                       ^        `-- would block --> parked     ^
 *                       `------------- ready ----------'        |
 *                   a file: to the disk pool -------------------'
 *
 * A socket has at most one request in each direction, and each direction has an epoll set of its own. So an
 * entry can point at its request, and nothing is allocated or looked up. An entry fires once, so none is
 * live when its socket is closed.
 */
#include "transport/io/back_end.h"

#include "transport/base/error.h"
#include "transport/base/forks.h"
#include "transport/io/linux.h"
#include "transport/io/thread_pool.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { READY_COUNT_MAX = 256 }; /* Sockets served in a turn, each way. The rest come first in the next. */

/* The `outcome` of a request on a socket, until it has one. */
#define UNFINISHED (-EAGAIN)

enum source { READERS, WRITERS, WAKES, SOURCE_COUNT };

struct epoll_io {
    struct io io;
    struct pollfd sources[SOURCE_COUNT]; /* Two epoll sets and an eventfd. */
    struct list submitted;
    struct list finished;
    struct thread_pool disk_pool; /* A file is always "ready", so calls on one block. */
    atomic_bool is_woken;         /* While it is set, the eventfd need not be written again. */
};

/* ---- Files ---- */

static ssize_t disk_call(const struct io_request *request) {
    int count = (int)request->vector_count;
    off_t offset = (off_t)request->offset;
    if (request->kind == IO_VERIFY)
        return 0;
    if (request->kind == IO_SYNC)
        return fsync(request->fd);
    if (request->kind == IO_READ)
        return preadv(request->fd, request->vectors, count, offset);
    return pwritev2(request->fd, request->vectors, count, offset,
                    request->kind == IO_WRITE_SYNCED ? RWF_DSYNC : 0);
}

static int disk_perform(struct io *io, struct io_request *request) {
    if (io_is_astray(io, request))
        return -ESTALE;
    ssize_t result = TEMP_FAILURE_RETRY(disk_call(request));
    return result < 0 ? -errno : (int)result;
}

static struct epoll_io *epoll_of(struct io *io) {
    return CONTAINER_OF(io, struct epoll_io, io);
}

/* ---- Sockets ---- */

static bool is_outward(const struct io_request *request) {
    return request->kind == IO_CONNECT || request->kind == IO_SEND;
}

static int set_of(const struct epoll_io *epoll, const struct io_request *request) {
    return epoll->sources[is_outward(request) ? WRITERS : READERS].fd;
}

static ssize_t call(struct io_request *request) {
    struct msghdr message = {.msg_iov = request->vectors, .msg_iovlen = request->vector_count};
    if (request->kind == IO_SEND)
        return sendmsg(request->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (request->kind == IO_RECEIVE)
        return recvmsg(request->fd, &message, MSG_DONTWAIT);
    if (request->kind == IO_POLL) {
        errno = EAGAIN;
        return poll(&(struct pollfd){.fd = request->fd, .events = POLLIN}, 1, 0) > 0 ? POLLIN : -1;
    }

    if (fcntl(request->fd, F_SETFL, O_NONBLOCK) < 0) /* accept and connect take no MSG_DONTWAIT. */
        return -1;
    if (request->kind == IO_CONNECT) /* A second connect() tells how the first went. */
        return connect(request->fd, &request->address->any, address_size(request->address));
    return keep_from_children(
        accept4(request->fd, &request->address->any, &(socklen_t){sizeof *request->address}, SOCK_CLOEXEC));
}

static int park(struct epoll_io *epoll, struct io_request *request) {
    struct epoll_event event = {(is_outward(request) ? EPOLLOUT : EPOLLIN) | EPOLLONESHOT, {.ptr = request}};
    int set = set_of(epoll, request);
    bool is_parked = epoll_ctl(set, EPOLL_CTL_MOD, request->fd, &event) == 0 ||
                     (errno == ENOENT && epoll_ctl(set, EPOLL_CTL_ADD, request->fd, &event) == 0);
    return is_parked ? UNFINISHED : -errno;
}

static void attempt(struct epoll_io *epoll, struct io_request *request) {
    ssize_t result = call(request);
    if (result >= 0)
        request->outcome = (int)result;
    else if (errno == EAGAIN || errno == EINPROGRESS || errno == EALREADY || errno == EINTR)
        request->outcome = park(epoll, request);
    else
        request->outcome = errno == EISCONN ? 0 : -errno;
    if (request->outcome != UNFINISHED)
        list_append(&epoll->finished, &request->entry);
}

static int attempt_ready(struct epoll_io *epoll, enum source source) {
    struct epoll_event ready[READY_COUNT_MAX];
    if (epoll->sources[source].revents == 0)
        return 0;
    int count = epoll_wait(epoll->sources[source].fd, ready, READY_COUNT_MAX, 0);
    for (int i = 0; i < count; i++)
        attempt(epoll, ready[i].data.ptr);
    return count < 0 && errno != EINTR ? -errno : 0;
}

/* ---- The seam ---- */

static void submit(struct io *io, struct io_request *request) {
    request->outcome = UNFINISHED;
    list_append(&epoll_of(io)->submitted, &request->entry);
}

/* Only requests on sockets can be cancelled. */
static void cancel(struct io *io, struct io_request *request) {
    struct epoll_io *epoll = epoll_of(io);
    if (!io_is_on_socket(request) || request->outcome != UNFINISHED)
        return;
    if (list_is_empty(&request->entry))
        ASSERT(epoll_ctl(set_of(epoll, request), EPOLL_CTL_DEL, request->fd, NULL) == 0);
    list_remove(&request->entry);
    request->outcome = -ECANCELED;
    list_append(&epoll->finished, &request->entry);
}

/* Files go first, so that the disk works while the sockets are copied. */
static void start_submitted(struct epoll_io *epoll) {
    LIST_EACH_SAFE (request, &epoll->submitted, struct io_request, entry) {
        if (!io_is_on_socket(request)) {
            list_remove(&request->entry);
            thread_pool_give(&epoll->disk_pool, request);
        }
    }
    LIST_EACH_SAFE (request, &epoll->submitted, struct io_request, entry) {
        list_remove(&request->entry);
        attempt(epoll, request);
    }
}

/* In this order: a wake that finds the flag still set is served by what follows. */
static int hear_wakes(struct epoll_io *epoll) {
    if (epoll->sources[WAKES].revents == 0)
        return 0;
    if (eventfd_read(epoll->sources[WAKES].fd, &(eventfd_t){0}) < 0)
        return -errno;
    (void)atomic_exchange(&epoll->is_woken, false);
    thread_pool_collect(&epoll->disk_pool, &epoll->finished);
    return 0;
}

static int take_turn(struct epoll_io *epoll, uint64_t deadline_ns) {
    start_submitted(epoll);

    /* Poll even with no time to sleep, or one busy socket would starve those that are parked. */
    if (!list_is_empty(&epoll->finished))
        deadline_ns = 0;
    struct timespec left = linux_time_until(deadline_ns);
    if (ppoll(epoll->sources, SOURCE_COUNT, deadline_ns == NEVER ? NULL : &left, NULL) < 0)
        return errno == EINTR || errno == ENOMEM ? 0 : -errno;

    int result = attempt_ready(epoll, READERS);
    if (result == 0)
        result = attempt_ready(epoll, WRITERS);
    return result == 0 ? hear_wakes(epoll) : result;
}

static int wait_until(struct io *io, uint64_t deadline_ns) {
    struct epoll_io *epoll = epoll_of(io);
    int result = take_turn(epoll, deadline_ns);
    if (result < 0) /* The pool's wakes may never be heard again. */
        thread_pool_collect(&epoll->disk_pool, &epoll->finished);
    return result;
}

static void complete(struct io *io) {
    io_finish_all(&epoll_of(io)->finished);
}

static void wake(struct io *io) {
    struct epoll_io *epoll = epoll_of(io);
    if (!atomic_exchange(&epoll->is_woken, true)) /* The write fails only at a count that this never nears. */
        (void)eventfd_write(epoll->sources[WAKES].fd, 1);
}

static void stop(struct io *io) {
    thread_pool_fini(&epoll_of(io)->disk_pool);
}

static void destroy(struct io *io) {
    struct epoll_io *epoll = epoll_of(io);
    for (size_t source = 0; source < SOURCE_COUNT; source++)
        io_close(io, &epoll->sources[source].fd);
    free(epoll);
}

enum flowring_status epoll_io_create(struct io **io, struct flowring_error *error) {
    struct epoll_io *epoll = calloc(1, sizeof *epoll);
    if (epoll == NULL)
        return FAIL_NO_MEMORY(error);
    epoll->io = (struct io){&linux_system, submit, cancel, wait_until, complete, wake, stop, destroy};

    int code = 0;
    for (size_t source = 0; source < SOURCE_COUNT; source++) {
        int fd = keep_from_children(source == WAKES ? eventfd(0, EFD_CLOEXEC) : epoll_create1(EPOLL_CLOEXEC));
        epoll->sources[source] = (struct pollfd){.fd = fd, .events = POLLIN};
        code = fd < 0 ? errno : code;
    }
    if (code != 0) {
        destroy(&epoll->io);
        return FAIL_SYSTEM(error, code, "cannot set up epoll");
    }
    list_init(&epoll->submitted);
    list_init(&epoll->finished);
    thread_pool_init(&epoll->disk_pool, &epoll->io, "flowring-disk", disk_perform);
    *io = &epoll->io;
    return FLOWRING_OK;
}
