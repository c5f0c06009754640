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

/* A queue is the encoded messages, one after another. This drops the message if there is no room for it. */
void relay_queue_add(struct encoder *queue, const struct relayed_message *relayed);

/* Empties `from`. */
void relay_queue_move(struct encoder *to, struct encoder *from);
