/* TLS 1.3 on a shared key, as a filter between two byte streams. It never sees the socket. */
#pragma once

#include "transport/base/gather.h"

enum { KEY_BYTES = 32 };

/* A link lasts for months, AES-GCM's margin for some 400 GB, and OpenSSL does not change keys unasked. */
#define TLS_BYTES_PER_KEY (64 * MIB)

struct key {
    uint8_t bytes[KEY_BYTES];
};

/* HMAC-SHA256. It fails only without memory. */
bool key_derive(struct flowring_slice secret, struct flowring_slice text, struct key *key);
void key_format(const struct key *key, char text[2 * KEY_BYTES + 1]);
bool key_equal(const struct key *key, struct flowring_slice other); /* In constant time. */

struct tls_context;
struct tls;

/* The creators return NULL on failure, and the destroyers allow it. */
struct tls_context *tls_context_create(void);
void tls_context_destroy(struct tls_context *context);
struct tls *tls_create(struct tls_context *context, bool is_client, const struct key *key,
                       struct gather *encrypted);
void tls_destroy(struct tls *tls);

/* Borrows them until tls_read() gives nothing. */
void tls_absorb(struct tls *tls, struct flowring_slice encrypted);

/* These return false once the session is beyond use. Both may add the handshake's own messages to
 * `encrypted`.
 */
bool tls_read(struct tls *tls, void *plain, size_t capacity, size_t *size);
bool tls_encrypt(struct tls *tls, struct gather *plain); /* Moves what it can. */
