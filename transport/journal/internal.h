/* What the files of the journal share. */
#pragma once

#include "transport/journal/journal.h"
#include "transport/journal/record.h"

#define SEGMENT_PREFIX "segment-"
#define SPACE_RETRY_NS (200 * MILLISECOND_NS)

/* files.c. These block, and return 0 or a negated errno. Reading stops at the end of the file, and writing
 * syncs. */
int file_read_part(struct journal *journal, const char *name, uint64_t offset, uint64_t size_max,
                   struct encoder *bytes);
int file_write_part(struct journal *journal, int directory, const char *name, bool create, uint64_t offset,
                    struct flowring_slice bytes);
enum flowring_status file_refused(const struct journal *journal, int result, const char *name,
                                  struct flowring_error *error);

/* identity.c. The size of a missing file is 0. */
enum flowring_status identity_load(struct journal *journal, bool *is_intact, uint64_t *size,
                                   struct flowring_error *error);
enum flowring_status identity_adopt(struct journal *journal, struct flowring_id directory_id,
                                    const char *node_id, struct flowring_error *error);
enum flowring_status identity_create(struct journal *journal, struct flowring_error *error);
int identity_write(struct journal *journal, int directory);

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
void watermark_init(struct watermark *watermark);
enum flowring_status watermark_load(struct journal *journal, struct flowring_error *error);
/* What is written of that segment ends with a record, and is durable. */
void watermark_raise(struct journal *journal, const struct segment *segment);
enum flowring_status watermark_sync(struct journal *journal, struct flowring_error *error);
void watermark_step(struct journal *journal);
void watermark_fini(struct journal *journal);

/* space.c */
struct file_name segment_name(uint64_t number);
struct segment *segment_create(struct journal *journal, uint64_t number);
void segment_destroy(struct journal *journal, struct segment *segment);
int space_make_spare(struct journal *journal);
void space_step(struct journal *journal);

/* append.c */
void append_close_record(struct journal *journal);
void append_empty_record(struct journal *journal);
void append_roll(struct journal *journal, bool with_checkpoint);

/* write.c */
void write_init(struct journal *journal);
/* Goes on from the end of that segment, of which `bytes` holds all that there is: NULL if it is new. */
void write_begin(struct journal *journal, struct segment *segment, const uint8_t *bytes);
void write_step(struct journal *journal);

/* recover.c */
enum flowring_status recover(struct journal *journal, struct flowring_error *error);

/* journal.c */
enum flowring_status journal_draw_store_id(struct journal *journal, struct flowring_error *error);

/* Stops the node with "cannot ATTEMPT DIRECTORY/SEGMENT: cause". */
void journal_fail(struct journal *journal, int result, const char *attempt, uint64_t segment_number);
