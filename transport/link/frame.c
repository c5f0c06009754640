#include "transport/link/frame.h"

#include "transport/base/checksum.h"

bool frame_header_is_plausible(const struct frame_header *header) {
    return header->type >= FRAME_HELLO && header->type <= FRAME_GRANT &&
           header->field_bytes <= FRAME_FIELD_BYTES_MAX && header->payload_bytes <= FRAME_PAYLOAD_BYTES_MAX &&
           (header->payload_bytes > 0) ==
               (header->type == FRAME_BATCH || header->type == FRAME_MESSAGE || header->type == FRAME_CHUNK);
}

uint64_t frame_checksum(const struct frame_header *header, const void *fields) {
    uint64_t seed;
    memcpy(&seed, header, sizeof seed);
    return checksum(fields, header->field_bytes, seed);
}

void frame_write(struct gather *out, const struct frame *frame) {
    ASSERT(frame->fields.left <= FRAME_FIELD_BYTES_MAX);
    struct frame_header header = {(uint16_t)frame->type, (uint16_t)frame->fields.left,
                                  frame->payload != NULL ? (uint32_t)frame->payload->size : 0, 0};
    header.checksum = frame_checksum(&header, frame->fields.at);
    gather_copy(out, &header, sizeof header);
    gather_copy(out, frame->fields.at, frame->fields.left);
    if (frame->payload != NULL)
        gather_refer(out, frame->payload);
}
