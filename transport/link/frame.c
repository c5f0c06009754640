#include "transport/link/frame.h"

#include "transport/base/checksum.h"
#include "transport/batch/batch.h"

void ack_encode(struct encoder *fields, const struct ack *ack) {
    encode_number(fields, ack->stream_number);
    encode_number(fields, ack->sequence);
    encode_number(fields, ack->credit_count);
    encode_number(fields, ack->credit_bytes);
    encode_number(fields, ack->intake);
    encode_number(fields, ack->queued_bytes);
    encode_number(fields, ack->drain_rate);
    encode_number(fields, ack->parcel_bytes_max);
    encode_number(fields, ack->refused);
    encode_number(fields, ack->is_closed);
}

struct ack ack_decode(struct decoder *fields) {
    struct ack ack;
    ack.stream_number = decode_number(fields);
    ack.sequence = decode_number(fields);
    ack.credit_count = decode_number(fields);
    ack.credit_bytes = decode_number(fields);
    ack.intake = decode_number(fields);
    ack.queued_bytes = decode_number(fields);
    ack.drain_rate = decode_number(fields);
    ack.parcel_bytes_max = decode_optional(fields);
    ack.refused = decode_optional(fields);
    ack.is_closed = decode_optional(fields);
    return ack;
}

bool frame_header_is_plausible(const struct frame_header *header) {
    return header->type >= FRAME_HELLO && header->type <= FRAME_MESSAGE &&
           header->field_bytes <= FRAME_FIELD_BYTES_MAX && header->batch_bytes <= BATCH_BYTES_MAX &&
           (header->batch_bytes > 0) == (header->type == FRAME_BATCH || header->type == FRAME_MESSAGE);
}

uint64_t frame_checksum(const struct frame_header *header, const void *fields) {
    uint64_t seed;
    memcpy(&seed, header, sizeof seed);
    return checksum(fields, header->field_bytes, seed);
}

void frame_write(struct gather *out, enum frame_type type, struct flowring_slice fields,
                 struct buffer *batch) {
    ASSERT(fields.size <= FRAME_FIELD_BYTES_MAX);
    struct frame_header header = {(uint16_t)type, (uint16_t)fields.size,
                                  batch != NULL ? (uint32_t)batch->size : 0, 0};
    header.checksum = frame_checksum(&header, fields.data);
    gather_copy(out, &header, sizeof header);
    gather_copy(out, fields.data, fields.size);
    if (batch != NULL)
        gather_refer(out, batch);
}
