#include "node/program/processors/site_to_site/in/raw_server.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/base/log.h"
#include "node/program/net/admission.h"
#include "node/program/processors/site_to_site/in/raw_dialogue.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define HANDSHAKE_NS_MAX (10 * SECOND_NS)

enum { RECEIVE_BYTES = 64 * 1024, SWEEP_MS = 200 };

struct raw_connection {
    struct list entry;
    struct raw_server *server;
    struct port_client *client;
    pthread_t thread;
    int fd; /* Closed once the thread is joined, so that the acceptor can always hang up on it. */
    gnutls_session_t tls;
    struct sender_address sender;
    uint64_t handshake_due_ns;
    bool is_greeted;
    size_t received_size; /* Since it was last waited for. */
    char bytes[RECEIVE_BYTES];
};

struct raw_server {
    struct ports *ports;
    struct port_security security;
    int listener;
    int stop_fd;
    atomic_bool is_stopping;
    pthread_t acceptor;
    struct admission admission;
    struct list connections; /* The acceptor's. */
};

/* ---- A connection's thread ---------------------------------------------------------------------- */

/* A handshake has one deadline for all of it, so that an unknown client cannot stay by trickling. */
static bool await_socket(struct raw_connection *connection, short events, int timeout_ms) {
    if (connection->tls != NULL)
        events = gnutls_record_get_direction(connection->tls) == 0 ? POLLIN : POLLOUT;
    if (!connection->is_greeted)
        timeout_ms = timeout_until(connection->handshake_due_ns, monotonic_ns());

    struct pollfd watched[] = {{.fd = connection->fd, .events = events},
                               {.fd = connection->server->stop_fd, .events = POLLIN}};
    admission_begin_wait(connection->client, connection->received_size, 0);
    connection->received_size = 0;
    return timeout_ms > 0 && TEMP_FAILURE_RETRY(poll(watched, 2, timeout_ms)) > 0 &&
           watched[1].revents == 0 && admission_begin_work(connection->client);
}

static bool must_wait(const struct raw_connection *connection, ssize_t result) {
    if (connection->tls != NULL)
        return result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED;
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static bool receive(void *context, struct flowring_slice *bytes, int timeout_ms) {
    struct raw_connection *connection = context;
    ssize_t size;

    do
        size = connection->tls != NULL ? gnutls_record_recv(connection->tls, connection->bytes, RECEIVE_BYTES)
                                       : recv(connection->fd, connection->bytes, RECEIVE_BYTES, 0);
    while (must_wait(connection, size) && await_socket(connection, POLLIN, timeout_ms));
    *bytes = (struct flowring_slice){connection->bytes, (size_t)MAX(size, 0)};
    connection->received_size += bytes->size;
    return size > 0 && !connection->server->is_stopping;
}

static bool transmit(void *context, struct flowring_slice bytes, int timeout_ms) {
    struct raw_connection *connection = context;

    for (size_t done = 0; done < bytes.size;) {
        const char *rest = (const char *)bytes.data + done;
        ssize_t size = connection->tls != NULL ? gnutls_record_send(connection->tls, rest, bytes.size - done)
                                               : send(connection->fd, rest, bytes.size - done, MSG_NOSIGNAL);
        if (size > 0)
            done += (size_t)size;
        else if (!must_wait(connection, size) || !await_socket(connection, POLLOUT, timeout_ms))
            return false;
    }
    return true;
}

static void greet(void *context) {
    struct raw_connection *connection = context;

    connection->is_greeted = true;
    admission_classify(connection->client, CLIENT_SENDER);
}

static bool start_tls(struct raw_connection *connection, const struct tls_edition *edition) {
    static gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID,
                                            (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
    const struct raw_server *server = connection->server;
    int result;

    if (gnutls_init(&connection->tls, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0) {
        connection->tls = NULL;
        return false;
    }
    gnutls_session_t tls = connection->tls;
    if (gnutls_priority_set_direct(tls, TLS_PRIORITIES, NULL) < 0 ||
        gnutls_credentials_set(tls, GNUTLS_CRD_CERTIFICATE, edition->credentials) < 0)
        return false;
    if (server->security.needs_certificate) {
        gnutls_certificate_server_set_request(tls, GNUTLS_CERT_REQUIRE);
        gnutls_session_set_verify_cert2(tls, &purpose, 1, 0);
    }
    gnutls_transport_set_int(tls, connection->fd);
    do
        result = gnutls_handshake(tls);
    while (must_wait(connection, result) && await_socket(connection, POLLIN, 0));
    if (result == 0) {
        if (server->security.needs_certificate)
            greet(connection);
        return true;
    }
    gnutls_alert_send_appropriate(tls, result); /* A courtesy. */
    log_warning("Site-to-Site: no TLS with %s: %s Senders need TLS%s", connection->sender.host,
                gnutls_strerror(result),
                server->security.needs_certificate ? ", and a certificate that the truststore vouches for"
                                                   : "");
    return false;
}

static void *serve(void *argument) {
    struct raw_connection *connection = argument;
    const struct raw_stream stream = {receive, transmit, greet, connection, connection->sender};
    struct certificates *certificates = connection->server->security.certificates;
    struct tls_edition *edition = certificates != NULL ? certificates_hold(certificates) : NULL;

    if ((edition == NULL || start_tls(connection, edition)) &&
        raw_converse(connection->server->ports, &stream) && connection->tls != NULL)
        gnutls_bye(connection->tls, GNUTLS_SHUT_WR); /* Only a courtesy. */
    if (connection->tls != NULL)
        gnutls_deinit(connection->tls);
    tls_edition_release(edition);
    (void)shutdown(connection->fd, SHUT_RDWR); /* It fails only if the sender has gone already. */
    return NULL;
}

/* ---- The acceptor's thread ---------------------------------------------------------------------- */

static void forget(struct raw_connection *connection) {
    list_remove(&connection->entry);
    admission_leave(connection->client);
    close_fd(&connection->fd);
    free(connection);
}

static void sweep(struct raw_server *server, bool waits) {
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that removal updates the list's head. */
    LIST_EACH_SAFE (connection, &server->connections, struct raw_connection, entry)
        if ((waits ? pthread_join : pthread_tryjoin_np)(connection->thread, NULL) == 0)
            forget(connection);
}

static bool start_connection(struct raw_server *server, int fd, const struct sockaddr *address) {
    struct raw_connection *connection = calloc(1, sizeof *connection);

    if (connection == NULL ||
        (connection->client = admission_enter(&server->admission, fd, address)) == NULL) {
        free(connection);
        return false;
    }
    connection->server = server;
    connection->fd = fd;
    connection->sender = sender_at(address);
    connection->handshake_due_ns = monotonic_ns() + HANDSHAKE_NS_MAX;
    if (!admission_begin_work(connection->client))
        log_warning("Site-to-Site: refused a RAW connection, as the port is full of busy senders; give them "
                    "fewer concurrent tasks, raise ulimit -n, or add nodes");
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        (errno = pthread_create(&connection->thread, NULL, serve, connection)) != 0) {
        admission_leave(connection->client);
        free(connection);
        return false;
    }
    list_append(&server->connections, &connection->entry);
    return true;
}

/* Returns false if the system is short of something, so that trying again at once would only spin. */
static bool accept_one(struct raw_server *server) {
    struct address address = {.v6 = {0}};
    int fd =
        accept4(server->listener, &address.any, &(socklen_t){sizeof address}, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0 && (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR))
        return true;
    if (fd >= 0 && start_connection(server, fd, &address.any))
        return true;
    log_warning("Site-to-Site: cannot take a RAW connection: %s; check ulimit -a", strerror(errno));
    close_fd(&fd);
    return false;
}

static void *accept_all(void *argument) {
    struct raw_server *server = argument;
    struct pollfd watched[] = {{.fd = server->stop_fd, .events = POLLIN},
                               {.fd = server->listener, .events = POLLIN}};

    for (bool is_able = true; !server->is_stopping;) {
        int ready = poll(watched, is_able ? 2 : 1, SWEEP_MS);
        sweep(server, false);
        is_able = ready <= 0 || (admission_has_room(&server->admission) && accept_one(server));
    }
    sweep(server, true);
    return NULL;
}

/* ---- Starting and stopping ---------------------------------------------------------------------- */

static void release(struct raw_server *server) {
    close_fd(&server->listener);
    close_fd(&server->stop_fd);
    free(server);
}

struct raw_server *raw_server_start(struct ports *ports, struct listen_address *address,
                                    const struct port_security *security, struct failure *failure) {
    struct raw_server *server = malloc(sizeof *server);

    if (server == NULL) {
        fail(failure, "out of memory");
        return NULL;
    }
    *server = (struct raw_server){.ports = ports, .security = *security, .listener = -1, .stop_fd = -1};
    list_init(&server->connections);
    admission_init(&server->admission, true);
    if ((server->listener = address_listen(address, failure)) >= 0 &&
        (server->stop_fd = eventfd(0, EFD_CLOEXEC)) >= 0 &&
        (errno = pthread_create(&server->acceptor, NULL, accept_all, server)) == 0) {
        admission_count_input(1);
        return server;
    }
    fail_errno(failure, "cannot serve RAW Site-to-Site");
    release(server);
    return NULL;
}

void raw_server_stop(struct raw_server *server) {
    if (server == NULL)
        return;
    server->is_stopping = true;
    (void)eventfd_write(server->stop_fd, 1); /* One write cannot overflow it. */
    pthread_join(server->acceptor, NULL);
    admission_count_input(-1);
    release(server);
}
