/* An authenticated cipher with one key, for one direction, from whichever library is faster. */
#pragma once

#include "transport/base/basics.h"

#include <openssl/types.h>

enum { CIPHER_NONCE_BYTES = 12, CIPHER_TAG_BYTES = 16 };

enum cipher_direction { CIPHER_OPENS, CIPHER_SEALS };

/* A message is begun, passed through in any parts, and ended. `to` is `from`, or does not overlap it. */
struct cipher {
    bool (*begin)(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE_BYTES],
                  struct flowring_slice associated);
    bool (*update)(struct cipher *cipher, uint8_t *to, struct flowring_slice from);
    bool (*end)(struct cipher *cipher, uint8_t tag[CIPHER_TAG_BYTES]); /* Writes the tag, or checks it. */
    void (*destroy)(struct cipher *cipher);
};

/* The creators return NULL without memory. */
struct cipher *openssl_cipher_create(const EVP_CIPHER *kind, enum cipher_direction direction,
                                     const uint8_t *key);

/* The best of a few tries at sealing a record's worth, or NEVER if it cannot be done. */
uint64_t openssl_cipher_time_ns(const EVP_CIPHER *kind);

/*
 * Intel's libipsec-mb, whose AES-128-GCM uses VAES and is two to four times as fast as that of OpenSSL 3.0.
 * Loading returns NULL unless the build had its header, and this machine has the library and those
 * instructions.
 */
struct ipsec_mb *ipsec_mb_load(void);
void ipsec_mb_unload(struct ipsec_mb *library); /* NULL is allowed. */
struct cipher *ipsec_mb_cipher_create(const struct ipsec_mb *library, enum cipher_direction direction,
                                      const uint8_t *key);
