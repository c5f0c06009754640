#include "node/library/errand/internal.h"

static void encode_progress(struct encoder *out, struct position position, uint64_t bound) {
    encode_number(out, position.parcel);
    encode_number(out, position.index);
    encode_number(out, bound);
}

static void decode_progress(struct decoder *body, struct position *position, uint64_t *bound) {
    position->parcel = decode_number(body);
    position->index = decode_number(body);
    *bound = decode_number(body);
}

void errand_encode(struct encoder *out, uint64_t number, const struct errand *errand) {
    encode_number(out, RELAYED_ERRAND);
    encode_number(out, number);
    encode_number(out, errand->kind);
    encode_name(out, errand->queue);
    encode_progress(out, errand->from, errand->bound);
    encode_slice(out, errand->arguments);
    encode_number(out, errand->patience_ms);
}

bool errand_decode(struct decoder *body, struct errand *errand) {
    errand->kind = decode_u32(body, ERRAND_MOVE);
    decode_name(body, errand->queue);
    decode_progress(body, &errand->from, &errand->bound);
    errand->arguments = decode_slice(body);
    errand->patience_ms = decode_u32(body, ERRAND_PATIENCE_MS_MAX);
    return !body->failed;
}

void answer_encode(struct encoder *out, uint64_t number, const struct answer *answer) {
    encode_number(out, RELAYED_ANSWER);
    encode_number(out, number);
    encode_number(out, (uint64_t)(FLOWRING_END - answer->status));
    encode_name(out, answer->error.message);
    encode_progress(out, answer->next, answer->bound);
    encode_number(out, answer->change.done_count);
    encode_number(out, answer->change.taken_count);
    encode_number(out, answer->change.outbound_count);
    encode_number(out, answer->change.blocked_count);
    encode_slice(out, encoder_slice(&answer->payload));
}

void answer_decode(struct decoder *body, struct answer *answer) {
    answer->status = FLOWRING_END - (int)decode_u32(body, INT8_MAX);
    decode_text(body, answer->error.message, sizeof answer->error.message);
    decode_progress(body, &answer->next, &answer->bound);
    answer->change.done_count = decode_number(body);
    answer->change.taken_count = decode_number(body);
    answer->change.outbound_count = decode_number(body);
    answer->change.blocked_count = decode_number(body);
    struct flowring_slice payload = decode_slice(body);
    encode_raw(&answer->payload, payload.data, payload.size);
    if (answer->payload.failed)
        answer->status = FAIL_NO_MEMORY(&answer->error);
    else if (body->failed)
        answer->status =
            FAIL(&answer->error, FLOWRING_DAMAGED, "its answer makes no sense; upgrade this node");
}
