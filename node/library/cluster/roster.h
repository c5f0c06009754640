/* Who belongs to the cluster, and which flow it runs. The coordinator keeps it with the election provider. */
#pragma once

#include "node/library/cluster/activity.h"
#include "node/library/source/source.h"

enum { VERSION_SIZE = 32, BULLETIN_COUNT_MAX = 64 };

/*
 * What a release can do together with others. A cluster has the lowest level of its members.
 *
 *     0   0.1.0
 *     1   reports its store's progress, remembers sources' positions, relays messages as the coordinator,
 *         keeps second copies, honours pauses and runs errands
 */
enum { FEATURE_LEVEL = 1 };

/* SHA-256 of a flow. All zeros stand for none. */
struct digest {
    uint8_t bytes[32];
};

static inline bool digest_equal(const struct digest *a, const struct digest *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

struct digest digest_decode(struct decoder *decoder);

static inline bool id_is_zero(struct flowring_id id) {
    return id.high == 0 && id.low == 0;
}

/* A store, and how far it has got: see stores.c. */
struct known_store {
    struct flowring_id id; /* Zero if the roster does not know it. */
    uint64_t progress;
};

/* More than a store's progress grows in its life. */
#define PROGRESS_LEAP (UINT64_C(1) << 32)

/* A store that is exactly one leap behind is no older copy: it has come back from retirement. */
static inline bool is_older_copy(uint64_t progress, const struct known_store *known) {
    return progress < known->progress && progress + PROGRESS_LEAP != known->progress;
}

struct retired_store {
    struct known_store store;
    bool may_repeat;      /* What it held may have gone on without it. */
    uint64_t incarnation; /* Its member's last. */
    bool was_taken_over;
    bool fell_short;
    struct flowring_id keeper; /* Then the store beside which its mirror lies, or zero. */
};

struct roster_row {
    struct member member;
    bool is_kept_out;      /* By an operator, so heartbeats do not bring it back. */
    uint64_t since_serial; /* Of the roster that began its offload. */
    struct known_store store;
    uint64_t level;
    bool is_awaited; /* It has not been heard since the provider lost data. */

    bool has_dropped_out;       /* It is disconnected, and nobody asked for that. */
    bool is_to_be_removed;      /* Once its takeover is done. */
    bool fell_short;            /* Its takeover had a mirror that may lack flowfiles. */
    bool is_plan_unsure;        /* It is from a member's memory. */
    bool wants_copy;            /* And keeps others'. */
    uint64_t lacked_generation; /* Of a whole mirror that its buddy says it does not have. */
    char zone[NAME_SIZE];
    char version[VERSION_SIZE];
    struct tally held;
    bool is_held_final; /* `held` was reported as the member stopped. */
    char note[NOTE_SIZE];
    uint64_t heard_ns;        /* 0 if this coordinator has not. */
    struct activity activity; /* It travels beside the roster, so that it is not stored with it. */

    uint64_t missed_count;  /* Ticks since its last heartbeat. Only the coordinator counts them, */
    uint64_t shunned_count; /* and those for which it is a poor choice of buddy, */
    uint64_t stuck_count;   /* and those since its takeover last moved a flowfile, */
    uint64_t ward_count;    /* and the members whose buddy it is to be. */
};

/* The provider has lost data, and the roster is what the members remembered: see restoration.c. */
struct restoration {
    uint64_t number;       /* Identifies this restoration. 0 once it is over. */
    uint64_t basis_serial; /* Of the latest roster that went into it. */
    uint64_t flow_version; /* Of that roster. */
    bool has_lost_member;  /* A member was removed or given up, or came back with less than it knew. */
};

/* Zeroed is empty. */
struct roster {
    uint64_t lineage; /* The cluster's identity, chosen at its founding. */
    uint64_t serial;  /* Grows with each change that must be stored before anyone hears of it. */
    uint64_t flow_version;
    struct digest flow_digest;
    ARRAY(struct roster_row) rows; /* Sorted by id. */

    bool has_had_copies; /* From then on it is in a format that 0.1.0 refuses, since that would drop the
                            plans. */
    struct restoration restoration;
    struct retired_store retired[RETIRED_COUNT_MAX]; /* Oldest first. */
    size_t retired_count;
    struct encoder paused; /* Names. */
};

struct cluster_id {
    char text[FLOWRING_CLUSTER_ID_SIZE];
};

/* As operators see and type it. A lineage of 0 is "unknown". */
struct cluster_id cluster_id_of(uint64_t lineage);

uint64_t roster_level(const struct roster *roster);
bool roster_has_same_members(const struct roster *a, const struct roster *b);
bool roster_knows_store(const struct roster *roster, const char *node_id, struct flowring_id store_id);

void roster_fini(struct roster *roster);
static inline bool roster_row_lacks_mirror(const struct roster_row *row) {
    return row->lacked_generation != 0 && row->lacked_generation == row->member.plan.whole.generation;
}

struct roster_row *roster_find(const struct roster *roster, const char *id);
const struct retired_store *roster_find_retired(const struct roster *roster, struct flowring_id id);

bool roster_paused_at(const struct roster *roster, size_t index, char name[NAME_SIZE]);
bool roster_is_paused(const struct roster *roster, const char *name);

/* What all others hold for that member, as of their last heartbeats. */
struct debt roster_debt(const struct roster *roster, const char *id);

/* Adding and removing move other rows. Adding returns NULL without memory. */
struct roster_row *roster_add(struct roster *roster, const char *id);
void roster_remove(struct roster *roster, struct roster_row *row);

void roster_encode(struct encoder *out, const struct roster *roster, uint64_t now_ns);

/* Replaces the roster only if it succeeds. */
bool roster_decode(struct decoder *decoder, struct roster *roster, uint64_t now_ns);

/* What level 1 adds. It goes at the end of whatever holds the roster, where 0.1.0 passes over it. */
void roster_encode_extension(struct encoder *out, const struct roster *roster);
void roster_decode_extension(struct decoder *decoder, struct roster *roster);

/* The roster and its extension, as they are stored. */
void roster_encode_whole(struct encoder *out, const struct roster *roster, uint64_t now_ns);
bool roster_decode_whole(struct decoder *decoder, struct roster *roster, uint64_t now_ns);

/* ---- Bulletins ---- */

struct bulletin {
    char node_id[NAME_SIZE];
    uint64_t time_ms;
    struct flowring_error text;
};

/* The latest few, oldest first. Zeroed is empty. */
struct bulletins {
    struct bulletin items[BULLETIN_COUNT_MAX];
    uint64_t first;
    uint64_t end;
};

static inline const struct bulletin *bulletins_at(const struct bulletins *bulletins, uint64_t index) {
    return index < bulletins->end - bulletins->first
               ? &bulletins->items[(bulletins->first + index) % BULLETIN_COUNT_MAX]
               : NULL;
}

bool bulletins_have(const struct bulletins *bulletins, const struct bulletin *bulletin);

/* In the order of their times, unless it is there already. */
void bulletins_add(struct bulletins *bulletins, const struct bulletin *bulletin);
void bulletins_encode(struct encoder *out, const struct bulletins *bulletins);

/* Adds to the bulletins that are there. */
void bulletins_decode(struct decoder *decoder, struct bulletins *bulletins);
