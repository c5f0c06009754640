#include "transport/mirror/message.h"

#include <inttypes.h>

void mirror_message_send(struct link *link, const struct mirror_message *message) {
    struct encoder *fields = link_fields(link);
    encode_number(fields, message->kind);
    for (size_t i = 0; i < COUNT_OF(message->fields); i++)
        encode_number(fields, message->fields[i]);
    link_write(link, message->bytes != NULL ? FRAME_CHUNK : FRAME_MIRROR, message->bytes);
}

bool mirror_message_read(struct link *link, struct mirror_message *message) {
    struct frame frame;
    if (!link_read(link, &frame))
        return false;
    *message = (struct mirror_message){decode_number(&frame.fields), .bytes = frame.payload};
    for (size_t i = 0; i < COUNT_OF(message->fields); i++)
        message->fields[i] = decode_number(&frame.fields);
    if ((frame.type != FRAME_MIRROR && frame.type != FRAME_CHUNK) || frame.fields.failed)
        link_reject(link, "it sent a frame of type %d that is not a mirror's", frame.type);
    return link_is_open(link);
}

void mirror_message_refuse(struct link *link, const struct mirror_message *message) {
    link_reject(link, "it sent a mirror's message of kind %" PRIu64 " out of turn", message->kind);
}

void chunk_send(struct link *link, struct chunk chunk) {
    struct mirror_message message = {chunk.kind, .bytes = chunk.bytes};
    memcpy(message.fields, chunk.fields, sizeof chunk.fields);
    mirror_message_send(link, &message);
    buffer_release(chunk.bytes);
}

bool chunk_of_message(const struct mirror_message *message, struct chunk *chunk) {
    bool has_place = message->kind == CHUNK_HEAD || message->kind == CHUNK_BACKGROUND;
    if (message->kind < CHUNK_BEGIN || message->kind > CHUNK_WHOLE || has_place != (message->bytes != NULL))
        return false;
    *chunk = (struct chunk){(enum chunk_kind)message->kind,
                            .bytes = has_place ? buffer_retain(message->bytes) : NULL};
    memcpy(chunk->fields, message->fields, sizeof chunk->fields);
    return true;
}

void mirror_state_send(struct link *link, const struct mirror_state *state) {
    MIRROR_SEND(link, MIRROR_STATE,
                .state = {state->condition, state->directory_id.high, state->directory_id.low,
                          state->end.segment_number, state->end.offset, state->digest});
}

struct mirror_state mirror_state_of(const struct mirror_message *message) {
    uint64_t condition = message->state.condition;
    return (struct mirror_state){condition <= MIRROR_SOUND ? (enum mirror_condition)condition : MIRROR_ABSENT,
                                 {message->state.id_high, message->state.id_low},
                                 {message->state.segment_number, message->state.offset},
                                 message->state.digest};
}
