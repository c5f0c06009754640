/* The unit that reaches the disk whole or not at all: a header, at most one batch, then operations. */
#pragma once

#include "transport/base/codec.h"

#define RECORD_MAGIC UINT32_C(0x524a52c6)    /* "\xc6RJR": rare in text, so that a search for it is quick. */
#define RECORD_HAS_SPARE (UINT32_C(1) << 31) /* In `batch_bytes`. */

struct record_header {
    uint32_t magic;
    uint32_t synced; /* How much of the segment was known to be on disk when this was appended. */
    uint32_t batch_bytes;
    uint32_t operation_bytes;
    uint64_t checksum;

    /* Each finds one wrong byte: in the fields above, or in the batch's checksum and the operations. */
    uint32_t header_locator;
    uint32_t body_locator;
};
static_assert(sizeof(struct record_header) == 32, "the header is part of the format");

/* Part of every checksum, so that a record left in a reused file, or carried as content, never passes. */
struct record_place {
    struct flowring_id directory_id;
    uint64_t segment_number;
    uint64_t offset;
};

struct record {
    struct flowring_slice batch;
    struct flowring_slice operations;
    uint32_t synced;
    bool has_spare; /* The name of the next segment was known to be on disk. */
};

static inline size_t record_bytes(const struct record *record) {
    return sizeof(struct record_header) + record->batch.size + record->operations.size;
}

struct record_header record_header_of(const struct record *record, const struct record_place *place);

/* Reads the record at `place` in a segment's bytes. The batch, which has its own checksum, is not checked. */
bool record_parse(struct flowring_slice segment, const struct record_place *place, struct record *record);

/* Whether the bytes end before a record at that offset would. */
bool record_is_cut_off(struct flowring_slice segment, uint64_t offset);

/* Moves `place` to the next record at or after it. Returns false if there is none. */
bool record_search(struct flowring_slice segment, struct record_place *place, struct record *record);

/* If one wrong byte is all that fails a record, puts it right and returns where it is. Otherwise NULL. */
const uint8_t *record_mend(struct encoder *segment, const struct record_place *place);

/* What the first record of a segment holds. The owner's checkpoint, if there is one, follows it. */
struct segment_preamble {
    struct flowring_id directory_id; /* With the node's id, it is all that the identity file holds. */
    char node_id[NAME_SIZE];
    struct flowring_id store_id;
    uint64_t previous_end; /* The length of the segment before, so that losing its tail is noticed. */
    bool has_checkpoint;
};

void preamble_encode(struct encoder *encoder, const struct segment_preamble *preamble);
struct segment_preamble preamble_decode(struct decoder *decoder);
