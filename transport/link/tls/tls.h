/*
 * TLS 1.3 on a shared key, as a filter between two byte streams. It never sees the socket.
 *
 * OpenSSL makes the handshake. The records are ours to frame, as they are the kernel's under kTLS, so the
 * cipher reads a batch where it lies and writes it where it will stay, and nothing else touches the bytes.
 */
#pragma once

#include "transport/base/gather.h"
#include "transport/link/key.h"

#include <openssl/types.h>

/* A link lasts for months, and AES-GCM's margin for some 400 GB. */
#define TLS_BYTES_PER_KEY (64 * MIB)

/* In the order of the option's words. */
enum cipher_library { CIPHER_LIBRARY_AUTO, CIPHER_LIBRARY_OPENSSL };

/* Zeroed is ready. The first session fills it in, on whichever thread that is. */
struct tls_context {
    pthread_mutex_t lock;
    SSL_CTX *ssl;
    struct bio_method_st *wire;
    struct ipsec_mb *ipsec_mb;
};

/* After its last session. */
void tls_context_fini(struct tls_context *context);

struct tls_terms {
    struct tls_context *context;
    enum cipher_library library;
    bool is_client;
    bool receives_bulk; /* So it is worth a large buffer. */
    struct key key;
};

/* Whatever is to be sent goes to `encrypted`. Returns NULL on failure, which the destroyer allows. */
struct tls *tls_create(const struct tls_terms *terms, struct gather *encrypted);
void tls_destroy(struct tls *tls);

/* Once tls_read() gives nothing: where to receive more, and then how much came. */
struct iovec tls_room(struct tls *tls);
void tls_absorb(struct tls *tls, size_t size);

/* These return false once the session is beyond use. Reading may use all of the capacity as scratch. */
bool tls_read(struct tls *tls, struct iovec plain, size_t *size);
bool tls_encrypt(struct tls *tls, struct gather *plain); /* Moves as much as is worth one send. */
