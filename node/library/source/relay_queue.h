/* Messages between members, relayed by the coordinator. Any may be lost, so senders repeat them. */
#pragma once

#include "transport/base/codec.h"

struct relayed_message {
    char node_id[NAME_SIZE]; /* The addressee, or empty for all. In one that has arrived, the sender. */
    struct flowring_slice body;
};

void relayed_encode(struct encoder *out, const struct relayed_message *relayed);

/* Returns false at the end, or for bytes that make no sense. The body is borrowed. */
bool relayed_decode(struct decoder *decoder, struct relayed_message *relayed);

/* Zeroed is empty. */
struct relay_queue {
    struct encoder messages;
};

/* Drops the relayed message if there is no room for it. */
void relay_queue_add(struct relay_queue *queue, const struct relayed_message *relayed);

/* Empties `from`. */
void relay_queue_move(struct relay_queue *to, struct relay_queue *from);

static inline struct decoder relay_queue_messages(const struct relay_queue *queue) {
    return decoder_of(encoder_slice(&queue->messages));
}

static inline bool relay_queue_is_empty(const struct relay_queue *queue) {
    return queue->messages.size == 0;
}

static inline void relay_queue_clear(struct relay_queue *queue) {
    encoder_fini(&queue->messages);
}
