#include "node/library/source/relay_queue.h"

#define QUEUED_BYTES_MAX (4 * MIB)

void relayed_encode(struct encoder *out, const struct relayed_message *relayed) {
    encode_name(out, relayed->node_id);
    encode_slice(out, relayed->body);
}

bool relayed_decode(struct decoder *decoder, struct relayed_message *relayed) {
    if (decoder->left == 0)
        return false;
    decode_name(decoder, relayed->node_id);
    relayed->body = decode_slice(decoder);
    return !decoder->failed;
}

void relay_queue_add(struct encoder *queue, const struct relayed_message *relayed) {
    size_t size_before = queue->size;
    if (size_before >= QUEUED_BYTES_MAX)
        return;
    relayed_encode(queue, relayed);
    if (encoder_take_failure(queue))
        queue->size = size_before;
}

void relay_queue_move(struct encoder *to, struct encoder *from) {
    struct relayed_message relayed;
    for (struct decoder messages = decoder_of(encoder_slice(from)); relayed_decode(&messages, &relayed);)
        relay_queue_add(to, &relayed);
    encoder_fini(from);
}
