#include "transport/link/frame_parser.h"

#define INBOX_BYTES (64 * KIB)

/* What follows a large payload is probably another, and what lands of that in the inbox is copied. */
#define OVERRUN_BYTES (2 * KIB)

bool frame_parser_init(struct frame_parser *parser, struct buffer_pool *pool) {
    return (parser->inbox = buffer_create(pool, INBOX_BYTES)) != NULL;
}

void frame_parser_fini(struct frame_parser *parser) {
    buffer_release(parser->inbox);
    buffer_release(parser->payload);
}

static size_t payload_bytes_missing(const struct frame_parser *parser) {
    return parser->payload != NULL ? parser->header.payload_bytes - parser->payload->size : 0;
}

static enum parse_result parse_header(struct frame_parser *parser) {
    const uint8_t *at = parser->inbox->data + parser->inbox_offset;
    size_t size = frame_parser_unparsed_bytes(parser);
    struct frame_header header;
    if (size < sizeof header)
        return PARSE_NEEDS_MORE;
    memcpy(&header, at, sizeof header);

    if (!frame_header_is_plausible(&header) ||
        (header.payload_bytes > 0 && header.type != parser->payload_type))
        return PARSE_MALFORMED;
    if (size < sizeof header + header.field_bytes)
        return PARSE_NEEDS_MORE;
    if (header.checksum != frame_checksum(&header, at + sizeof header))
        return PARSE_MALFORMED;
    if (header.payload_bytes > 0 &&
        (parser->payload = buffer_create(parser->inbox->pool, header.payload_bytes)) == NULL)
        return PARSE_NO_MEMORY;
    parser->header = header;
    memcpy(parser->fields, at + sizeof header, header.field_bytes);
    parser->inbox_offset += sizeof header + header.field_bytes;
    return PARSE_GAVE_FRAME;
}

enum parse_result frame_parser_next(struct frame_parser *parser, struct frame *frame) {
    enum parse_result result = parser->header.type == 0 ? parse_header(parser) : PARSE_GAVE_FRAME;
    if (result != PARSE_GAVE_FRAME)
        return result;
    size_t size = MIN(payload_bytes_missing(parser), frame_parser_unparsed_bytes(parser));
    if (size > 0) {
        memcpy(parser->payload->data + parser->payload->size, parser->inbox->data + parser->inbox_offset,
               size);
        parser->payload->size += size;
        parser->inbox_offset += size;
    }
    if (payload_bytes_missing(parser) > 0)
        return PARSE_NEEDS_MORE;

    *frame = (struct frame){
        parser->header.type, {.at = parser->fields, .left = parser->header.field_bytes}, parser->payload};
    parser->header.type = 0;
    parser->payload = NULL;
    return PARSE_GAVE_FRAME;
}

size_t frame_parser_room(struct frame_parser *parser, struct iovec vectors[2]) {
    struct buffer *inbox = parser->inbox;
    size_t count = 0;
    inbox->size -= parser->inbox_offset;
    memmove(inbox->data, inbox->data + parser->inbox_offset, inbox->size);
    parser->inbox_offset = 0;

    if (payload_bytes_missing(parser) > 0)
        vectors[count++] =
            (struct iovec){parser->payload->data + parser->payload->size, payload_bytes_missing(parser)};
    bool expects_payload = parser->header.payload_bytes > INBOX_BYTES;
    vectors[count++] = (struct iovec){inbox->data + inbox->size,
                                      expects_payload ? OVERRUN_BYTES : inbox->capacity - inbox->size};
    return count;
}

void frame_parser_absorb(struct frame_parser *parser, size_t size) {
    size_t direct = MIN(size, payload_bytes_missing(parser));
    if (direct > 0)
        parser->payload->size += direct;
    parser->inbox->size += size - direct;
}
