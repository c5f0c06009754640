/* Reads a batch in place. A view is checked once, when it opens, so that walking it cannot fail. */
#pragma once

#include "transport/batch/batch.h"

/*
 * Each item's place depends on the length before it, so a walk would stall on every one that is not cached.
 */
enum { WALK_AHEAD_BYTES = 2048 };

/* A flowfile as it lies in a batch. Its attributes are still encoded. */
struct batch_item {
    struct flowring_id id;
    struct flowring_slice common;
    struct flowring_slice attributes;
    struct flowring_slice content;
};

struct batch_cursor {
    const uint8_t *at;
    struct flowring_id base_id;
    uint64_t id_offset; /* Apart from the base, since loading 16 bytes just after storing 8 of them stalls. */
    struct flowring_slice common;
};

/* Immutable, so threads may share one. */
struct batch_view {
    atomic_uint references;
    struct buffer *buffer; /* The batch itself, or its body decompressed. */
    struct flowring_slice body;
    uint32_t count;
    struct batch_cursor bookmarks[]; /* Evenly spaced, so that a seek is short. */
};

/* `batch` must be intact. Returns FLOWRING_OK, FLOWRING_NO_MEMORY or FLOWRING_DAMAGED. */
enum flowring_status view_open(struct buffer *batch, struct batch_view **view, struct flowring_error *error);

/* NULL is allowed. */
void view_release(struct batch_view *view);

static inline struct batch_view *view_retain(struct batch_view *view) {
    atomic_fetch_add_explicit(&view->references, 1, memory_order_relaxed);
    return view;
}

/* Returns a cursor whose next flowfile is the one at `index`. */
struct batch_cursor view_seek(const struct batch_view *view, uint32_t index);

/* For a body that view_open() has checked. */
static inline const uint8_t *checked_number(const uint8_t *at, uint64_t *number) {
    *number = at[0];
    if (at[0] < 0x80)
        return at + 1;
    *number = (at[0] & 0x7fU) | (at[1] & 0x7fU) << 7;
    at++;
    for (unsigned shift = 14; __builtin_expect(*at++ >= 0x80, false); shift += 7)
        *number |= (uint64_t)(*at & 0x7f) << shift;
    return at;
}

static inline void cursor_note(struct batch_cursor *cursor, enum item_kind kind,
                               struct flowring_slice bytes) {
    if (kind == ITEM_COMMON) {
        cursor->common = bytes;
    } else {
        memcpy(&cursor->base_id, bytes.data, sizeof cursor->base_id);
        cursor->id_offset = 0;
    }
}

/* Steps over the next flowfile, unless an id item or a common item comes first. */
static inline bool cursor_next_alike(struct batch_cursor *cursor, struct flowring_slice *attributes,
                                     struct flowring_slice *content) {
    uint64_t tag;
    uint64_t attribute_bytes = 0;
    const uint8_t *at = checked_number(cursor->at, &tag);
    if ((tag & 3) >= ITEM_COMMON)
        return false;
    if ((tag & 3) == ITEM_ATTRIBUTED)
        at = checked_number(at, &attribute_bytes);
    prefetch(at, WALK_AHEAD_BYTES);
    *attributes = (struct flowring_slice){at, attribute_bytes};
    *content = (struct flowring_slice){at + attribute_bytes, tag >> 2};
    cursor->at = at + attribute_bytes + (tag >> 2);
    cursor->id_offset++;
    return true;
}

static inline void cursor_next(struct batch_cursor *cursor, struct batch_item *item) {
    while (!cursor_next_alike(cursor, &item->attributes, &item->content)) {
        uint64_t tag;
        const uint8_t *at = checked_number(cursor->at, &tag);
        cursor_note(cursor, tag & 3, (struct flowring_slice){at, tag >> 2});
        cursor->at = at + (tag >> 2);
    }
    item->id = (struct flowring_id){cursor->base_id.high, cursor->base_id.low + cursor->id_offset - 1};
    item->common = cursor->common;
}

static inline bool item_find(const struct batch_item *item, struct flowring_slice name,
                             struct flowring_slice *value) {
    return attributes_find(item->attributes, name, value) || attributes_find(item->common, name, value);
}
