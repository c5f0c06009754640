/* What the server says and hears on one RAW connection, whatever carries the bytes. */
#pragma once

#include "node/program/processors/site_to_site/in/ports.h"

struct raw_stream {
    /* Gives some bytes, which last until the next call, or returns false. */
    bool (*receive)(void *context, struct flowring_slice *bytes, int timeout_ms);
    bool (*send)(void *context, struct flowring_slice bytes, int timeout_ms);
    void (*greet)(void *context); /* The handshake is over. */
    void *context;
    struct sender_address sender;
};

/* Returns when it is time to hang up, and whether the sender had asked for that. */
bool raw_converse(struct ports *ports, const struct raw_stream *stream);
