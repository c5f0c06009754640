/*
 * The journal: an ordered log of batches and of its owner's operations, which it does not interpret.
 *
 *     segment 7       segment 8             segment 9 (current)   segment 10 (spare)
 *     [ batches ]     [ checkpoint | ... ]  [ ... | unwritten >   [ allocated, empty ]
 *                       ^ recovery replays from here
 *
 * Appending only queues a record. All that is queued is then written and synced as one group, and the copying
 * and the calls on files are done without the owner's lock. A segment goes once a later checkpoint is safe
 * and none of its batches is wanted.
 */
#pragma once

#include "transport/base/array.h"
#include "transport/base/gather.h"
#include "transport/base/rope.h"
#include "transport/base/runtime.h"
#include "transport/io/io.h"
#include "transport/journal/chunk.h"
#include "transport/journal/damage.h"

#define IDENTITY_NAME "store"

/* Of a data directory. Release 0.1.0 reads only the first, so a directory keeps that for as long as it can.
 */
enum {
    FORMAT_PLAIN = 1,
    FORMAT_MIRRORED = 2, /* It has had a mirror, which it must wait for, and may have amended batches. */
    FORMAT_AMENDED = 3,  /* It has had no mirror, and may have amended batches. */
    FORMAT_MAX = FORMAT_AMENDED,
};

enum { JOURNAL_VECTOR_COUNT = 256 };

struct segment {
    struct list entry;
    uint64_t number;
    int fd;               /* Open only while it may be written. */
    bool is_inherited;    /* From an earlier run. */
    struct list unstaged; /* Its newest records. */
    uint64_t end;         /* Offsets: synced <= written <= end. */
    uint64_t written;
    uint64_t synced;
    uint64_t used;          /* The file's blocks up to here have been written before, so they sync faster. */
    uint64_t file_bytes;    /* 0 if it is inherited, or a spare that has given up its room. */
    uint64_t widened_bytes; /* For a spare: the largest oversized batch that it has room for. */

    struct list extents; /* Its batches that are still wanted. */
    uint64_t live_bytes;
    unsigned reader_count;
    uint64_t vacated_lsn; /* When its last extent went. A crash before that is safe would need it. */
};

/* An ARRAY(uint64_t). */
struct segment_numbers {
    uint64_t *items;
    size_t count;
    size_t capacity;
};

struct journal_location {
    uint64_t segment_number;
    uint64_t offset;
};

static inline bool location_is_before(struct journal_location a, struct journal_location b) {
    return a.segment_number != b.segment_number ? a.segment_number < b.segment_number : a.offset < b.offset;
}

/* A batch that is still wanted, and so keeps its segment. In memory mode, `segment` is NULL. */
struct extent {
    struct list entry;
    struct segment *segment;
    uint64_t segment_number;
    uint32_t offset;
    uint32_t size;
    uint32_t weight; /* What it would take if it were copied forward, which is less for part of a batch. */
};

struct journal_owner {
    void *context;
    /* Encodes operations that rebuild all of the owner's state. */
    void (*checkpoint)(void *context, struct rope *operations);
    /*
     * Returns false for operations that make no sense. If `gap_count` has grown, some before them are lost.
     */
    bool (*replay)(void *context, struct flowring_slice operations);
};

struct journal_config {
    const char *directory;
    const char *node_id; /* NULL for whichever the directory belongs to. */
    enum durability durability;
    uint64_t segment_bytes;
    enum { HOLD_NEVER, HOLD_IF_MIRRORED, HOLD_ALWAYS } hold; /* Whether it starts with its gate held. */
    bool must_exist;
};

/* What mirrors allow. Zeroed, it allows nothing. */
struct gate {
    bool is_held;          /* Nothing is written, since a mirror may be ahead. */
    bool is_open;          /* What was replayed counts as safe. */
    uint64_t limit;        /* The LSN that every mirror has, or NEVER. */
    uint64_t lease_end_ns; /* From then on, the store may have been taken over. */
    bool taps;
    bool is_backed_up; /* Too much has been tapped and not yet stored. */
    bool is_tight;     /* The disk of a mirror is. */
    bool can_mend;     /* A mirror has every batch. */
};

#define GATE_WIDE_OPEN ((struct gate){.is_open = true, .limit = NEVER, .lease_end_ns = NEVER})

/* An offset in the segment being written, and the LSN that is durable once it is reached. */
struct journal_mark {
    uint64_t offset;
    uint64_t lsn;
};

/* One write, of the segment's bytes up to `end`. */
struct stage {
    uint8_t *blocks; /* In sync mode, the file's from `start` to `padded_end`. */
    size_t capacity;
    uint64_t start, end, padded_end;
    struct journal_mark mark; /* The last record that it completes. */
};

/* See stage.c. While its request is pending, all of it is the call's. */
struct stager {
    struct io_request request;
    uint64_t segment_number;
    int cached_fd; /* The segment's, until it has been told to bypass the page cache. */
    uint64_t used; /* The segment's, once the write in flight is done. */
    struct list taken;
    struct journal_mark taken_mark;
    struct gather sealed;
    struct stage next;
    bool taps;
    struct encoder small_bytes; /* Tapped, and not yet in a chunk. */
    struct chunks tapped;
    bool has_just_finished;
};

/* See write.c. */
struct journal_writer {
    struct segment *segment; /* The oldest that is not finished. */
    struct io_request request;
    struct iovec vectors[JOURNAL_VECTOR_COUNT];
    struct stage stage; /* That is being written, or was last. */
    uint64_t due_ns;    /* When to write although nobody waits, or 0. */
    bool is_refused;    /* For lack of space. */
    uint64_t retry_ns;

    uint64_t synced_ns; /* When the last sync completed. */
    uint64_t vouched;   /* The LSN of the last record that only says what is synced. */

    struct io_request directory_sync;
    uint64_t named_goal, named; /* Segment numbers whose directory entries are being synced, and are. */
};

/* See segment_files.c. */
struct file_change {
    enum {
        FILES_MEASURE,
        FILES_MAKE_SPARE,
        FILES_WIDEN_SPARE,
        FILES_EMPTY_SPARE,
        FILES_REMOVE,
        FILES_CLOSE
    } kind;
    struct segment *segment;     /* The spare. */
    struct segment *old_segment; /* A free one, whose file is reused or removed. NULL if that stays. */
    bool starts_empty;
    uint64_t file_bytes;
    uint64_t batch_bytes;  /* What widening is for, */
    uint64_t spared_bytes; /* and what it must leave free. */
    int fd;                /* To close. */
    int64_t free_bytes;    /* Afterwards. */
};

/* See space.c. */
struct journal_space {
    struct io_request request;
    struct file_change change;

    uint64_t free_bytes;
    uint64_t headroom_count; /* Segments that could be had beyond the spare. */
    uint64_t capacity;       /* The most that the journal could hold, beside what else is on the disk, */
    uint64_t capacity_max;   /* and the highest that this has been. */
    uint64_t measured_ns;
    bool must_measure;
    bool untidy; /* Some segment may have become free. */

    uint64_t moved_ns; /* When `live_bytes` last differed from this. */
    uint64_t moved_live_bytes;
    uint64_t tight_ns; /* When it last was. */
    bool reported_full;

    size_t wanted_batch_bytes; /* Of an oversized one that waits for room. */
    bool spare_refused;
    bool widening_refused;
    uint64_t retry_ns;    /* For those two. */
    bool copies_on_write; /* As far as it can tell: a write was refused although its room was allocated. */
    uint64_t emptying_retry_ns;
};

/* See recover.c. */
struct journal_recovery {
    struct encoder replayed;     /* The bytes of the current segment, from reading until resuming. */
    ARRAY(struct damage) damage; /* What was found before it resumed. */
    uint64_t gap_count;          /* How much of that took operations with it. */
    bool is_mirror;              /* Its records say what was synced on another disk. */
    uint64_t damaged_number;     /* The newest segment in which any was found since. */
};

/* See custody.c. */
struct custody {
    int lock;
    char directory[PATH_MAX]; /* Absolute, since the host may change its working directory. */
    char segment[PATH_MAX + sizeof(struct file_name)]; /* The one being written. */
    struct io_request patrol;                          /* The same check, for an idle journal. */
    uint64_t patrol_ns;
    bool is_in_doubt;
    uint64_t verdict_ns;
};

/* See watermark.c. */
struct watermark_file {
    uint64_t segment_number; /* 0 if nothing is known. */
    uint64_t offset;         /* Of the end of a record. */
    uint64_t least_bytes;    /* The file of that segment, and of any later one, is at least so long. */
    uint64_t checksum;
};
static_assert(sizeof(struct watermark_file) == 32, "the file is part of the format");

struct watermark {
    struct watermark_file level;
    struct watermark_file written;
    bool is_missing; /* The directory had no such file when it was read. */
    struct io_request write;
    struct iovec vector;
    uint64_t due_ns;
};

/* See identity.c. */
struct format_change {
    struct io_request request;
    uint64_t wanted; /* 0 once it is stored. */
    uint64_t storing;
    uint64_t retry_ns; /* After a failure, or 0. */
};

struct journal {
    struct runtime *runtime;
    struct journal_config config;
    struct journal_owner owner;
    int directory;
    struct flowring_id directory_id; /* In the identity file, and in every checksum. */
    struct flowring_id store_id;     /* What others know it by. After a gap it is a new store to them. */
    char node_id[NAME_SIZE];
    uint64_t format;
    struct format_change format_change;

    /* A log sequence number (LSN) counts appends. Whatever depends on one waits until `safe` reaches it. */
    uint64_t appended;
    uint64_t awaited; /* Up to here, writing cannot wait. */
    uint64_t durable; /* On this disk. */
    uint64_t safe;    /* And through the gate. */
    struct gate gate;
    struct chunks tapped; /* For the mirrors, while the gate taps. */
    bool appends_unawaited;
    uint64_t unwritten_bytes;
    struct buffer *open_batch; /* The record that is still growing. */
    struct rope open_operations;

    struct list segments; /* Oldest first, ending with `current`. */
    struct segment *current;
    struct segment *spare;
    struct segment *second_spare;
    struct segment *adopter; /* Of the last extent. The next is usually near. */
    uint64_t segment_count;
    uint64_t live_bytes;

    struct {
        uint64_t segment_number; /* The newest that starts with one, */
        uint64_t lsn;            /* and what covers it. */
        uint64_t safe_number;    /* The segment of the last that was safe before it. */
        uint64_t bytes;          /* The owner's estimate of the next. */
    } checkpoint;

    struct stager stager;
    struct journal_writer writer;
    struct journal_space space;
    struct journal_recovery recovery;
    struct custody custody;
    struct watermark watermark;
};

/*
 * Reading locks the directory and replays it into the owner, and changes nothing. Resuming sets damage
 * aside, and may take a checkpoint. Both block. Call journal_close() even after a failure.
 */
enum flowring_status journal_read(struct journal *journal, struct runtime *runtime,
                                  const struct journal_config *config, const struct journal_owner *owner,
                                  struct flowring_error *error);
enum flowring_status journal_resume(struct journal *journal, struct flowring_error *error);

/* Refuses the content of an identity file if it is of a newer format. */
enum flowring_status journal_check_format(struct flowring_slice bytes, const char *directory,
                                          struct flowring_error *error);

/* For the result of locking a data directory. */
enum flowring_status journal_explain_lock(int result, const char *directory, struct flowring_error *error);

/* Waits for requests in flight, and drops what is not written. The owner's extents must be released. */
void journal_close(struct journal *journal);

/*
 * An append may take a checkpoint first, so the owner appends before it changes its state. Each is
 * atomic, and they survive a crash in order. An operation that follows a batch is atomic with it. Its
 * bytes go on in `rest`, unless that is NULL.
 */
void journal_append(struct journal *journal, struct flowring_slice operation, struct buffer *rest);
struct journal_location journal_append_batch(struct journal *journal, struct buffer *batch);

/* Every append is taken to be awaited, except between these two. Those become durable a little later. */
static inline void journal_begin_unawaited(struct journal *journal) {
    journal->appends_unawaited = true;
}

static inline void journal_end_unawaited(struct journal *journal) {
    journal->appends_unawaited = false;
}

/* Says that someone awaits that position after all. */
static inline void journal_hasten(struct journal *journal, uint64_t lsn) {
    journal->awaited = MAX(journal->awaited, MIN(lsn, journal->appended));
}

/* Starts a new segment with a checkpoint. Only if journal_can_roll(). */
void journal_checkpoint(struct journal *journal);

void journal_step(struct journal *journal);

/* Blocks until all that was appended is durable. */
enum flowring_status journal_flush(struct journal *journal, struct flowring_error *error);

/* Likewise, and in any mode syncs it, so that the next append can tell damage to it from a torn tail. */
enum flowring_status journal_sync(struct journal *journal, struct flowring_error *error);

static inline bool journal_is_safe(const struct journal *journal, uint64_t lsn) {
    return journal->gate.is_open && journal->safe >= lsn;
}

/* What was safe stays so. */
static inline void journal_set_gate(struct journal *journal, struct gate gate) {
    gate.is_open |= journal->gate.is_open;
    journal->gate = gate;
    journal->safe = MAX(journal->safe, MIN(journal->durable, gate.limit));
}

/* Whether it writes nothing more for the sake of a mirror. */
static inline bool journal_awaits_mirror(const struct journal *journal) {
    return journal->gate.is_held || journal->gate.is_backed_up;
}

/* Where the bytes that are tapped next will begin. The stager's request must not be pending. */
static inline struct journal_location journal_tap_start(const struct journal *journal) {
    return (struct journal_location){journal->stager.segment_number, journal->stager.taken_mark.offset};
}

/* Whether no start, here or on a mirror, could need that segment. */
bool journal_is_done_with(const struct journal *journal, const struct segment *segment);

/* The oldest segment from that number on, or NULL. */
const struct segment *journal_segment_from(const struct journal *journal, uint64_t number);

/* Has the directory take on that format soon, unless the one that it has allows the same. */
void journal_want_format(struct journal *journal, uint64_t format);

/* Whether it is about to. After a failure it goes on trying, but nobody should wait for that. */
static inline bool journal_awaits_format(const struct journal *journal) {
    return journal->format_change.wanted != 0 && journal->format_change.retry_ns == 0;
}

static inline bool journal_is_in_memory(const struct journal *journal) {
    return journal->config.durability == DURABILITY_MEMORY;
}

static inline bool journal_is_synced(const struct journal *journal) {
    return journal->config.durability == DURABILITY_SYNC;
}

static inline bool journal_can_roll(const struct journal *journal) {
    return journal_is_in_memory(journal) || (journal->spare != NULL && !journal->writer.is_refused);
}

/* Whether a spare is on its way. Until it has come, there is no telling whether this segment is the last. */
bool journal_awaits_spare(const struct journal *journal);

/* Whether the disk has refused what it takes to go on to another segment. */
static inline bool journal_is_at_its_end(const struct journal *journal) {
    return (journal->spare == NULL && journal->space.spare_refused) || journal->writer.is_refused;
}

/*
 * Whether fewer segments could be had. A nearly empty journal lacks none, since waiting would free nothing.
 */
static inline bool journal_lacks(const struct journal *journal, uint64_t headroom_count) {
    return !journal_is_in_memory(journal) &&
           (journal_is_at_its_end(journal) || journal->space.widening_refused ||
            (journal->space.headroom_count < headroom_count &&
             journal->live_bytes >= journal->config.segment_bytes / 2));
}

static inline bool journal_is_tight(const struct journal *journal) {
    return journal_lacks(journal, 3);
}

static inline bool journal_is_full(const struct journal *journal) {
    return journal_lacks(journal, 1);
}

/* Has the disk measured again soon, since nothing tells us when another program frees space. */
void journal_watch_room(struct journal *journal);

/* A spare has room for any batch up to half a segment. Larger ones occur only where segments are small. */
static inline bool journal_is_oversized(const struct journal *journal, size_t bytes) {
    return !journal_is_in_memory(journal) && bytes > journal->config.segment_bytes / 2;
}

/* Whether the room for an oversized batch is allocated. If not, asks for it, unless the disk is full. */
bool journal_widen(struct journal *journal, size_t bytes);

/* Less than this is staged so quickly that it can wait until the disk is ready for it. */
#define SMALL_WRITE_BYTES (256 * KIB)

/*
 * Whether someone waits for a write. A small one would only queue at a busy mirror, so it may as well grow.
 */
static inline bool journal_is_pressed(const struct journal *journal) {
    const struct journal_writer *writer = &journal->writer;
    return journal->awaited > journal->durable &&
           !(journal->gate.taps && journal->gate.limit < journal->durable &&
             writer->segment == journal->current &&
             writer->segment->end - writer->stage.end < SMALL_WRITE_BYTES);
}

/* Whether there is something to write, and no completion on its way that would start the write. */
static inline bool journal_wants_step(const struct journal *journal) {
    const struct journal_writer *writer = &journal->writer;
    return journal->durable < journal->appended && (journal_is_pressed(journal) || writer->due_ns == 0) &&
           !writer->request.pending && !journal->stager.request.pending && !writer->is_refused &&
           !journal_awaits_mirror(journal) &&
           !(writer->directory_sync.pending && writer->segment->number > writer->named);
}

/* Keeps the batch at `location` until it is released. If that segment is gone, the extent has none. */
void journal_adopt(struct journal *journal, struct extent *extent, struct journal_location location,
                   uint32_t size, uint32_t weight);
void journal_release(struct journal *journal, struct extent *extent);

/* For reading a batch back. The segment stays from the first until the second. */
void journal_begin_read(struct segment *segment);
void journal_end_read(struct journal *journal, struct segment *segment);

/* Returns a descriptor for reads of whole blocks. It blocks, and needs no lock. */
int journal_open_segment(const struct journal *journal, uint64_t number);

/* A segment that a few batches keep from being freed, if copying them forward is now worth while. */
struct segment *journal_find_sparse(const struct journal *journal);

/* ---- Damage ---- */

/* The result lasts until the next is noted. NULL is for lack of memory. */
struct damage *journal_note_damage(struct journal *journal, const struct damage *damage);

/* Blocks. The bytes are not checked, and are fewer if the file is short. */
enum flowring_status journal_read_batch(struct journal *journal, const struct extent *extent,
                                        struct encoder *bytes, struct flowring_error *error);

/* For one found damaged while the node runs: a checkpoint follows, so that no later start replays it. */
void journal_forsake(struct journal *journal, const struct segment *segment);
