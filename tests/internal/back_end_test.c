/* What the seam promises, of each real back end. */
#include "tests/support/scratch.h"
#include "tests/support/seccomp.h"
#include "transport/base/buffer.h"
#include "transport/io/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ON_BOTH(name)           \
    static void name(void);     \
    Test(on_io_uring, name) {   \
        REQUIRE_IO_URING();     \
        run_on(IO_URING, name); \
    }                           \
    Test(on_epoll, name) {      \
        run_on(IO_EPOLL, name); \
    }                           \
    static void name(void)

static struct io *io;
static int near, far; /* The ends of a connection. */

static int perform(struct io_request request) {
    io_submit(io, &request);
    return io_await(io, &request);
}

static struct io_request transfer(enum io_kind kind, int fd, struct iovec *vector) {
    return (struct io_request){.kind = kind, .fd = fd, .vectors = vector, .vector_count = 1};
}

static void take_turn(uint64_t timeout_ns) {
    cr_assert_eq(io->wait(io, io->system->now_ns(io) + timeout_ns), 0);
    io->complete(io);
}

static int listen_on_loopback(struct address *address) {
    *address = (struct address){0};
    const struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    memcpy(address, &loopback, sizeof loopback);
    int fd = io->system->listen(io, address);
    cr_assert_geq(fd, 0);
    return fd;
}

static void run_with(struct io_config config, size_t thread_count, void (*story)(void)) {
    struct address address;
    struct address caller = {0};
    cr_assert_eq(workers_create(&config, thread_count, &io, NULL), FLOWRING_OK);
    struct io_request accept = {.kind = IO_ACCEPT, .fd = listen_on_loopback(&address), .address = &caller};
    io_submit(io, &accept);
    near = io->system->socket(io, &address);
    cr_assert_eq(perform((struct io_request){.kind = IO_CONNECT, .fd = near, .address = &address}), 0);
    cr_assert_geq(far = io_await(io, &accept), 0);
    cr_assert(address_is_loopback(&caller));

    story();
    io->stop(io);
    io->destroy(io);
}

static void run_on(enum io_back_end back_end, void (*story)(void)) {
    run_with((struct io_config){.back_end = back_end}, 1, story);
}

ON_BOTH(a_refused_connection_gives_its_cause) {
    struct address address;
    int listener = listen_on_loopback(&address);
    cr_assert_eq(shutdown(listener, SHUT_RD), 0);
    int fd = io->system->socket(io, &address);
    cr_assert_eq(perform((struct io_request){.kind = IO_CONNECT, .fd = fd, .address = &address}),
                 -ECONNREFUSED);
}

ON_BOTH(a_cancelled_receive_completes_and_takes_nothing) {
    char byte = 0;
    struct iovec into = {&byte, 1};
    struct io_request receive = transfer(IO_RECEIVE, near, &into);
    for (int turn_count = 0; turn_count < 2; turn_count++) {
        io_submit(io, &receive);
        if (turn_count > 0)
            take_turn(0);
        io_cancel(io, &receive);
        cr_assert_eq(io_await(io, &receive), -ECANCELED);
    }
    cr_assert_eq(write(far, "x", 1), 1);
    take_turn(0);
    cr_assert_eq(byte, 0);
    cr_assert(perform(receive) == 1 && byte == 'x');
}

ON_BOTH(a_socket_that_cannot_send_still_receives_and_later_sends) {
    static char bytes[MIB];
    struct iovec all = {bytes, sizeof bytes};
    struct io_request send = transfer(IO_SEND, near, &all);
    while (!send.pending) {
        io_submit(io, &send);
        take_turn(20 * MILLISECOND_NS);
    }
    char byte = 0;
    cr_assert_eq(write(far, "x", 1), 1);
    cr_assert(perform(transfer(IO_RECEIVE, near, &(struct iovec){&byte, 1})) == 1 && byte == 'x');

    static char sink[MIB];
    while (send.pending) {
        cr_assert(recv(far, sink, sizeof sink, MSG_DONTWAIT) > 0 || errno == EAGAIN);
        take_turn(MILLISECOND_NS);
    }
    cr_assert_gt(send.result, 0);
}

/* Its caller holds the node's lock. */
ON_BOTH(submitting_moves_no_bytes) {
    struct iovec vector = {"x", 1};
    struct io_request send = transfer(IO_SEND, near, &vector);
    io_submit(io, &send);
    io->complete(io);
    cr_assert(send.pending && recv(far, &(char){0}, 1, MSG_DONTWAIT) < 0);
    cr_assert_eq(io_await(io, &send), 1);
}

ON_BOTH(a_wake_that_comes_before_the_wait_ends_it) {
    for (int round = 0; round < 3; round++) {
        io->wake(io);
        cr_assert_eq(io->wait(io, NEVER), 0);
        io->complete(io);
    }
}

ON_BOTH(a_file_keeps_what_is_written_and_a_failure_gives_its_cause) {
    char text[8] = "";
    int fd = open(scratch_path("file"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct iovec tail = {"def", 3};
    struct io_request synced = transfer(IO_WRITE_SYNCED, fd, &tail);
    synced.offset = 3;
    cr_assert(io_write_all(io, fd, "abc", 3, 0) == 0 && perform(synced) == 3 && io_sync(io, fd) == 0);
    cr_assert_eq(io_read_all(io, fd, text, 5, 1), 0);
    cr_assert_str_eq(text, "bcdef");
    cr_assert_eq(io_write_all(io, open("/dev/full", O_WRONLY | O_CLOEXEC), "x", 1, 0), -ENOSPC);
}

/* A read into a page that the test has yet to supply stands for a disk that does not answer. */
static void receive_while_a_read_hangs(void) {
    int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    if (faults < 0)
        cr_skip_test("userfaultfd needs CAP_SYS_PTRACE");
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_register missing = {
        {(uintptr_t)page, (uint64_t)getpagesize()}, UFFDIO_REGISTER_MODE_MISSING, 0};
    cr_assert(ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0 &&
              ioctl(faults, UFFDIO_REGISTER, &missing) == 0);

    file_write_text(scratch_path("file"), "d");
    struct iovec into = {page, 1};
    struct io_request load = transfer(IO_READ, open(scratch_path("file"), O_RDONLY | O_CLOEXEC), &into);
    io_submit(io, &load);
    cr_assert_eq(perform(transfer(IO_SEND, near, &(struct iovec){"x", 1})), 1);
    cr_assert_eq(perform(transfer(IO_RECEIVE, far, &(struct iovec){&(char){0}, 1})), 1);
    cr_assert_eq(io_sync(io, load.fd), 0);
    cr_assert(load.pending);

    cr_assert_eq(close(faults), 0);
    cr_assert(io_await(io, &load) == 1 && *page == 'd');
}

Test(on_epoll, a_disk_that_hangs_holds_up_neither_sockets_nor_other_requests,
     .timeout = PATIENCE_MS / 1000.0) {
    run_on(IO_EPOLL, receive_while_a_read_hangs);
}

ON_BOTH(a_write_whose_path_leads_elsewhere_is_refused) {
    const char *path = scratch_path("file");
    struct iovec vector = {"x", 1};
    struct io_request write = transfer(IO_WRITE, open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600), &vector);
    write.path = path;
    cr_assert_eq(perform(write), 1);
    cr_assert_eq(unlink(path), 0);
    cr_assert_eq(perform(write), -ESTALE);
    file_write_text(path, "x");
    cr_assert_eq(perform(write), -ESTALE);
}

/* ---- What only io_uring has ---- */

static void *await_sleep_of(void *thread) {
    const char *path = scratch_text("/proc/self/task/%d/syscall", *(pid_t *)thread);
    char *line = "";
    char text[256];
    for (long call = -1; call != SYS_io_uring_enter && call != SYS_ppoll; call = strtol(line, NULL, 10)) {
        FILE *file = fopen(path, "re");
        cr_assert(file != NULL && (line = fgets(text, sizeof text, file)) != NULL && fclose(file) == 0);
    }
    line = scratch_text("%s", text);
    cr_assert_eq(write(far, "x", 1), 1);
    return line;
}

/* No file shows one thread's iowait. A thread is spared it outside the ring, or by a flag. */
static void sleep_on_a_socket(void) {
    enum { NO_IOWAIT = 1 << 7 };
    pid_t self = gettid();
    pthread_t watcher;
    char *line;
    cr_assert_eq(pthread_create(&watcher, NULL, await_sleep_of, &self), 0);
    cr_assert_eq(perform(transfer(IO_RECEIVE, near, &(struct iovec){&(char){0}, 1})), 1);
    cr_assert_eq(pthread_join(watcher, (void **)&line), 0);

    unsigned long call[5];
    for (size_t i = 0; i < COUNT_OF(call); i++)
        call[i] = strtoul(line, &line, 0);
    cr_assert(call[0] == SYS_ppoll || call[3] == 0 || (call[4] & NO_IOWAIT));
}

Test(on_io_uring, waiting_for_a_socket_is_not_iowait) {
    REQUIRE_IO_URING();
    run_on(IO_URING, sleep_on_a_socket);
}

static void cancel_a_send_that_cannot_pin_its_pages(void) {
    struct buffer_pool pool;
    buffer_pool_init(&pool, MIB);
    struct buffer *buffer = buffer_create(&pool, MIB);
    memset(buffer->data, 0, MIB);

    struct iovec all = {buffer->data, MIB};
    struct io_request request = transfer(IO_SEND, near, &all);
    request.owners = &buffer;
    cr_assert_eq(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0, 0}), 0);
    io_submit(io, &request);
    io_cancel(io, &request);
    cr_assert_eq(io_await(io, &request), -ECANCELED);
    cr_assert_lt(recv(far, &(char){0}, 1, MSG_DONTWAIT), 0);
    buffer_release(buffer);
    for (int round = 0; round < 3; round++)
        take_turn(MILLISECOND_NS);
    buffer_pool_fini(&pool);
}

Test(on_io_uring, a_cancelled_zero_copy_send_is_not_tried_again, .timeout = PATIENCE_MS / 1000.0) {
    REQUIRE_IO_URING();
    cr_assert(geteuid() != 0 || seteuid(65534) == 0); /* A ring that root makes has no limit. */
    run_with((struct io_config){.back_end = IO_URING, .zero_copy = true}, 1,
             cancel_a_send_that_cannot_pin_its_pages);
    cr_assert_eq(seteuid(getuid()), 0);
}

static void keep(struct buffer *buffer) {
    (void)buffer;
}

/* Pages that a send had pinned would show the lender's later bytes. */
static void send_a_borrowed_buffer(void) {
    static uint8_t bytes[32 * KIB];
    struct buffer borrowed = {.data = bytes, .references = 1, .give_back = keep}, *owner = &borrowed;
    struct io_request request = transfer(IO_SEND, near, &(struct iovec){bytes, sizeof bytes});
    request.owners = &owner;
    io_submit(io, &request);
    cr_assert_eq(io->wait(io, 0), 0);
    cr_assert_eq(borrowed.references, 1);
    cr_assert_gt(io_await(io, &request), 0);
}

Test(on_io_uring, a_borrowed_buffer_is_never_sent_in_place) {
    REQUIRE_IO_URING();
    run_with((struct io_config){.back_end = IO_URING, .zero_copy = true}, 1, send_a_borrowed_buffer);
}

static int nth_ring(int index) {
    char target[64];
    for (int fd = 0;; fd++) {
        ssize_t size = readlink(scratch_text("/proc/self/fd/%d", fd), target, sizeof target);
        if (size > 0 && memmem(target, (size_t)size, "[io_uring]", strlen("[io_uring]")) != NULL &&
            index-- == 0)
            return fd;
    }
}

/* Their owner frees them as soon as io_await() returns. */
static void lose_the_callers_ring(void) {
    char bytes[4];
    struct iovec vectors[COUNT_OF(bytes)];
    struct io_request receives[COUNT_OF(bytes)];
    for (size_t i = 0; i < COUNT_OF(bytes); i++) {
        vectors[i] = (struct iovec){&bytes[i], 1};
        receives[i] = transfer(IO_RECEIVE, dup(near), &vectors[i]);
    }
    cr_assert_geq(dup2(far, nth_ring(0)), 0);
    for (size_t i = 0; i < COUNT_OF(bytes); i++)
        io_submit(io, &receives[i]);
    while (io->wait(io, NEVER) == 0)
        io->complete(io);

    for (size_t i = 0; i < COUNT_OF(bytes); i++) {
        io_cancel(io, &receives[i]);
        cr_assert_lt(io_await(io, &receives[i]), 0);
        cr_assert_not(receives[i].pending);
    }
}

static struct io_request job_receive;

static void wake_job(struct io_request *request);

/* It ends once its one receive has. */
static void receive_as_job(struct job *job) {
    static char byte;
    static struct iovec into = {&byte, 1};
    if (job_receive.done == NULL) {
        job_receive = transfer(IO_RECEIVE, near, &into);
        job_receive.done = wake_job;
        io_submit(job->io, &job_receive);
    } else if (!job_receive.pending) {
        job_end(job);
    }
}

static struct job receiving_job;

static void wake_job(struct io_request *request) {
    job_lock(&receiving_job);
    job_wake(&receiving_job);
    job_unlock(&receiving_job);
}

static void lose_a_workers_ring(void) {
    cr_assert_geq(dup2(far, nth_ring(1)), 0);
    job_start(&receiving_job, io, receive_as_job, false);
    while (io->wait(io, NEVER) == 0)
        io->complete(io);
    workers_drain(io);
    cr_assert(!job_receive.pending && job_receive.result < 0);
}

Test(on_io_uring, every_request_completes_when_the_caller_loses_its_ring, .timeout = PATIENCE_MS / 1000.0) {
    REQUIRE_IO_URING();
    run_with((struct io_config){.back_end = IO_URING}, 3, lose_the_callers_ring);
}

Test(on_io_uring, every_request_completes_when_another_thread_loses_its_ring,
     .timeout = PATIENCE_MS / 1000.0) {
    REQUIRE_IO_URING();
    run_with((struct io_config){.back_end = IO_URING}, 3, lose_a_workers_ring);
}
