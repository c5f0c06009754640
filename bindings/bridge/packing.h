/* How lists cross between C and a language. Numbers are in the machine's byte order, and are not aligned. */
#pragma once

#include "transport/base/codec.h"

/*
 * A list of texts is each behind its length. Settings, attributes and statuses are names and values in turn.
 */
#define NO_TEXT UINT32_MAX /* As a length. */

/* A list of flowfiles is each as this, its attributes and its content. A put reads only the lengths. */
struct __attribute__((packed)) record {
    uint32_t attribute_bytes;
    uint32_t content_bytes; /* 0 for one that is too large to be taken whole. */
    uint32_t marks;
    uint32_t delivery_count;
    uint64_t id_high;
    uint64_t id_low;
    uint64_t size;
    uint64_t serial; /* What its session knows it by. */
};
static_assert(sizeof(struct record) == 48, "Batch.java has the same layout");

/*
 * In a take's list, one that is like the one before, with the next id and serial, is only its content behind
 * its length and this bit.
 */
#define ALIKE (UINT32_C(1) << 31)

/* One flowfile of a list. It must be zeroed before the first, and carried from each to the next. */
struct listed {
    struct record record;
    struct flowring_slice attributes;
    struct flowring_slice content;
};

static inline void pack_text(struct encoder *out, struct flowring_slice text) {
    uint32_t size = text.data != NULL ? (uint32_t)text.size : NO_TEXT;
    out->failed |= text.size >= NO_TEXT;
    encode_raw(out, &size, sizeof size);
    encode_raw(out, text.data, text.size);
}

/* Another thread may be changing the bytes, so these two read each length once. */
static inline struct flowring_slice unpack_text(struct decoder *from) {
    uint32_t size = 0;
    bytes_copy((uint8_t *)&size, decode_raw(from, sizeof size));
    return size != NO_TEXT ? decode_raw(from, size) : (struct flowring_slice){NULL, 0};
}

static inline bool unpack_listed(struct decoder *from, struct listed *listed) {
    struct record *record = &listed->record;
    uint32_t first;
    if (from->left < sizeof first)
        return false;
    memcpy(&first, from->at, sizeof first);
    if (first & ALIKE) {
        decode_raw(from, sizeof first);
        record->size = record->content_bytes = first & ~ALIKE;
        record->id_low++;
        record->serial++;
    } else if (from->left >= sizeof *record) {
        memcpy(record, decode_raw(from, sizeof *record).data, sizeof *record);
        listed->attributes = decode_raw(from, record->attribute_bytes);
    } else {
        return false;
    }
    listed->content = decode_raw(from, record->content_bytes);
    return !from->failed;
}
