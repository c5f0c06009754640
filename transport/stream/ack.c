#include "transport/stream/ack.h"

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
    encode_number(fields, ack->suspect_last);
    encode_number(fields, ack->consumers);
    encode_number(fields, ack->terms.rule);
    encode_number(fields, ack->terms.abstains);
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
    ack.suspect_last = decode_optional(fields);
    ack.consumers = decode_optional(fields);
    ack.terms.rule = decode_optional(fields);
    ack.terms.abstains = decode_optional(fields);
    return ack;
}
