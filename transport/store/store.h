/*
 * The store: everything that a node holds, as the journal's operations have left it.
 *
 * A parcel is one batch, or the batches of one large flowfile. It is born in a transaction, and from the
 * commit on lies on exactly one shelf of its queue:
 *
 *     session --commit--> WAITING --place--> ASSIGNED ~~ link ~~> QUEUED --take, commit--> gone
 *                            |  ^--- release ---'  '--ack--> gone    ^
 *                            '------------------ place -------------'
 *
 * Changes apply at once and become safe later. Nothing may show a parcel to a consumer or a peer before
 * parcel_is_safe(). Functions that return NULL or false for lack of memory have stopped the node.
 */
#pragma once

#include "transport/base/bits.h"
#include "transport/base/index.h"
#include "transport/batch/view.h"
#include "transport/journal/journal.h"

enum {
    QUEUE_COUNT_MAX = 4096, /* That are open, or have flowfiles to send. Each has a stream number. */
    NO_STREAM = QUEUE_COUNT_MAX,
    KNOWN_QUEUE_COUNT_MAX = 65536, /* With those that only peers have open. */
};

enum { PARCEL_COUNT_MAX = 1 << 20, STATE_COUNT_MAX = 65536, LOAD_COUNT_MAX = 8 };

#define STATE_BYTES_MAX (512 * MIB)

/* Flowfiles, and the bytes of their batches before compression. */
struct tally {
    uint64_t count;
    uint64_t bytes;
};

static inline struct tally tally_plus(struct tally a, struct tally b) {
    return (struct tally){a.count + b.count, a.bytes + b.bytes};
}

/* Stops at zero. */
static inline struct tally tally_minus(struct tally a, struct tally b) {
    return (struct tally){a.count - MIN(a.count, b.count), a.bytes - MIN(a.bytes, b.bytes)};
}

static inline bool tally_is_below(struct tally tally, struct tally limit) {
    return tally.count < limit.count && tally.bytes < limit.bytes;
}

/* The values are on disk. */
enum shelf_kind {
    SHELF_QUEUED = 0,  /* For this node's consumers. */
    SHELF_WAITING = 1, /* Meant for `node`, or for anyone if that is empty, and still free to go elsewhere. */
    SHELF_ASSIGNED = 2, /* The sending end of a stream: numbered, and not yet acknowledged. */
    SHELF_RECEIVED = 3, /* The receiving end. It holds no parcels, only a sequence. */
    SHELF_KIND_COUNT,
};

struct shelf_key {
    enum shelf_kind kind;
    char node[NAME_SIZE];
    struct flowring_id tag; /* Streams: the peer's store. Waiting: the rule that chose the node. */
    uint32_t link_index;
};

struct shelf {
    uint64_t number;
    struct list entry;
    struct store_queue *queue;
    struct shelf_key key;

    struct list parcels;
    size_t parcel_count;
    struct tally tally;
    struct list grown_entry; /* While it is to be looked at for a merge. */
    size_t small_count;      /* Of parcels that have come in a row since it last was. */

    uint64_t last; /* Streams: the highest sequence number given out, or received. */
    union {
        uint64_t settled;      /* Assigned: the highest that the peer has acknowledged. */
        uint64_t suspect_last; /* Received: the highest that may have been stored before, and forgotten. */
    };
    uint64_t lsn; /* When the stream's numbers last changed. */

    /* What keeps an empty shelf from being forgotten. */
    void *user;       /* The one lane or link that works it, if any. The store does not look into it. */
    size_t pin_count; /* Of routes to it, and of parcels that will come to it with their commit. */
    uint64_t end_ns;  /* Streams are kept until then. */

    uint64_t detached_ns; /* Since when it has had no user. */
};

/* What is known of a queue's consumers on one node. The values are on the wire. */
enum consumers {
    CONSUMERS_UNKNOWN = 0,
    CONSUMERS_WORKING = 1, /* One has finished a flowfile, or has asked when there was none. */
    CONSUMERS_STALLED = 2, /* Since then, flowfiles have waited too long: see balancer/stall.c. */
};

/* How a node has opened a queue. The values are on the wire, and zero is not known. */
struct terms {
    uint64_t rule;     /* See rule_code(). */
    uint64_t abstains; /* It puts into the queue, and is never a destination. */
};

struct store_queue {
    char name[NAME_SIZE];
    struct list entry;
    uint32_t stream_number;      /* Its number on the links that this node dials, or NO_STREAM. */
    uint64_t idle_since_ns;      /* NEVER while it needs that. */
    struct store_queue **holder; /* May be NULL. Once the queue is forgotten, this leads to `no_queue`. */
    struct list shelves;
    struct shelf *queued;
    struct parcel *held_through; /* Up to here, consumers hold every queued flowfile. */
    struct tally tallies[SHELF_KIND_COUNT];
    uint32_t user_counts[SHELF_KIND_COUNT];
    struct tally prepared;
    uint64_t lost_count; /* Flowfiles, to damage, in this run. */

    bool is_open;
    struct tally capacity; /* Of its queued shelf. Zero while it is closed. */
    struct terms terms;    /* Likewise. */
    bool has_peer_news;    /* A peer's intake or terms have changed. */

    /* What consumers have recently acknowledged, and how long they had work meanwhile. */
    uint64_t drained_bytes;
    uint64_t busy_ns;
    uint64_t busy_since_ns;

    enum consumers consumers;
    bool is_starved;       /* A consumer has asked and found nothing free, and nothing has come since. */
    uint64_t unserved_ns;  /* Since when it has had flowfiles, and no consumer has finished one. */
    uint64_t slow_pace_ns; /* The longest that that has taken lately. */
    size_t delay_count;
};

/* One batch of a parcel. */
struct piece {
    struct extent extent;
    struct buffer *amendment; /* What makes it out of the batch that lies there, or NULL if that is itself. */
    struct parcel *parcel;
    uint32_t index;
    bool loading;
    bool is_ahead;           /* It was read ahead, and nobody has fetched it yet. */
    bool is_sparse;          /* Most of its batch is acknowledged, and consumers hold the rest. */
    uint64_t lsn;            /* From which it can be read back. */
    struct buffer *batch;    /* While it is in memory. */
    struct batch_view *view; /* While consumers are taking it a part at a time. */
    struct list cache_entry;
};

/* Flowfiles from that index on, up to the next run, have been given back so often in this run. */
struct return_run {
    uint32_t first;
    uint32_t return_count;
};

struct parcel {
    uint64_t number;
    struct list entry;
    struct shelf *shelf;             /* Where it lies, or will once it is committed. */
    struct transaction *transaction; /* Until then. */
    bool committed;
    bool is_sought;  /* Only during a walk along its shelf. */
    bool is_damaged; /* It is offered to nobody, and goes once nobody has it. */
    uint32_t marks;
    uint64_t sequence; /* In its stream, if it is assigned. */
    uint64_t lsn;      /* When it came to its shelf. */

    uint32_t count;
    uint32_t piece_count;
    uint32_t checked_count; /* Of a large flowfile from an earlier run: its pieces that read back well. */
    uint64_t bytes;
    uint64_t stored_bytes;  /* After compression. */
    uint64_t content_bytes; /* Of a large flowfile. */
    struct piece **pieces;

    /* Flowfiles by their index. Those that are acknowledged count as held too. */
    uint32_t seen_count; /* Those below this are possibly seen. */
    uint32_t held_count;
    uint32_t acked_count;
    uint32_t shed_count; /* Those that were acknowledged when its batch was last found sparse. */
    uint64_t acked_bytes;
    uint64_t *held;
    uint64_t *acked;
    ARRAY(struct return_run) returns;
};

/* Neighbouring flowfiles of a queued parcel, which one consumer holds. */
struct claim {
    struct parcel *parcel;
    uint32_t first;
    uint32_t count;
    uint32_t bytes; /* 0 unless a consumer has walked them. */
};

struct delay {
    uint64_t end_ns;
    struct claim claim;
};

/* Exists from the first operation that names its number until its commit or abort. */
struct transaction {
    uint64_t number;
    struct list entry;
    struct list parcels;
    ARRAY(struct claim) claims;
    struct list states;
    uint64_t stored_bytes;  /* Of its parcels. */
    uint64_t commit_number; /* Once it is prepared. It then outlasts a restart. */
    char *source;
    uint32_t marks;      /* For its parcels, from flowfiles that it does not claim. */
    bool only_transfers; /* Its parcels have their own flowfiles' marks, and inherit none from its claims. */
    bool spans_gap;      /* Its commit or abort may be among operations that were lost. */
};

/* What readers rely on in a parcel's batch. */
struct batch_shape {
    uint32_t count;
    uint64_t body_bytes;      /* 0 if it may be any. */
    struct buffer *amendment; /* May be NULL. */
};

/* See load.c. Its calls run without the lock, and so leave `piece` and `segment` alone. */
struct load {
    struct store *store;
    struct piece *piece;     /* NULL if it has gone meanwhile. */
    struct segment *segment; /* NULL while idle. */

    struct io_request request;
    int fd;
    struct batch_shape shape;
    struct buffer *batch;
    struct iovec rest;
    size_t read_bytes;    /* From the start of the batch's first block. */
    struct damage damage; /* Where the batch lies, and what is reported if it is not sound. */
    bool awaits_mirror;
};

/* See merge.c. */
struct merge {
    struct io_request request;
    ARRAY(struct merged_part {
        uint64_t parcel_number;
        struct buffer *batch;
    })
    parts;
    struct buffer *joined;
};

struct store {
    struct runtime *runtime;
    struct journal journal;
    struct encoder scratch;
    uint64_t last_number;   /* Of a shelf, parcel, transaction or commit. None is used twice. */
    uint64_t opened_number; /* Those up to here are from earlier runs. */
    bool closed;            /* The last run ended cleanly, and this one has not begun. */
    bool had_crashed;       /* The last run did not. */
    bool is_reading;        /* What changes now reaches the journal only in a checkpoint. */

    ARRAY(uint64_t) condemned; /* The numbers of damaged parcels. */
    struct salvage {
        uint64_t gap_count;   /* Those of the journal's that have been allowed for. */
        uint64_t last_number; /* While it lasts, numbers come from here. */
        uint64_t homeless_parcel, homeless_transaction; /* The last whose shelf was unknown. */
    } salvage;

    struct list queues;
    struct list transactions;
    struct list states;
    struct list grown_shelves;
    struct merge merge;
    ARRAY(struct delay) delays; /* A heap, with the soonest first. */
    struct index queue_index, shelf_index, parcel_index, transaction_index, state_index;
    uint64_t piece_count;
    uint64_t amendment_bytes;
    uint64_t state_bytes;
    uint64_t state_removal_lsn; /* When a key was last removed. */

    struct {
        uint64_t bytes;    /* Of the smallest parcel that the disk has turned out not to hold, or 0, */
        uint64_t capacity; /* and the journal's at that time. */
    } too_large;

    struct store_queue *streamed[QUEUE_COUNT_MAX]; /* By their stream number, with gaps. */
    uint32_t stream_count;
    struct store_queue no_queue; /* Closed and empty. */
    uint64_t swept_lsn;          /* When shelves were last forgotten. */
    uint64_t sweep_ns;           /* The next time is not before this. */

    struct list cached; /* Pieces, oldest first. */
    struct list sparse; /* Likewise, of those that are not among the first. */
    struct list wanted;
    size_t sparse_count;
    size_t cached_bytes;
    size_t ahead_bytes;
    struct load loads[LOAD_COUNT_MAX];
};

/* Blocks. Call store_close() even after a failure. */
enum flowring_status store_open(struct store *store, struct runtime *runtime,
                                const struct journal_config *config, struct flowring_error *error);

/* For one that opened with its journal held, once it is known that no mirror will replace it. */
void store_report_damage(struct store *store);

/* Whether opening found damage that it could not mend. */
bool store_is_damaged(const struct store *store);

/* Quickly, a batch that replay does not reach is checked only when someone wants it. */
enum store_scrutiny { SCRUTINY_QUICK, SCRUTINY_EVERY_BATCH };

/*
 * For a node that is stopped. Reading finds what opening would, and changes nothing. Repairing may follow,
 * and then only store_close(). Both block.
 */
enum flowring_status store_read(struct store *store, struct runtime *runtime,
                                const struct journal_config *config, enum store_scrutiny scrutiny,
                                struct flowring_error *error);
enum flowring_status store_repair(struct store *store, struct flowring_error *error);

/* Blocks until all is safe, and records that no consumer holds anything. Only store_close() may follow. */
void store_finish(struct store *store);
void store_close(struct store *store);
void store_step(struct store *store);

static inline bool store_is_safe(const struct store *store, uint64_t lsn) {
    return journal_is_safe(&store->journal, lsn);
}

static inline bool parcel_is_safe(const struct store *store, const struct parcel *parcel) {
    return store_is_safe(store, parcel->lsn);
}

/* Committed, in all queues. */
struct tally store_held(const struct store *store);

static inline uint64_t store_next_number(struct store *store) {
    return store->salvage.last_number != 0 ? ++store->salvage.last_number : ++store->last_number;
}

/* ---- Queues and shelves ---- */

/* Finds or creates. Also returns NULL at KNOWN_QUEUE_COUNT_MAX. */
struct store_queue *store_queue(struct store *store, const char *name);
struct shelf *store_shelf(struct store *store, struct store_queue *queue, const struct shelf_key *key);
struct shelf_key shelf_key_of(enum shelf_kind kind, const char *node, struct flowring_id tag,
                              uint32_t link_index);
bool shelf_key_equal(const struct shelf_key *a, const struct shelf_key *b);

/* Bytes a second while its consumers have work. 0 if they have yet to finish any. */
uint64_t store_drain_rate(const struct store *store, const struct store_queue *queue);

static inline struct tally store_queue_outbound(const struct store_queue *queue) {
    return tally_plus(queue->tallies[SHELF_WAITING], queue->tallies[SHELF_ASSIGNED]);
}

static inline struct tally store_queue_held(const struct store_queue *queue) {
    return tally_plus(queue->tallies[SHELF_QUEUED], store_queue_outbound(queue));
}

static inline bool store_queue_is_open(const struct store_queue *queue) {
    return queue->is_open;
}

/* Opens it for consumers, or changes its capacity. It must have a stream number. */
void store_queue_open(struct store_queue *queue, struct tally capacity);

/* Once the store forgets the queue, it points `*holder` at one that is closed and empty. */
void store_queue_close(struct store_queue **holder);

/* What more its consumers may be given. */
static inline struct tally store_queue_room(const struct store_queue *queue) {
    return queue->terms.abstains ? (struct tally){0, 0} : tally_minus(queue->capacity, queue->queued->tally);
}

/* A capacity is overshot by up to a batch, so a batch must be small beside it. */
static inline struct tally store_batch_limit(const struct store *store, const struct store_queue *queue) {
    return (struct tally){
        MIN(queue->capacity.count / 4 + 1, BATCH_COUNT_MAX),
        MIN(MIN(queue->capacity.bytes / 4, store->journal.config.segment_bytes / 8), BATCH_TARGET_BYTES)};
}

/* Every shelf of every queue. A `break` only goes on to the next queue. */
#define EACH_SHELF(shelf_name, store)                                           \
    LIST_EACH (shelf_name##_queue, &(store)->queues, struct store_queue, entry) \
        LIST_EACH (shelf_name, &shelf_name##_queue->shelves, struct shelf, entry)

void shelf_attach(struct shelf *shelf, void *user);
void shelf_detach(struct store *store, struct shelf *shelf);

static inline struct parcel *shelf_first(const struct shelf *shelf) {
    return LIST_FIRST(&shelf->parcels, struct parcel, entry);
}

static inline struct parcel *parcel_next(const struct parcel *parcel) {
    return LIST_NEXT(&parcel->shelf->parcels, parcel, struct parcel, entry);
}

/* NULL if it has gone. */
static inline struct parcel *find_parcel(const struct store *store, uint64_t number) {
    return index_find(&store->parcel_index, &number, by_number);
}

/* Whether a consumer has that flowfile, or has acknowledged it. */
static inline bool parcel_is_held_at(const struct parcel *parcel, uint32_t index) {
    return parcel->held_count > 0 && bits_find(parcel->held, index, index + 1, true) == index;
}

static inline bool parcel_has_acked(const struct parcel *parcel, uint32_t index) {
    return parcel->acked_count > 0 && bits_find(parcel->acked, index, index + 1, true) == index;
}

/* Away from its consumers, which of its flowfiles they saw is kept only as a mark on them all. */
static inline uint32_t parcel_marks_to_carry(const struct parcel *parcel) {
    return parcel->marks | (parcel->seen_count > 0 ? FLOWRING_POSSIBLY_SEEN : 0);
}

/* Moves a parcel that nobody holds to the end of a shelf, adding marks. An assigned shelf numbers it. */
void store_place(struct store *store, struct parcel *parcel, struct shelf *shelf, uint32_t marks);

void store_mark(struct store *store, struct shelf *shelf, uint32_t marks);

/* Marks at least so many of its first flowfiles, and returns how many. */
uint64_t store_mark_oldest(struct store *store, struct shelf *shelf, uint64_t count, uint32_t marks);

/* For a store that may have gone back in time: marks every committed flowfile as a possible duplicate, and
 * suspects all that is in doubt with its senders. */
void store_doubt_flowfiles(struct store *store);
void store_doubt_sequences(struct store *store);

/* Sets a received shelf's `suspect_last`. SUSPECT_ALL stands until the sender has said what it holds. */
#define SUSPECT_ALL UINT64_MAX
void store_suspect(struct store *store, struct shelf *shelf, uint64_t sequence);

/* Has a stream that has carried nothing go on after that number. */
void store_skip(struct store *store, struct shelf *shelf, uint64_t sequence);

/* Drops what the peer has acknowledged. */
void store_settle(struct store *store, struct shelf *shelf, uint64_t sequence);

/* After the peer stated an impossible sequence: gives every parcel a number that neither end has used. */
void store_renumber(struct store *store, struct shelf *shelf, uint64_t stated);

/* ---- Forgetting. Any pointer to a queue or a shelf that nothing above keeps may end with these. ---- */

/* Like store_queue(), and with a stream number, which may come from an idle queue. NULL if there is none. */
struct store_queue *store_queue_to_open(struct store *store, const char *name);
bool store_give_stream(struct store *store, struct store_queue *queue);

/* Forgets what is over, and queues that have been idle for so long. Returns whether to call again soon. */
bool store_forget(struct store *store, uint64_t timeout_ns);

/* The highest number that any forgotten stream had reached. */
uint64_t store_stream_floor(const struct store *store);

/* That node now has this store, so the streams of its others end. */
void store_note_peer(struct store *store, const char *node, struct flowring_id store_id);

static inline void shelf_end_by(struct shelf *shelf, uint64_t end_ns) {
    shelf->end_ns = MIN(shelf->end_ns, end_ns);
}

/* ---- Transactions, named by a number from store_next_number() ---- */

/* Once the node has failed, the first returns NULL, which the second accepts. */
struct parcel *store_add_parcel(struct store *store, uint64_t transaction, struct shelf *shelf,
                                uint32_t marks, struct buffer *batch);
bool store_add_piece(struct store *store, struct parcel *parcel, struct buffer *batch);
void store_add_claim(struct store *store, uint64_t transaction, struct claim claim);

/* For all of its parcels, once it is published. */
void store_add_marks(struct store *store, uint64_t transaction, uint32_t marks);
void store_note_only_transfers(struct store *store, uint64_t transaction);

/* An amendment saves less than it costs for a smaller batch. */
#define AMENDED_BYTES_MIN (4 * KIB)

/* Like store_add_parcel(), for a batch that `step` makes of the first one of `origin`. */
struct parcel *store_add_amended_parcel(struct store *store, uint64_t transaction, struct shelf *shelf,
                                        uint32_t marks, struct buffer *batch, const struct parcel *origin,
                                        struct flowring_slice step);

/* A parcel with the very batches of another, which are not written again. */
void store_add_twin(struct store *store, uint64_t transaction, struct shelf *shelf, uint32_t marks,
                    const struct parcel *origin);

/* Likewise gives a parcel all of the other's batches that lie beyond its own. */
void store_share_pieces(struct store *store, struct parcel *parcel, const struct parcel *origin);

/* A NULL `data` removes the key. */
void store_add_state(struct store *store, uint64_t transaction, const char *key, struct flowring_slice value,
                     bool is_stale);

/* Returns its commit number, which is higher than any before. */
uint64_t store_prepare(struct store *store, uint64_t transaction, const char *source);

/* What is made of a possible duplicate is one too. Being seen is not handed on, as the commit is atomic. */
#define INHERITED_MARKS ((uint32_t)FLOWRING_POSSIBLE_DUPLICATE)

/* For what sessions did, which the counters count. Its parcels get `marks`, and inherit from its claims. */
void store_publish(struct store *store, uint64_t transaction, uint32_t marks);
void store_commit(struct store *store, uint64_t transaction);

/* Commits, and moves a received shelf's sequence as one with it. */
void store_commit_received(struct store *store, uint64_t transaction, struct shelf *shelf, uint64_t sequence);

/* Gives its claims back, possibly seen. */
void store_abort(struct store *store, uint64_t transaction);

/* ---- Consuming ---- */

/* The signs of life: a consumer wants flowfiles, or has finished some. */
void store_note_asking(struct store *store, struct store_queue *queue);
void store_note_work(struct store *store, struct store_queue *queue);

/* Whether the next flowfile that a consumer would get has yet to be safe. */
bool store_next_is_unsafe(const struct store *store, struct store_queue *queue);

/* Whether store_claim() would succeed. If only a load is missing, starts it. */
bool store_can_claim(struct store *store, struct store_queue *queue);

/*
 * Holds the oldest free flowfiles that lie side by side and have one return count. Their batch is in memory.
 */
bool store_claim(struct store *store, struct store_queue *queue, size_t count_max, struct claim *claim);
void store_give_back(struct store *store, struct claim claim, bool seen);
uint32_t claim_return_count(struct claim claim);

/* Gives them back as seen, but holds them for so long first. */
void store_delay(struct store *store, struct claim claim, uint64_t delay_ns);
void store_end_delays(struct store *store, struct store_queue *queue);

/* Claims all of a parcel's flowfiles that nobody holds, for a transaction. */
void store_claim_unheld(struct store *store, uint64_t transaction, struct parcel *parcel);

/* ---- Batches in memory ---- */

/* Borrows the batch until the lock is let go. If it is not in memory, returns NULL and loads it,
 * unless its parcel is damaged. */
struct buffer *store_fetch(struct store *store, struct piece *piece);

/*
 * In memory mode, a parcel whose batch should give way to one with only what is not acknowledged, or NULL.
 * The second call borrows that batch, and does nothing if the parcel has gone.
 */
struct parcel *store_next_to_thin(struct store *store);
void store_thin(struct store *store, uint64_t parcel_number, struct buffer *batch);

/* For a store that is only being read. Blocks. FLOWRING_DAMAGED, with no message, if the batch is not sound.
 */
enum flowring_status store_read_piece(struct store *store, const struct piece *piece, struct buffer **batch,
                                      struct flowring_error *error);

/* Fetches what follows a piece on its shelf, so that a reader of a backlog does not wait for each. */
void store_read_ahead(struct store *store, const struct piece *piece);

/* A batch that is damaged here, and is wanted from a mirror. NULL if there is none. */
const struct damage *store_damage_to_mend(const struct store *store);

/* `bytes` are what the mirror has there, or NULL. */
void store_mend(struct store *store, struct journal_location location, struct buffer *bytes);

/* ---- State ---- */

/* The first character of a key says whose it is. */
enum state_space {
    STATE_LOCAL = 'l',
    STATE_ABSTAINERS = 'a', /* The peers that have said that they do not consume a queue. */
    STATE_CLUSTER = 'c',
    STATE_RECEIPT = 'r',
    STATE_STREAMS = 's',
    STATE_LEDGER = 'm',   /* The latest ledger of a source that this store has seen. */
    STATE_PROGRESS = 'p', /* The store's place in its cluster. */
    STATE_TIMES = 't',    /* When it gave out which numbers. */
};

struct state_key {
    char text[1 + NAME_SIZE];
};

static inline struct state_key state_key_of(enum state_space space, const char *name) {
    struct state_key key = {{(char)space}};
    name_copy(key.text + 1, name);
    return key;
}

/* Borrows the value until the lock is let go. `data` is NULL if there is none. */
struct flowring_slice store_state(const struct store *store, const char *key);

/* When the key got that value. */
uint64_t store_state_lsn(const struct store *store, const char *key);

/* Whether a later value may have been among operations that were lost. */
bool store_state_is_stale(const struct store *store, const char *key);

/* Sets one key, in a transaction of its own. */
void store_set_state(struct store *store, const char *key, struct flowring_slice value);

/* Makes every key of the host's state stale. */
void store_doubt_state(struct store *store);

/* While this is set, local keys that are absent count as stale. */
#define FORGOTTEN_KEY state_key_of(STATE_PROGRESS, "forgotten").text

/* Walks the keys of one space, in the order of their last change. Start from the space's letter alone. */
bool store_state_next(const struct store *store, struct state_key *key);
