/*
 * An HTTP or HTTPS port, for administration and for inputs. Every connection has a thread, with all signals
 * blocked, so a handler may wait for a commit or for the coordinator and hold up no other request.
 */
#pragma once

#include "node/program/net/address.h"
#include "node/program/net/network.h"

#include <microhttpd.h>

struct http_reply {
    unsigned status;
    struct MHD_Response *response; /* NULL without memory. */
    struct flowring_slice body;    /* The response owns it. */
};

/* Takes over `bytes`, which came from malloc(). */
struct http_reply reply_bytes(unsigned status, const char *content_type, char *bytes, size_t size);

struct http_reply reply_copy(unsigned status, const char *content_type, struct flowring_slice body);

/* A success whose body is read as it is sent, on the connection's thread. It frees `context` either way. */
struct http_reply reply_stream(const char *content_type, uint64_t size, MHD_ContentReaderCallback read,
                               void *context, MHD_ContentReaderFreeCallback free_context);

/* One line of plain text. */
PRINTF_LIKE(2) struct http_reply reply_text(unsigned status, const char *format, ...);

struct http_reply reply_with_header(struct http_reply reply, const char *name, const char *value);

struct http_server;

/* All of it lasts until the handler's forget(). */
struct http_request {
    struct http_server *server;
    struct MHD_Connection *connection;
    const char *method;
    const char *path;
    const char *subject; /* Of the client's verified certificate, or NULL. */
    void *context;       /* The config's. */
    void *call;          /* The handler's own: `call_size` bytes, zero at first. */
};

/* From read_head() and read_piece(): nothing is wrong so far. */
#define HTTP_GO_ON ((struct http_reply){0})

/* Calls for one request come one at a time. After a refusal only forget() follows. */
struct http_handler {
    size_t call_size;

    /* A refusal is sent at once and the connection closed, but see `drains_refused`. */
    struct http_reply (*read_head)(const struct http_request *request);

    /* No reply can be sent in the middle of a body, so a refusal waits while the rest is read and dropped. */
    struct http_reply (*read_piece)(const struct http_request *request, struct flowring_slice piece);

    /* The body is whole. */
    struct http_reply (*answer)(const struct http_request *request);

    /* Follows every read_head(), however the request has ended. */
    void (*forget)(const struct http_request *request);

    bool answers_while_closing; /* Otherwise a request that ends during http_stop() gets 503. */
};

/* What it points to is borrowed until http_stop(). */
struct http_config {
    struct listen_address address;
    struct port_security security;
    bool is_input;              /* It shares its descriptors with the other inputs. */
    bool serves_browsers;       /* Otherwise a request that a web page has made is refused. */
    bool drains_refused;        /* Read all of a refused body, so that its sender gets the refusal. */
    const char *timeout_header; /* Or NULL. In it a client may ask for more silence, in milliseconds. */
    const struct http_handler *handler;
    void *context;

    /* Or NULL. A guest has no port, but serves the paths under its `prefix` here, with its own security. */
    const struct http_config *guest;
    const char *prefix;
};

/* Returns NULL on failure. */
struct http_server *http_start(const struct http_config *config, struct failure *failure);

/* The one that was chosen, if the config's was 0. */
uint16_t http_port(const struct http_server *server);

/* Lets answers under way go out, breaks off other requests, and waits for handlers to return. */
void http_stop(struct http_server *server);

/* NULL if the request has none. */
const char *http_header(const struct http_request *request, const char *name);

/* Whether the client sends its body only once the head has been accepted. */
bool http_client_asks_first(const struct http_request *request);

/* The client has begun to send, so only a full port displaces it. A verified certificate does the same. */
void http_admit(const struct http_request *request);

/* The client has shown the token. */
void http_admit_operator(const struct http_request *request);
