#include "transport/batch/view.h"

#include "transport/base/error.h"

#include <lz4.h>
#include <stdlib.h>

enum { BOOKMARK_SPACING = 64 };

static enum flowring_status unpack(struct buffer *batch, struct batch_view *view) {
    struct batch_header header = batch_header(batch);
    const uint8_t *stored = batch->data + sizeof header;
    if (!(header.flags & BATCH_LZ4)) {
        view->buffer = buffer_retain(batch);
        view->body = (struct flowring_slice){stored, header.body_bytes};
        return FLOWRING_OK;
    }
    view->buffer = buffer_create(batch->pool, header.body_bytes);
    if (view->buffer == NULL)
        return FLOWRING_NO_MEMORY;
    view->body = (struct flowring_slice){view->buffer->data, header.body_bytes};
    int size = LZ4_decompress_safe((const char *)stored, (char *)view->buffer->data,
                                   (int)(batch->size - sizeof header), (int)header.body_bytes);
    return size == (int)header.body_bytes ? FLOWRING_OK : FLOWRING_DAMAGED;
}

/* A body without an id and a common item would take those of a batch that it is merged with. */
static bool starts_with_id_and_common(struct decoder body) {
    uint64_t first_tag = decode_number(&body);
    decode_raw(&body, first_tag >> 2);
    return (first_tag & 3) == ITEM_ID && (decode_number(&body) & 3) == ITEM_COMMON;
}

/* Passes over the id and common items before a flowfile. Returns that flowfile's tag. */
static uint64_t check_heading(struct decoder *rest, struct batch_cursor *cursor, uint64_t tag) {
    for (; (tag & 3) >= ITEM_COMMON; tag = decode_number(rest)) {
        struct flowring_slice bytes = decode_raw(rest, tag >> 2);
        if ((tag & 3) == ITEM_COMMON || bytes.size == sizeof cursor->base_id)
            cursor_note(cursor, tag & 3, bytes);
        else
            decoder_fail(rest);
    }
    return tag;
}

/* This is the only walk that checks the items. Cursors trust them. */
static enum flowring_status place_bookmarks(struct batch_view *view) {
    struct decoder rest = decoder_of(view->body);
    struct batch_cursor cursor = {0};
    if (!starts_with_id_and_common(rest))
        return FLOWRING_DAMAGED;
    for (uint32_t index = 0, count = view->count; index < count; index++, cursor.id_offset++) {
        if (index % BOOKMARK_SPACING == 0) {
            cursor.at = rest.at;
            view->bookmarks[index / BOOKMARK_SPACING] = cursor;
        }
        /* Which line ahead holds a tag cannot be known, so it asks for all that a short item spans. */
        for (size_t line = 0; line < 3; line++)
            prefetch(rest.at, WALK_AHEAD_BYTES + line * CACHE_LINE_BYTES);
        uint64_t tag = check_heading(&rest, &cursor, decode_number(&rest));
        if ((tag & 3) == ITEM_ATTRIBUTED)
            decode_slice(&rest);
        decode_raw(&rest, tag >> 2);
    }
    return rest.failed || rest.left > 0 ? FLOWRING_DAMAGED : FLOWRING_OK;
}

enum flowring_status view_open(struct buffer *batch, struct batch_view **view, struct flowring_error *error) {
    uint32_t count = batch_header(batch).count;
    struct batch_view *opened =
        malloc(sizeof *opened + (count / BOOKMARK_SPACING + 1) * sizeof(struct batch_cursor));
    if (opened == NULL)
        return FAIL_NO_MEMORY(error);
    atomic_init(&opened->references, 1);
    opened->count = count;

    enum flowring_status status = unpack(batch, opened);
    if (status == FLOWRING_OK)
        status = place_bookmarks(opened);
    if (status == FLOWRING_OK) {
        *view = opened;
        return FLOWRING_OK;
    }
    view_release(opened);
    if (status == FLOWRING_NO_MEMORY)
        return FAIL_NO_MEMORY(error);
    return FAIL(error, status,
                "a batch passes its checksum but is malformed; the node that sealed it is faulty");
}

void view_release(struct batch_view *view) {
    if (view == NULL || atomic_fetch_sub_explicit(&view->references, 1, memory_order_acq_rel) > 1)
        return;
    buffer_release(view->buffer);
    free(view);
}

struct batch_cursor view_seek(const struct batch_view *view, uint32_t index) {
    ASSERT(index < view->count);
    struct batch_cursor cursor = view->bookmarks[index / BOOKMARK_SPACING];
    struct batch_item skipped;
    for (index %= BOOKMARK_SPACING; index > 0; index--)
        cursor_next(&cursor, &skipped);
    return cursor;
}
