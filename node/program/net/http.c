/*
 * The HTTP server under the web port and the HTTP inputs, on libmicrohttpd with a thread for each connection.
 *
 * The usual path. Admission gives a new connection a place. For each request libmicrohttpd then calls serve()
 * once for the head, once for each piece of the body, and once at the end. These become the handler's
 * read_head(), read_piece() and answer(). However the request ends, forget() follows.
 *
 * What can fail. A missing client certificate, or a request from a web page, is refused before the handler
 * sees it. No reply can be sent in the middle of a body, so a refusal that arises there is kept, and sent
 * once the rest has been read and dropped. A client that is silent for too long is hung up on, as is a slow
 * one whose place is needed. Neither happens while a handler runs, since its commit may already be stored.
 *
 * Closing. http_stop() has new answers refused with 503, and gives those under way two seconds to go out.
 * Then it breaks off every connection, and joins their threads.
 */
#include "node/program/net/http.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/base/log.h"
#include "node/program/net/admission.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* An answer goes out at once unless its client has stopped reading. */
#define ANSWER_GRACE_NS SECOND_NS

enum {
    IDLE_SECONDS = 60, /* NiFi's clients allow themselves 30, and reuse a connection that long untested. */
    IDLE_SECONDS_MAX = 600,
    HEAD_BYTES_MAX = 32 * 1024,
    DROPPED_BYTES_MAX = 16 * 1024 * 1024,
    STREAM_BLOCK_BYTES = 64 * 1024,
    SUBJECT_BYTES_MAX = 1024,
    STOP_GRACE_MS = 2000,
};

struct http_server {
    struct http_config config;
    struct MHD_Daemon *daemon;
    struct tls_edition *first_edition; /* Or NULL. The daemon was started with it. */
    struct admission admission;
    atomic_bool is_stopping;
    atomic_uint answering_count;
};

struct http_connection {
    struct port_client *client;
    struct tls_edition *edition; /* NULL for clear text. */
};

struct http_exchange {
    const struct http_config *config; /* The server's, or its guest's. */
    struct http_request request;
    struct http_reply refusal; /* It waits for the end of the body. */
    size_t dropped_size;
    unsigned idle_seconds;
    bool has_begun; /* The handler knows of it. */
    bool is_answering;
    char subject[SUBJECT_BYTES_MAX];
    max_align_t call[];
};

const char *http_header(const struct http_request *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

bool http_client_asks_first(const struct http_request *request) {
    return http_header(request, MHD_HTTP_HEADER_EXPECT) != NULL;
}

/* ---- Replies ------------------------------------------------------------------------------------ */

struct http_reply reply_with_header(struct http_reply reply, const char *name, const char *value) {
    if (reply.response != NULL && MHD_add_response_header(reply.response, name, value) != MHD_YES) {
        MHD_destroy_response(reply.response);
        reply.response = NULL;
    }
    return reply;
}

static struct http_reply with_usual_headers(struct http_reply reply, const char *content_type) {
    reply = reply_with_header(reply, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    reply = reply_with_header(reply, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    return reply_with_header(reply, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
}

struct http_reply reply_bytes(unsigned status, const char *content_type, char *bytes, size_t size) {
    struct http_reply reply = {
        status, MHD_create_response_from_buffer(size, bytes, MHD_RESPMEM_MUST_FREE), {bytes, size}};

    if (reply.response == NULL)
        free(bytes);
    return with_usual_headers(reply, content_type);
}

struct http_reply reply_stream(const char *content_type, uint64_t size, MHD_ContentReaderCallback read,
                               void *context, MHD_ContentReaderFreeCallback free_context) {
    struct http_reply reply = {MHD_HTTP_OK, .response = MHD_create_response_from_callback(
                                                size, STREAM_BLOCK_BYTES, read, context, free_context)};

    if (reply.response == NULL)
        free_context(context);
    return with_usual_headers(reply, content_type);
}

struct http_reply reply_copy(unsigned status, const char *content_type, struct flowring_slice body) {
    char *bytes = malloc(body.size);

    return bytes != NULL ? reply_bytes(status, content_type, memcpy(bytes, body.data, body.size), body.size)
                         : (struct http_reply){.status = status};
}

struct http_reply reply_text(unsigned status, const char *format, ...) {
    char line[2 * FAILURE_BYTES_MAX];

    FORMAT_ARGUMENTS(line, format);
    return reply_copy(status, "text/plain; charset=utf-8", flowring_text(text_format("%s\n", line).text));
}

/* ---- Admission ---------------------------------------------------------------------------------- */

static enum MHD_Result has_room(void *admission, const struct sockaddr *address, socklen_t address_size) {
    (void)address, (void)address_size;
    return admission_has_room(admission) ? MHD_YES : MHD_NO;
}

/* libmicrohttpd keeps the certificates that it started with, but its handshake has yet to begin. */
static bool use_latest_certificates(const struct http_server *server, struct MHD_Connection *connection,
                                    struct http_connection *own) {
    if (server->config.security.certificates == NULL)
        return true;
    gnutls_session_t session =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    own->edition = certificates_hold(server->config.security.certificates);
    return gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, own->edition->credentials) == 0;
}

static struct http_connection *welcome(struct http_server *server, struct MHD_Connection *connection) {
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    const struct sockaddr *address =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    struct http_connection *own = calloc(1, sizeof *own);

    if (own == NULL || !use_latest_certificates(server, connection, own) ||
        (own->client = admission_enter(&server->admission, fd, address)) == NULL)
        (void)shutdown(fd, SHUT_RDWR); /* It fails only if the other end has hung up first. */
    return own;
}

/* libmicrohttpd closes the descriptor only after the notice that the connection has ended. */
static void notice_connection(void *server, struct MHD_Connection *connection, void **context,
                              enum MHD_ConnectionNotificationCode event) {
    struct http_connection *own = *context;

    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = welcome(server, connection);
    } else if (own != NULL) {
        if (own->client != NULL)
            admission_leave(own->client);
        tls_edition_release(own->edition);
        free(own);
    }
}

/* NULL if there was no memory for the client, whom serve() then hangs up on. */
static struct port_client *client_of(struct MHD_Connection *connection) {
    const struct http_connection *own =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    return own != NULL ? own->client : NULL;
}

void http_admit(const struct http_request *request) {
    admission_classify(client_of(request->connection), CLIENT_SENDER);
}

void http_admit_operator(const struct http_request *request) {
    admission_classify(client_of(request->connection), CLIENT_OPERATOR);
}

/* ---- Who is asking ------------------------------------------------------------------------------ */

/* libmicrohttpd asks for a certificate, but leaves it to us to insist on one and to verify it. */
static bool verify_client(struct MHD_Connection *connection, char subject[SUBJECT_BYTES_MAX]) {
    gnutls_session_t session =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(session, &(unsigned){0});
    gnutls_x509_crt_t certificate;
    unsigned faults;

    if (chain == NULL || gnutls_certificate_verify_peers(session, &purpose, 1, &faults) < 0 || faults != 0 ||
        gnutls_x509_crt_init(&certificate) < 0)
        return false;

    /* A certificate need not have a subject. */
    gnutls_datum_t name = {NULL, 0};
    if (gnutls_x509_crt_import(certificate, chain, GNUTLS_X509_FMT_DER) == 0 &&
        gnutls_x509_crt_get_dn3(certificate, &name, 0) == 0)
        snprintf(subject, SUBJECT_BYTES_MAX, "%.*s", (int)name.size, (const char *)name.data);
    gnutls_free(name.data);
    gnutls_x509_crt_deinit(certificate);
    return true;
}

/* A browser sends Origin with every request that could change anything, even to a rebound name. */
static bool is_from_a_page(const struct http_request *request) {
    return http_header(request, MHD_HTTP_HEADER_ORIGIN) != NULL ||
           http_header(request, "Sec-Fetch-Site") != NULL;
}

/* ---- Requests ----------------------------------------------------------------------------------- */

static struct http_reply read_head(const struct http_config *config, struct http_exchange *exchange) {
    struct http_request *request = &exchange->request;

    if (config->security.needs_certificate) {
        if (!verify_client(request->connection, exchange->subject))
            return reply_text(MHD_HTTP_FORBIDDEN, "this port needs a valid client certificate; send one that "
                                                  "an authority in the node's truststore has signed");
        request->subject = exchange->subject;
        http_admit(request);
    }
    if (!config->serves_browsers && is_from_a_page(request))
        return reply_text(MHD_HTTP_FORBIDDEN, "this port takes nothing from a web page; use a client that "
                                              "sends neither Origin nor Sec-Fetch-Site");
    exchange->has_begun = true;
    struct http_reply refusal = config->handler->read_head(request);
    if (!config->drains_refused || http_client_asks_first(request))
        return refusal;
    exchange->refusal = refusal;
    return HTTP_GO_ON;
}

static bool read_piece(const struct http_config *config, struct http_exchange *exchange,
                       struct flowring_slice piece) {
    if (exchange->refusal.status == 0)
        exchange->refusal = config->handler->read_piece(&exchange->request, piece);
    else
        exchange->dropped_size += piece.size;
    return config->drains_refused || exchange->dropped_size <= DROPPED_BYTES_MAX;
}

static struct http_reply answer(struct http_server *server, struct http_exchange *exchange) {
    struct http_reply refusal = exchange->refusal;

    exchange->refusal = HTTP_GO_ON;
    if (refusal.status != 0)
        return refusal;

    /* This counts and then checks, and http_stop() sets and then counts, so one sees the other. */
    exchange->is_answering = true;
    atomic_fetch_add(&server->answering_count, 1);
    if (atomic_load(&server->is_stopping) && !exchange->config->handler->answers_while_closing)
        return reply_text(MHD_HTTP_SERVICE_UNAVAILABLE,
                          "this port is closing; try again, or try another node");
    return exchange->config->handler->answer(&exchange->request);
}

static bool send_reply(struct MHD_Connection *connection, struct http_reply reply) {
    if (reply.response == NULL)
        return false;
    enum MHD_Result result = MHD_queue_response(connection, reply.status, reply.response);
    MHD_destroy_response(reply.response);
    return result == MHD_YES;
}

static bool set_timeout(struct MHD_Connection *connection, unsigned seconds) {
    return MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds) == MHD_YES;
}

static unsigned choose_idle_seconds(const struct http_config *config, const struct http_request *request) {
    const char *stated = config->timeout_header != NULL ? http_header(request, config->timeout_header) : NULL;
    unsigned long seconds = stated != NULL ? strtoul(stated, NULL, 10) / 1000 : 0;

    return (unsigned)MIN(MAX(2 * seconds, IDLE_SECONDS), IDLE_SECONDS_MAX);
}

static const struct http_config *config_for(const struct http_server *server, const char *path) {
    const struct http_config *guest = server->config.guest;
    return guest != NULL && starts_with(path, guest->prefix) ? guest : &server->config;
}

/* Called for the head, then for each piece of the body, then once more. MHD_NO hangs up. */
static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version, const char *piece, size_t *piece_size,
                             void **state) {
    struct http_server *server = context;
    struct http_exchange *exchange = *state;
    const struct http_config *config = exchange != NULL ? exchange->config : config_for(server, path);
    struct port_client *client = client_of(connection);
    size_t size = *piece_size;
    bool goes_on;

    (void)version;
    /* The time that a handler takes is not the client's silence. */
    if (client == NULL || !admission_begin_work(client) || !set_timeout(connection, 0))
        return MHD_NO;
    if (exchange == NULL) {
        if ((*state = exchange = calloc(1, sizeof *exchange + config->handler->call_size)) == NULL)
            return MHD_NO;
        exchange->config = config;
        exchange->request =
            (struct http_request){server, connection, method, path, NULL, config->context, exchange->call};
        exchange->idle_seconds = choose_idle_seconds(config, &exchange->request);
        struct http_reply refusal = read_head(config, exchange);
        goes_on = refusal.status == 0 || send_reply(connection, refusal);
    } else if (size > 0) {
        goes_on = read_piece(config, exchange, (struct flowring_slice){piece, size});
        *piece_size = 0;
    } else {
        goes_on = send_reply(connection, answer(server, exchange));
    }
    admission_begin_wait(client, size, exchange->is_answering ? ANSWER_GRACE_NS : 0);
    return goes_on && set_timeout(connection, exchange->idle_seconds) ? MHD_YES : MHD_NO;
}

static void forget(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode reason) {
    struct http_server *server = context;
    struct http_exchange *exchange = *state;

    (void)reason;
    if (exchange == NULL)
        return;
    if (exchange->has_begun)
        exchange->config->handler->forget(&exchange->request);
    if (exchange->refusal.response != NULL)
        MHD_destroy_response(exchange->refusal.response);
    if (exchange->is_answering) {
        atomic_fetch_sub(&server->answering_count, 1);
        admission_begin_wait(client_of(connection), 0, 0);
    }
    free(exchange);
    *state = NULL;
}

/* ---- Listening ---------------------------------------------------------------------------------- */

/* Most of what libmicrohttpd reports is some client's doing. */
__attribute__((format(printf, 2, 0))) static void log_for_daemon(void *context, const char *format,
                                                                 va_list values) {
    const struct http_server *server = context;
    char message[512];

    vsnprintf(message, sizeof message, format, values);
    log_debug("%s: %s", server->config.address.user, message);
}

/* The daemon owns the listener once it has started. */
static struct MHD_Daemon *start_daemon(struct http_server *server, int listener) {
    const struct port_security *security = &server->config.security;
    const struct tls_edition *edition = server->first_edition;
    const struct tls_identity *identity = edition != NULL ? &edition->identity : NULL;
    bool asks_for_certificate =
        (server->config.guest != NULL ? &server->config.guest->security : security)->needs_certificate;
    char *authorities = edition != NULL && asks_for_certificate ? edition->authorities : NULL;
    struct MHD_OptionItem https[] = {
        {identity != NULL ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
         identity != NULL ? identity->chain : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, identity != NULL ? identity->key : NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (char *)TLS_PRIORITIES},
        {authorities != NULL ? MHD_OPTION_HTTPS_MEM_TRUST : MHD_OPTION_END, 0, authorities},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC;
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /* clang-format off */
    struct MHD_Daemon *daemon = MHD_start_daemon(
        flags | MHD_USE_ERROR_LOG | (identity != NULL ? MHD_USE_TLS : 0), 0,
        has_room, &server->admission, serve, server,
        MHD_OPTION_EXTERNAL_LOGGER, log_for_daemon, server, /* First, or it would print what it finds in the others. */
        MHD_OPTION_ARRAY, https,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_NOTIFY_COMPLETED, forget, server,
        MHD_OPTION_NOTIFY_CONNECTION, notice_connection, server,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEAD_BYTES_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_END);
    /* clang-format on */
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return daemon;
}

struct http_server *http_start(const struct http_config *config, struct failure *failure) {
    struct http_server *server = calloc(1, sizeof *server);

    if (server == NULL) {
        fail_errno(failure, "%s cannot serve HTTP", config->address.user);
        return NULL;
    }
    server->config = *config;
    if (config->security.certificates != NULL)
        server->first_edition = certificates_hold(config->security.certificates);
    admission_init(&server->admission, config->is_input);

    /* The socket is ours to make, since libmicrohttpd would not say why it could not. */
    int listener = address_listen(&server->config.address, failure);
    if (listener >= 0 && (server->daemon = start_daemon(server, listener)) != NULL) {
        admission_count_input(config->is_input);
        return server;
    }
    close_fd(&listener);
    tls_edition_release(server->first_edition);
    free(server);
    fail(failure, "%s cannot serve HTTP; check the limits on threads and open files (ulimit -a)",
         config->address.user);
    return NULL;
}

uint16_t http_port(const struct http_server *server) {
    return server->config.address.port;
}

void http_stop(struct http_server *server) {
    uint64_t deadline_ns = monotonic_ns() + STOP_GRACE_MS * MILLISECOND_NS;

    /* A sender that never hears of its commit would send the same again. */
    atomic_store(&server->is_stopping, true);
    while (atomic_load(&server->answering_count) > 0 && monotonic_ns() < deadline_ns)
        (void)usleep(1000); /* The loop makes up for a short sleep. */
    MHD_stop_daemon(server->daemon);
    tls_edition_release(server->first_edition);
    admission_count_input(-server->config.is_input);
    free(server);
}
