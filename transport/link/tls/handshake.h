/* The handshake of TLS 1.3 on a shared key. OpenSSL makes it, and hands over the traffic's secrets. */
#pragma once

#include "transport/base/codec.h"
#include "transport/base/gather.h"
#include "transport/link/tls/tls.h"
#include "transport/link/tls/traffic.h"

struct handshake {
    SSL *ssl; /* NULL once it is over. */
    const struct tls_context *context;
    struct key key;
    struct decoder *arrived; /* It takes no byte beyond its own last message. */
    struct gather *leaving;
    struct traffic *inward, *outward;
    unsigned secret_count;
};

/* The pointers must be set. Call handshake_fini() even after a failure. */
bool handshake_start(struct handshake *handshake, const struct tls_terms *terms);

/* Goes as far as what has arrived allows, and at the end starts both directions. False if it has failed. */
bool handshake_advance(struct handshake *handshake);
void handshake_fini(struct handshake *handshake);

static inline bool handshake_is_over(const struct handshake *handshake) {
    return handshake->ssl == NULL;
}
