/*
 * A processor's calls to other machines, through libcurl: HTTP requests, and bare connections. Every wait
 * ends at a timeout or a stop. A false result leaves the cause in `trouble`.
 */
#pragma once

#include "node/program/net/web_client.h"
#include "node/program/processors/processor.h"
#include "node/program/processors/site_to_site/out/site.h"

struct dialer {
    struct processor *processor;
    uint64_t timeout_ns; /* To connect, to take more bytes, and to give a whole answer. */
    CURLM *multi;        /* Keeps HTTP connections for reuse. */
    uint64_t deadline_ns;
    bool outstays_stop; /* The wait is for a commit, and leaving at once would repeat its flowfiles. */
    struct failure trouble;
    char detail[CURL_ERROR_SIZE];
};

/* Set the first two fields, and zero the rest. Call dialer_fini() either way. */
bool dialer_init(struct dialer *dialer);
void dialer_fini(struct dialer *dialer);

/* The timeout as a site is told it. */
int dialer_timeout_ms(const struct dialer *dialer);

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
bool dialer_request(struct dialer *dialer, const struct web_request *request, struct web_reply *reply);

/* ---- Bare connections --------------------------------------------------------------------------- */

/* All zeros is closed. */
struct line {
    struct dialer *dialer;
    CURL *curl;
    curl_socket_t socket;
    uint64_t used_ns;
};

bool line_open(struct line *line, struct dialer *dialer, const struct site_endpoint *endpoint);
bool line_write(struct line *line, struct flowring_slice bytes);

/* For a wire_source. It reads the answer to the last write. */
bool line_read(void *line, void *bytes, size_t size);

/* Whether the other end has neither hung up nor had reason to. */
bool line_is_fresh(struct line *line);

/* Sends the last words, which may be empty, only if that takes no waiting. */
void line_close(struct line *line, struct flowring_slice last_words);
