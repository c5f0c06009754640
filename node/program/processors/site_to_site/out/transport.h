/* What the two transports do for the sender. Whatever fails leaves its cause in the client's `trouble`. */
#pragma once

#include "node/program/processors/site_to_site/out/client.h"
#include "node/program/processors/site_to_site/out/transfer.h"

enum delivery {
    DELIVERY_FAILED, /* The peer may have the flowfiles, or may not. */
    DELIVERY_REFUSED_AS_FULL,
    DELIVERY_CONFIRMED,
    DELIVERY_CONFIRMED_BUT_FULL,
};

struct delivery_attempt {
    struct site_client *client;
    const struct site_endpoint *peer;
    struct raw_socket *raw; /* The peer's own, for a transport that keeps one open. */
    const char *port_id;
    struct transfer *transfer;
};

struct sender_transport {
    bool (*list_peers)(struct site_client *client, const struct site_endpoint *peer, struct peer_list *list);
    enum delivery (*deliver)(const struct delivery_attempt *attempt);
};

extern const struct sender_transport RAW_TRANSPORT, HTTP_TRANSPORT;

/* Ends a RAW conversation between two requests. The connection may be closed already. */
void raw_hang_up(struct raw_socket *raw);

/* Discovery, which goes over HTTP for either transport. */
bool http_discover(struct site_client *client, const struct site_url *url, enum site_transport transport,
                   const char *port_name, struct site *site);

/* What a response means as the last of a transaction. */
static inline enum delivery delivery_of(const struct response *response, struct failure *trouble) {
    if (response->code == RESPONSE_FINISHED)
        return DELIVERY_CONFIRMED;
    if (response->code == RESPONSE_FINISHED_BUT_FULL)
        return DELIVERY_CONFIRMED_BUT_FULL;
    if (response->code == RESPONSE_DESTINATION_FULL)
        return DELIVERY_REFUSED_AS_FULL;
    fail_for_response(trouble, response);
    return DELIVERY_FAILED;
}
