#include "transport/link/tls/handshake.h"

#include "transport/base/threads.h"

#include <openssl/ssl.h>

static const char IDENTITY[] = "flowring";

/* ---- Keys in, and secrets out ---- */

static unsigned give_server_key(SSL *ssl, const char *identity, unsigned char *key, unsigned capacity) {
    (void)identity;
    const struct handshake *handshake = SSL_get_app_data(ssl);
    if (capacity < KEY_BYTES)
        return 0;
    memcpy(key, handshake->key.bytes, KEY_BYTES);
    return KEY_BYTES;
}

static unsigned give_client_key(SSL *ssl, const char *hint, char *identity, unsigned identity_capacity,
                                unsigned char *key, unsigned capacity) {
    if (identity_capacity < sizeof IDENTITY)
        return 0;
    memcpy(identity, IDENTITY, sizeof IDENTITY);
    return give_server_key(ssl, hint, key, capacity);
}

/* The key log is OpenSSL's only way to tell a secret. A line has a label first, and the secret last. */
static void hear_secret(const SSL *ssl, const char *line) {
    struct handshake *handshake = SSL_get_app_data(ssl);
    bool is_servers = starts_with(line, "SERVER_TRAFFIC_SECRET_0 ");
    if (!is_servers && !starts_with(line, "CLIENT_TRAFFIC_SECRET_0 "))
        return;
    struct traffic *traffic =
        is_servers == (SSL_is_server(ssl) == 1) ? handshake->outward : handshake->inward;
    size_t size;
    handshake->secret_count +=
        OPENSSL_hexstr2buf_ex(traffic->secret.bytes, KEY_BYTES, &size, strrchr(line, ' ') + 1, '\0') == 1 &&
        size == KEY_BYTES;
}

/* ---- The wire, as OpenSSL sees it ---- */

static int wire_read(BIO *wire, char *to, size_t capacity, size_t *size) {
    const struct handshake *handshake = BIO_get_data(wire);
    *size = MIN(capacity, handshake->arrived->left);
    bytes_copy((uint8_t *)to, decode_raw(handshake->arrived, *size));
    BIO_clear_retry_flags(wire);
    if (*size == 0)
        BIO_set_retry_read(wire);
    return *size > 0;
}

static int wire_write(BIO *wire, const char *from, size_t size, size_t *written) {
    const struct handshake *handshake = BIO_get_data(wire);
    gather_copy(handshake->leaving, from, size);
    *written = size;
    return 1;
}

static long wire_control(BIO *wire, int command, long number, void *pointer) {
    (void)wire, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* ---- What the links of a node share ---- */

/* Which of OpenSSL's two is faster, by up to a half, depends on its version and on the processor's model. */
static const char *suites_fastest_first(const struct tls_context *context) {
    if (context->ipsec_mb == NULL &&
        openssl_cipher_time_ns(EVP_chacha20_poly1305()) < openssl_cipher_time_ns(EVP_aes_128_gcm()))
        return "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256";
    return "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256";
}

void tls_context_fini(struct tls_context *context) {
    SSL_CTX_free(context->ssl);
    BIO_meth_free(context->wire);
    ipsec_mb_unload(context->ipsec_mb);
    context->ssl = NULL;
    context->wire = NULL;
    context->ipsec_mb = NULL;
}

/* A system that is held to FIPS has asked for OpenSSL's validated code. */
static bool context_init(struct tls_context *context, enum cipher_library library) {
    if ((context->ssl = SSL_CTX_new(TLS_method())) == NULL)
        return false;
    if (library == CIPHER_LIBRARY_AUTO && !EVP_default_properties_is_fips_enabled(NULL))
        context->ipsec_mb = ipsec_mb_load();
    SSL_CTX_set_psk_client_callback(context->ssl, give_client_key);
    SSL_CTX_set_psk_server_callback(context->ssl, give_server_key);
    SSL_CTX_set_keylog_callback(context->ssl, hear_secret);
    SSL_CTX_set_read_ahead(context->ssl, 0);
    return (context->wire = BIO_meth_new(BIO_TYPE_SOURCE_SINK, IDENTITY)) != NULL &&
           BIO_meth_set_read_ex(context->wire, wire_read) == 1 &&
           BIO_meth_set_write_ex(context->wire, wire_write) == 1 &&
           BIO_meth_set_ctrl(context->wire, wire_control) == 1 &&
           SSL_CTX_set_min_proto_version(context->ssl, TLS1_3_VERSION) == 1 &&
           SSL_CTX_set_ciphersuites(context->ssl, suites_fastest_first(context)) == 1 &&
           SSL_CTX_set_num_tickets(context->ssl, 0) == 1;
}

static bool context_prepare(struct tls_context *context, enum cipher_library library) {
    mutex_lock(&context->lock);
    bool is_ready = context->ssl != NULL || context_init(context, library);
    if (!is_ready)
        tls_context_fini(context);
    mutex_unlock(&context->lock);
    return is_ready;
}

/* ---- One handshake ---- */

bool handshake_start(struct handshake *handshake, const struct tls_terms *terms) {
    BIO *wire = NULL;
    if (!context_prepare(terms->context, terms->library) ||
        (handshake->ssl = SSL_new(terms->context->ssl)) == NULL ||
        SSL_set_app_data(handshake->ssl, handshake) != 1 || (wire = BIO_new(terms->context->wire)) == NULL)
        return false;
    handshake->context = terms->context;
    handshake->key = terms->key;
    BIO_set_data(wire, handshake);
    BIO_set_init(wire, 1);
    SSL_set_bio(handshake->ssl, wire, wire);
    /* No authority is trusted, so a server that offers a certificate in place of the key is refused. */
    SSL_set_verify(handshake->ssl, terms->is_client ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    if (terms->is_client)
        SSL_set_connect_state(handshake->ssl);
    else
        SSL_set_accept_state(handshake->ssl);
    return true;
}

void handshake_fini(struct handshake *handshake) {
    SSL_free(handshake->ssl);
    handshake->ssl = NULL;
    OPENSSL_cleanse(&handshake->key, sizeof handshake->key);
}

static bool start_traffic(const struct handshake *handshake, struct traffic *traffic,
                          enum cipher_direction direction) {
    bool is_aes = SSL_CIPHER_get_cipher_nid(SSL_get_current_cipher(handshake->ssl)) == NID_aes_128_gcm;
    traffic->direction = direction;
    traffic->kind = is_aes ? EVP_aes_128_gcm() : EVP_chacha20_poly1305();
    traffic->ipsec_mb = is_aes ? handshake->context->ipsec_mb : NULL;
    return traffic_start(traffic);
}

bool handshake_advance(struct handshake *handshake) {
    int result = SSL_do_handshake(handshake->ssl);
    if (result <= 0)
        return SSL_get_error(handshake->ssl, result) == SSL_ERROR_WANT_READ;
    if (handshake->secret_count != 2 || !start_traffic(handshake, handshake->inward, CIPHER_OPENS) ||
        !start_traffic(handshake, handshake->outward, CIPHER_SEALS))
        return false;
    handshake_fini(handshake);
    return true;
}
