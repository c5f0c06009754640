/* Where a remote site is, and what it says of itself. All that it says is checked here, before any use. */
#pragma once

#include "node/program/base/failure.h"
#include "node/program/processors/site_to_site/protocol.h"

enum { SITE_URLS_MAX = 16, SITE_PEERS_MAX = 256, SITE_HOST_BYTES_MAX = 255, SITE_ID_BYTES_MAX = 64 };

struct site_endpoint {
    char host[SITE_HOST_BYTES_MAX + 1]; /* As a URL spells it, so an IPv6 address is in brackets. */
    uint16_t port;
    bool is_secure;
};

struct site_urls {
    size_t count;
    struct site_url {
        struct site_endpoint endpoint;
        char prefix[256]; /* What comes before /nifi-api. */
    } items[SITE_URLS_MAX];
};

/* Reads URLs with commas between, as a Remote Process Group takes them. */
bool site_urls_parse(const char *text, struct site_urls *urls, struct failure *failure);

/* Of a port or a transaction. It is safe in a URL. */
struct site_id {
    char text[SITE_ID_BYTES_MAX + 1];
};

bool site_id_parse(const char *text, struct site_id *id);

struct site {
    uint16_t port; /* Of the transport. */
    bool is_secure;
    struct site_id port_id; /* Of the input port, if one was named. */
};

/* Reads the answer to discovery. `port_name` may be NULL. */
bool site_parse(struct flowring_slice json, enum site_transport transport, const char *port_name,
                struct site *site, struct failure *failure);

struct peer_list {
    size_t count;
    struct site_peer {
        struct site_endpoint endpoint;
        uint64_t queued_count;
    } items[SITE_PEERS_MAX];
};

/* A list that either of these takes is not empty. */
bool peer_list_parse(struct flowring_slice json, struct peer_list *list, struct failure *failure);
bool peer_list_read(const struct wire_source *source, struct peer_list *list, struct failure *failure);

/* Reads how a step over HTTP ended. If the body is no such result, the code is 0, with its first line. */
struct response response_parse(struct flowring_slice body);

/* Says why a site that gives this response takes nothing. Returns false. */
bool fail_for_response(struct failure *failure, const struct response *response);
