/*
 * A batch: many flowfiles, or one piece of a large one, encoded once. The same bytes lie in memory, in
 * both journals and on the wire. docs/reference/formats.md draws it.
 *
 * The body is a run of items. An id item and a common item hold until the next of their kind, and every
 * body starts with both, so two bodies laid end to end are a body too.
 */
#pragma once

#include "transport/base/buffer.h"
#include "transport/base/codec.h"

enum { BATCH_VERSION = 1, BATCH_COUNT_MAX = 16384 };

#define BATCH_TARGET_BYTES (512 * KIB)
#define BATCH_SLACK_BYTES KIB     /* Beyond a target, so that contents of round sizes fill it. */
#define BATCH_BYTES_MAX (4 * MIB) /* Room for the largest flowfile on top of a nearly full batch. */
#define PIECE_CONTENT_BYTES ((size_t)FLOWRING_WHOLE_BYTES_MAX)

enum batch_flag {
    BATCH_LZ4 = 1,
    BATCH_CONTINUES = 2, /* Its one flowfile goes on in the next batch. */
    BATCH_CONTINUED = 4, /* Its one flowfile began in an earlier batch. */
};

struct batch_header {
    uint64_t checksum; /* XXH3 of all that follows. */
    uint8_t version;
    uint8_t flags;
    uint16_t reserved;
    uint32_t count;
    uint32_t body_bytes;  /* Before compression. */
    uint32_t piece_bytes; /* The content in a piece; 0 in any other batch. */
};
static_assert(sizeof(struct batch_header) == 24, "the header is part of the format");

/* An item starts with the number `length << 2 | kind`. */
enum item_kind {
    ITEM_CONTENT = 0,    /* A flowfile: `length` bytes of content. */
    ITEM_ATTRIBUTED = 1, /* A flowfile: its attributes behind their size, then the content. */
    ITEM_COMMON = 2,     /* The attributes that the following flowfiles share. */
    ITEM_ID = 3,         /* The next flowfile's id. Those after it count up. */
};

static inline struct batch_header batch_header(const struct buffer *batch) {
    struct batch_header header;
    memcpy(&header, batch->data, sizeof header);
    return header;
}

/* Whether these bytes are a whole batch, as it was sealed. */
bool batch_is_intact(struct flowring_slice batch);

/* ---- Attributes: names and values in turn, each behind its length ---- */

/* Stops counting soon after FLOWRING_ATTRIBUTE_BYTES_MAX. */
static inline size_t attributes_bytes(const struct flowring_attribute *attributes, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count && bytes <= FLOWRING_ATTRIBUTE_BYTES_MAX; i++) {
        size_t name = MIN(attributes[i].name.size, UINT32_MAX);
        size_t value = MIN(attributes[i].value.size, UINT32_MAX);
        bytes += number_bytes(name) + name + number_bytes(value) + value;
    }
    return bytes;
}

static inline uint8_t *attributes_encode(uint8_t *at, const struct flowring_attribute *attributes,
                                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        at = bytes_copy_few(number_encode(at, attributes[i].name.size), attributes[i].name);
        at = bytes_copy_few(number_encode(at, attributes[i].value.size), attributes[i].value);
    }
    return at;
}

bool attributes_next(struct decoder *encoded, struct flowring_attribute *attribute);
bool attributes_find(struct flowring_slice encoded, struct flowring_slice name, struct flowring_slice *value);
