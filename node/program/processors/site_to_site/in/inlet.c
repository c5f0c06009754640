#include "node/program/processors/site_to_site/in/inlet.h"

#include "node/program/base/clock.h"
#include "node/program/base/log.h"
#include "node/program/processors/site_to_site/in/raw_server.h"
#include "node/program/processors/site_to_site/in/rest_api.h"

#include <stdio.h>
#include <stdlib.h>

struct inlet {
    struct inlet_config config;
    struct ports ports;
    struct rest_api api;
    struct http_config http; /* For its own port, or as the web port's guest. */
    struct gate raw_gate;
    struct failure misconfiguration;

    bool is_listening;
    struct http_server *http_server;
    struct raw_server *raw_server;
};

static bool uses_web_port(const struct inlet_config *config) {
    return config->http_port == NO_PORT;
}

/* ---- Settings ----------------------------------------------------------------------------------- */

static const char *host_to_dial(const struct inlet_config *config, const char *listening_host) {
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
static bool choose_gates(struct inlet *inlet, struct failure *failure) {
    const struct inlet_config *config = &inlet->config;
    const char *input_host = config->network->input_host;
    enum gate_wish wish = config->wish;

    if (uses_web_port(config) && wish == GATE_ANY && !config->web_is_https)
        wish = GATE_CLEAR_TEXT;
    if (!check_host(host_to_dial(config, inlet->http.address.host), failure) ||
        !check_host(host_to_dial(config, input_host), failure) ||
        !gate_choose(config->network, inlet->http.address.host, wish, &inlet->http.gate, failure) ||
        (config->raw_port != NO_PORT &&
         !gate_choose(config->network, input_host, wish, &inlet->raw_gate, failure)))
        return false;
    if (uses_web_port(config) && config->web_is_https != (inlet->http.gate.identity != NULL))
        return fail(failure,
                    "the web port is %s, but remote-input-secure is %s; change either, or give "
                    "senders a port of their own with --remote-input-http-port",
                    config->web_is_https ? "HTTPS" : "plain HTTP", config->web_is_https ? "off" : "on");
    return config->raw_port != NO_PORT || config->has_http_transport ||
           fail(failure, "both transports are off; give --remote-input-port, or --remote-input-http on");
}

struct inlet *inlet_create(const struct inlet_config *config) {
    struct inlet *inlet = calloc(1, sizeof *inlet);

    if (inlet == NULL)
        return NULL;
    inlet->config = *config;
    inlet->ports.node = config->node;
    inlet->ports.transaction_bytes_max = config->transaction_bytes_max;
    list_init(&inlet->ports.open);
    inlet->api.ports = &inlet->ports;
    inlet->api.node_id = config->node_id;
    inlet->api.ttl_ns = config->transaction_ttl_ns;
    inlet->ports.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    inlet->api.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    inlet->http = (struct http_config){
        .address = INLET_HTTP_ADDRESS(uses_web_port(config) ? config->web_host : config->network->input_host,
                                      config->http_port),
        .is_input = true,
        .timeout_header = SITE_HEADER("request-expiration"),
        .prefix = REST_API_PREFIX,
        .handler = &REST_API_HANDLER,
        .context = &inlet->api};
    if (!choose_gates(inlet, &inlet->misconfiguration))
        inlet->http.gate = (struct gate){NULL, NULL}; /* It never opens, so there is nothing to guard. */
    return inlet;
}

bool inlet_check(const struct inlet_config *config, struct failure *failure) {
    struct inlet *inlet = inlet_create(config);
    bool can_open = inlet != NULL && !has_failed(&inlet->misconfiguration);

    if (!can_open)
        fail(failure, "%s", inlet != NULL ? inlet->misconfiguration.message : "out of memory");
    free(inlet);
    return can_open;
}

const struct http_config *inlet_web_guest(const struct inlet *inlet) {
    return uses_web_port(&inlet->config) ? &inlet->http : NULL;
}

void inlet_set_web_port(struct inlet *inlet, uint16_t port) {
    if (uses_web_port(&inlet->config))
        inlet->http.address.port = port;
}

/* ---- Listening ---------------------------------------------------------------------------------- */

static struct endpoint endpoint_of(const struct inlet *inlet, const char *listening_host, uint16_t port) {
    struct endpoint endpoint = {.port = port};

    snprintf(endpoint.host, sizeof endpoint.host, "%s", host_to_dial(&inlet->config, listening_host));
    return endpoint;
}

static void announce(struct inlet *inlet, const struct listen_address *raw) {
    uint16_t port = inlet->http_server != NULL ? http_port(inlet->http_server) : inlet->http.address.port;
    const struct endpoints own = {
        .over = {[SITE_RAW] = endpoint_of(inlet, raw->host, inlet->raw_server != NULL ? raw->port : 0),
                 [SITE_HTTP] = endpoint_of(inlet, inlet->http.address.host,
                                           inlet->config.has_http_transport ? port : 0)},
        .is_secure = inlet->http.gate.identity != NULL};

    peers_publish(inlet->config.node, &own);
    rest_api_set_endpoints(&inlet->api, &own);
    if (inlet->raw_server != NULL)
        log_info("RAW Site-to-Site is on port %u", raw->port);
    log_info("Site-to-Site senders start at %s://%s/nifi", own.is_secure ? "https" : "http",
             host_port_format(own.over[SITE_HTTP].host, port).text);
    if (host_is_loopback(inlet->http.address.host) && !host_is_loopback(raw->host))
        log_warning("senders on other machines cannot reach the web port; give --remote-input-http-port");
}

static void stop_listening(struct inlet *inlet) {
    rest_api_set_endpoints(&inlet->api, NULL);
    raw_server_stop(inlet->raw_server);
    if (inlet->http_server != NULL)
        http_stop(inlet->http_server);
    rest_api_expire(&inlet->api, UINT64_MAX);
    inlet->raw_server = NULL;
    inlet->http_server = NULL;
    inlet->is_listening = false;
}

static void start_listening(struct inlet *inlet, struct failure *failure) {
    const struct inlet_config *config = &inlet->config;
    struct listen_address raw = INLET_RAW_ADDRESS(config->network->input_host, config->raw_port);

    if (has_failed(&inlet->misconfiguration)) {
        fail(failure, "Site-to-Site: %s", inlet->misconfiguration.message);
        return;
    }
    inlet->is_listening =
        (config->raw_port == NO_PORT ||
         (inlet->raw_server = raw_server_start(&inlet->ports, &raw, &inlet->raw_gate, failure)) != NULL) &&
        (uses_web_port(config) || (inlet->http_server = http_start(&inlet->http, failure)) != NULL);
    if (inlet->is_listening)
        announce(inlet, &raw);
    else
        stop_listening(inlet);
}

void inlet_review(struct inlet *inlet, const struct port_label *labels, size_t count,
                  struct failure *failure) {
    bool is_needed = ports_declare(&inlet->ports, labels, count);

    rest_api_expire(&inlet->api, monotonic_ns());
    if (count > 0 && !inlet->is_listening) {
        start_listening(inlet, failure);
    } else if (!is_needed && inlet->is_listening) {
        peers_publish(inlet->config.node, NULL);
        stop_listening(inlet);
        log_info("Site-to-Site is off, as the flow has no site-to-site-in");
    }
}

void inlet_destroy(struct inlet *inlet) {
    if (inlet != NULL)
        stop_listening(inlet);
    free(inlet);
}

void inlet_port_main(struct processor *processor, const void *config) {
    const struct inlet_port_config *settings = config;
    struct open_port port = {.id = settings->port_id,
                             .processor = processor,
                             .queue = settings->to.handle,
                             .queue_name = settings->to.name};

    ports_open(&processor->host->inlet->ports, &port);
    processor_wait(processor, -1, -1);
    ports_close(&processor->host->inlet->ports, &port);
}
