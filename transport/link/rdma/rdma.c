/*
 * A channel on RDMA. Frames are sent as messages into a few small slots that the peer keeps posted. A large
 * payload goes aside, on a lane of its own, from the buffer where it lies into the one where it will stay:
 *
 *     sender                          receiver
 *     ASIDE, with the size  ------->  takes a buffer from its pool, and posts it
 *                           <-------  GRANT
 *     sends the payload     =======>  has the frame, and those that came behind it
 *
 * No key to any memory is given out, so a peer can write only into what was posted for it, and read nothing.
 */
#include "transport/link/pump.h"
#include "transport/link/rdma/queues.h"

#include <stdlib.h>

#define SLOT_BYTES (8 * KIB)
#define SLOTS_BYTES (DIRECTION_COUNT * QUEUE_DEPTH * SLOT_BYTES)

/* More than a sender that keeps to the protocol can have announced. */
#define ARRIVING_BYTES_MAX ((QUEUE_DEPTH + 1) * (size_t)FRAME_PAYLOAD_BYTES_MAX)

struct transfer {
    struct buffer *payload;
    struct ibv_mr *region; /* If it lies outside the arena. */
    uint64_t frame_number; /* Inward: how many frames came before its own. */
};

/* Payloads in one direction, oldest first. */
struct transfers {
    struct transfer items[QUEUE_DEPTH];
    uint64_t begun_count, ended_count;
    size_t bytes;
};

struct rdma {
    struct pump pump;
    struct rdma_context *context;
    struct flowring_error failure;
    struct queues queues;
    bool is_connected;
    bool is_peer_gone; /* Its socket has ended, as `parting` says. */
    struct flowring_error parting;
    struct io_request poll;

    uint8_t *slots;
    struct ibv_mr *slots_region;
    uint64_t parsed_count; /* Of inward slots, */
    size_t parsed_bytes;   /* and of the next one. */

    struct transfers transfers[DIRECTION_COUNT];
    uint64_t granted_count;      /* By the peer, ever. */
    uint64_t untold_count;       /* Of buffers that are posted for it. */
    struct frame_queue arriving; /* From the oldest whose payload has yet to come. */
    uint64_t arrived_count, delivered_count;
};

static struct rdma *rdma_of(struct pump *pump) {
    return CONTAINER_OF(pump, struct rdma, pump);
}

static bool check(struct rdma *rdma, bool has_succeeded) {
    if (!has_succeeded)
        pump_fail(&rdma->pump, "%s", rdma->failure.message);
    return has_succeeded;
}

static uint64_t in_flight(const struct flow *flow) {
    return flow->posted_count - flow->done_count;
}

/* ---- Slots and transfers ---- */

static uint8_t *slot_at(const struct rdma *rdma, enum direction direction, uint64_t number) {
    return rdma->slots + (direction * QUEUE_DEPTH + number % QUEUE_DEPTH) * SLOT_BYTES;
}

static bool post_slot(struct rdma *rdma, enum direction direction, size_t size) {
    uint8_t *slot = slot_at(rdma, direction, rdma->queues.flows[FRAME_LANE][direction].posted_count);
    struct ibv_sge bytes = {(uintptr_t)slot, (uint32_t)size, rdma->slots_region->lkey};
    return check(rdma, queues_post(&rdma->queues, FRAME_LANE, direction, bytes, &rdma->failure));
}

static bool has_room(const struct transfers *transfers) {
    return transfers->begun_count - transfers->ended_count < QUEUE_DEPTH;
}

/* What the arena had no room for is registered for the while, which costs system calls but no copy. */
static bool begin_transfer(struct rdma *rdma, enum direction direction, struct buffer *payload) {
    struct transfers *transfers = &rdma->transfers[direction];
    struct transfer transfer = {payload, .frame_number = rdma->arrived_count};
    if (!arena_holds(rdma->pump.wire.pool->arena, payload->data) &&
        !check(rdma, (transfer.region = card_register(rdma->queues.card, payload->data, payload->size,
                                                      direction == INWARD, &rdma->failure)) != NULL))
        return false;
    transfers->items[transfers->begun_count++ % QUEUE_DEPTH] = transfer;
    transfers->bytes += buffer_retain(payload)->size;
    return true;
}

static bool post_transfer(struct rdma *rdma, enum direction direction) {
    uint64_t number = rdma->queues.flows[PAYLOAD_LANE][direction].posted_count;
    const struct transfer *transfer = &rdma->transfers[direction].items[number % QUEUE_DEPTH];
    const struct ibv_mr *region = transfer->region != NULL ? transfer->region : rdma->queues.card->arena;
    struct ibv_sge bytes = {(uintptr_t)transfer->payload->data, (uint32_t)transfer->payload->size,
                            region->lkey};
    return check(rdma, queues_post(&rdma->queues, PAYLOAD_LANE, direction, bytes, &rdma->failure));
}

/* Returns its size. */
static size_t end_transfer(struct rdma *rdma, enum direction direction) {
    struct transfers *transfers = &rdma->transfers[direction];
    const struct transfer *transfer = &transfers->items[transfers->ended_count++ % QUEUE_DEPTH];
    size_t size = transfer->payload->size;
    card_deregister(rdma->queues.card, transfer->region);
    buffer_release(transfer->payload);
    transfers->bytes -= size;
    return size;
}

/* ---- Sleeping and waking ---- */

static void on_event(struct io_request *request) {
    struct rdma *rdma = CONTAINER_OF(request, struct rdma, poll);
    rdma->pump.gauges.counts[COUNT_WAKEUPS]++;
    if (request->result < 0)
        pump_fail_system(&rdma->pump, -request->result);
    else
        check(rdma, queues_take_event(&rdma->queues, &rdma->failure));
    pump_run_again(&rdma->pump);
}

static bool look(struct job *job, bool will_sleep) {
    struct rdma *rdma = CONTAINER_OF(job, struct rdma, pump.job);
    if (rdma->pump.has_ended)
        return false;
    int count = will_sleep && !queues_arm(&rdma->queues, &rdma->failure)
                    ? -1
                    : queues_reap(&rdma->queues, &rdma->failure);
    check(rdma, count >= 0);
    return count != 0;
}

/* ---- Setting up: each end tells its address, and the listener ends it by saying nothing ---- */

static bool create_queues(struct rdma *rdma) {
    if (!rdma_prepare(rdma->context, rdma->pump.wire.pool, &rdma->failure) ||
        !queues_create(&rdma->queues, rdma->context->card, &rdma->failure))
        return false;
    if ((rdma->slots = pages_allocate(SLOTS_BYTES)) == NULL)
        return FAIL(&rdma->failure, false, "out of memory");
    rdma->slots_region = card_register(rdma->queues.card, rdma->slots, SLOTS_BYTES, true, &rdma->failure);
    rdma->poll.fd = rdma->queues.events->fd;
    for (size_t i = 0; i < QUEUE_DEPTH; i++)
        if (rdma->slots_region == NULL || !post_slot(rdma, INWARD, SLOT_BYTES))
            return false;
    return true;
}

static void set_up(struct rdma *rdma, struct decoder endpoint) {
    struct encoder answer = {0};
    if (rdma->slots == NULL) {
        if (!check(rdma, create_queues(rdma)))
            return;
        queues_describe(&rdma->queues, &answer);
    }
    if (endpoint.left > 0)
        rdma->is_connected = check(rdma, queues_connect(&rdma->queues, &endpoint, &rdma->failure));
    if (answer.failed)
        pump_fail(&rdma->pump, "out of memory");
    if (!rdma->pump.has_ended)
        pump_answer(&rdma->pump, encoder_slice(&answer));
    encoder_fini(&answer);
}

/* ---- Sending ---- */

static bool can_go_aside(const struct rdma *rdma, const struct buffer *payload) {
    return payload != NULL && payload->size >= ASIDE_BYTES_MIN && !buffer_is_borrowed(payload) &&
           has_room(&rdma->transfers[OUTWARD]);
}

static void write_frame(struct pump *pump, const struct frame *frame) {
    struct rdma *rdma = rdma_of(pump);
    size_t size = frame->payload != NULL ? frame->payload->size : 0;
    if (!pump->is_open) {
        set_up(rdma, frame->fields);
    } else if (!rdma->is_connected) {
        pump_reject(pump, "it ended the switch too soon");
    } else if (frame->type == FRAME_TERMS) {
        job_watch(&pump->job, look);
    } else if (frame->type == FRAME_SWITCH) {
        rdma->is_peer_gone = true;
        error_write(&rdma->parting, "%.*s", (int)frame->fields.left, (const char *)frame->fields.at);
    } else if (!can_go_aside(rdma, frame->payload)) {
        frame_write(&pump->wire, frame);
        pump->gauges.counts[COUNT_COPIED_BYTES] += size;
    } else if (begin_transfer(rdma, OUTWARD, frame->payload)) {
        pump_write_aside(pump, frame, &(struct aside){.size = size});
    }
}

static void send_frames(struct rdma *rdma) {
    struct pump *pump = &rdma->pump;
    const struct flow *flow = &rdma->queues.flows[FRAME_LANE][OUTWARD];
    if (rdma->untold_count > 0) {
        uint8_t count[NUMBER_BYTES_MAX];
        size_t size = (size_t)(number_encode(count, rdma->untold_count) - count);
        frame_write(&pump->wire, &(struct frame){FRAME_GRANT, {.at = count, .left = size}, NULL});
        rdma->untold_count = 0;
    }
    if (pump->wire.failed)
        pump_fail(pump, "out of memory");
    while (!pump->has_ended && pump->wire.bytes > 0 && in_flight(flow) < QUEUE_DEPTH) {
        size_t size = MIN(pump->wire.bytes, SLOT_BYTES);
        gather_read(&pump->wire, slot_at(rdma, OUTWARD, flow->posted_count), size);
        gather_consume(&pump->wire, size);
        pump->gauges.counts[COUNT_SENT_BYTES] += size;
        post_slot(rdma, OUTWARD, size);
    }
}

static void send_payloads(struct rdma *rdma) {
    const struct flow *flow = &rdma->queues.flows[PAYLOAD_LANE][OUTWARD];
    while (rdma->transfers[OUTWARD].ended_count < flow->done_count)
        rdma->pump.gauges.counts[COUNT_SENT_BYTES] += end_transfer(rdma, OUTWARD);
    while (!rdma->pump.has_ended && flow->posted_count < rdma->granted_count)
        post_transfer(rdma, OUTWARD);
}

/* ---- Receiving ---- */

static void hear_grant(struct rdma *rdma, struct decoder *fields) {
    uint64_t count = decode_number(fields);
    if (count > rdma->transfers[OUTWARD].begun_count - rdma->granted_count)
        pump_reject(&rdma->pump, "it granted what was not asked for");
    else
        rdma->granted_count += count;
}

static void grant(struct rdma *rdma, struct frame *frame) {
    struct pump *pump = &rdma->pump;
    struct aside aside;
    if (!pump_read_aside(pump, frame, &aside))
        return;
    if (!has_room(&rdma->transfers[INWARD])) {
        pump_reject(pump, "it announced too many payloads");
    } else if ((frame->payload = buffer_create(pump->wire.pool, aside.size)) == NULL) {
        pump_fail(pump, "out of memory");
    } else {
        frame->payload->size = aside.size;
        rdma->untold_count += begin_transfer(rdma, INWARD, frame->payload) && post_transfer(rdma, INWARD);
    }
}

/* Passes on the frames that wait for no payload, their own or an earlier one. */
static void deliver_arrived(struct rdma *rdma) {
    struct transfers *transfers = &rdma->transfers[INWARD];
    const struct flow *flow = &rdma->queues.flows[PAYLOAD_LANE][INWARD];
    while (transfers->ended_count < flow->done_count) {
        size_t received_bytes = flow->done_bytes[transfers->ended_count % QUEUE_DEPTH];
        if (end_transfer(rdma, INWARD) != received_bytes)
            pump_reject(&rdma->pump, "it sent less than it announced");
        pump_note_heard(&rdma->pump, received_bytes);
    }
    uint64_t end = transfers->ended_count < transfers->begun_count
                       ? transfers->items[transfers->ended_count % QUEUE_DEPTH].frame_number
                       : rdma->arrived_count;
    for (struct frame frame;
         !rdma->pump.has_ended && rdma->delivered_count < end && frame_queue_pop(&rdma->arriving, &frame);
         rdma->delivered_count++)
        pump_deliver(&rdma->pump, &frame);
}

static void accept_frame(struct rdma *rdma, struct frame *frame) {
    if (frame->type == FRAME_GRANT) {
        hear_grant(rdma, &frame->fields);
        return;
    }
    if (frame->type == FRAME_ASIDE)
        grant(rdma, frame);
    frame_queue_push(&rdma->arriving, frame);
    buffer_release(frame->payload);
    rdma->arrived_count++;
    if (rdma->arriving.entries.failed)
        pump_fail(&rdma->pump, "out of memory");
    deliver_arrived(rdma);
}

/* Returns false if no slot holds more. */
static bool feed_parser(struct rdma *rdma) {
    const struct flow *flow = &rdma->queues.flows[FRAME_LANE][INWARD];
    if (rdma->pump.has_ended || rdma->parsed_count == flow->done_count)
        return false;
    size_t size = flow->done_bytes[rdma->parsed_count % QUEUE_DEPTH];
    const uint8_t *slot = slot_at(rdma, INWARD, rdma->parsed_count);
    rdma->parsed_bytes +=
        pump_feed(&rdma->pump, (struct flowring_slice){slot + rdma->parsed_bytes, size - rdma->parsed_bytes});
    if (rdma->parsed_bytes == size) {
        rdma->parsed_count++;
        rdma->parsed_bytes = 0;
        post_slot(rdma, INWARD, SLOT_BYTES);
    }
    return true;
}

/* What is still arriving does not count against reading on, or two ends could each wait for a grant. */
static void receive(struct rdma *rdma) {
    deliver_arrived(rdma);
    for (struct frame frame; pump_is_hungry(&rdma->pump) && rdma->arriving.bytes < ARRIVING_BYTES_MAX;) {
        if (pump_parse(&rdma->pump, &frame))
            accept_frame(rdma, &frame);
        else if (!feed_parser(rdma))
            break;
    }
}

/* ---- The life of a channel ---- */

static size_t move(struct pump *pump) {
    struct rdma *rdma = rdma_of(pump);
    if (!pump->is_open)
        return 0;
    if (rdma->is_peer_gone) /* Its last words are here already, and may be acks. */
        look(&pump->job, false);
    receive(rdma);
    if (rdma->is_peer_gone)
        pump_fail(pump, "%s", rdma->parting.message);
    send_payloads(rdma);
    send_frames(rdma);
    if (!pump->has_ended && !rdma->poll.pending)
        io_submit(pump->job.io, &rdma->poll);
    /* A slot that is in flight counts as a byte, so that a link which is flushed may be closed. */
    return pump->wire.bytes + rdma->transfers[OUTWARD].bytes +
           in_flight(&rdma->queues.flows[FRAME_LANE][OUTWARD]);
}

static bool wind_up(struct pump *pump) {
    struct rdma *rdma = rdma_of(pump);
    io_cancel(pump->job.io, &rdma->poll);
    if (rdma->poll.pending)
        return false;
    queues_fini(&rdma->queues);
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        while (rdma->transfers[direction].ended_count < rdma->transfers[direction].begun_count)
            end_transfer(rdma, direction);
    frame_queue_fini(&rdma->arriving);
    card_deregister(rdma->queues.card, rdma->slots_region);
    free(rdma->slots);
    return true;
}

struct channel *rdma_begin(struct runtime *runtime, const struct address *peer,
                           struct rdma_context *context) {
    static const struct pump_ops ops = {CHANNEL_RDMA, write_frame, move, wind_up};
    struct rdma *rdma = calloc(1, sizeof *rdma);
    if (rdma == NULL)
        return NULL;
    rdma->pump.ops = &ops;
    rdma->context = context;
    rdma->poll = (struct io_request){.kind = IO_POLL, .done = on_event};
    return channel_create(runtime, &rdma->pump, peer);
}
