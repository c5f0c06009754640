/*
 * The three-step commit of a source that runs only on the primary.
 *
 *     1. prepare   the commit is journaled, and stays hidden
 *     2. write     the provider stores the source's position, with a receipt that names store and commit
 *     3. release   the commit takes effect
 *
 * One write covers every commit that was prepared meanwhile. After any failure, restart or election the
 * node reads its receipt, releases what that covers, and drops the rest.
 *
 * This is a state machine under the node's lock. It calls no provider: it hands out provider calls, one at a
 * time.
 */
#pragma once

#include "balancer/balancer.h"
#include "node/library/source/ledger.h"
#include "node/library/source/relay_queue.h"

enum { SOURCE_COUNT_MAX = 4096, RETIRED_COUNT_MAX = 256 };

/* What the roster says. */
struct cluster_view {
    bool is_known;   /* This store has its place in the cluster, so the provider is the right one. */
    bool is_current; /* It is from today's coordinator, which would have noticed a loss of data. */
    bool can_query;  /* Every member remembers ledgers, and replies to queries. */
    uint64_t restoration;
    bool has_lost_member;
    struct flowring_id retired[RETIRED_COUNT_MAX];
    size_t retired_count;
};

struct sources {
    struct store *store;
    const struct balancer *balancer; /* For its list of members. */
    bool is_alone; /* With no other node to take over, the journal holds the values and one step does. */
    struct list all;
    struct index by_key;

    bool is_primary;
    uint64_t epoch;
    struct cluster_view cluster;
    uint64_t term;           /* Counts the changes to the role and the restoration. Each term reads anew. */
    struct encoder outgoing; /* Relayed messages, to be sent. */
    uint64_t large_tell_ns;  /* No large ledger is told before this. */
};

/* What every message says of its sender. */
struct member_report {
    char node_id[NAME_SIZE];
    struct flowring_id store_id;
    uint64_t receipt;      /* The latest of its own that it has seen land. */
    uint64_t kept_through; /* It has dropped no commit with a number up to this. */
};

/* See query.c. */
struct ledger_query {
    uint64_t number;
    uint64_t term;
    uint64_t opened_ns;
    bool was_reported;
    ARRAY(struct member_report) replies;
};

struct source {
    char key[NAME_SIZE];
    struct list entry;
    struct sources *sources;
    bool is_wanted;      /* A session has asked for it, so the primary keeps it loaded. */
    unsigned user_count; /* Sessions that wait for it or write it. */
    bool has_call;

    struct encoder bytes; /* As the provider has them. */
    struct ledger ledger;
    uint64_t version;
    uint64_t loaded_term;
    uint64_t lsn; /* When a commit was last settled. */

    uint64_t serial_min; /* A ledger from the provider with a lower serial is in doubt. */
    bool is_in_doubt;    /* The last ledger read was in doubt. */
    bool is_news;        /* The other members have yet to be told of the ledger. */
    uint64_t retell_ns;  /* When to tell them of a large one again, or 0. */
    uint64_t retell_pause_ns;
    uint64_t message_ns; /* No relayed message before this. */
    struct ledger_query query;

    uint64_t grant;              /* Only the writer with this number may set the value. */
    struct source_writer *owner; /* Of the commits below. NULL if their session is gone. */
    struct list undecided;
    struct list released; /* Commits whose release is not yet safe. */
    struct tally backlog; /* The undecided, and their values. */

    enum flowring_status trouble; /* Of the last provider call. */
    struct flowring_error trouble_text;
    uint64_t retry_pause_ns;
    uint64_t retry_ns;
    uint64_t complaint_ns; /* Failures cause no bulletin before this. */
};

/* A session's side of this. Zeroed, it has no source. Tickets are positions of the journal. */
struct source_writer {
    struct source *source;
    uint64_t grant;
    bool is_stale;         /* Its source is catching up after a loss. */
    bool lags;             /* The value of its open work is short of the end of the input. */
    bool is_fenced;        /* Commits were dropped, and the session has yet to hear of it. */
    uint64_t fenced_first; /* The tickets of the commits that were last dropped. */
    uint64_t fenced_last;
    uint64_t forgotten_last; /* The outcomes up to this ticket are no longer known. */
};

/* Takes charge of the commits that the store found prepared. */
void sources_init(struct sources *sources, const struct balancer *balancer, bool is_alone);
void sources_start_over(struct sources *sources); /* Likewise, once a held store has been replaced. */
void sources_fini(struct sources *sources);
void sources_step(struct sources *sources);
void sources_set_role(struct sources *sources, bool is_primary, uint64_t epoch);
void sources_set_cluster(struct sources *sources, const struct cluster_view *cluster);
void sources_note_new_members(struct sources *sources);
void sources_hear(struct sources *sources, const struct relayed_message *relayed);
bool sources_are_settled(const struct sources *sources);

/* Whether a source has long been waiting for a member, and if so for which. */
bool sources_describe_wait(const struct sources *sources, struct flowring_error *text);

/* Releases all prepared commits as possible duplicates, when no receipt can decide them. */
void sources_release_all(struct sources *sources);

/* Whether the store has seen the ledger of any source. */
bool sources_are_remembered(const struct sources *sources);
void sources_leave_cluster(struct sources *sources);

/* ---- For sessions ---- */

/* Finds or creates. Returns NULL while SOURCE_COUNT_MAX others are in use, or if the node has stopped. */
struct source *source_named(struct sources *sources, const char *key);

/* Ends the grant of any other writer, and has the value loaded. */
void source_request(struct source *source, const struct source_writer *writer);

/* Whether all earlier commits are settled for good, and the value is the one that they left. */
bool source_is_ready(const struct source *source);

/* Whether asking the provider again is unlikely to help. */
static inline bool source_is_broken(const struct source *source) {
    return source->trouble == FLOWRING_DAMAGED || source->trouble == FLOWRING_TOO_LARGE;
}

/* For both, the source must be ready. The value is borrowed until the lock is let go. */
struct flowring_slice source_value(const struct source *source);
void writer_take_over(struct source_writer *writer, struct source *source);
void writer_leave(struct source_writer *writer);
bool writer_has_grant(const struct source_writer *writer);
bool writer_has_room(const struct source_writer *writer);

/* Commits a session's transaction, in three steps if need be. `value` is NULL if it sets none. */
uint64_t writer_commit(struct source_writer *writer, struct store *store, uint64_t transaction,
                       const struct flowring_slice *value);

/* Adds a value to a transaction. While its key is stale, so that a source may be reading again, the
 * transaction's puts are marked. A value that `lags` behind the end of the input keeps it so. */
void stage_value(struct store *store, uint64_t transaction, const char *key, struct flowring_slice value,
                 bool lags);

/* Whether that commit, or one before it, is still under way here. */
bool writer_is_behind(const struct source_writer *writer, uint64_t ticket);

/* ---- For the thread that calls the provider ---- */

enum provider_call_kind { CALL_READ, CALL_WRITE, CALL_RESTORE };

struct provider_call {
    const char *key;       /* It stays meanwhile, so it may be read without the lock. */
    struct source *source; /* NULL for a read that decides nothing. */
    enum provider_call_kind kind;
    uint64_t serial_min;
    uint64_t term;
    uint64_t epoch;
    uint64_t commit_number;
    struct encoder bytes;
    uint64_t version;
    enum flowring_status status;
    struct flowring_error error;
};

/* When the next provider call is due, or NEVER. */
uint64_t provider_call_due_ns(const struct sources *sources);

bool provider_call_start(struct sources *sources, uint64_t now_ns, struct provider_call *call);
void provider_call_run(struct provider_call *call,
                       const struct flowring_provider *provider); /* Without the lock. */
void provider_call_finish(struct provider_call *call, uint64_t now_ns);
