#include "tests/sim/world/ring.h"

#include "tests/sim/world/network.h"
#include "transport/io/back_end.h"
#include "transport/io/linux.h"

#include <errno.h>
#include <stdlib.h>

struct operation {
    struct list entry;
    struct io_request *request;
    struct descriptor target;
    uint64_t earliest_ns;
    uint64_t change_count; /* Of the disk, when it was submitted. */
    bool is_cancelled;
    bool is_syncing; /* The second half of a synced write. `change_count` is then the first's number. */
    int result;
};

struct ring {
    struct io io;
    struct list entry;
    struct list pending;
    struct list finished;
    bool is_woken;
};

static struct ring *ring_of(struct io *io) {
    return CONTAINER_OF(io, struct ring, io);
}

uint64_t ring_duration_ns(enum io_kind kind, const struct descriptor *target) {
    uint64_t slowness = suffers(this_machine(), DISK_SLOW) ? roll_between(MS(10), MS(80)) : 0;
    if ((kind == IO_SYNC || kind == IO_WRITE || kind == IO_WRITE_SYNCED) &&
        suffers(this_machine(), DISK_HUNG))
        return this_machine()->until_ns[DISK_HUNG] - now_ns;
    if (target->kind == DESCRIBES_DIRECTORY)
        return roll_magnitude(latencies.sync_ns / 8, latencies.directory_sync_ns);
    if (kind == IO_SYNC)
        return roll_magnitude(latencies.sync_ns / 8, latencies.sync_ns) + slowness;
    if (kind == IO_READ || kind == IO_WRITE || kind == IO_WRITE_SYNCED)
        return roll_magnitude(latencies.write_ns / 8, latencies.write_ns) + slowness / 16;
    return kind == IO_CONNECT ? roll_magnitude(10 * MICROSECOND_NS, latencies.network_ns) : 0;
}

static void submit(struct io *io, struct io_request *request) {
    struct operation *operation = reallocate(NULL, sizeof *operation);
    *operation = (struct operation){.request = request,
                                    .target = *descriptor_at(request->fd),
                                    .earliest_ns =
                                        now_ns + ring_duration_ns(request->kind, descriptor_at(request->fd)),
                                    .change_count = this_machine()->disk.change_count};
    list_append(&ring_of(io)->pending, &operation->entry);
}

/* Nothing stops a disk. */
static void cancel(struct io *io, struct io_request *request) {
    LIST_EACH (operation, &ring_of(io)->pending, struct operation, entry)
        operation->is_cancelled |=
            operation->request == request && operation->target.kind == DESCRIBES_SOCKET;
}

static uint64_t due_ns(struct ring *ring, const struct operation *operation) {
    if (operation->target.kind != DESCRIBES_SOCKET)
        return operation->earliest_ns;
    uint64_t ready_ns = socket_due_ns(operation->target.socket, operation->request, ring);
    return MAX(operation->earliest_ns, ready_ns);
}

static int perform(struct disk *disk, const struct operation *operation) {
    const struct io_request *request = operation->request;
    struct file *file = operation->target.file;
    if (operation->target.kind == DESCRIBES_SOCKET)
        return socket_perform(operation->target.socket, request);
    if (request->path != NULL && !operation->is_syncing && !disk_has_at(disk, file, request->path))
        return -ESTALE;
    if (request->kind == IO_VERIFY)
        return 0;
    if (request->kind == IO_SYNC)
        return disk_sync(disk, file, operation->change_count);
    if (request->kind == IO_READ)
        return disk_read(file, request->offset, request->vectors, request->vector_count);
    if (operation->is_syncing)
        return disk_sync_write(disk, file, operation->change_count) < 0 ? -EIO : operation->result;
    if (request->kind == IO_WRITE_SYNCED)
        return disk_write_blocks(disk, file, request->offset, request->vectors[0]);
    return disk_write(disk, file, request->offset, request->vectors, request->vector_count);
}

/* Returns when the next of the others is due. */
static uint64_t perform_due(struct ring *ring) {
    uint64_t next_ns = NEVER;
    LIST_EACH_SAFE (operation, &ring->pending, struct operation, entry) {
        uint64_t time_ns = due_ns(ring, operation);
        if (time_ns > now_ns && !operation->is_cancelled) {
            next_ns = MIN(next_ns, time_ns);
            continue;
        }
        bool is_in_time = operation->is_cancelled && (time_ns > now_ns || roll_one_in(2));
        operation->result = is_in_time ? -ECANCELED : perform(&this_machine()->disk, operation);
        if (operation->request->kind == IO_WRITE_SYNCED && !operation->is_syncing && operation->result > 0) {
            operation->is_syncing = true;
            operation->change_count = this_machine()->disk.change_count;
            operation->earliest_ns = now_ns + ring_duration_ns(IO_SYNC, &operation->target);
            next_ns = MIN(next_ns, operation->earliest_ns);
            continue;
        }
        list_remove(&operation->entry);
        list_append(&ring->finished, &operation->entry);
    }
    return next_ns;
}

/* It always takes some time, so that a loop which spins does not stop the world. */
static int wait_until(struct io *io, uint64_t deadline_ns) {
    struct ring *ring = ring_of(io);
    uint64_t next_ns = perform_due(ring);
    do {
        bool has_news = ring->is_woken || !list_is_empty(&ring->finished);
        fiber_await(ring, has_news ? 0 : MIN(next_ns, deadline_ns));
        next_ns = perform_due(ring);
    } while (!ring->is_woken && list_is_empty(&ring->finished) && now_ns < deadline_ns);
    ring->is_woken = false;
    return 0;
}

static void complete(struct io *io) {
    for (struct operation *first;
         (first = LIST_FIRST(&ring_of(io)->finished, struct operation, entry)) != NULL;) {
        struct operation finished = *first;
        list_remove(&first->entry);
        free(first);
        io_finish(finished.request, finished.result);
    }
}

static void wake(struct io *io) {
    ring_of(io)->is_woken = true;
    fiber_notify(ring_of(io), now_ns);
}

static void stop(struct io *io) {
    if (!list_is_empty(&ring_of(io)->pending) || !list_is_empty(&ring_of(io)->finished))
        fail("a ring was stopped with requests pending");
}

static void destroy(struct io *io) {
    list_remove(&ring_of(io)->entry);
}

enum flowring_status uring_create(const struct io_config *config, struct io **io,
                                  struct flowring_error *error) {
    (void)config;
    (void)error;
    struct ring *ring = allocate(sizeof *ring);
    ring->io = (struct io){&linux_system, submit, cancel, wait_until, complete, wake, stop, destroy};
    list_init(&ring->pending);
    list_init(&ring->finished);
    list_append(&this_machine()->rings, &ring->entry);
    *io = &ring->io;
    return FLOWRING_OK;
}

void rings_abandon(struct machine *machine) {
    LIST_EACH (ring, &machine->rings, struct ring, entry)
        LIST_EACH (operation, &ring->pending, struct operation, entry)
            if ((operation->request->kind == IO_WRITE || operation->request->kind == IO_WRITE_SYNCED) &&
                roll_one_in(2))
                perform(&machine->disk, operation);
    list_init(&machine->rings);
}
