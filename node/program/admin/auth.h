/* Tells whether a request to the web port comes from a holder of the token. proof.h has the protocol. */
#pragma once

#include "node/program/admin/proof.h"
#include "node/program/net/http.h"

#include <pthread.h>

enum { SPENT_CHALLENGES_MAX = 1024 };

/* A challenge is the time of its issue, so the node stores nothing until a valid signature spends one. */
struct auth {
    struct flowring_node *node;
    struct hex instance;
    uint64_t started_ns;

    pthread_mutex_t lock;
    uint64_t latest_challenge;
    uint64_t spent[SPENT_CHALLENGES_MAX]; /* A ring. */
    size_t spent_count;
    uint64_t latest_forgotten; /* Those up to it count as spent. */
};

/* What a signed request has shown. All zeros for any other. */
struct request_proof {
    struct hex key;
    struct hex signature;
    struct hex digest;
};

/* Returns false with errno set. */
bool auth_init(struct auth *auth, struct flowring_node *node);

/* The answer at PROOF_PATH. */
struct http_reply auth_prove(struct auth *auth, const struct http_request *request);

/* Gives NULL if the head bears the token or a fresh signature. Otherwise it says what is wrong. */
const char *auth_check(struct auth *auth, const struct http_request *head, struct request_proof *proof);

bool auth_is_signed(const struct request_proof *proof);
bool auth_covers_body(const struct request_proof *proof, struct flowring_slice body);

/* Signs a reply to a signed request, and passes anything else through. */
struct http_reply auth_sign_reply(const struct request_proof *proof, struct http_reply reply);

/* Whether a browser's headers show another site's page behind the request. */
bool origin_is_another_site(const struct http_request *request);

/*
 * Whether the Host is a name from the DNS. A site can point its own name at loopback, and the browser then
 * takes this port for part of that site.
 */
bool origin_may_be_rebound(const struct http_request *request);
