/* What a member and the coordinator say to each other. docs/reference/formats.md lists the fields. */
#pragma once

#include "node/library/cluster/roster.h"

enum { FLOW_SLOT_COUNT = 2 }; /* The cluster's flow, and one that may be next. */

/* The values are on the wire. A kind that is not known is passed over. */
enum message_kind {
    MESSAGE_HEARTBEAT = 1,
    MESSAGE_ROSTER = 2,
    MESSAGE_FLOW = 3,
    MESSAGE_FLOW_WANTED = 4,
    MESSAGE_ACTION = 5,
    MESSAGE_PROPOSAL = 6,
    MESSAGE_ANSWER = 7,
    MESSAGE_LAST_ROSTER = 8,
    MESSAGE_RECORD = 9,
    MESSAGE_RELAY = 10,
    MESSAGE_PAUSE = 11,
    MESSAGE_KIND_MAX = MESSAGE_PAUSE,
};

struct message {
    enum message_kind kind;
    struct decoder body;
};

void message_send(struct link *link, enum message_kind kind, const struct encoder *body);
void message_send_bytes(struct link *link, enum message_kind kind, struct flowring_slice body);

/* Drops it if the link is far behind. */
void message_relay(struct link *link, struct encoder *scratch, const struct relayed_message *relayed);

/* Borrows the next message until the next call. */
bool message_read(struct link *link, struct message *message);

/* Ends the link if the message could not be made sense of. */
void message_finish(struct link *link, const struct message *message);

/* What the data path reports of its own second copy, and of those that it keeps. */
struct copies_report {
    bool is_confirmed;    /* It has the store that the plan knows, and its mirror has all that it reports. */
    uint64_t incarnation; /* Under which it was confirmed. */
    struct flowring_copy_report asks;
    uint64_t journal_bytes;
    uint64_t room_bytes;      /* For others' mirrors. */
    struct encoder takeovers; /* See takeover_status_encode(). */
    struct encoder
        lacked; /* The owner's id and the generation of each whole mirror that it should have, and has not. */
};

void takeover_status_encode(struct encoder *out, const struct flowring_takeover_status *status);
/* Returns false at the end. */
bool takeover_status_decode(struct decoder *decoder, struct flowring_takeover_status *status);

/* What the data path reports of itself. */
struct load_report {
    uint64_t roster_serial; /* Of the roster that it was working under. */
    struct tally held;
    uint64_t progress; /* Of its store, as far as that is safe. */
    uint64_t quorum;   /* Its min-nodes, once that has been reached. */
    bool is_offloaded;
    char note[NOTE_SIZE];
    struct encoder occupied; /* The names of the queues that hold flowfiles. */
    bool has_failed;
    struct copies_report copies;
};

static inline void load_report_fini(struct load_report *load) {
    encoder_fini(&load->occupied);
    encoder_fini(&load->copies.takeovers);
    encoder_fini(&load->copies.lacked);
}

/* Mere changes of size can wait for the next heartbeat. */
static inline bool copies_report_equal(const struct copies_report *a, const struct copies_report *b) {
    return a->is_confirmed == b->is_confirmed && a->incarnation == b->incarnation &&
           memcmp(&a->asks, &b->asks, sizeof a->asks) == 0 && (a->room_bytes == 0) == (b->room_bytes == 0) &&
           slice_equal(encoder_slice(&a->takeovers), encoder_slice(&b->takeovers));
}

static inline bool load_report_equal(const struct load_report *a, const struct load_report *b) {
    return a->roster_serial == b->roster_serial && a->held.count == b->held.count &&
           a->held.bytes == b->held.bytes && a->progress == b->progress && a->quorum == b->quorum &&
           a->is_offloaded == b->is_offloaded && strcmp(a->note, b->note) == 0 &&
           slice_equal(encoder_slice(&a->occupied), encoder_slice(&b->occupied)) &&
           a->has_failed == b->has_failed && copies_report_equal(&a->copies, &b->copies);
}

struct heartbeat {
    struct address address;
    bool send_only;
    bool asks_to_stay_out;
    bool is_last;
    char version[VERSION_SIZE];
    struct digest flows[FLOW_SLOT_COUNT]; /* The flows that it has on disk. */
    uint64_t level;
    bool wants_copy;
    char zone[NAME_SIZE];
    struct load_report load;
};

void heartbeat_encode(struct encoder *out, const struct heartbeat *heartbeat);
void heartbeat_decode(struct decoder *decoder, struct heartbeat *heartbeat);

/* What level 1 adds, at the end of the message. */
void heartbeat_encode_extension(struct encoder *out, const struct heartbeat *heartbeat);
void heartbeat_decode_extension(struct decoder *decoder, struct heartbeat *heartbeat);

static inline bool heartbeat_has_flow(const struct heartbeat *heartbeat, const struct digest *digest) {
    return digest_equal(&heartbeat->flows[0], digest) || digest_equal(&heartbeat->flows[1], digest);
}

/* A flow in memory. Zeroed is none. */
struct flow_blob {
    struct buffer *bytes;
    struct digest digest;
};

/* Replaces it with a copy of `bytes`. Returns false without memory. */
bool flow_set(struct flow_blob *flow, struct buffer_pool *pool, struct flowring_slice bytes);
void flow_clear(struct flow_blob *flow);
