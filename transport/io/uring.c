/* The io_uring back end. One turn of the loop is one system call, which submits and waits together. */
#include "transport/io/uring.h"

#include "transport/base/buffer.h"
#include "transport/base/error.h"
#include "transport/base/list.h"
#include "transport/io/linux.h"

#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { SUBMISSION_COUNT = 256, COMPLETION_COUNT = 2048 };

/* Pinning pages costs more than copying a few. */
#define ZERO_COPY_BYTES_MIN (32 * KIB)

/* A completion's user_data is 0 if nobody waits for it, else a request, or a loan with this bit set. */
#define LOAN_TAG ((uintptr_t)1)

/* The buffers of a zero-copy send, which the kernel reads until a second completion says that it is done. */
struct loan {
    struct list link;
    struct io_request *request;
    size_t buffer_count;
    struct buffer *buffers[];
};

struct uring {
    struct io io;
    struct io_uring ring;
    bool zero_copy;
    int failure; /* A negated errno, once the ring is beyond use. */
    struct list loans;
    struct io_request wake_read;
    struct iovec wake_vector;
    uint64_t wake_count;
    atomic_bool is_polling; /* So setting `is_woken` is enough. */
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
    for (size_t i = 0; i < request->vector_count; i++)
        bytes += request->vectors[i].iov_len;
    if (bytes < ZERO_COPY_BYTES_MIN)
        return NULL;

    struct loan *loan = malloc(sizeof *loan + request->vector_count * sizeof(struct buffer *));
    if (loan == NULL)
        return NULL;
    loan->request = request;
    loan->buffer_count = request->vector_count;
    for (size_t i = 0; i < loan->buffer_count; i++)
        loan->buffers[i] = buffer_retain(request->owners[i]);
    list_append(&uring->loans, &loan->link);
    return loan;
}

static void loan_destroy(struct loan *loan) {
    for (size_t i = 0; i < loan->buffer_count; i++)
        buffer_release(loan->buffers[i]);
    list_remove(&loan->link);
    free(loan);
}

static void start(struct uring *uring, struct io_request *request, struct loan *loan) {
    struct io_uring_sqe *entry = next_entry(uring);
    if (entry == NULL)
        return;
    struct msghdr *message = &request->message;
    *message = (struct msghdr){.msg_iov = request->vectors, .msg_iovlen = request->vector_count};
    unsigned vector_count = (unsigned)request->vector_count;

    switch (request->kind) {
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
    }
    io_uring_sqe_set_data64(entry, loan != NULL ? (uintptr_t)loan | LOAN_TAG : (uintptr_t)request);
}

static void submit(struct io *io, struct io_request *request) {
    struct uring *uring = uring_of(io);
    start(uring, request, request->kind == IO_SEND && uring->zero_copy ? loan_create(uring, request) : NULL);
}

static void cancel(struct io *io, struct io_request *request) {
    struct uring *uring = uring_of(io);
    uintptr_t target = (uintptr_t)request;
    LIST_EACH (loan, &uring->loans, struct loan, link)
        if (loan->request == request)
            target = (uintptr_t)loan | LOAN_TAG;

    struct io_uring_sqe *entry = next_entry(uring);
    if (entry != NULL) {
        io_uring_prep_cancel64(entry, target, 0);
        io_uring_sqe_set_data64(entry, 0);
    }
}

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

static int wait_until(struct io *io, uint64_t deadline_ns) {
    struct uring *uring = uring_of(io);
    if (uring->failure != 0)
        return uring->failure;
    if (!uring->wake_read.pending)
        io_submit(io, &uring->wake_read);
    if ((uring->ring.flags & IORING_SETUP_SQPOLL) && poll_until(uring, deadline_ns))
        return 0;

    int result;
    if (deadline_ns == NEVER) {
        result = io_uring_submit_and_wait(&uring->ring, 1);
    } else {
        uint64_t now_ns = linux_now_ns();
        uint64_t left_ns = deadline_ns > now_ns ? deadline_ns - now_ns : 0;
        struct __kernel_timespec left = {(long long)(left_ns / SECOND_NS), (long long)(left_ns % SECOND_NS)};
        struct io_uring_cqe *first;
        result = io_uring_submit_and_wait_timeout(&uring->ring, &first, 1, &left, NULL);
    }
    if (!is_passing(result))
        uring->failure = result;
    return uring->failure;
}

static void complete_loan(struct uring *uring, struct loan *loan, int result, unsigned flags) {
    struct io_request *request = loan->request;
    loan->request = NULL;
    if (!(flags & IORING_CQE_F_MORE))
        loan_destroy(loan);
    if (flags & IORING_CQE_F_NOTIF)
        return;
    /* Out of lockable memory, or a socket that cannot do it: copy this time. */
    if (result == -ENOMEM || result == -ENOBUFS || result == -EOPNOTSUPP)
        start(uring, request, NULL);
    else
        io_finish(request, result);
}

static void complete(struct io *io) {
    struct uring *uring = uring_of(io);
    for (unsigned left = io_uring_cq_ready(&uring->ring); left > 0; left--) {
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
            io_finish((void *)data, result);
    }
}

static void wake(struct io *io) {
    struct uring *uring = uring_of(io);
    uring->is_woken = true;
    /* It fails only when the count is about to overflow, and then the loop is already awake. */
    if (!uring->is_polling)
        (void)eventfd_write(uring->wake_read.fd, 1);
}

static void stop(struct io *io) {
    struct uring *uring = uring_of(io);
    wake(io);
    (void)io_await(io, &uring->wake_read);
    io_uring_queue_exit(&uring->ring);
    /* Their sockets are closed, and a batch that changed under a late retransmit would fail its checksum. */
    LIST_EACH_SAFE (loan, &uring->loans, struct loan, link)
        loan_destroy(loan);
}

static void destroy(struct io *io) {
    io_close(io, &uring_of(io)->wake_read.fd);
    free(uring_of(io));
}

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
        return FAIL(
            error, FLOWRING_SYSTEM,
            "io_uring is turned off by the sysctl kernel.io_uring_disabled, which is %d; to allow it, "
            "set that to 0%s",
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

enum flowring_status uring_create(const struct io_config *config, struct io **io,
                                  struct flowring_error *error) {
    struct uring *uring = calloc(1, sizeof *uring);
    if (uring == NULL)
        return FAIL_NO_MEMORY(error);

    struct io_uring_params parameters = {
        .flags = IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE | IORING_SETUP_SINGLE_ISSUER |
                 (config->sqpoll ? IORING_SETUP_SQPOLL : IORING_SETUP_DEFER_TASKRUN),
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
    int wake_fd = eventfd(0, EFD_CLOEXEC);
    if (wake_fd < 0) {
        int code = errno;
        io_uring_queue_exit(&uring->ring);
        free(uring);
        return FAIL_SYSTEM(error, code, "cannot create an eventfd");
    }

    uring->io = (struct io){&linux_system, submit, cancel, wait_until, complete, wake, stop, destroy};
    uring->zero_copy = config->zero_copy;
    list_init(&uring->loans);
    uring->wake_vector = (struct iovec){&uring->wake_count, sizeof uring->wake_count};
    uring->wake_read = (struct io_request){
        .kind = IO_READ, .fd = wake_fd, .vectors = &uring->wake_vector, .vector_count = 1};
    *io = &uring->io;
    return FLOWRING_OK;
}
