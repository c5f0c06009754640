/*
 * A processor's calls to other machines, through libcurl: HTTP requests, and bare connections. Every wait
 * ends at a timeout or a stop. A false result leaves the cause in `trouble`.
 */
#pragma once

#include "node/program/net/web_client.h"
#include "node/program/processors/processor.h"
#include "node/program/processors/site_to_site/out/site.h"

struct site_client {
    struct processor *processor;
    uint64_t timeout_ns; /* To connect, to take more bytes, and to give a whole answer. */
    CURLM *multi;        /* Keeps HTTP connections for reuse. */
    uint64_t deadline_ns;
    bool awaits_commit; /* The wait is for a commit, and leaving at once would repeat its flowfiles. */
    struct failure trouble;
    char detail[CURL_ERROR_SIZE];
};

/* Set the first two fields, and zero the rest. Call site_client_fini() either way. */
bool site_client_init(struct site_client *client);
void site_client_fini(struct site_client *client);

/* The timeout as a site is told it. */
int site_client_timeout_ms(const struct site_client *client);

/* ---- HTTP --------------------------------------------------------------------------------------- */

struct web_request {
    const struct site_endpoint *endpoint;
    const char *method;
    const char *path;
    struct curl_slist *headers;

    /* Gives the body's next bytes, and none at its end. NULL if there is no body. */
    bool (*produce)(void *context, struct flowring_slice *bytes);
    void *context;
};

/* Zero it once. Each request fills it anew. */
struct web_reply {
    long status;
    struct web_body body;
    char location[1024]; /* Empty if there is none, or it is longer. */
};

/* True if an answer came, of whatever status. */
bool site_client_request(struct site_client *client, const struct web_request *request,
                         struct web_reply *reply);

/* ---- Bare connections --------------------------------------------------------------------------- */

/* All zeros is closed. */
struct raw_socket {
    struct site_client *client;
    CURL *curl;
    curl_socket_t fd;
    uint64_t used_ns;
};

bool raw_socket_open(struct raw_socket *raw, struct site_client *client,
                     const struct site_endpoint *endpoint);
bool raw_socket_write(struct raw_socket *raw, struct flowring_slice bytes);

/* For a wire_source. It reads the answer to the last write. */
bool raw_socket_read(void *raw, void *bytes, size_t size);

/* Whether it can be reused: the peer has not hung up, and it has not been idle for a whole timeout. */
bool raw_socket_is_fresh(struct raw_socket *raw);

/* Sends `goodbye`, which may be empty, only if that takes no waiting. */
void raw_socket_close(struct raw_socket *raw, struct flowring_slice goodbye);
