/* Where a tail is in its log: a mark for each recent file, and a horizon behind which all is done. */
#pragma once

#include "node/program/base/record.h"
#include "node/program/processors/tail/part.h"

/* The fingerprints of a file's first 1, 2, 4, 8... bytes. They recognise a copy that ends before the mark. */
struct prefix_fingerprints {
    uint64_t fingerprints[64];
};

/* The number of prefixes within `length` bytes. */
static inline unsigned prefix_count(uint64_t length) {
    return length == 0 ? 0 : 64 - (unsigned)__builtin_clzll(length);
}

struct tail_position {
    struct parts parts;
    struct encoder loose_marks;          /* Of struct mark: those whose files have not been found. */
    struct prefix_fingerprints prefixes; /* Of the file that has the live mark. */
    uint64_t horizon_ns;      /* A rotated file that was last written before this is not looked at. */
    uint64_t newest_ns;       /* When the newest of what was delivered was written. */
    uint64_t truncated_bytes; /* How far the live file had been read when it was last truncated. */
    bool is_new;              /* The rotated files that exist now are history, and are not to be read. */
};

/* Returns false if the record is damaged. A missing one gives a new position. */
bool position_decode(struct tail_position *position, const char *rotated, struct record_reader *saved);

/* First moves the horizon up, so that the marks stay few. */
void position_encode(struct tail_position *position, const char *rotated, struct encoder *state);

/* Appends every mark, loose or not, as a struct mark. */
void position_list_marks(const struct tail_position *position, struct encoder *marks);

void position_free(struct tail_position *position);
