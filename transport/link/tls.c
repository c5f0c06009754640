#include "transport/link/tls.h"

#include "transport/base/codec.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>

#define ENCRYPTED_BYTES_MAX \
    (512 * KIB) /* The most to encrypt at a time, since the node's lock is held meanwhile. */

static const char IDENTITY[] = "flowring";

struct tls {
    SSL *ssl;
    struct key key;
    struct decoder arrived; /* Encrypted bytes, where they were received. */
    struct gather *leaving;
    size_t keyed_bytes; /* Encrypted under the current key. */
};

struct tls_context {
    SSL_CTX *ssl;
    BIO_METHOD *wire;
};

bool key_derive(struct flowring_slice secret, struct flowring_slice text, struct key *key) {
    return HMAC(EVP_sha256(), secret.data, (int)secret.size, text.data, text.size, key->bytes, NULL) != NULL;
}

void key_format(const struct key *key, char text[2 * KEY_BYTES + 1]) {
    for (size_t i = 0; i < KEY_BYTES; i++)
        (void)snprintf(text + 2 * i, sizeof "ff", "%02x", key->bytes[i]);
}

bool key_equal(const struct key *key, struct flowring_slice other) {
    return other.size == KEY_BYTES && CRYPTO_memcmp(key->bytes, other.data, KEY_BYTES) == 0;
}

static unsigned give_server_key(SSL *ssl, const char *identity, unsigned char *key, unsigned capacity) {
    (void)identity;
    const struct tls *tls = SSL_get_app_data(ssl);
    if (capacity < KEY_BYTES)
        return 0;
    memcpy(key, tls->key.bytes, KEY_BYTES);
    return KEY_BYTES;
}

static unsigned give_client_key(SSL *ssl, const char *hint, char *identity, unsigned identity_capacity,
                                unsigned char *key, unsigned capacity) {
    if (identity_capacity < sizeof IDENTITY)
        return 0;
    memcpy(identity, IDENTITY, sizeof IDENTITY);
    return give_server_key(ssl, hint, key, capacity);
}

/* ---- The wire, as OpenSSL sees it. Its memory BIO would copy every byte twice more. ---- */

static int wire_read(BIO *wire, char *to, size_t capacity, size_t *size) {
    struct tls *tls = BIO_get_data(wire);
    *size = MIN(capacity, tls->arrived.left);
    bytes_copy((uint8_t *)to, decode_raw(&tls->arrived, *size));
    BIO_clear_retry_flags(wire);
    if (*size == 0)
        BIO_set_retry_read(wire);
    return *size > 0;
}

static int wire_write(BIO *wire, const char *from, size_t size, size_t *written) {
    const struct tls *tls = BIO_get_data(wire);
    gather_copy(tls->leaving, from, size);
    *written = size;
    return 1;
}

static long wire_control(BIO *wire, int command, long number, void *pointer) {
    (void)wire, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Before 3.1, OpenSSL's AES cannot use AVX-512 and its ChaCha20 can, which makes that half as fast again. */
static const char *suites_fastest_first(void) {
#ifdef __x86_64__
    if (OpenSSL_version_num() < 0x30100000 && __builtin_cpu_supports("avx512ifma"))
        return "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256";
#endif
    return "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256";
}

struct tls_context *tls_context_create(void) {
    struct tls_context *context = calloc(1, sizeof *context);
    if (context == NULL || (context->ssl = SSL_CTX_new(TLS_method())) == NULL ||
        (context->wire = BIO_meth_new(BIO_TYPE_SOURCE_SINK, IDENTITY)) == NULL ||
        BIO_meth_set_read_ex(context->wire, wire_read) != 1 ||
        BIO_meth_set_write_ex(context->wire, wire_write) != 1 ||
        BIO_meth_set_ctrl(context->wire, wire_control) != 1 ||
        SSL_CTX_set_min_proto_version(context->ssl, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_ciphersuites(context->ssl, suites_fastest_first()) != 1 ||
        SSL_CTX_set_num_tickets(context->ssl, 0) != 1) {
        tls_context_destroy(context);
        return NULL;
    }
    SSL_CTX_set_psk_client_callback(context->ssl, give_client_key);
    SSL_CTX_set_psk_server_callback(context->ssl, give_server_key);
    return context;
}

void tls_context_destroy(struct tls_context *context) {
    if (context == NULL)
        return;
    SSL_CTX_free(context->ssl);
    BIO_meth_free(context->wire);
    free(context);
}

struct tls *tls_create(struct tls_context *context, bool is_client, const struct key *key,
                       struct gather *encrypted) {
    struct tls *tls = calloc(1, sizeof *tls);
    BIO *wire = NULL;
    if (tls == NULL || (tls->ssl = SSL_new(context->ssl)) == NULL || SSL_set_app_data(tls->ssl, tls) != 1 ||
        (wire = BIO_new(context->wire)) == NULL) {
        tls_destroy(tls);
        return NULL;
    }
    tls->key = *key;
    tls->leaving = encrypted;
    BIO_set_data(wire, tls);
    BIO_set_init(wire, 1);
    SSL_set_bio(tls->ssl, wire, wire);
    /* No authority is trusted, so a server that offers a certificate in place of the key is refused. */
    SSL_set_verify(tls->ssl, is_client ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    if (is_client)
        SSL_set_connect_state(tls->ssl);
    else
        SSL_set_accept_state(tls->ssl);
    return tls;
}

void tls_destroy(struct tls *tls) {
    if (tls == NULL)
        return;
    SSL_free(tls->ssl);
    OPENSSL_cleanse(&tls->key, sizeof tls->key);
    free(tls);
}

static bool survived(const struct tls *tls, int result) {
    if (result > 0 || SSL_get_error(tls->ssl, result) == SSL_ERROR_WANT_READ)
        return true;
    ERR_clear_error(); /* A leftover error would be taken for the next session's on this thread. */
    return false;
}

void tls_absorb(struct tls *tls, struct flowring_slice encrypted) {
    tls->arrived = decoder_of(encrypted);
}

bool tls_read(struct tls *tls, void *plain, size_t capacity, size_t *size) {
    *size = 0;
    return survived(tls, SSL_read_ex(tls->ssl, plain, capacity, size));
}

/* The next write carries the new key to the peer. */
static bool renew_key_if_due(struct tls *tls) {
    if (tls->keyed_bytes < TLS_BYTES_PER_KEY)
        return true;
    tls->keyed_bytes = 0;
    return survived(tls, SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED));
}

bool tls_encrypt(struct tls *tls, struct gather *plain) {
    if (!SSL_is_init_finished(tls->ssl) && !survived(tls, SSL_do_handshake(tls->ssl)))
        return false;

    struct iovec next;
    while (SSL_is_init_finished(tls->ssl) && tls->leaving->bytes < ENCRYPTED_BYTES_MAX &&
           !tls->leaving->failed && gather_peek(plain, ENCRYPTED_BYTES_MAX, &next, NULL, 1) > 0) {
        if (!renew_key_if_due(tls))
            return false;
        int result = SSL_write(tls->ssl, next.iov_base, (int)next.iov_len);
        if (result <= 0)
            return survived(tls, result);
        gather_consume(plain, (size_t)result);
        tls->keyed_bytes += (size_t)result;
    }
    return true;
}
