#include "node/library/cluster/message.h"

#include <openssl/sha.h>

#define RELAY_BACKLOG_BYTES_MAX (2 * MIB)

void message_send_bytes(struct link *link, enum message_kind kind, struct flowring_slice body) {
    struct buffer *payload = buffer_create(&link->context->runtime->buffers, NUMBER_BYTES_MAX + body.size);
    if (payload == NULL) {
        link_break(link, "out of memory");
        return;
    }
    payload->size = (size_t)(bytes_copy(number_encode(payload->data, kind), body) - payload->data);
    encode_number(link_fields(link), checksum(payload->data, payload->size, 0));
    link_write(link, FRAME_MESSAGE, payload);
    buffer_release(payload);
}

void message_send(struct link *link, enum message_kind kind, const struct encoder *body) {
    if (body->failed)
        link_break(link, "out of memory");
    else
        message_send_bytes(link, kind, encoder_slice(body));
}

void message_relay(struct link *link, struct encoder *scratch, const struct relayed_message *relayed) {
    if (!link_has_room(link, RELAY_BACKLOG_BYTES_MAX))
        return;
    relayed_encode(encoder_reset(scratch), relayed);
    message_send(link, MESSAGE_RELAY, scratch);
}

void message_finish(struct link *link, const struct message *message) {
    if (message->body.lacked_memory)
        link_break(link, "out of memory");
    else if (message->body.failed)
        link_reject(link, "its message of kind %d is cut short, or has a field out of range", message->kind);
}

bool message_read(struct link *link, struct message *message) {
    struct frame frame;
    if (!link_read(link, &frame))
        return false;
    if (frame.type != FRAME_MESSAGE)
        link_reject(link, "it sent a frame of type %d on the cluster port", frame.type);
    else if (decode_number(&frame.fields) != checksum(frame.payload->data, frame.payload->size, 0))
        link_reject(link, "a message was damaged on the way");
    if (!link_is_open(link))
        return false;
    message->body = decoder_of(buffer_slice(frame.payload));
    message->kind = decode_u32(&message->body, INT32_MAX);
    return true;
}

void heartbeat_encode(struct encoder *out, const struct heartbeat *heartbeat) {
    const struct load_report *load = &heartbeat->load;
    address_encode(out, &heartbeat->address);
    encode_number(out, heartbeat->send_only);
    encode_number(out, heartbeat->asks_to_stay_out);
    encode_number(out, heartbeat->is_last);
    encode_name(out, heartbeat->version);
    encode_raw(out, heartbeat->flows, sizeof heartbeat->flows);
    encode_number(out, load->roster_serial);
    encode_tally(out, load->held);
    encode_number(out, load->quorum);
    encode_number(out, load->is_offloaded);
    encode_name(out, load->note);
    encode_slice(out, encoder_slice(&load->occupied));
    out->failed |= load->occupied.failed;
}

static void decode_bytes(struct decoder *decoder, struct encoder *copy) {
    struct flowring_slice bytes = decode_slice(decoder);
    encode_raw(encoder_reset(copy), bytes.data, bytes.size);
    if (copy->failed)
        decoder_fail_no_memory(decoder);
}

void heartbeat_decode(struct decoder *decoder, struct heartbeat *heartbeat) {
    struct load_report *load = &heartbeat->load;
    heartbeat->address = address_decode(decoder);
    heartbeat->send_only = decode_u32(decoder, 1);
    heartbeat->asks_to_stay_out = decode_u32(decoder, 1);
    heartbeat->is_last = decode_u32(decoder, 1);
    decode_text(decoder, heartbeat->version, sizeof heartbeat->version);
    for (size_t slot = 0; slot < FLOW_SLOT_COUNT; slot++)
        heartbeat->flows[slot] = digest_decode(decoder);
    load->roster_serial = decode_number(decoder);
    load->held = decode_tally(decoder);
    load->quorum = decode_number(decoder);
    load->is_offloaded = decode_u32(decoder, 1);
    decode_text(decoder, load->note, sizeof load->note);
    decode_bytes(decoder, &load->occupied);
}

void takeover_status_encode(struct encoder *out, const struct flowring_takeover_status *status) {
    encode_name(out, status->id);
    encode_number(out, status->incarnation);
    encode_number(out, status->is_done);
    encode_number(out, status->is_impossible);
    encode_number(out, status->falls_short);
    encode_tally(out, (struct tally){status->held_count, status->held_bytes});
    encode_name(out, status->note);
}

bool takeover_status_decode(struct decoder *decoder, struct flowring_takeover_status *status) {
    decode_name(decoder, status->id);
    status->incarnation = decode_number(decoder);
    status->is_done = decode_u32(decoder, 1);
    status->is_impossible = decode_u32(decoder, 1);
    status->falls_short = decode_u32(decoder, 1);
    status->held_count = decode_number(decoder);
    status->held_bytes = decode_number(decoder);
    decode_text(decoder, status->note, sizeof status->note);
    return !decoder->failed;
}

static void encode_copies(struct encoder *out, const struct copies_report *copies) {
    encode_number(out, copies->is_confirmed);
    encode_number(out, copies->incarnation);
    encode_number(out, copies->asks.filled);
    encode_number(out, copies->asks.lost_whole);
    encode_number(out, copies->asks.lost_filling);
    encode_number(out, copies->asks.restored);
    encode_number(out, copies->journal_bytes);
    encode_number(out, copies->room_bytes);
    encode_slice(out, encoder_slice(&copies->takeovers));
    encode_slice(out, encoder_slice(&copies->lacked));
    out->failed |= copies->takeovers.failed || copies->lacked.failed;
}

static void decode_copies(struct decoder *decoder, struct copies_report *copies) {
    copies->is_confirmed = decode_u32(decoder, 1);
    copies->incarnation = decode_number(decoder);
    copies->asks.filled = decode_number(decoder);
    copies->asks.lost_whole = decode_number(decoder);
    copies->asks.lost_filling = decode_number(decoder);
    copies->asks.restored = decode_number(decoder);
    copies->journal_bytes = decode_number(decoder);
    copies->room_bytes = decode_number(decoder);
    decode_bytes(decoder, &copies->takeovers);
    decode_bytes(decoder, &copies->lacked);
}

void heartbeat_encode_extension(struct encoder *out, const struct heartbeat *heartbeat) {
    encode_number(out, heartbeat->level);
    encode_number(out, heartbeat->load.progress);
    encode_number(out, heartbeat->load.has_failed);
    encode_number(out, heartbeat->wants_copy);
    encode_name(out, heartbeat->zone);
    encode_copies(out, &heartbeat->load.copies);
}

void heartbeat_decode_extension(struct decoder *decoder, struct heartbeat *heartbeat) {
    if (decoder->left == 0)
        return;
    heartbeat->level = decode_number(decoder);
    heartbeat->load.progress = decode_number(decoder);
    heartbeat->load.has_failed = decode_u32(decoder, 1);
    heartbeat->wants_copy = decode_u32(decoder, 1);
    decode_name(decoder, heartbeat->zone);
    decode_copies(decoder, &heartbeat->load.copies);
}

bool flow_set(struct flow_blob *flow, struct buffer_pool *pool, struct flowring_slice bytes) {
    struct buffer *copy = buffer_create(pool, bytes.size);
    if (copy == NULL)
        return false;
    copy->size = (size_t)(bytes_copy(copy->data, bytes) - copy->data);
    flow_clear(flow);
    flow->bytes = copy;
    if (SHA256(copy->data, copy->size, flow->digest.bytes) == NULL)
        flow_clear(flow);
    return flow->bytes != NULL;
}

void flow_clear(struct flow_blob *flow) {
    buffer_release(flow->bytes);
    *flow = (struct flow_blob){0};
}
