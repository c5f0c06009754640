/* Bytes of a data directory that are not what was written: saying so, and keeping them. */
#pragma once

#include "transport/base/codec.h"

enum damage_kind {
    DAMAGE_IDENTITY, /* The segments say what the file held. */
    DAMAGE_BYTE,     /* One, outside a batch's body, whose right value is known. */
    DAMAGE_BATCH,
    DAMAGE_RECORDS, /* A stretch of them. */
    DAMAGE_END,     /* The file is shorter than it was. */
    DAMAGE_MISSING, /* A segment. */
};

struct file_name {
    char text[64];
};

struct damage {
    enum damage_kind kind;
    uint64_t segment_number;
    uint64_t offset;
    uint64_t size;
    uint8_t right_value;      /* For DAMAGE_BYTE. */
    bool lost_operations;     /* Then there is no telling what else went with it. */
    struct file_name kept_as; /* Empty until the bytes are set aside. */

    /* The owner's: the flowfiles that it knows to have lain there, and their queue if they had only one. */
    uint64_t lost_count;
    const char *queue_name;
};

static inline bool damage_is_mendable(const struct damage *damage) {
    return damage->kind == DAMAGE_IDENTITY || damage->kind == DAMAGE_BYTE;
}

struct file_name damage_file(const struct damage *damage);

/* It depends on the bytes, so that later damage in the same place cannot replace them. */
struct file_name damage_keepsake(const struct damage *damage, struct flowring_slice bytes);

void damage_describe(const struct damage *damage, const char *directory, struct flowring_error *sentence);
