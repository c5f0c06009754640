/* A link's TLS, joined in memory to another end: itself, or OpenSSL's own records, which release 0.1 uses. */
#include "tests/support/scratch.h"
#include "transport/link/tls/cipher.h"
#include "transport/link/tls/tls.h"

#include <openssl/ssl.h>

#define RECORD_BYTES (16 * KIB)
#define AES "TLS_AES_128_GCM_SHA256"
#define CHACHA "TLS_CHACHA20_POLY1305_SHA256"

static const struct key KEY = {{1, 2, 3}};

static struct buffer_pool pool;
static struct tls_context context;
static struct tls *tls;
static struct gather plain, encrypted;
static SSL *peer;
static size_t key_update_count; /* That the peer has heard. */

static unsigned give_server_key(SSL *ssl, const char *identity, unsigned char *key, unsigned capacity) {
    memcpy(key, KEY.bytes, KEY_BYTES);
    return KEY_BYTES;
}

static unsigned give_client_key(SSL *ssl, const char *hint, char *identity, unsigned identity_capacity,
                                unsigned char *key, unsigned capacity) {
    memcpy(identity, "flowring", sizeof "flowring");
    return give_server_key(ssl, hint, key, capacity);
}

static void count_key_updates(int is_written, int version, int type, const void *message, size_t size,
                              SSL *ssl, void *argument) {
    key_update_count +=
        !is_written && type == SSL3_RT_HANDSHAKE && *(const uint8_t *)message == SSL3_MT_KEY_UPDATE;
}

static void send_to_peer(void) {
    static uint8_t wire[MIB];
    cr_assert(tls_encrypt(tls, &plain));
    size_t size = encrypted.bytes;
    cr_assert_leq(size, sizeof wire);
    gather_read(&encrypted, wire, size);
    gather_consume(&encrypted, size);
    cr_assert(size == 0 || BIO_write(SSL_get_rbio(peer), wire, (int)size) == (int)size);
}

/*
 * Takes what the peer has sent in parts of any size, into rooms of any size. Returns false if it is refused.
 */
static bool receive_from_peer(struct generator *generator, uint8_t *to, size_t *total) {
    for (*total = 0;;) {
        size_t size;
        uint8_t room[2 * RECORD_BYTES];
        if (!tls_read(tls, (struct iovec){room, 1 + generator_below(generator, sizeof room)}, &size))
            return false;
        memcpy(to + *total, room, size);
        *total += size;
        if (size > 0)
            continue;
        struct iovec space = tls_room(tls);
        int count =
            BIO_read(SSL_get_wbio(peer), space.iov_base, 1 + (int)generator_below(generator, space.iov_len));
        if (count <= 0)
            return true;
        tls_absorb(tls, (size_t)count);
    }
}

static void connect_to_openssl(enum cipher_library library, const char *suite, bool is_client) {
    struct generator generator = {1};
    buffer_pool_init(&pool, MIB);
    plain = encrypted = (struct gather){.pool = &pool};
    tls = tls_create(&(struct tls_terms){&context, library, is_client, true, KEY}, &encrypted);
    SSL_CTX *settings = SSL_CTX_new(TLS_method());
    cr_assert(tls != NULL && SSL_CTX_set_ciphersuites(settings, suite) &&
              SSL_CTX_set_num_tickets(settings, 0));
    SSL_CTX_set_psk_client_callback(settings, give_client_key);
    SSL_CTX_set_psk_server_callback(settings, give_server_key);
    SSL_CTX_set_msg_callback(settings, count_key_updates);
    peer = SSL_new(settings);
    SSL_CTX_free(settings);
    SSL_set_bio(peer, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    (is_client ? SSL_set_accept_state : SSL_set_connect_state)(peer);

    for (size_t flight = 0, size; flight < 3; flight++) {
        send_to_peer();
        (void)SSL_do_handshake(peer);
        cr_assert(receive_from_peer(&generator, (uint8_t[1]){0}, &size) && size == 0);
    }
    cr_assert(SSL_is_init_finished(peer) && SSL_version(peer) == TLS1_3_VERSION);
    cr_assert_str_eq(SSL_get_cipher_name(peer), suite);
    key_update_count = 0;
}

static void hang_up(void) {
    SSL_free(peer);
    tls_destroy(tls);
    tls_context_fini(&context);
    gather_fini(&plain);
    gather_fini(&encrypted);
    buffer_pool_fini(&pool);
}

static void expect_peer_to_read(const uint8_t *bytes, size_t size) {
    static uint8_t arrived[MIB];
    size_t total = 0;
    while (plain.bytes > 0)
        send_to_peer();
    for (size_t part; total < size; total += part)
        cr_assert_eq(SSL_read_ex(peer, arrived + total, size - total, &part), 1);
    cr_assert_arr_eq(arrived, bytes, size);
}

static void trade_with_openssl(enum cipher_library library, const char *suite, bool is_client) {
    static uint8_t bytes[400 * KIB], arrived[sizeof bytes + 2 * RECORD_BYTES];
    struct generator generator = {7};
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = i % 1000 < 500 ? 0 : (uint8_t)generator_below(&generator, 256);
    connect_to_openssl(library, suite, is_client);
    cr_assert_eq(SSL_set_block_padding(peer, 64), 1);

    for (int round = 0; round < 60; round++) {
        size_t size = 1 + generator_below(&generator, round % 2 == 0 ? sizeof bytes : 100), total;
        for (size_t at = 0, part; at < size; at += part) {
            part = 1 + generator_below(&generator, size - at);
            gather_copy(&plain, bytes + at, part);
        }
        expect_peer_to_read(bytes, size);

        cr_assert(round % 10 > 0 || SSL_key_update(peer, round % 20 == 0) == 1);
        cr_assert_eq(SSL_write(peer, bytes, (int)size), (int)size);
        cr_assert(receive_from_peer(&generator, arrived, &total) && total == size);
        cr_assert_arr_eq(arrived, bytes, size);
    }
    cr_assert_eq(key_update_count, 3, "each request for a new key is met");
    hang_up();
}

static void require_ipsec_mb(void) {
    struct ipsec_mb *library = ipsec_mb_load();
    if (library == NULL)
        cr_skip_test("libipsec-mb is missing, or this processor lacks VAES");
    ipsec_mb_unload(library);
}

Test(tls, its_records_are_those_of_openssl_in_either_role_and_suite) {
    for (int is_client = 0; is_client < 2; is_client++) {
        trade_with_openssl(CIPHER_LIBRARY_OPENSSL, AES, is_client);
        trade_with_openssl(CIPHER_LIBRARY_OPENSSL, CHACHA, is_client);
    }
}

Test(tls, its_records_are_the_same_with_the_faster_cipher) {
    require_ipsec_mb();
    for (int is_client = 0; is_client < 2; is_client++) {
        trade_with_openssl(CIPHER_LIBRARY_AUTO, AES, is_client);
        trade_with_openssl(CIPHER_LIBRARY_AUTO, CHACHA, is_client);
    }
}

Test(tls, the_faster_cipher_is_loaded_only_if_it_is_allowed) {
    require_ipsec_mb();
    for (enum cipher_library library = CIPHER_LIBRARY_AUTO; library <= CIPHER_LIBRARY_OPENSSL; library++) {
        connect_to_openssl(library, AES, true);
        cr_assert_eq(context.ipsec_mb != NULL, library == CIPHER_LIBRARY_AUTO);
        hang_up();
    }
}

Test(tls, a_key_is_replaced_once_it_has_sealed_its_share) {
    static const uint8_t bytes[MIB];
    connect_to_openssl(CIPHER_LIBRARY_AUTO, AES, true);
    for (size_t sent_bytes = 0; sent_bytes < 5 * TLS_BYTES_PER_KEY / 2; sent_bytes += sizeof bytes) {
        gather_copy(&plain, bytes, sizeof bytes);
        expect_peer_to_read(bytes, sizeof bytes);
    }
    cr_assert_eq(key_update_count, 2);
    hang_up();
}

/* The peer sends two records of one size, and the harm is done to them on the way. */
static size_t bytes_delivered_after(enum cipher_library library,
                                    void (*harm)(uint8_t *wire, size_t size, size_t at), size_t at) {
    struct generator generator = {3};
    uint8_t wire[2 * (sizeof "secret" + 22)], arrived[sizeof wire];
    size_t total;
    connect_to_openssl(library, AES, false);
    for (int i = 0; i < 2; i++)
        cr_assert_eq(SSL_write(peer, "secret", sizeof "secret"), sizeof "secret");
    cr_assert_eq(BIO_read(SSL_get_wbio(peer), wire, sizeof wire), sizeof wire);
    harm(wire, sizeof wire / 2, at);
    cr_assert_eq(BIO_write(SSL_get_wbio(peer), wire, sizeof wire), sizeof wire);
    receive_from_peer(&generator, arrived, &total);
    hang_up();
    return total;
}

static void flip(uint8_t *wire, size_t size, size_t at) {
    wire[at] ^= 1;
}

static void repeat_first(uint8_t *wire, size_t size, size_t at) {
    memcpy(wire + size, wire, size);
}

static void drop_first(uint8_t *wire, size_t size, size_t at) {
    memcpy(wire, wire + size, size);
}

Test(tls, no_record_is_delivered_that_was_changed_repeated_or_follows_a_gap) {
    for (enum cipher_library library = CIPHER_LIBRARY_AUTO; library <= CIPHER_LIBRARY_OPENSSL; library++) {
        for (size_t at = 0; at < sizeof "secret" + 22; at++)
            cr_assert_eq(bytes_delivered_after(library, flip, at), 0, "byte %zu", at);
        cr_assert_eq(bytes_delivered_after(library, repeat_first, 0), sizeof "secret");
        cr_assert_eq(bytes_delivered_after(library, drop_first, 0), 0);
    }
}
