/*
 * The records of TLS 1.3 in one direction, once the handshake is over (RFC 8446, sections 5.2, 5.3 and 7).
 *
 *     [ 23 | 3 3 | length ] [ content | its type | any zeros ] [ tag ]
 *       authenticated         encrypted
 */
#pragma once

#include "transport/link/key.h"
#include "transport/link/tls/cipher.h"

#include <sys/uio.h>

enum {
    TLS_HEADER_BYTES = 5,
    TLS_CONTENT_BYTES_MAX = 1 << 14,
    TLS_OVERHEAD_BYTES = TLS_HEADER_BYTES + 1 + CIPHER_TAG_BYTES,
    TLS_RECORD_BYTES_MAX = TLS_CONTENT_BYTES_MAX + TLS_OVERHEAD_BYTES,
};

/* The values are on the wire. */
enum tls_content_type { TLS_INVALID = 0, TLS_HANDSHAKE = 22, TLS_APPLICATION_DATA = 23 };

struct traffic {
    enum cipher_direction direction;
    const EVP_CIPHER *kind;
    const struct ipsec_mb *ipsec_mb; /* If not NULL, it does the work of `kind`. */
    struct key secret;

    struct cipher *cipher;
    uint8_t iv[CIPHER_NONCE_BYTES];
    uint64_t record_count; /* Under this key. */
    uint64_t content_bytes;
};

/* Starting needs the first four fields, and renewing takes the next secret. False without memory. */
bool traffic_start(struct traffic *traffic);
bool traffic_renew(struct traffic *traffic);
void traffic_fini(struct traffic *traffic);

/* Writes one record of that content to `*at`, and moves that past it. */
bool traffic_seal(struct traffic *traffic, uint8_t **at, enum tls_content_type type,
                  const struct iovec *content, size_t part_count);

/* The size of the whole record that begins with this header, or 0 if no record may. */
size_t traffic_record_bytes(const uint8_t header[TLS_HEADER_BYTES]);

static inline size_t traffic_opened_bytes(size_t record_bytes) {
    return record_bytes - TLS_HEADER_BYTES - CIPHER_TAG_BYTES;
}

/*
 * Decrypts a whole record to `to`, which is just past its header or has room for traffic_opened_bytes().
 * Gives the size of its content, and returns the type. After TLS_INVALID, nothing at `to` may be trusted.
 */
enum tls_content_type traffic_open(struct traffic *traffic, uint8_t *record, uint8_t *to, size_t *size);
