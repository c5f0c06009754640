/*
 * What a sink commits before it appends to a file: where the bytes will go, and a digest of each block of
 * them. The journal that holds it also holds their flowfiles. So bytes that it covers can be cut off and
 * written again, however old that journal is and whoever else has been at the file.
 */
#pragma once

#include "node/program/base/record.h"

struct append_intent {
    uint64_t start;       /* Whatever lies between the committed length and this is of the same chunk. */
    uint64_t fingerprint; /* Of the file up to there. */
    uint64_t modified_ns; /* Of the file, before the write. */
    uint64_t reach;       /* Of the chunk in its queue, as flowring_take_reach() counts. */
    uint64_t size;
    struct record_reader digests;
};

/* Takes the first four fields of `place`. */
void append_intent_add(struct encoder *all, const char *name, struct append_intent place,
                       struct flowring_slice bytes);

bool append_intent_find(struct flowring_slice all, const char *name, struct append_intent *found);

/* Tells whether a file of that length ends in nothing but the intended bytes. False if it cannot read. */
bool append_intent_covers(struct append_intent intent, int fd, uint64_t length, bool *covers);
