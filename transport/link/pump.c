#include "transport/link/pump.h"

#include <stdlib.h>

/* How far it receives ahead of the owner. */
#define READ_AHEAD_BYTES (2 * MIB)

void pump_end(struct pump *pump, bool is_violation, const char *format, ...) {
    if (pump->has_ended)
        return;
    FORMAT_ARGUMENTS(pump->ending.message, format);
    pump->has_ended = true;
    pump->was_violated = is_violation;
}

void pump_fail_system(struct pump *pump, int code) {
    char cause[64];
    pump_fail(pump, "%s", strerror_r(code, cause, sizeof cause));
}

void pump_run_again(struct pump *pump) {
    job_lock(&pump->job);
    job_wake(&pump->job);
    job_unlock(&pump->job);
}

/* ---- Receiving ---- */

void pump_note_heard(struct pump *pump, size_t bytes) {
    pump->gauges.counts[COUNT_RECEIVED_BYTES] += bytes;
    pump->gauges.heard_ns = pump->job.io->system->now_ns(pump->job.io);
}

static size_t unread_bytes_max(const struct pump *pump) {
    return pump->is_open ? READ_AHEAD_BYTES : 0;
}

bool pump_is_hungry(const struct pump *pump) {
    return !pump->has_ended && pump->unread_bytes + pump->parsed.bytes <= unread_bytes_max(pump);
}

bool pump_parse(struct pump *pump, struct frame *frame) {
    enum parse_result result = frame_parser_next(&pump->parser, frame);
    if (result == PARSE_MALFORMED)
        pump_reject(pump, "it sent bytes that are not a flowring frame");
    else if (result == PARSE_NO_MEMORY)
        pump_fail(pump, "out of memory");
    return result == PARSE_GAVE_FRAME;
}

size_t pump_feed(struct pump *pump, struct flowring_slice bytes) {
    struct iovec room[2];
    frame_parser_room(&pump->parser, room);
    size_t size = MIN(bytes.size, room[0].iov_len);
    memcpy(room[0].iov_base, bytes.data, size);
    frame_parser_absorb(&pump->parser, size);
    pump_note_heard(pump, size);
    return size;
}

void pump_deliver(struct pump *pump, const struct frame *frame) {
    if (frame->type == FRAME_BATCH && !pump->terms.batch_is_intact(buffer_slice(frame->payload)))
        pump_reject(pump, "a batch was damaged on the way");
    else
        frame_queue_push(&pump->parsed, frame);
    if (pump->parsed.entries.failed)
        pump_fail(pump, "out of memory");
    buffer_release(frame->payload);
}

void pump_answer(struct pump *pump, struct flowring_slice fields) {
    pump_deliver(pump, &(struct frame){FRAME_SWITCH, decoder_of(fields), NULL});
}

/* ---- Payloads that go aside ---- */

void pump_write_aside(struct pump *pump, const struct frame *frame, const struct aside *aside) {
    uint8_t fields[FRAME_FIELD_BYTES_MAX];
    uint8_t *at = number_encode(fields, aside->size);
    for (size_t i = 0; i < COUNT_OF(aside->place); i++)
        at = number_encode(at, aside->place[i]);
    ASSERT(frame->fields.left <= (size_t)(fields + sizeof fields - at));
    at = bytes_copy(at, (struct flowring_slice){frame->fields.at, frame->fields.left});
    frame_write(&pump->wire,
                &(struct frame){FRAME_ASIDE, {.at = fields, .left = (size_t)(at - fields)}, NULL});
}

bool pump_read_aside(struct pump *pump, struct frame *frame, struct aside *aside) {
    aside->size = decode_number(&frame->fields);
    for (size_t i = 0; i < COUNT_OF(aside->place); i++)
        aside->place[i] = decode_number(&frame->fields);
    frame->type = pump->terms.payload_type;
    if (frame->fields.failed || frame->type == 0 || aside->size == 0 || aside->size > FRAME_PAYLOAD_BYTES_MAX)
        pump_reject(pump, "it announced a payload that cannot be");
    return !pump->has_ended;
}

/* ---- A run ---- */

/* Nothing is framed after a failure, since what follows the terms must never leave in clear text. */
static void write_taken(struct pump *pump) {
    if (pump->taken.entries.failed)
        pump_fail(pump, "out of memory");
    pump->taken_bytes += pump->taken.bytes;
    for (struct frame frame; frame_queue_pop(&pump->taken, &frame); buffer_release(frame.payload)) {
        if (frame.type == FRAME_TERMS) {
            pump->parser.payload_type = pump->terms.payload_type;
            pump->is_open = true;
        }
        if (!pump->has_ended)
            pump->ops->write(pump, &frame);
    }
    if (pump->wire.failed)
        pump_fail(pump, "out of memory");
}

/* Returns whether the owner is waiting for this. */
static bool show_flushed(struct pump *pump, size_t unsent_bytes) {
    uint64_t flushed = pump->taken_bytes - MIN(pump->taken_bytes, unsent_bytes);
    if (flushed <= pump->gauges.flushed_bytes)
        return false;
    pump->gauges.flushed_bytes = flushed;
    return atomic_exchange(&pump->gauges.owner_awaits_room, false);
}

/* Returns whether there is news for the owner. */
static bool post(struct pump *pump) {
    struct mailbox *mailbox = &pump->mailbox;
    job_lock(&pump->job);
    bool has_mail = pump->parsed.bytes > 0 || pump->has_ended != mailbox->has_ended;
    mailbox->awaits_reading = !pump->has_ended && !pump_is_hungry(pump);
    pump->unread_bytes = mailbox->unread_bytes += pump->parsed.bytes;
    frame_queue_splice(&mailbox->incoming, &pump->parsed);
    mailbox->has_ended = pump->has_ended;
    pump->job.admits_guest = pump->ops->kind == CHANNEL_SHM && pump->is_open && !mailbox->is_abandoned;
    if (mailbox->awaits_reading && pump_is_hungry(pump))
        job_wake(&pump->job); /* The owner has read on meanwhile. */
    if (has_mail)
        pump->gauges.has_mail = true;
    job_unlock(&pump->job);
    return has_mail;
}

static void wind_up(struct pump *pump) {
    job_watch(&pump->job, NULL);
    frame_queue_fini(&pump->mailbox.incoming);
    frame_queue_fini(&pump->taken);
    frame_queue_fini(&pump->parsed);
    if (!pump->ops->wind_up(pump))
        return;
    frame_queue_fini(&pump->mailbox.outgoing);
    frame_parser_fini(&pump->parser);
    gather_fini(&pump->wire);
    explicit_bzero(&pump->terms, sizeof pump->terms);
    job_end(&pump->job);
    free(pump);
}

static void run(struct job *job) {
    struct pump *pump = CONTAINER_OF(job, struct pump, job);
    job_lock(job);
    frame_queue_splice(&pump->taken, &pump->mailbox.outgoing);
    pump->unread_bytes = pump->mailbox.unread_bytes;
    bool is_abandoned = pump->mailbox.is_abandoned;
    job_unlock(job);
    if (is_abandoned) {
        wind_up(pump);
        return;
    }

    if (pump->parser.inbox == NULL && !frame_parser_init(&pump->parser, pump->wire.pool))
        pump_fail(pump, "out of memory");
    write_taken(pump);
    bool has_room = !pump->has_ended && show_flushed(pump, pump->ops->move(pump));
    if (post(pump) || has_room)
        job_report(job);
}

void pump_start(struct pump *pump, struct runtime *runtime) {
    pump->wire.pool = &runtime->buffers;
    /* Shared memory leaves little to do, and another thread would take longer to wake. */
    job_start(&pump->job, runtime->io, run, pump->ops->kind == CHANNEL_SHM);
}

void pump_abandon(struct pump *pump) {
    job_lock(&pump->job);
    pump->mailbox.is_abandoned = true;
    pump->job.admits_guest = false;
    job_wake(&pump->job);
    job_unlock(&pump->job);
}
