/*
 * The Site-to-Site server. This file opens and closes the listeners, and the others here do the rest:
 *
 *     raw_server, raw_dialogue   the RAW transport       \
 *                                                          transaction  ->  a session  ->  a port's queue
 *     rest_api                   discovery, and HTTP     /
 *
 * The usual path. A sender asks any node for the site's ports and peers, and opens a transaction on one peer.
 * The thread of its connection decodes each packet straight into a session. The node answers with a checksum
 * of what it got, the sender confirms that, and only then does the node commit and report success.
 *
 * What can fail. Up to the commit, any fault destroys the session, so nothing is stored and the sender tries
 * again. If the last answer is lost, the sender repeats flowfiles that were stored: the protocol gives at
 * least once. A full queue or disk is reported as such, so that senders turn to another peer.
 *
 * Closing. When a port's processor stops, commits that have begun finish and its other transactions are
 * dropped. The listeners close once the flow names no port and none is open, so no thread of theirs still
 * waits for room.
 */
#include "node/program/processors/site_to_site/in/server.h"

#include "node/program/base/clock.h"
#include "node/program/base/log.h"
#include "node/program/processors/site_to_site/in/raw_server.h"
#include "node/program/processors/site_to_site/in/rest_api.h"

struct site_server {
    struct site_server_config config;
    struct ports ports;
    struct rest_api api;
    struct http_config http; /* For its own port, or as the web port's guest. */
    struct port_security raw_security;
    struct failure misconfiguration;

    bool is_listening;
    struct http_server *http_server;
    struct raw_server *raw_server;
};

static bool uses_web_port(const struct site_server_config *config) {
    return config->http_port == NO_PORT;
}

/* ---- Settings ----------------------------------------------------------------------------------- */

static const char *host_to_dial(const struct site_server_config *config, const char *listening_host) {
    if (config->public_host != NULL)
        return config->public_host;
    return host_is_wildcard(listening_host) ? config->machine_host : listening_host;
}

static bool check_host(const char *host, struct failure *failure) {
    size_t size = 0;

    while (host[size] > ' ' && host[size] <= '~')
        size++;
    return (host[size] == '\0' && size <= PEER_HOST_BYTES_MAX) ||
           fail(failure, "\"%.100s\" is no host name of at most %d letters; set remote-input-host", host,
                PEER_HOST_BYTES_MAX);
}

/* Clients have one setting for TLS, so the two transports must agree, and the web port if it is used. */
static bool choose_security(struct site_server *server, struct failure *failure) {
    const struct site_server_config *config = &server->config;
    const char *input_host = config->network->input_host;
    enum tls_mode tls_mode = config->tls_mode;

    if (uses_web_port(config) && tls_mode == TLS_AUTO && !config->web_is_https)
        tls_mode = TLS_OFF;
    if (!check_host(host_to_dial(config, server->http.address.host), failure) ||
        !check_host(host_to_dial(config, input_host), failure) ||
        !port_security_choose(config->network, server->http.address.host, tls_mode, &server->http.security,
                              failure) ||
        (config->raw_port != NO_PORT &&
         !port_security_choose(config->network, input_host, tls_mode, &server->raw_security, failure)))
        return false;
    if (uses_web_port(config) && config->web_is_https != (server->http.security.certificates != NULL))
        return fail(failure,
                    "the web port is %s, but remote-input-secure is %s; change either, or give "
                    "senders a port of their own with --remote-input-http-port",
                    config->web_is_https ? "HTTPS" : "plain HTTP", config->web_is_https ? "off" : "on");
    return config->raw_port != NO_PORT || config->has_http_transport ||
           fail(failure, "both transports are off; give --remote-input-port, or --remote-input-http on");
}

struct site_server *site_server_create(const struct site_server_config *config) {
    struct site_server *server = calloc(1, sizeof *server);

    if (server == NULL)
        return NULL;
    server->config = *config;
    server->ports.node = config->node;
    server->ports.transaction_bytes_max = config->transaction_bytes_max;
    list_init(&server->ports.open);
    server->api.ports = &server->ports;
    server->api.node_id = config->node_id;
    server->api.ttl_ns = config->transaction_ttl_ns;
    server->ports.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    server->api.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    server->http = (struct http_config){
        .address = SITE_HTTP_ADDRESS(uses_web_port(config) ? config->web_host : config->network->input_host,
                                     config->http_port),
        .is_input = true,
        .timeout_header = SITE_HEADER("request-expiration"),
        .prefix = REST_API_PREFIX,
        .handler = &REST_API_HANDLER,
        .context = &server->api};
    if (!choose_security(server, &server->misconfiguration))
        server->http.security = (struct port_security){0}; /* It never opens, so there is nothing to guard. */
    return server;
}

bool site_server_check(const struct site_server_config *config, struct failure *failure) {
    struct site_server *server = site_server_create(config);
    bool can_open = server != NULL && !has_failed(&server->misconfiguration);

    if (!can_open)
        fail(failure, "%s", server != NULL ? server->misconfiguration.message : "out of memory");
    free(server);
    return can_open;
}

const struct http_config *site_server_web_guest(const struct site_server *server) {
    return uses_web_port(&server->config) ? &server->http : NULL;
}

void site_server_set_web_port(struct site_server *server, uint16_t port) {
    if (uses_web_port(&server->config))
        server->http.address.port = port;
}

/* ---- Listening ---------------------------------------------------------------------------------- */

static struct endpoint endpoint_of(const struct site_server *server, const char *listening_host,
                                   uint16_t port) {
    struct endpoint endpoint = {.port = port};

    snprintf(endpoint.host, sizeof endpoint.host, "%s", host_to_dial(&server->config, listening_host));
    return endpoint;
}

static void announce(struct site_server *server, const struct listen_address *raw) {
    uint16_t port = server->http_server != NULL ? http_port(server->http_server) : server->http.address.port;
    const struct endpoints own = {
        .over = {[SITE_RAW] = endpoint_of(server, raw->host, server->raw_server != NULL ? raw->port : 0),
                 [SITE_HTTP] = endpoint_of(server, server->http.address.host,
                                           server->config.has_http_transport ? port : 0)},
        .is_secure = server->http.security.certificates != NULL};

    peers_publish(server->config.node, &own);
    rest_api_set_endpoints(&server->api, &own);
    if (server->raw_server != NULL)
        log_info("RAW Site-to-Site is on port %u", raw->port);
    log_info("Site-to-Site senders start at %s://%s/nifi", own.is_secure ? "https" : "http",
             host_port_format(own.over[SITE_HTTP].host, port).text);
    if (host_is_loopback(server->http.address.host) && !host_is_loopback(raw->host))
        log_warning("senders on other machines cannot reach the web port; give --remote-input-http-port");
}

static void stop_listening(struct site_server *server) {
    peers_publish(server->config.node, NULL);
    rest_api_set_endpoints(&server->api, NULL);
    raw_server_stop(server->raw_server);
    if (server->http_server != NULL)
        http_stop(server->http_server);
    rest_api_expire(&server->api, UINT64_MAX);
    server->raw_server = NULL;
    server->http_server = NULL;
    server->is_listening = false;
}

static void start_listening(struct site_server *server, struct failure *failure) {
    const struct site_server_config *config = &server->config;
    struct listen_address raw = SITE_RAW_ADDRESS(config->network->input_host, config->raw_port);

    if (has_failed(&server->misconfiguration)) {
        fail(failure, "Site-to-Site: %s", server->misconfiguration.message);
        return;
    }
    server->is_listening =
        (config->raw_port == NO_PORT ||
         (server->raw_server = raw_server_start(&server->ports, &raw, &server->raw_security, failure)) !=
             NULL) &&
        (uses_web_port(config) || (server->http_server = http_start(&server->http, failure)) != NULL);
    if (server->is_listening)
        announce(server, &raw);
    else
        stop_listening(server);
}

void site_server_review(struct site_server *server, const struct port_label *labels, size_t count,
                        struct failure *failure) {
    bool is_needed = ports_declare(&server->ports, labels, count);

    rest_api_expire(&server->api, monotonic_ns());
    if (count > 0 && !server->is_listening) {
        start_listening(server, failure);
    } else if (!is_needed && server->is_listening) {
        stop_listening(server);
        log_info("Site-to-Site is off, as the flow has no site-to-site-in");
    }
}

void site_server_destroy(struct site_server *server) {
    if (server != NULL)
        stop_listening(server);
    free(server);
}

void input_port_main(struct processor *processor, const void *config) {
    const struct input_port_config *settings = config;
    struct open_port port = {.id = settings->port_id,
                             .processor = processor,
                             .queue = settings->to.handle,
                             .queue_name = settings->to.name};

    ports_open(&processor->host->site_server->ports, &port);
    processor_wait(processor, -1, -1);
    ports_close(&processor->host->site_server->ports, &port);
}
