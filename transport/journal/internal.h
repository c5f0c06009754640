/* What the files of the journal share. */
#pragma once

#include "transport/journal/journal.h"
#include "transport/journal/record.h"

#define SEGMENT_PREFIX "segment-"
/* The name sorts last, so a copy takes this file after the segments, and it shows what they missed. */
#define WATERMARK_NAME "watermark"
#define WATERMARK_INTERVAL_NS (20 * MILLISECOND_NS)
/* Empty files, of which a mirror has one. */
#define WHOLE_MIRROR_NAME "mirror"
#define PARTIAL_MIRROR_NAME "partial"
/* The first write to a block must sync the file's map too. So one write does that for many that follow. */
#define ZEROED_AHEAD_BYTES (256 * KIB)
#define WRITE_BYTES_MAX (4 * MIB)
#define SPACE_RETRY_NS (200 * MILLISECOND_NS)

/* files.c. These block, and return 0 or a negated errno. Reading stops at the end of the file, and writing
 * syncs. */
int file_read_part(struct io *io, int directory, const char *name, uint64_t offset, uint64_t size_max,
                   struct encoder *bytes);
int file_write_part(struct io *io, int directory, const char *name, bool create, uint64_t offset,
                    struct flowring_slice bytes);
/* `numbers` gets those of the directory's segments, in order. */
int file_list_segments(struct io *io, int directory, struct segment_numbers *numbers);
bool file_exists(struct io *io, int directory, const char *name);
enum flowring_status file_refused(const struct journal *journal, int result, const char *name,
                                  struct flowring_error *error);

/* identity.c. The size of a missing file is 0. */
enum flowring_status identity_load(struct journal *journal, bool *is_intact, uint64_t *size,
                                   struct flowring_error *error);
enum flowring_status identity_adopt(struct journal *journal, struct flowring_id directory_id,
                                    const char *node_id, struct flowring_error *error);
enum flowring_status identity_create(struct journal *journal, struct flowring_error *error);
void identity_step(struct journal *journal);

struct identity {
    uint64_t format;
    struct flowring_id directory_id;
    char node_id[NAME_SIZE];
};

/* These two need no journal. Reading answers -EBADMSG unless the file is intact. */
int identity_read(struct io *io, int directory, struct identity *identity);
int identity_write(struct io *io, int directory, const struct identity *identity);
struct identity identity_of(const struct journal *journal);

/* custody.c. Taking it changes nothing, and confirming it makes the file to lock. */
void custody_init(struct custody *custody);
enum flowring_status custody_take(struct journal *journal, struct flowring_error *error);
enum flowring_status custody_confirm(struct journal *journal, struct flowring_error *error);
/* Returns the path for writes to that segment. No patrol may be pending. */
const char *custody_watch(struct journal *journal, const struct segment *segment);
void custody_patrol(struct journal *journal);
/* Returns whether that result means that the files have lost their place. If so, judging stops the node. */
bool custody_doubt(struct journal *journal, int result);
void custody_judge(struct journal *journal);
void custody_check(struct journal *journal); /* Blocks, and judges at once if need be. */

/* watermark.c */
uint64_t watermark_checksum(struct flowring_id directory_id, const struct watermark_file *file);
/* `level` is zero unless the file is intact. */
int watermark_read(struct io *io, int directory, struct flowring_id directory_id,
                   struct watermark_file *level);
void watermark_init(struct watermark *watermark);
enum flowring_status watermark_load(struct journal *journal, struct flowring_error *error);
/* A record of that segment ends at the offset, and is durable. */
void watermark_raise(struct journal *journal, const struct segment *segment, uint64_t offset);
enum flowring_status watermark_sync(struct journal *journal, struct flowring_error *error);
void watermark_step(struct journal *journal);
void watermark_fini(struct journal *journal);

/* segment.c */
struct file_name segment_name(uint64_t number);
struct segment *segment_create(struct journal *journal, uint64_t number);
void segment_destroy(struct journal *journal, struct segment *segment); /* NULL is allowed. */

static inline bool segment_is_vacant(const struct segment *segment) {
    return list_is_empty(&segment->extents) && segment->reader_count == 0;
}

/* The segment of the newest safe checkpoint. No start will replay those before it, here or on a mirror. */
static inline uint64_t journal_replay_start(const struct journal *journal) {
    return journal_is_safe(journal, journal->checkpoint.lsn) ? journal->checkpoint.segment_number
                                                             : journal->checkpoint.safe_number;
}

static inline void journal_set_durable(struct journal *journal, uint64_t lsn) {
    journal->durable = lsn;
    journal_set_gate(journal, journal->gate);
}

/* NULL only in a new directory. */
static inline const struct segment *journal_newest_segment(const struct journal *journal) {
    if (journal->second_spare != NULL)
        return journal->second_spare;
    return journal->spare != NULL ? journal->spare : journal->current;
}

/* segment_files.c: the call of the space's request. */
int segment_files_change(struct io_request *request);

/* space.c */
bool space_make_spare(struct journal *journal); /* Blocks. */
void space_note_roll(struct journal *journal);
void space_step(struct journal *journal);

/* append.c */
struct pending_record {
    struct list entry;
    struct buffer *batch; /* May be NULL. */
    struct rope operations;
    uint32_t synced;
    bool has_spare;
    struct journal_mark mark; /* At its end. */
};

void pending_records_destroy(struct list *records);
void append_close_record(struct journal *journal);
void append_empty_record(struct journal *journal);
void append_roll(struct journal *journal, bool with_checkpoint);

/* stage.c. All but the first two need its request not to be pending. */
void stage_init(struct journal *journal);
void stage_fini(struct journal *journal);
void stage_begin(struct journal *journal, const struct segment *segment, const uint8_t *bytes);
bool stage_more(struct journal *journal);      /* Returns whether there was more, and it has begun. */
void stage_hand_over(struct journal *journal); /* The next stage becomes the writer's. */

/* tap.c. The first two are for the stager's call, and the others need the lock. */
void tap_record(struct journal *journal, const struct pending_record *pending,
                const struct record_header *header);
bool tap_finish(struct journal *journal); /* False without memory. */
void tap_collect(struct journal *journal);
void tap_free(struct journal *journal, const struct segment *segment);

/* write.c */
void write_init(struct journal *journal);
/* Goes on from the end of that segment, of which `bytes` holds all that there is: NULL if it is new. */
void write_begin(struct journal *journal, struct segment *segment, const uint8_t *bytes);
void write_step(struct journal *journal);

/* recover.c */
enum flowring_status recover(struct journal *journal, struct flowring_error *error);

/* resume.c: `bytes` are those of the open segment. Returns 0 or a negated errno. */
int erase_records_from(struct io *io, int fd, struct flowring_slice bytes, struct record_place place);

/* journal.c */
enum flowring_status journal_draw_store_id(struct journal *journal, struct flowring_error *error);

/* Stops the node with "cannot ATTEMPT DIRECTORY/SEGMENT: cause". */
void journal_fail(struct journal *journal, int result, const char *attempt, uint64_t segment_number);
