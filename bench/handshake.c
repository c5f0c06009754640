#include "bench/handshake.h"

#include "bench/net.h"
#include "bench/wait.h"
#include "node/program/base/files.h"
#include "node/program/base/json.h"
#include "transport/base/error.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#define GREETING_TIMEOUT_NS (2 * HANDSHAKE_TIMEOUT_NS)

enum { PROTOCOL = 2, PROTOCOL_OF_0_1_0 = 1, SECRET_BYTES_MAX = 4096 };

static const char IDENTITY[] = "flowring bench";

/* ---- The key ---- */

#define NO_SECRET_REMEDY "; run flowring secret create on one machine, and copy that file to the others"

/* The library's token would be easier to come by, but its holders need not know the secret. */
static bool read_secret(struct encoder *secret, const char *path, struct flowring_error *error) {
    int result = file_read_whole(AT_FDCWD, path, SECRET_BYTES_MAX, secret, NULL);

    if (result < 0 && result != -EFBIG)
        return FAIL(error, false, "cannot read the secret %s: %s" NO_SECRET_REMEDY, path, strerror(-result));
    secret->size = MIN(secret->size, SECRET_BYTES_MAX);
    while (secret->size > 0 && isspace(secret->data[secret->size - 1]))
        secret->size--;
    return secret->size > 0 || FAIL(error, false, "the secret %s is empty" NO_SECRET_REMEDY, path);
}

static unsigned give_server_key(SSL *tls, const char *identity, unsigned char *room, unsigned capacity) {
    const struct handshake_key *key = SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls));

    (void)identity;
    if (capacity < HEX_DIGITS)
        return 0;
    memcpy(room, key->shared.text, HEX_DIGITS);
    return HEX_DIGITS;
}

static unsigned give_client_key(SSL *tls, const char *hint, char *identity, unsigned identity_capacity,
                                unsigned char *room, unsigned capacity) {
    if (identity_capacity < sizeof IDENTITY)
        return 0;
    memcpy(identity, IDENTITY, sizeof IDENTITY);
    return give_server_key(tls, hint, room, capacity);
}

static const char *tls_reason(void) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    return reason != NULL ? reason : "OpenSSL gives no reason";
}

bool handshake_key_init(struct handshake_key *key, const char *secret_path, struct flowring_error *error) {
    struct encoder secret = {0};
    bool has_secret = read_secret(&secret, secret_path, error);

    *key = (struct handshake_key){0};
    /* The label keeps this key apart from those that the library derives from the same secret. */
    if (has_secret)
        key->shared = hex_sign(encoder_slice(&secret), flowring_text("flowring bench control connection"));
    encoder_fini(&secret);
    if (!has_secret)
        return false;
    if (key->shared.text[0] == '\0' || (key->tls = SSL_CTX_new(TLS_method())) == NULL ||
        SSL_CTX_set_app_data(key->tls, key) != 1 ||
        SSL_CTX_set_min_proto_version(key->tls, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_ciphersuites(key->tls, "TLS_AES_128_GCM_SHA256") != 1 ||
        SSL_CTX_set_num_tickets(key->tls, 0) != 1)
        return FAIL(error, false, "cannot set up TLS: %s", tls_reason());
    SSL_CTX_set_psk_client_callback(key->tls, give_client_key);
    SSL_CTX_set_psk_server_callback(key->tls, give_server_key);
    /* A message counts only once it is whole, so a bare hang-up cuts nothing short. */
    SSL_CTX_set_options(key->tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
    return true;
}

void handshake_key_fini(struct handshake_key *key) {
    SSL_CTX_free(key->tls);
    explicit_bzero(key, sizeof *key);
}

/* ---- Both ends ---- */

static bool start_tls(struct control *control, const struct handshake_key *key, void (*take_side)(SSL *),
                      struct flowring_error *error) {
    /* Nothing that came in clear text may pass for a message of the proven peer. */
    control->size = 0;
    control->tls_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (fcntl(control->fd, F_SETFL, O_NONBLOCK) != 0)
        return FAIL(error, false, "cannot set up the connection: %s", strerror(errno));
    control->tls = SSL_new(key->tls);
    if (control->tls == NULL || SSL_set_fd(control->tls, control->fd) != 1)
        return FAIL(error, false, "cannot set up TLS: %s", tls_reason());
    take_side(control->tls);
    /* No authority is trusted, so a server's certificate cannot stand in for the key. */
    if (!SSL_is_server(control->tls))
        SSL_set_verify(control->tls, SSL_VERIFY_PEER, NULL);
    return true;
}

/* The server finds it out. Which alert tells the caller depends on the server's version of OpenSSL. */
static bool is_wrong_key(int reason) {
    return reason == SSL_R_BINDER_DOES_NOT_VERIFY || reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
           reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER;
}

/* A handshake's few hundred bytes fit any socket's buffer, so it only ever waits to read. */
enum handshake_progress handshake_continue(struct control *control, struct flowring_error *error) {
    ERR_clear_error();
    int problem = SSL_get_error(control->tls, SSL_do_handshake(control->tls));

    if (problem == SSL_ERROR_NONE)
        return HANDSHAKE_DONE;
    if (problem == SSL_ERROR_WANT_READ)
        return HANDSHAKE_WAITING;
    if (problem != SSL_ERROR_SSL)
        return FAIL(error, HANDSHAKE_FAILED, "it hung up%s",
                    SSL_is_server(control->tls) ? "; if it is of release 0.1.0, run one release on both ends"
                                                : "");
    if (is_wrong_key(ERR_GET_REASON(ERR_peek_error())))
        return FAIL(error, HANDSHAKE_FAILED,
                    "the secrets differ; give both ends a copy of the same --secret-file");
    return FAIL(error, HANDSHAKE_FAILED, "TLS failed: %s; run one release of flowring bench on both ends",
                tls_reason());
}

/* ---- The server ---- */

bool handshake_greet(struct control *control, const struct handshake_key *key, struct flowring_error *error) {
    return control_send(control, json_pack("{si}", "protocol", PROTOCOL), error) &&
           start_tls(control, key, SSL_set_accept_state, error);
}

/* ---- The caller ---- */

static bool suggest_server(struct flowring_error *error) {
    return FAIL(error, false,
                "%s; is 'flowring bench --serve' running there, and not busy with another sender?",
                error->message);
}

static bool hear_greeting(struct control *control, struct flowring_error *error) {
    json_t *greeting;

    if (!control_receive(control, GREETING_TIMEOUT_NS, &greeting, error))
        return suggest_server(error);
    uint64_t protocol = count_field(greeting, "protocol");
    json_decref(greeting);
    if (protocol == PROTOCOL_OF_0_1_0)
        return FAIL(
            error, false,
            "it runs release 0.1.0, which does not encrypt this connection; run one release on both ends");
    return protocol == PROTOCOL ||
           FAIL(error, false, "it speaks another version of the benchmark; run one release on both ends");
}

static bool prove_secret(struct control *control, struct flowring_error *error) {
    struct pollfd readable = {.fd = control->fd, .events = POLLIN};
    uint64_t deadline_ns = monotonic_ns() + GREETING_TIMEOUT_NS;
    enum handshake_progress progress;

    while ((progress = handshake_continue(control, error)) == HANDSHAKE_WAITING) {
        if (monotonic_ns() >= deadline_ns)
            return FAIL(error, false, "it did not prove the secret within %s",
                        format_duration(GREETING_TIMEOUT_NS).text);
        if (!poll_until(&readable, 1, deadline_ns, error))
            return false;
    }
    return progress == HANDSHAKE_DONE;
}

static bool hear_welcome(struct control *control, struct flowring_error *error) {
    json_t *welcome;

    if (!control_receive(control, GREETING_TIMEOUT_NS, &welcome, error))
        return suggest_server(error);
    json_decref(welcome);
    return true;
}

static bool connect_to(struct control *control, const struct host_port *address,
                       struct flowring_error *error) {
    control->fd = net_connect(address, error);
    return control->fd >= 0 || suggest_server(error);
}

bool handshake_dial(struct control *control, const struct host_port *address, const char *role,
                    const char *secret_path, struct flowring_error *error) {
    struct handshake_key key;

    *control = (struct control){.fd = -1};
    bool admitted = handshake_key_init(&key, secret_path, error) && connect_to(control, address, error) &&
                    hear_greeting(control, error) && start_tls(control, &key, SSL_set_connect_state, error) &&
                    prove_secret(control, error) && hear_welcome(control, error) &&
                    control_send(control, json_pack("{ss}", "role", role), error);
    if (!admitted)
        control_close(control);
    handshake_key_fini(&key);
    return admitted;
}
