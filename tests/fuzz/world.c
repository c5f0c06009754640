#include "tests/fuzz/world.h"

#include "transport/io/linux.h"
#include "transport/io/workers.h"

#include <errno.h>

enum { REQUEST_COUNT_MAX = 64, TURN_COUNT_MAX = 10000, QUIET_TURN_COUNT = 2 };

/* Above any real descriptor. */
enum { LISTENER_FD = 1 << 24, FIRST_SOCKET_FD };

static struct world {
    struct runtime runtime;
    struct io io;
    struct io_system system;
    uint64_t now_ns;
    struct io_request *finished[REQUEST_COUNT_MAX];
    size_t finished_count;
    struct io_request *accept;
    struct io_request *receives[SOCKET_COUNT];
    struct link *links[SOCKET_COUNT];
    bool is_open[SOCKET_COUNT];
    bool was_busy, has_waited; /* In this turn. */
} world;

/* ---- Requests ---- */

static void finish_soon(struct io_request *request, ssize_t result) {
    REQUIRE(world.finished_count < REQUEST_COUNT_MAX);
    request->result = (int)result;
    world.finished[world.finished_count++] = request;
}

static ssize_t perform(const struct io_request *request) {
    int vector_count = (int)request->vector_count;
    ssize_t result = 0;
    if (request->kind == IO_READ)
        result = preadv(request->fd, request->vectors, vector_count, (off_t)request->offset);
    if (request->kind == IO_WRITE || request->kind == IO_WRITE_SYNCED)
        result = pwritev(request->fd, request->vectors, vector_count, (off_t)request->offset);
    for (int i = 0; request->kind == IO_SEND && i < vector_count; i++) {
        fuzz_touch((struct flowring_slice){request->vectors[i].iov_base, request->vectors[i].iov_len});
        result += (ssize_t)request->vectors[i].iov_len;
    }
    return result < 0 ? -errno : result;
}

/* NULL for a request that does not wait for the target. */
static struct io_request **waiting_place(const struct io_request *request) {
    if (request->kind == IO_RECEIVE)
        return &world.receives[request->fd - FIRST_SOCKET_FD];
    return request->kind == IO_ACCEPT ? &world.accept : NULL;
}

static void submit(struct io *io, struct io_request *request) {
    (void)io;
    struct io_request **place = waiting_place(request);
    if (place != NULL)
        *place = request;
    else
        finish_soon(request, perform(request));
}

static void end_wait(struct io_request **place, ssize_t result) {
    finish_soon(*place, result);
    *place = NULL;
}

static void cancel(struct io *io, struct io_request *request) {
    (void)io;
    struct io_request **place = waiting_place(request);
    if (place != NULL && *place == request)
        end_wait(place, -ECANCELED);
}

static int wait_until(struct io *io, uint64_t deadline_ns) {
    (void)io;
    world.has_waited = true;
    REQUIRE(world.finished_count > 0 || deadline_ns != NEVER);
    return 0;
}

static void do_nothing(struct io *io) {
    (void)io;
}

static void complete(struct io *io) {
    (void)io;
    while (world.finished_count > 0) {
        struct io_request *request = world.finished[--world.finished_count];
        world.was_busy = true;
        io_finish(request, request->result);
    }
}

/* ---- The system ---- */

static int open_socket(struct io *io, const struct address *peer) {
    (void)io, (void)peer;
    if (world.is_open[DIALLED_SOCKET])
        return -EMFILE;
    world.is_open[DIALLED_SOCKET] = true;
    return FIRST_SOCKET_FD + DIALLED_SOCKET;
}

static int listen_on(struct io *io, struct address *address) {
    (void)io, (void)address;
    return LISTENER_FD;
}

static void close_descriptor(struct io *io, int fd) {
    if (fd >= FIRST_SOCKET_FD)
        world.is_open[fd - FIRST_SOCKET_FD] = false;
    else if (fd != LISTENER_FD)
        linux_system.close(io, fd);
}

static int fixed_bytes(struct io *io, void *bytes, size_t size) {
    (void)io;
    memset(bytes, 1, size);
    return 0;
}

static uint64_t now_ns(struct io *io) {
    (void)io;
    return world.now_ns;
}

/* ---- The target's side ---- */

struct runtime *world_begin(void) {
    memset(&world, 0, sizeof world);
    world.system = linux_system;
    world.system.socket = open_socket;
    world.system.listen = listen_on;
    world.system.close = close_descriptor;
    world.system.random = fixed_bytes;
    world.system.now_ns = now_ns;
    world.io = (struct io){.system = &world.system,
                           .submit = submit,
                           .cancel = cancel,
                           .wait = wait_until,
                           .complete = complete,
                           .wake = do_nothing,
                           .stop = do_nothing,
                           .destroy = do_nothing};
    REQUIRE((world.runtime.io = workers_create_inline(&world.io)) != NULL);
    world.runtime.now_ns = world.now_ns = SECOND_NS;
    buffer_pool_init(&world.runtime.buffers, 16 * MIB);
    return &world.runtime;
}

void world_end(void) {
    world.runtime.io->stop(world.runtime.io);
    world.runtime.io->destroy(world.runtime.io);
    REQUIRE(world.finished_count == 0 && world.accept == NULL);
    for (unsigned socket = 0; socket < SOCKET_COUNT; socket++)
        REQUIRE(!world.is_open[socket]);
    buffer_pool_fini(&world.runtime.buffers);
}

void world_settle(void (*turn)(void)) {
    struct runtime *runtime = &world.runtime;
    for (int count = 0, quiet_count = 0; runtime->failure == FLOWRING_OK; count++) {
        REQUIRE(count < TURN_COUNT_MAX);
        runtime->now_ns = world.now_ns;
        runtime->deadline_ns = NEVER;
        runtime->io->complete(runtime->io);
        turn();
        world.was_busy = runtime->deadline_ns <= world.now_ns;
        world.has_waited = false;
        REQUIRE(runtime->io->wait(runtime->io, 0) == 0);
        quiet_count = world.was_busy || !world.has_waited || world.finished_count > 0 ? 0 : quiet_count + 1;
        if (quiet_count == QUIET_TURN_COUNT)
            return;
    }
}

void world_pass_time(uint64_t duration_ns) {
    world.now_ns += duration_ns;
}

void world_call(unsigned socket) {
    if (socket == DIALLED_SOCKET || world.is_open[socket] || world.accept == NULL)
        return;
    world.is_open[socket] = true;
    world.accept->address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = (in_port_t)socket};
    end_wait(&world.accept, FIRST_SOCKET_FD + socket);
}

extern __typeof__(link_step) real_link_step __asm__("__real_link_step");
extern __typeof__(link_step) wrapped_link_step __asm__("__wrap_link_step");

/* A caller's port is the number of its socket. */
void wrapped_link_step(struct link *link) {
    if (!link_is_broken(link))
        world.links[link->is_dialler ? DIALLED_SOCKET : link_address(link)->v4.sin_port] = link;
    real_link_step(link);
}

struct link *world_listener_of(unsigned socket) {
    return world.receives[socket] != NULL ? world.links[socket] : NULL;
}

size_t world_deliver(unsigned socket, struct flowring_slice bytes) {
    const struct io_request *receive = world.receives[socket];
    struct decoder rest = decoder_of(bytes);
    for (size_t i = 0; i < receive->vector_count; i++)
        bytes_copy(receive->vectors[i].iov_base,
                   decode_raw(&rest, MIN(rest.left, receive->vectors[i].iov_len)));
    end_wait(&world.receives[socket], (ssize_t)(bytes.size - rest.left));
    return bytes.size - rest.left;
}
