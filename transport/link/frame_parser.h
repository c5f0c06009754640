/*
 * Cuts a stream of bytes into frames. A frame's header and fields pass through the inbox. Its payload is
 * received into a buffer of its own, which the journal and the consumer then share.
 */
#pragma once

#include "transport/link/frame.h"

struct frame_parser {
    struct buffer *inbox; /* Bytes that are not yet part of a frame, from `inbox_offset` on. */
    size_t inbox_offset;
    enum frame_type
        payload_type; /* The one type that may have one. 0 keeps a stranger from making us allocate. */

    struct frame_header header; /* Of the frame that is coming in. Its type is 0 between frames. */
    uint8_t fields[FRAME_FIELD_BYTES_MAX];
    struct buffer *payload;
};

enum parse_result { PARSE_NEEDS_MORE, PARSE_GAVE_FRAME, PARSE_MALFORMED, PARSE_NO_MEMORY };

/* Returns false without memory. */
bool frame_parser_init(struct frame_parser *parser, struct buffer_pool *pool);
void frame_parser_fini(struct frame_parser *parser);

/* The frame's payload is the caller's to release, and its fields last until the next call. */
enum parse_result frame_parser_next(struct frame_parser *parser, struct frame *frame);

/* Once it needs more: where the next bytes go, as one vector or two, and then how many came. */
size_t frame_parser_room(struct frame_parser *parser, struct iovec vectors[2]);
void frame_parser_absorb(struct frame_parser *parser, size_t size);

static inline size_t frame_parser_unparsed_bytes(const struct frame_parser *parser) {
    return parser->inbox->size - parser->inbox_offset;
}
