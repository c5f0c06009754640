/* What a member's data path is doing. It is never stored, and only its priority decides anything. */
#pragma once

#include "balancer/balancer.h"

/*
 * Of each list in one heartbeat, and in one roster. Entries that do not fit are left out.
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
    uint64_t oldest_age_s;
    uint64_t stalled_s;
};

struct share share_of_queue(const struct queue *queue, uint64_t oldest_age_ms);
void share_grow_older(struct share *share, uint64_t seconds);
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

/* What a node holds for one peer, in all queues. */
struct debt {
    char peer_id[NAME_SIZE];
    uint64_t assigned_count;
    uint64_t waiting_count;
};

enum activity_list { LIST_OF_SHARES, LIST_OF_LINKS, LIST_OF_DEBTS, LIST_OF_PROCESSORS, ACTIVITY_LIST_COUNT };

/* Zeroed is empty. */
struct activity {
    uint64_t uptime_ms; /* When the rest was counted. */
    struct tally put;
    struct tally acked;
    uint64_t queue_count;
    char metadata[FLOWRING_METADATA_SIZE]; /* The host's. */
    uint64_t received_count;
    char secret_id[FLOWRING_SECRET_ID_SIZE];
    struct encoder lists[ACTIVITY_LIST_COUNT]; /* Each entry is behind its length, so that it can grow. */
    enum priority priority;
    char trouble[NOTE_SIZE]; /* What keeps it, or its sources, from working. */
};

void activity_fini(struct activity *activity);

void activity_add_share(struct activity *activity, const struct share *share);
void activity_add_debts(struct activity *activity, const struct balancer *balancer);
void processor_encode(struct encoder *list, const struct flowring_processor_status *processor);
void activity_add_link(struct activity *activity, const struct link_summary *link);

/* Without memory the copy lacks its lists. */
void activity_copy(struct activity *copy, const struct activity *original);

/* Ignores the uptime and how long things have lasted, so that time passing is not news. */
bool activity_equal(const struct activity *a, const struct activity *b);

/* These return false past the last. */
bool activity_share_at(const struct activity *activity, size_t index, struct share *share);
bool activity_link_at(const struct activity *activity, size_t index, struct link_summary *link);
bool processor_decode_at(const struct encoder *list, size_t index,
                         struct flowring_processor_status *processor);

/* Adds what the activity says is held for that peer. */
void activity_sum_debt(const struct activity *activity, struct debt *sum);

void activity_encode(struct encoder *out, const struct activity *activity, size_t list_bytes_max);

/* At the end of a message the activity is empty, since an older release sends none. */
void activity_decode(struct decoder *decoder, struct activity *activity);
