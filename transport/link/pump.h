/*
 * The half of a channel that moves the bytes. It is a job on a worker, and trades whole frames with the other
 * half through a mailbox.
 *
 *     outgoing --frame--> wire --> the peer --> parser --verify--> incoming
 *
 * What lies between the wire and the parser is the kind's: a socket (tcp.c), a ring in shared memory (shm/)
 * or a queue pair (rdma/). The last two send a large payload *aside*, so that it is never copied. A kind
 * starts its own struct with a pump. Any failure ends a pump for good.
 */
#pragma once

#include "transport/io/workers.h"
#include "transport/link/channel.h"
#include "transport/link/frame_parser.h"

/* Among the outgoing frames, it marks where the terms begin. */
#define FRAME_TERMS ((enum frame_type)0)

/* Under the worker's lock. */
struct mailbox {
    struct frame_queue outgoing;
    struct frame_queue incoming;
    size_t unread_bytes; /* Of frames that were received, and that the owner has not finished with. */
    bool awaits_reading; /* That is too much to receive more. */
    bool has_ended;      /* Nothing follows `incoming`, and the pump's `ending` stands. */
    bool is_abandoned;   /* The owner is gone, so the job frees it. */
};

/* What the owner looks at in every turn, and so without that lock. */
struct gauges {
    atomic_bool has_mail;
    atomic_bool owner_awaits_room;
    atomic_bool owner_is_patient;
    atomic_uint_least64_t flushed_bytes; /* Of all the frames that were written. */
    atomic_uint_least64_t heard_ns;
    atomic_uint_least64_t counts[CHANNEL_COUNT_COUNT];
};

struct pump {
    const struct pump_ops *ops;
    struct job job;
    struct mailbox mailbox;
    struct gauges gauges;
    struct channel_terms terms; /* The owner's until it posts FRAME_TERMS. */

    /* The rest is the job's own. */
    bool is_open; /* It has the terms. */
    bool has_ended;
    bool was_violated;
    struct flowring_error ending;

    struct frame_queue taken;
    uint64_t taken_bytes;
    struct gather wire;
    struct frame_parser parser;
    struct frame_queue parsed;
    size_t unread_bytes; /* The mailbox's, when this run began. */
};

struct pump_ops {
    enum channel_kind kind;

    /* Each frame in turn, with FRAME_TERMS among them. */
    void (*write)(struct pump *pump, const struct frame *frame);

    /* Sends and receives what it can. Returns how many bytes of the frames have yet to leave. */
    size_t (*move)(struct pump *pump);

    /* Frees what is the kind's. Until it returns true, it is called whenever the job runs. */
    bool (*wind_up)(struct pump *pump);
};

/* ---- For the channel ---- */

void pump_start(struct pump *pump, struct runtime *runtime);

/* The owner's last use of it. What has not been sent is dropped. */
void pump_abandon(struct pump *pump);

/* ---- For the kinds ---- */

/* The first reason is the one that is kept. A peer is rejected with the rule that it broke. */
PRINTF_LIKE(3) void pump_end(struct pump *pump, bool is_violation, const char *format, ...);
#define pump_fail(pump, ...) pump_end(pump, false, __VA_ARGS__)
#define pump_reject(pump, ...) pump_end(pump, true, __VA_ARGS__)
void pump_fail_system(struct pump *pump, int code);

void pump_run_again(struct pump *pump);
void pump_note_heard(struct pump *pump, size_t bytes);

/* Whether it may receive more. If not, bytes stay where they are and push back on the peer. */
bool pump_is_hungry(const struct pump *pump);

/* Returns false if the parser needs more bytes, or the pump has ended. */
bool pump_parse(struct pump *pump, struct frame *frame);

/* Gives the parser as many of those bytes as it has room for, and returns that count. */
size_t pump_feed(struct pump *pump, struct flowring_slice bytes);

/* Verifies a frame, passes it on to the owner, and releases its payload. */
void pump_deliver(struct pump *pump, const struct frame *frame);

/* A payload that is smaller goes with its frame, since the pool does not hold it. */
#define ASIDE_BYTES_MIN (16 * KIB)

/* What stands for a payload that is sent aside. The meaning of its place is the kind's. */
struct aside {
    uint64_t size;
    uint64_t place[3];
};

void pump_write_aside(struct pump *pump, const struct frame *frame, const struct aside *aside);

/* Turns a FRAME_ASIDE into the frame that it stands for, which has yet to get its payload. */
bool pump_read_aside(struct pump *pump, struct frame *frame, struct aside *aside);

/* While it is set up, a kind answers each FRAME_SWITCH with one of its own, which the link passes on. */
void pump_answer(struct pump *pump, struct flowring_slice fields);
