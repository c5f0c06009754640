/* What a member's data path is doing. It is never stored, and only its priority decides anything. */
#pragma once

#include "balancer/balancer.h"

/*
 * Of the shares, and of the links, in one heartbeat, and in one roster. Those that do not fit are left out.
 */
#define HEARTBEAT_SHARES_BYTES_MAX (64 * KIB)
#define ROSTER_SHARES_BYTES_MAX (256 * KIB)

enum { NOTE_SIZE = 256 };

/* The primary gives way to a member of a higher priority. The values are on the wire. */
enum priority {
    PRIORITY_UNKNOWN = 0, /* The coordinator is out of touch with it. */
    PRIORITY_UNFIT = 1,
    PRIORITY_IDLE = 2, /* It only sends, and has shown no use for the role. */
    PRIORITY_FIT = 3,
    PRIORITY_NEEDED = 4,
};

/* What one node has of one queue. */
struct share {
    char name[NAME_SIZE];
    char strategy[FLOWRING_STRATEGY_SIZE];
    struct tally queued;
    struct tally outbound;
    struct tally limit;
    uint64_t in_doubt_count;
};

struct share share_of_queue(const struct queue *queue);
void encode_tally(struct encoder *out, struct tally tally);
struct tally decode_tally(struct decoder *decoder);

/* A link that a node has dialled, and that works or was refused. */
struct link_summary {
    char peer_id[NAME_SIZE];
    enum channel_kind channel; /* CHANNEL_AUTO for one that was refused. */
    bool is_encrypted;
    bool is_for_mirror;
    char refusal[NOTE_SIZE];
};

/* Zeroed is empty. */
struct activity {
    uint64_t uptime_ms; /* When the rest was counted. */
    struct tally put;
    struct tally acked;
    uint64_t queue_count;
    char metadata[FLOWRING_METADATA_SIZE]; /* The host's. */
    struct encoder shares;                 /* Each behind its length, so that it can grow. */
    struct encoder links;                  /* Likewise. */
    enum priority priority;
    char trouble[NOTE_SIZE]; /* What keeps it, or its sources, from working. */
};

void activity_fini(struct activity *activity);

void activity_add_shares(struct activity *activity, const struct balancer *balancer);
void activity_add_link(struct activity *activity, const struct link_summary *link);

/* Without memory the copy lacks its shares or links. */
void activity_copy(struct activity *copy, const struct activity *original);

/* Ignores the uptime, so that time passing is not news. */
bool activity_equal(const struct activity *a, const struct activity *b);

/* These return false past the last. */
bool activity_share_at(const struct activity *activity, size_t index, struct share *share);
bool activity_link_at(const struct activity *activity, size_t index, struct link_summary *link);

void activity_encode(struct encoder *out, const struct activity *activity, size_t shares_bytes_max);

/* At the end of a message the activity is empty, since an older release sends none. */
void activity_decode(struct decoder *decoder, struct activity *activity);
