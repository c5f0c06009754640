#include "transport/mirror/receiver.h"

#include <errno.h>

#define QUEUED_BYTES_MAX (8 * MIB)
#define GROUP_BYTES_MAX (2 * MIB) /* So much is worth a write, although more of its group is to come. */
#define MEASURE_NS (200 * MILLISECOND_NS)
#define LOOK_NS (5 * SECOND_NS)

static struct receiver *receiver_of(struct io_request *request) {
    return CONTAINER_OF(request, struct receiver, request);
}

/* ---- Without the lock ---- */

static int store(struct io_request *request) {
    return mirror_store(&receiver_of(request)->mirror, &receiver_of(request)->storing);
}

static int stage(struct io_request *request) {
    return mirror_stage(&receiver_of(request)->mirror, &receiver_of(request)->storing, request);
}

static int survey(struct io_request *request) {
    return mirror_survey(&receiver_of(request)->mirror, &receiver_of(request)->state);
}

static int close_mirror(struct io_request *request) {
    mirror_close(&receiver_of(request)->mirror);
    return 0;
}

static int erase(struct io_request *request) {
    return mirror_erase(&receiver_of(request)->mirror);
}

/* ---- With it ---- */

static void on_done(struct io_request *request) {
    receiver_of(request)->has_news = true;
}

static void on_written(struct io_request *request) {
    struct iovec *rest = request->vectors;
    if (request->result > 0 && (size_t)request->result < rest->iov_len) {
        *rest = (struct iovec){(uint8_t *)rest->iov_base + request->result,
                               rest->iov_len - (size_t)request->result};
        request->offset += (size_t)request->result;
        io_submit(receiver_of(request)->runtime->io, request);
        return;
    }
    request->result = request->result == 0 ? -EIO : MIN(request->result, 0);
    on_done(request);
}

static void on_staged(struct io_request *request) {
    if (request->result < 0) {
        on_done(request);
        return;
    }
    request->kind = IO_WRITE_SYNCED;
    request->done = on_written;
    io_submit(receiver_of(request)->runtime->io, request);
}

static void start(struct receiver *receiver, int (*call)(struct io_request *), bool leaves_open) {
    receiver->is_open = leaves_open;
    receiver->is_due = receiver->has_news = false;
    receiver->measured_ns = receiver->runtime->now_ns;
    receiver->request = call == stage ? (struct io_request){IO_COMPUTE, .call = call, .done = on_staged}
                                      : (struct io_request){IO_CALL, .call = call, .done = on_done};
    io_submit(receiver->runtime->io, &receiver->request);
}

bool receiver_has_room(const struct receiver *receiver) {
    return receiver->queued.bytes < QUEUED_BYTES_MAX;
}

bool receiver_add(struct receiver *receiver, const struct mirror_message *message) {
    struct chunk chunk;
    if (!chunk_of_message(message, &chunk))
        return false;
    *(chunk.kind == CHUNK_BACKGROUND ? &receiver->received.background : &receiver->received.head) +=
        chunk_weight(&chunk);
    chunks_push(&receiver->queued, chunk);
    receiver->is_due |= chunk.kind != CHUNK_HEAD || receiver->queued.bytes >= GROUP_BYTES_MAX;
    return true;
}

/* Nothing tells us when a tight disk has room again, or when an idle mirror is deleted, so we look. */
void receiver_step(struct receiver *receiver) {
    const struct mirror *mirror = &receiver->mirror;
    uint64_t look_ns = receiver->measured_ns + (mirror->is_tight ? MEASURE_NS : LOOK_NS);
    if (!receiver->is_due &&
        !((mirror->is_tight || mirror->is_whole) && runtime_reached(receiver->runtime, look_ns)))
        return;
    if (!receiver_has_room(receiver)) /* The link has been left unread. */
        runtime_wake(receiver->runtime);
    struct chunks emptied = receiver->storing;
    receiver->storing = receiver->queued;
    receiver->queued = emptied;
    receiver->stored = receiver->received;
    bool is_small = mirror_can_stage(&receiver->mirror, &receiver->storing, receiver->runtime->now_ns);
    start(receiver, is_small ? stage : store, true);
}

static void start_over(struct receiver *receiver, int (*call)(struct io_request *), bool leaves_open) {
    chunks_clear(&receiver->queued);
    receiver->received = receiver->stored = (struct receiver_bytes){0, 0};
    start(receiver, call, leaves_open);
}

void receiver_survey(struct receiver *receiver) {
    start_over(receiver, survey, true);
}

void receiver_close(struct receiver *receiver) {
    start_over(receiver, close_mirror, false);
}

void receiver_erase(struct receiver *receiver) {
    start_over(receiver, erase, false);
}

void receiver_fini(struct receiver *receiver) {
    (void)io_await(receiver->runtime->io, &receiver->request);
    mirror_close(&receiver->mirror);
    chunks_fini(&receiver->queued);
    chunks_fini(&receiver->storing);
}
