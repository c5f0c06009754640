/*
 * A node as a Site-to-Site server. It listens while the flow names a site-to-site-in, in whatever state the
 * node is, so a disconnected one still leads senders to the others. A port runs while its processor does.
 */
#pragma once

#include "node/program/net/http.h"
#include "node/program/processors/site_to_site/in/ports.h"
#include "node/program/processors/site_to_site/out/site.h"
#include "node/program/processors/type.h"

enum { NO_PORT = -1 };

#define SITE_RAW_ADDRESS(host, port) \
    ((struct listen_address){host, (uint16_t)(port), "RAW Site-to-Site", "remote-input-port"})
#define SITE_HTTP_ADDRESS(host, port) \
    ((struct listen_address){host, (uint16_t)(port), "Site-to-Site", "remote-input-http-port"})

/* What it points to is borrowed until site_server_destroy(). */
struct site_server_config {
    struct flowring_node *node;
    const char *node_id;
    const struct network_config *network;
    enum tls_mode tls_mode;
    const char *public_host;  /* What senders are told to dial. NULL for the address that is listened on, */
    const char *machine_host; /* and this in place of one that stands for all. */
    int raw_port;             /* NO_PORT turns RAW off, and 0 picks a free one. */
    int http_port;            /* With NO_PORT, the web port serves. */
    const char *web_host;
    bool web_is_https;
    bool has_http_transport;
    uint64_t transaction_ttl_ns;
    uint64_t transaction_bytes_max;
};

struct site_server;

/* Returns NULL without memory. Settings that cannot work are refused only once a flow needs them. */
struct site_server *site_server_create(const struct site_server_config *config);

/* Whether a flow could open it. The config needs no node. */
bool site_server_check(const struct site_server_config *config, struct failure *failure);

/* What the web port is to serve for it, or NULL. */
const struct http_config *site_server_web_guest(const struct site_server *server);
void site_server_set_web_port(struct site_server *server, uint16_t port);

/* One thread calls it often, with the ports that the flow names. It opens or closes the listeners. */
void site_server_review(struct site_server *server, const struct port_label *labels, size_t count,
                        struct failure *failure);

/* Call it once the processors and the web port have stopped. NULL is allowed. */
void site_server_destroy(struct site_server *server);

struct input_port_config {
    struct named_queue to;
    struct site_id given_id; /* Empty unless the flow has one. */
    struct uuid port_id;
};

/* The processor. Senders' own threads do its work. */
void input_port_main(struct processor *processor, const void *config);
