/*
 * A session gathers its work without the lock: puts in draft batches, takes as claims, and state.
 * Sealed batches go into a transaction of the store as they fill, and the commit adds the rest.
 */
#pragma once

#include "node/library/core/flowfile.h"
#include "node/library/core/node.h"
#include "node/library/session/attributes.h"
#include "node/library/session/loan.h"
#include "transport/batch/amendment.h"

/* ---- Putting ---- */

/* What a draft of transferred flowfiles is made of. See transfer.c. */
struct transfers {
    struct parcel *origin; /* Of the last one. NULL while there is none. */
    bool is_mixed;         /* It cannot be told as one step from the origin. */
    uint32_t marks;
    struct copier copier;
    struct step step;
};

/* The batch that is being filled for one target, with either puts or transfers. */
struct draft {
    struct batch_builder builder;
    size_t usual_bytes;          /* The size of its last, as a guess at the next. */
    uint64_t common_revision;    /* When its id and common attributes were last written. 0 if they are due. */
    struct transfers *transfers; /* NULL until it first has some. */
};

/* Where a flowfile goes. It counts only once the flowfile is put. */
struct choice {
    size_t target;
    enum { CHOSEN_IN_TURN, CHOSEN_BY_KEY, CHOSEN_WITHOUT_KEY, CHOSEN_NOBODY } way;
};

/* What a session keeps for each queue that it puts into. */
struct output {
    struct flowring_queue *queue; /* First, as the key of an index. */
    struct output *next_open;
    struct route *route;  /* From a commit's first put until its end. */
    struct draft *drafts; /* One for each of the route's targets. */
    size_t draft_capacity;
    struct deal deal;
    struct key_tally keys;  /* Of this commit. */
    uint64_t bytes;         /* Likewise. */
    uint64_t unpaced_bytes; /* Sealed since it last looked whether the links keep up. */

    bool has_transfers; /* Its drafts do. */
    bool compresses;
    bool must_compress;
    unsigned futile_count; /* Batches to leave uncompressed, since lz4 has just failed on one. */
};

struct sealed {
    struct buffer *batch; /* NULL for the twin of the parcel before it. */
    struct output *output;
    size_t target;

    uint32_t marks;
    struct parcel *origin; /* That it was transferred from, if the store may refer to that. */
    struct buffer *step;   /* Then how. */
};

/* The queues that one flowfile goes to, and where in each. */
struct branches {
    size_t count;
    struct branch {
        struct output *output;
        struct choice choice;
        struct batch_builder builder; /* During a reservation: its draft's, with the heading that is due. */
    } items[FLOWRING_FAN_OUT_MAX];
};

/* The flowfile between flowring_put_begin() and flowring_put_end(). */
struct streamed_put {
    struct output *output; /* Of its first branch. NULL if there is none. */
    struct flowring_id id;
    struct batch_builder piece;
    size_t opened_at;
    size_t piece_bytes;
    bool is_continued;
};

/* Room that the host is filling. No builder has advanced over it, so it is given up by forgetting it. */
struct reservation {
    struct output *output; /* NULL if there is none. */
    size_t size_max;
    struct batch_builder builder; /* The draft's, as it will be. From here on, not for a streamed flowfile. */
    size_t opened_at;
    size_t attribute_bytes;
    uint64_t common_revision;
};

struct puts {
    struct output *current;   /* While a put into its queue needs no check at all. */
    uint64_t count_max;       /* Flowfiles in a batch of `current`. */
    struct index outputs;     /* By their queue. */
    struct output *open;      /* Those with a route. */
    struct encoder common;    /* Encoded attributes. */
    uint64_t common_revision; /* Counts the changes to `common`. */
    struct branches branches; /* Of the flowfile that is being put, unless that takes the usual way. */
    bool has_made;            /* This commit has put more than transfers. */
    bool has_asked_for_format;
    struct encoder changes; /* Of the flowfile that is being transferred. */
    struct distinct_attributes distinct;
    struct streamed_put streamed;
    struct reservation reservation;
    ARRAY(struct sealed) sealed; /* The store has taken the first `handed_count`. */
    size_t handed_count;
    struct parcel *parcel; /* The last that the store took. */
    uint64_t bytes;        /* Since the last commit. */
    struct demand demand;  /* Of its last wait for the disk. Other threads read it, under the lock. */
};

/* ---- Taking ---- */

/* See keep.c. */
struct kept {
    struct taken taken;
    struct flowring_node *node;
    struct flowring_session *adopter;
    struct loan *loan;     /* NULL unless it is a copy. */
    struct buffer *shared; /* What it does not have a copy of: its common attributes, or all of it. */
    uint32_t index;
    uint32_t parcel_marks; /* As of the take. */
    uint8_t bytes[];
};

static inline struct kept *kept_of(const struct flowring_flowfile *flowfile) {
    return CONTAINER_OF(flowfile, struct kept, taken.shown);
}

struct held_claim {
    struct claim claim; /* Keeping may leave it empty, and then its parcel may be gone. */
    struct kept *adopted;
    struct batch_view *view;
    struct buffer *batch; /* Until the view is open. */
    uint32_t marks;
    uint32_t seen_count;
    uint32_t return_count;
    uint64_t large_size; /* 0 unless its one flowfile has several pieces. */
};

struct takes {
    ARRAY(struct held_claim) claims; /* The walk is in the last of the first `entered_count`. */
    size_t entered_count;
    struct batch_cursor cursor;
    const uint8_t *claim_start; /* Where the cursor entered that claim. */
    uint32_t next_index;
    uint32_t alike_end_index; /* Up to here, flowfiles have the parcel and the marks of the current one. */
    uint32_t end_index;
    struct taken current;
    bool has_current;
    bool is_transferred;        /* The current one, so the commit must acknowledge it. */
    ARRAY(struct taken) many;   /* Of flowring_take_many(). Counted only until they are settled. */
    struct buffer *kept_common; /* Of the last that was kept, for the next to share. */
    struct loans loans;
    struct {
        struct batch_view *view;
        uint64_t parcel_number;
        uint32_t index;
    } piece;             /* Of the last read. */
    uint32_t kept_marks; /* For the whole commit: from the host, and from flowfiles that it kept or read. */
    uint32_t host_marks;
};

/* ---- State ---- */

struct states {
    struct list staged;
    struct index by_key;
    size_t staged_bytes;
    struct staged_state *cluster; /* Not among the others, as it goes to the provider. */
    struct encoder value;         /* Of the last get. */
    ARRAY(struct peek *) peeks;   /* Under way, the oldest first. */
    const struct peek *awaited_peek;
};

struct flowring_session {
    struct flowring_node *node;
    struct puts puts;
    struct takes takes;
    struct states states;
    struct source_writer writer;
    bool is_errand; /* It is no consumer, so it gives no sign of life, and sees nothing that it takes. */
    uint64_t transaction; /* 0 until the store has some of this commit. */
    uint64_t last_ticket;
    uint64_t refused_ticket;      /* The last refused commit that the host has been told of. */
    enum flowring_status verdict; /* An error that only a rollback ends. */
    struct notifier notifier;
    struct flowring_error error;
};

#define SESSION_FAIL(session, status, ...) FAIL(&(session)->error, status, __VA_ARGS__)

static inline enum flowring_status session_verdict(struct flowring_session *session) {
    if (node_is_inherited(session->node))
        session->verdict = refuse_inherited(&session->error);
    return session->verdict;
}

/* Makes `status`, whose message is written, the answer to every call until the rollback. */
enum flowring_status session_spoil(struct flowring_session *session, enum flowring_status status);
enum flowring_status session_fence(struct flowring_session *session);
enum flowring_status session_check_unstreamed(struct flowring_session *session);
enum flowring_status session_check_queue(struct flowring_session *session,
                                         const struct flowring_queue *queue);

/* All that follow need the lock, unless they say otherwise. */

/* Whether the session may go on: it is not spoilt, and the node runs. */
enum flowring_status session_check(struct flowring_session *session);
enum flowring_status session_await(struct flowring_session *session, struct condition condition,
                                   struct timeout *timeout);
/* For a condition whose subject is a queue, and which also holds if that is closed. */
enum flowring_status session_await_queue(struct flowring_session *session, struct condition condition,
                                         struct timeout *timeout);
enum flowring_status session_await_all_commits(struct flowring_session *session, struct timeout *timeout);
uint64_t session_transaction(struct flowring_session *session);

/* take.c */
static inline struct held_claim *walked_claim(const struct takes *takes) {
    return &takes->claims.items[takes->entered_count - 1];
}

bool takes_hold_from(const struct takes *takes, const struct store_queue *queue);
uint64_t takes_stored_bytes(const struct takes *takes);
void takes_commit(struct flowring_session *session);
void takes_roll_back(struct flowring_session *session);
void takes_release(struct takes *takes); /* After either of those. */
void takes_fini(struct takes *takes);

/* Once for each run of claims on one queue, since each note halves what is remembered of its pace. */
static inline void note_work(struct store *store, struct claim claim, struct store_queue **last) {
    if (claim.parcel->shelf->queue != *last)
        store_note_work(store, *last = claim.parcel->shelf->queue);
}

/* keep.c: the second lets go of the lock meanwhile. */
void kept_free(struct kept *kept);
void thin_sparse_batches(struct flowring_node *node);

/* state.c */
enum flowring_status states_check(struct flowring_session *session);
const struct flowring_slice *states_commit(struct flowring_session *session);
void states_clear(struct states *states);

static inline bool states_are_staged(const struct states *states) {
    return states->cluster != NULL || !list_is_empty(&states->staged);
}
