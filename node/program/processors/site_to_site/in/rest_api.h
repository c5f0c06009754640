/* What is served under /nifi-api: discovery, for both transports, and the HTTP transport. */
#pragma once

#include "node/program/net/http.h"
#include "node/program/processors/site_to_site/in/peers.h"
#include "node/program/processors/site_to_site/in/ports.h"

#define REST_API_PREFIX "/nifi-api/"

/* A ticket that is uploading has a connection, so admission limits those. The idle are limited here. */
enum { IDLE_TICKETS_MAX = 128, TICKETS_MAX = 512 };

/* A ticket's id begins with the era, which changes when a restart or a newcomer drops an upload. */
enum { ERA_DIGITS = 8 };

/* A transaction between and during its requests. */
struct ticket {
    enum { TICKET_FREE, TICKET_ISSUED, TICKET_UPLOADING, TICKET_UPLOADED } stage;
    struct uuid id;
    struct uuid port_id;
    uint64_t due_ns;                      /* It does not expire while uploading. */
    uint64_t idle_since_ns;               /* Extending it does not count. */
    bool is_cancelled;                    /* While uploading. */
    struct site_transaction *transaction; /* Once uploaded. */
};

/* Set the first three, initialise the lock, and leave the rest zero. */
struct rest_api {
    struct ports *ports;
    const char *node_id;
    uint64_t ttl_ns;

    pthread_mutex_t lock;
    bool is_open;
    struct endpoints own;
    char era[ERA_DIGITS]; /* Zeros until the first ticket. */
    struct ticket tickets[TICKETS_MAX];
};

/* Its context is a struct rest_api. */
extern const struct http_handler REST_API_HANDLER;

/* NULL closes it, after which every request is refused. */
void rest_api_set_endpoints(struct rest_api *api, const struct endpoints *own);

/* Drops the transactions that are due by then. */
void rest_api_expire(struct rest_api *api, uint64_t now_ns);
