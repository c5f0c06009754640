/*
 * A copy of a journal, in a directory that can be opened as a store. Nearly everything here blocks, so a
 * running node calls it without its lock, one call at a time. Results are 0 or a negated errno.
 */
#pragma once

#include "transport/journal/journal.h"

/* The values are on the wire. */
enum mirror_condition {
    MIRROR_ABSENT = 0,  /* Or partial. */
    MIRROR_SUSPECT = 1, /* Better than nothing, but it may have holes. */
    MIRROR_SOUND = 2,
};

/* What a survey finds. */
struct mirror_state {
    enum mirror_condition condition;
    struct flowring_id directory_id;
    struct journal_location end; /* Of its last whole record. */
    uint64_t digest;             /* Of that segment, up to there. */
};

/* A segment that is being written, from its start to its end. */
struct mirror_file {
    int fd;
    uint64_t number;
    uint64_t end;
    bool is_recycled; /* Its blocks have been written before, so they sync faster. */
    uint64_t used;
    uint8_t last_block[IO_BLOCK_BYTES];
};

struct mirror {
    struct io *io;
    char path[PATH_MAX];
    char node_id[NAME_SIZE];
    bool is_synced;
    uint64_t reserved_bytes; /* It leaves so much of the disk to others, */
    uint64_t tight_bytes;    /* and is tight with less than this free. */

    int directory; /* Negative while it is closed. */
    struct flowring_id directory_id;
    uint64_t segment_bytes;
    struct segment_numbers numbers; /* As of the survey. */
    struct mirror_file head, background;
    unsigned spare_count;

    struct mirror_file *staged_file; /* Whose bytes lie in `blocks`, from the block of `staged_start` on. */
    uint64_t staged_start;
    uint8_t *blocks;
    struct iovec unwritten; /* These two are of the latest write. */
    char written_path[PATH_MAX + sizeof(struct file_name)];

    struct journal_location marked; /* The end of a record, as a mark has shown. */
    int watermark_fd;
    uint64_t watermark_ns;

    bool is_whole;
    bool is_tight;
    uint64_t lsn; /* Of the last mark that is stored. */
};

/* The mirror of that node, at `name` under the directory of `own`. Returns false if the path is too long. */
bool mirror_init(struct mirror *mirror, const struct journal *own, const char *name, const char *node_id);

/* Whether its directory has a mirror, or a part of one. */
bool mirror_exists(const struct mirror *mirror);

/* Locks it, finds its end, and erases whatever lies beyond. */
int mirror_survey(struct mirror *mirror, struct mirror_state *state);

/* Carries out the chunks, and empties the list. After a failure, only closing is left. */
int mirror_store(struct mirror *mirror, struct chunks *chunks);

/*
 * Most groups only add a little to the head, and waking a thread for each would cost as much as the write. If
 * the first says so, the second does in place of mirror_store(). Neither blocks, and the caller writes.
 */
bool mirror_can_stage(const struct mirror *mirror, const struct chunks *chunks, uint64_t now_ns);
int mirror_stage(struct mirror *mirror, struct chunks *chunks, struct io_request *write);

void mirror_close(struct mirror *mirror);

/* Removes its directory, and closes it. */
int mirror_erase(struct mirror *mirror);

/* ---- From a journal's own directory, or a mirror's ---- */

/* Gives as many of those bytes as the file has, or NULL if it has none. */
int segment_read(struct io *io, int directory, struct journal_location start, uint64_t end,
                 struct buffer_pool *pool, struct buffer **bytes);

/* As in a mirror's state. */
int segment_digest(struct io *io, int directory, struct journal_location end, uint64_t *digest);

/* ---- Into a data directory whose store is closed ---- */

#define DOUBT_NAME "doubt"
#define INCOMING_NAME "incoming"
#define SET_ASIDE_NAME "set-aside"

/* Moves its journal to SET_ASIDE_NAME, in place of the last that was there. */
int journal_set_aside(struct io *io, const char *data_dir);

/* Removes a journal that has never held anything. */
int journal_remove(struct io *io, const char *data_dir);

/* Moves what lies in INCOMING_NAME into place, over any file of the same name. */
int journal_take_incoming(struct io *io, const char *data_dir);

/* Leaves a new random token in DOUBT_NAME, to say that whichever journal lies there next may be old. */
int journal_raise_doubt(struct io *io, const char *data_dir);

/* The token stays empty if the directory of that open journal has none. */
int journal_read_doubt(const struct journal *journal, struct encoder *token);
