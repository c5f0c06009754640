/*
 * The io_uring back end. One turn of the loop is one system call, which submits and waits together.
 *
 * A request becomes one entry and ends with one completion. A zero-copy send has a second, and lends its
 * buffers to the kernel until then. Where the kernel would count a wait in the ring as iowait, a ring with no
 * disk request in it sleeps on an eventfd instead.
 *
 * A passing shortage in the kernel is retried. Any other failure of the ring is for good: it is closed, and
 * only then are its requests completed with the error, so that no owner frees memory that the kernel still
 * uses.
 */
#include "transport/io/back_end.h"

#include "transport/base/buffer.h"
#include "transport/base/error.h"
#include "transport/base/forks.h"
#include "transport/io/linux.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { SUBMISSION_COUNT = 256, COMPLETION_COUNT = 2048 };

/* Pinning pages costs more than copying a few. */
#define ZERO_COPY_BYTES_MIN (32 * KIB)

/* Since Linux 6.15, and so newer than the headers that we need. */
#define FEATURE_NO_IOWAIT (1U << 17)
#define ENTER_NO_IOWAIT (1U << 7)

/* A completion's user_data is 0 if nobody waits for it, else a request, or a loan with this bit set. */
#define LOAN_TAG ((uintptr_t)1)

/* The buffers of a zero-copy send, which the kernel reads until a second completion says that it is done. */
struct loan {
    struct list entry;
    struct io_request *request;
    size_t buffer_count;
    struct buffer *buffers[];
};

struct uring {
    struct io io;
    struct io_uring ring;
    bool zero_copy;
    bool is_closed;
    int failure;            /* A negated errno, once the ring is beyond use. */
    struct list unverified; /* Requests with a path, which wait() checks and then starts. */
    struct list started;
    size_t disk_request_count; /* Among the pending requests. */
    struct list loans;
    int completion_fd; /* An eventfd that the ring signals, if the kernel counts every wait in a ring as
                          iowait. */
    struct io_request wake_read;
    struct iovec wake_vector;
    uint64_t wake_count;
    atomic_bool is_polling; /* While it is set, a wake needs no system call. */
    atomic_bool is_woken;
};

static struct uring *uring_of(struct io *io) {
    return CONTAINER_OF(io, struct uring, io);
}

/* The kernel is short of something, or was interrupted; reaping and trying again cures it. */
static bool is_passing(int result) {
    return result >= 0 || result == -ETIME || result == -EINTR || result == -EAGAIN || result == -EBUSY;
}

static struct io_uring_sqe *next_entry(struct uring *uring) {
    struct io_uring_sqe *entry = NULL;
    while (uring->failure == 0 && (entry = io_uring_get_sqe(&uring->ring)) == NULL) {
        int result = io_uring_submit(&uring->ring);
        if (result >= 0)
            result = io_uring_sqring_wait(&uring->ring);
        if (!is_passing(result))
            uring->failure = result;
    }
    return entry;
}

static struct loan *loan_create(struct uring *uring, struct io_request *request) {
    size_t bytes = 0;
    for (size_t i = 0; i < request->vector_count; i++) {
        if (buffer_is_borrowed(request->owners[i]))
            return NULL;
        bytes += request->vectors[i].iov_len;
    }
    if (bytes < ZERO_COPY_BYTES_MIN)
        return NULL;

    struct loan *loan = malloc(sizeof *loan + request->vector_count * sizeof(struct buffer *));
    if (loan == NULL)
        return NULL;
    loan->request = request;
    loan->buffer_count = request->vector_count;
    for (size_t i = 0; i < loan->buffer_count; i++)
        loan->buffers[i] = buffer_retain(request->owners[i]);
    list_append(&uring->loans, &loan->entry);
    return loan;
}

static void loan_destroy(struct loan *loan) {
    for (size_t i = 0; i < loan->buffer_count; i++)
        buffer_release(loan->buffers[i]);
    list_remove(&loan->entry);
    free(loan);
}

static bool is_on_disk(const struct uring *uring, const struct io_request *request) {
    return !io_is_on_socket(request) && request != &uring->wake_read;
}

static void enter_request(struct uring *uring, struct io_request *request, struct loan *loan) {
    struct io_uring_sqe *entry = next_entry(uring);
    if (entry == NULL)
        return;
    struct msghdr *message = &request->message;
    *message = (struct msghdr){.msg_iov = request->vectors, .msg_iovlen = request->vector_count};
    unsigned vector_count = (unsigned)request->vector_count;

    switch (request->outcome == -ESTALE ? IO_VERIFY : request->kind) {
    case IO_ACCEPT:
        message->msg_namelen = sizeof *request->address;
        io_uring_prep_accept(entry, request->fd, &request->address->any, &message->msg_namelen, SOCK_CLOEXEC);
        break;
    case IO_CONNECT:
        io_uring_prep_connect(entry, request->fd, &request->address->any, address_size(request->address));
        break;
    case IO_SEND:
        if (loan != NULL)
            io_uring_prep_sendmsg_zc(entry, request->fd, message, MSG_NOSIGNAL);
        else
            io_uring_prep_sendmsg(entry, request->fd, message, MSG_NOSIGNAL);
        break;
    case IO_RECEIVE:
        io_uring_prep_recvmsg(entry, request->fd, message, 0);
        break;
    case IO_POLL:
        io_uring_prep_poll_add(entry, request->fd, POLLIN);
        break;
    case IO_READ:
        io_uring_prep_readv(entry, request->fd, request->vectors, vector_count, request->offset);
        break;
    case IO_WRITE:
        io_uring_prep_writev(entry, request->fd, request->vectors, vector_count, request->offset);
        break;
    case IO_WRITE_SYNCED:
        io_uring_prep_writev2(entry, request->fd, request->vectors, vector_count, request->offset, RWF_DSYNC);
        break;
    case IO_SYNC:
        io_uring_prep_fsync(entry, request->fd, 0);
        break;
    case IO_VERIFY:
        io_uring_prep_nop(entry);
        break;
    case IO_CALL:
    case IO_COMPUTE:
        ASSERT(false, "calls are for the workers");
    }
    io_uring_sqe_set_data64(entry, loan != NULL ? (uintptr_t)loan | LOAN_TAG : (uintptr_t)request);
}

static void start(struct uring *uring, struct io_request *request) {
    list_append(&uring->started, &request->entry);
    uring->disk_request_count += is_on_disk(uring, request);
    enter_request(uring, request,
                  request->kind == IO_SEND && uring->zero_copy ? loan_create(uring, request) : NULL);
}

static void finish(struct uring *uring, struct io_request *request, int result) {
    if (request->kind == IO_ACCEPT)
        (void)keep_from_children(result);
    list_remove(&request->entry);
    uring->disk_request_count -= is_on_disk(uring, request);
    io_finish(request, request->outcome == -ESTALE ? -ESTALE : result);
}

/* Here a request's `outcome` is 0, -ESTALE if its path has failed the check, or -ECANCELED once asked. */
static void submit(struct io *io, struct io_request *request) {
    struct uring *uring = uring_of(io);
    request->outcome = 0;
    if (request->path != NULL)
        list_append(&uring->unverified, &request->entry);
    else
        start(uring, request);
}

/* The ring would hand a statx to another thread, which takes far longer than the call. */
static void start_unverified(struct uring *uring) {
    LIST_EACH_SAFE (request, &uring->unverified, struct io_request, entry) {
        list_remove(&request->entry);
        request->outcome = io_is_astray(&uring->io, request) ? -ESTALE : 0;
        start(uring, request);
    }
}

static void cancel(struct io *io, struct io_request *request) {
    struct uring *uring = uring_of(io);
    uintptr_t target = (uintptr_t)request;
    if (request->outcome == 0)
        request->outcome = -ECANCELED;
    LIST_EACH (loan, &uring->loans, struct loan, entry)
        if (loan->request == request)
            target = (uintptr_t)loan | LOAN_TAG;

    struct io_uring_sqe *entry = next_entry(uring);
    if (entry != NULL) {
        io_uring_prep_cancel64(entry, target, 0);
        io_uring_sqe_set_data64(entry, 0);
    }
}

/* ---- Waiting. Only a wait for the disk may show as iowait. ---- */

/* Returns false if there has been nothing for so long that it is time to sleep. */
static bool poll_until(struct uring *uring, uint64_t deadline_ns) {
    int result = io_uring_submit(&uring->ring); /* No system call, unless the kernel's thread has dozed. */
    uint64_t now_ns = linux_now_ns();
    uint64_t end_ns = MIN(deadline_ns, now_ns + POLL_NS);
    if (result < 0)
        return false;
    uring->is_polling = true;
    while (io_uring_cq_ready(&uring->ring) == 0 && !uring->is_woken && now_ns < end_ns)
        now_ns = linux_now_ns();
    uring->is_polling = false;
    return atomic_exchange(&uring->is_woken, false) || io_uring_cq_ready(&uring->ring) > 0 ||
           now_ns >= deadline_ns;
}

/* What io_uring_submit_and_wait_timeout() does, which takes no flags. */
static int sleep_in_ring(struct io_uring *ring, uint64_t deadline_ns, unsigned flags) {
    struct __kernel_timespec timeout;
    struct io_uring_getevents_arg argument = {.sigmask_sz = _NSIG / 8};
    if (deadline_ns != NEVER) {
        struct timespec left = linux_time_until(deadline_ns);
        timeout = (struct __kernel_timespec){left.tv_sec, left.tv_nsec};
        argument.ts = (uintptr_t)&timeout;
    }
    ring->sq.sqe_head = ring->sq.sqe_tail;
    io_uring_smp_store_release(ring->sq.ktail, ring->sq.sqe_tail);
    return io_uring_enter2((unsigned)ring->ring_fd, io_uring_sq_ready(ring), 1,
                           IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG | flags, (void *)&argument,
                           sizeof argument);
}

/*
 * With completions at hand, this too is one call. The ring's own descriptor shows deferred work that came
 * before the eventfd was enabled, but wakes nobody for what comes later.
 */
static int sleep_beside_ring(struct uring *uring, uint64_t deadline_ns) {
    struct io_uring *ring = &uring->ring;
    int result = io_uring_submit_and_get_events(ring);
    if (result < 0 || io_uring_cq_ready(ring) > 0 || io_uring_sq_ready(ring) > 0)
        return result;

    struct pollfd sources[] = {{.fd = uring->completion_fd, .events = POLLIN},
                               {.fd = ring->ring_fd, .events = POLLIN}};
    struct timespec left = linux_time_until(deadline_ns);
    ASSERT(io_uring_cq_eventfd_toggle(ring, true) == 0);
    int count = ppoll(sources, COUNT_OF(sources), deadline_ns == NEVER ? NULL : &left, NULL);
    ASSERT(io_uring_cq_eventfd_toggle(ring, false) == 0);
    if (count <= 0)
        return count == 0 || errno == ENOMEM ? 0 : -errno;
    if (sources[0].revents != 0 && eventfd_read(uring->completion_fd, &(eventfd_t){0}) < 0)
        return -errno;
    return io_uring_get_events(ring);
}

static int sleep_until(struct uring *uring, uint64_t deadline_ns) {
    if (uring->disk_request_count > 0)
        return sleep_in_ring(&uring->ring, deadline_ns, 0);
    if (uring->completion_fd >= 0)
        return sleep_beside_ring(uring, deadline_ns);
    return sleep_in_ring(&uring->ring, deadline_ns,
                         uring->ring.features & FEATURE_NO_IOWAIT ? ENTER_NO_IOWAIT : 0);
}

/* The flag says that the kernel has completions to post. */
static bool has_business_in_kernel(const struct io_uring *ring) {
    return io_uring_sq_ready(ring) > 0 ||
           (IO_URING_READ_ONCE(*ring->sq.kflags) & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW));
}

static int wait_until(struct io *io, uint64_t deadline_ns) {
    struct uring *uring = uring_of(io);
    start_unverified(uring);
    if (uring->failure != 0)
        return uring->failure;
    if (!uring->wake_read.pending)
        io_submit(io, &uring->wake_read);
    if ((uring->ring.flags & IORING_SETUP_SQPOLL) && poll_until(uring, deadline_ns))
        return 0;
    if (deadline_ns == 0 && !has_business_in_kernel(&uring->ring))
        return 0;

    int result = sleep_until(uring, deadline_ns);
    if (!is_passing(result))
        uring->failure = result;
    return uring->failure;
}

/* ---- Completing ---- */

static void complete_loan(struct uring *uring, struct loan *loan, int result, unsigned flags) {
    struct io_request *request = loan->request;
    loan->request = NULL;
    if (!(flags & IORING_CQE_F_MORE))
        loan_destroy(loan);
    if (flags & IORING_CQE_F_NOTIF)
        return;
    if (result != -ENOMEM && result != -ENOBUFS && result != -EOPNOTSUPP)
        finish(uring, request, result);
    else if (request->outcome == -ECANCELED) /* The cancel named the loan, and would miss a retry. */
        finish(uring, request, -ECANCELED);
    else /* Out of lockable memory, or a socket that cannot do it: copy this time. */
        enter_request(uring, request, NULL);
}

static void close_ring(struct uring *uring) {
    if (!uring->is_closed)
        io_uring_queue_exit(&uring->ring);
    uring->is_closed = true;
}

/* The kernel must be done with a request before its owner is, so the ring goes first. */
static void fail_requests(struct uring *uring) {
    struct io_uring_sync_cancel_reg all = {.flags = IORING_ASYNC_CANCEL_ANY, .timeout = {1, 0}};
    if (!uring->is_closed) /* If even this is refused, closing cancels them. */
        (void)io_uring_register_sync_cancel(&uring->ring, &all);
    close_ring(uring);
    for (struct io_request *first; (first = LIST_FIRST(&uring->started, struct io_request, entry)) != NULL;)
        finish(uring, first, uring->failure);
}

static void complete(struct io *io) {
    struct uring *uring = uring_of(io);
    if (uring->failure != 0) {
        fail_requests(uring);
        return;
    }
    for (unsigned left = io_uring_cq_ready(&uring->ring); left > 0 && uring->failure == 0; left--) {
        struct io_uring_cqe *completion;
        if (io_uring_peek_cqe(&uring->ring, &completion) != 0)
            break;
        char *data = io_uring_cqe_get_data(completion);
        int result = completion->res;
        unsigned flags = completion->flags;
        io_uring_cqe_seen(&uring->ring, completion);

        if ((uintptr_t)data & LOAN_TAG)
            complete_loan(uring, (void *)(data - LOAN_TAG), result, flags);
        else if (data != NULL)
            finish(uring, (void *)data, result);
    }
}

static void wake(struct io *io) {
    struct uring *uring = uring_of(io);
    uring->is_woken = true;
    /* The write fails only when the count is about to overflow, and then the loop is awake. */
    if (!uring->is_polling)
        (void)eventfd_write(uring->wake_read.fd, 1);
}

static void stop(struct io *io) {
    struct uring *uring = uring_of(io);
    wake(io);
    (void)io_await(io, &uring->wake_read);
    close_ring(uring);
    /* Their sockets are closed, and a batch that changed under a late retransmit would fail its checksum. */
    LIST_EACH_SAFE (loan, &uring->loans, struct loan, entry)
        loan_destroy(loan);
}

static void destroy(struct io *io) {
    io_close(io, &uring_of(io)->wake_read.fd);
    io_close(io, &uring_of(io)->completion_fd);
    free(uring_of(io));
}

/* ---- Setting up ---- */

/* 0 allows io_uring, as does a kernel without the sysctl. 1 keeps it for a group, and 2 forbids it. */
static int disabling_level(void) {
    char digit = '0';
    int fd = open("/proc/sys/kernel/io_uring_disabled", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, &digit, 1);
    (void)close(fd);
    return size == 1 ? digit - '0' : 0;
}

static enum flowring_status explain_refusal(int code, struct flowring_error *error) {
    int level = code == EPERM ? disabling_level() : 0;
    if (level != 0)
        return FAIL(error, FLOWRING_SYSTEM,
                    "io_uring is turned off by the sysctl kernel.io_uring_disabled, which is %d; to "
                    "allow it, set that to 0%s",
                    level, level == 1 ? " or join the group in kernel.io_uring_group" : "");
    if (code == EPERM || code == ENOSYS)
        return FAIL(error, FLOWRING_SYSTEM,
                    "io_uring is %sforbidden by a seccomp profile, as in most containers; to allow it, add "
                    "io_uring_setup, io_uring_enter and io_uring_register to the profile",
                    code == ENOSYS ? "missing from this kernel, or " : "");
    if (code == EACCES)
        return FAIL(
            error, FLOWRING_SYSTEM,
            "io_uring is forbidden by SELinux or AppArmor; to allow it, change this program's policy");
    if (code == EINVAL)
        return FAIL(error, FLOWRING_SYSTEM, "this kernel's io_uring is too old; use Linux 6.1 or later");
    if (code == ENOMEM)
        return FAIL(error, FLOWRING_SYSTEM,
                    "no memory for io_uring; raise the lockable memory limit (ulimit -l)");
    return FAIL_SYSTEM(error, code, "cannot set up io_uring");
}

/* Gives the ring its eventfd. One that polls needs none, and a failure only makes waits count as iowait. */
static void register_eventfd(struct uring *uring) {
    struct io_uring *ring = &uring->ring;
    bool is_needed = !(ring->features & FEATURE_NO_IOWAIT) && !(ring->flags & IORING_SETUP_SQPOLL);
    uring->completion_fd = is_needed ? keep_from_children(eventfd(0, EFD_CLOEXEC)) : -1;
    if (uring->completion_fd >= 0 && (io_uring_register_eventfd(ring, uring->completion_fd) < 0 ||
                                      io_uring_cq_eventfd_toggle(ring, false) < 0))
        io_close(&uring->io, &uring->completion_fd);
}

enum flowring_status uring_create(const struct io_config *config, struct io **io,
                                  struct flowring_error *error) {
    struct uring *uring = calloc(1, sizeof *uring);
    if (uring == NULL)
        return FAIL_NO_MEMORY(error);

    struct io_uring_params parameters = {
        .flags =
            IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE | IORING_SETUP_SINGLE_ISSUER |
            (config->sqpoll ? IORING_SETUP_SQPOLL : IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_TASKRUN_FLAG),
        .cq_entries = COMPLETION_COUNT,
        .sq_thread_idle = POLL_NS / MILLISECOND_NS,
    };
    int result = io_uring_queue_init_params(SUBMISSION_COUNT, &uring->ring, &parameters);
    /* A profile may allow a ring to be made, and not to be used. */
    if (result == 0 && (result = io_uring_get_events(&uring->ring)) < 0)
        io_uring_queue_exit(&uring->ring);
    if (result < 0) {
        free(uring);
        return explain_refusal(-result, error);
    }
    (void)keep_from_children(uring->ring.ring_fd);
    (void)io_uring_ring_dontfork(
        &uring->ring); /* Or else a child keeps the ring, but none of its requests. */
    int wake_fd = keep_from_children(eventfd(0, EFD_CLOEXEC));
    if (wake_fd < 0) {
        int code = errno;
        io_uring_queue_exit(&uring->ring);
        free(uring);
        return FAIL_SYSTEM(error, code, "cannot create an eventfd");
    }

    uring->io = (struct io){&linux_system, submit, cancel, wait_until, complete, wake, stop, destroy};
    uring->zero_copy = config->zero_copy;
    list_init(&uring->unverified);
    list_init(&uring->started);
    list_init(&uring->loans);
    register_eventfd(uring);
    uring->wake_vector = (struct iovec){&uring->wake_count, sizeof uring->wake_count};
    uring->wake_read = (struct io_request){
        .kind = IO_READ, .fd = wake_fd, .vectors = &uring->wake_vector, .vector_count = 1};
    *io = &uring->io;
    return FLOWRING_OK;
}
