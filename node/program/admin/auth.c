#include "node/program/admin/auth.h"

#include "node/program/admin/reply.h"
#include "node/program/base/clock.h"
#include "transport/base/threads.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#define CHALLENGE_LIFE_NS (10 * SECOND_NS)

bool auth_init(struct auth *auth, struct flowring_node *node) {
    *auth = (struct auth){.node = node,
                          .instance = hex_draw(),
                          .started_ns = monotonic_ns(),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    return auth->instance.text[0] != '\0';
}

/* A node has two keys while its secret is being rotated. */
static bool key_at(const struct auth *auth, size_t index, struct hex *key) {
    char token[FLOWRING_TOKEN_SIZE];

    if (!flowring_token_at(auth->node, index, token))
        return false;
    *key = proof_key(token, auth->instance.text);
    explicit_bzero(token, sizeof token);
    return true;
}

/* ---- Challenges --------------------------------------------------------------------------------- */

static uint64_t issue_challenge(struct auth *auth) {
    uint64_t now_ns = monotonic_ns() - auth->started_ns;

    mutex_lock(&auth->lock);
    uint64_t challenge = auth->latest_challenge = MAX(auth->latest_challenge + 1, now_ns);
    mutex_unlock(&auth->lock);
    return challenge;
}

static bool spend_challenge(struct auth *auth, uint64_t challenge) {
    uint64_t now_ns = monotonic_ns() - auth->started_ns;

    mutex_lock(&auth->lock);
    bool is_fresh = challenge > auth->latest_forgotten && challenge <= auth->latest_challenge &&
                    challenge + CHALLENGE_LIFE_NS > now_ns;
    for (size_t index = 0; index < SPENT_CHALLENGES_MAX; index++)
        is_fresh &= auth->spent[index] != challenge;
    if (is_fresh) {
        uint64_t *oldest = &auth->spent[auth->spent_count++ % SPENT_CHALLENGES_MAX];
        auth->latest_forgotten = MAX(auth->latest_forgotten, *oldest);
        *oldest = challenge;
    }
    mutex_unlock(&auth->lock);
    return is_fresh;
}

struct http_reply auth_prove(struct auth *auth, const struct http_request *request) {
    const char *nonce = http_header(request, NONCE_HEADER);
    struct hex key;

    if (nonce == NULL || strlen(nonce) != HEX_DIGITS)
        return reply_error(MHD_HTTP_BAD_REQUEST, "send the header " NONCE_HEADER " with %d random digits",
                           HEX_DIGITS);
    struct long_text challenge = text_format("%" PRIu64, issue_challenge(auth));
    json_t *proofs = json_array();
    for (size_t index = 0; key_at(auth, index, &key); index++)
        proofs = list_with(proofs, json_string(proof_of_node(key, nonce, challenge.text).text));
    if (proofs == NULL)
        return reply_error(MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory");
    return reply_json(MHD_HTTP_OK, json_pack("{ss ss so}", "instance", auth->instance.text, "challenge",
                                             challenge.text, "proofs", proofs));
}

/* ---- Requests ----------------------------------------------------------------------------------- */

static bool bears_token(const struct auth *auth, const char *authorization) {
    static const char scheme[] = "Bearer ";

    if (strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    const char *offered = authorization + strlen(scheme);
    offered += strspn(offered, " ");
    return flowring_token_is_valid(auth->node, (struct flowring_slice){offered, strcspn(offered, " \t")});
}

static enum MHD_Result add_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value) {
    struct encoder *query = context;

    (void)kind;
    encode_raw(query, "&", query->size > 0);
    encode_raw(query, name, strlen(name));
    encode_raw(query, "=", 1);
    encode_raw(query, value, value != NULL ? strlen(value) : 0);
    return MHD_YES;
}

static bool bears_signature(struct auth *auth, const struct http_request *head, const char *header,
                            struct request_proof *proof) {
    struct encoder query = {0};
    struct hex challenge;
    struct request_proof shown;
    bool is_signed = false;

    if (sscanf(header, "%64s %64s %64s", challenge.text, shown.digest.text, shown.signature.text) != 3)
        return false;
    MHD_get_connection_values(head->connection, MHD_GET_ARGUMENT_KIND, add_parameter, &query);
    encode_raw(&query, "", 1);
    const struct signed_request request = {challenge.text, head->method, head->path, encoder_text(&query),
                                           shown.digest.text};
    for (size_t index = 0; !query.failed && !is_signed && key_at(auth, index, &shown.key); index++)
        is_signed = hex_is(proof_of_request(shown.key, &request), shown.signature.text);
    encoder_fini(&query);
    if (!is_signed || !spend_challenge(auth, strtoull(challenge.text, NULL, 10)))
        return false;
    *proof = shown;
    return true;
}

#define SEND_TOKEN \
    "send \"Authorization: Bearer TOKEN\" with what flowring secret token prints for this cluster's secret"

const char *auth_check(struct auth *auth, const struct http_request *head, struct request_proof *proof) {
    const char *signature = http_header(head, SIGNATURE_HEADER);
    const char *authorization = http_header(head, MHD_HTTP_HEADER_AUTHORIZATION);

    if (signature != NULL)
        return bears_signature(auth, head, signature, proof)
                   ? NULL
                   : "the signature is wrong, late or used already; try again";
    if (authorization == NULL)
        return "the token is missing; " SEND_TOKEN;
    return bears_token(auth, authorization) ? NULL : "the token is wrong; " SEND_TOKEN;
}

bool auth_is_signed(const struct request_proof *proof) {
    return proof->signature.text[0] != '\0';
}

bool auth_covers_body(const struct request_proof *proof, struct flowring_slice body) {
    return !auth_is_signed(proof) || hex_is(hex_digest(body), proof->digest.text);
}

struct http_reply auth_sign_reply(const struct request_proof *proof, struct http_reply reply) {
    if (!auth_is_signed(proof) || reply.response == NULL)
        return reply;
    const char *flow_version = MHD_get_response_header(reply.response, FLOW_VERSION_HEADER);
    return reply_with_header(
        reply, SIGNATURE_HEADER,
        proof_of_reply(proof->key, proof->signature, reply.status, flow_version, reply.body).text);
}

/* ---- Web pages ---- */

/* The browser's own verdict comes first, since a reverse proxy may have rewritten the Host. */
bool origin_is_another_site(const struct http_request *request) {
    const char *verdict = http_header(request, "Sec-Fetch-Site");
    const char *origin = http_header(request, MHD_HTTP_HEADER_ORIGIN);
    const char *host = http_header(request, MHD_HTTP_HEADER_HOST);

    if (verdict != NULL)
        return strcmp(verdict, "same-origin") != 0 && strcmp(verdict, "none") != 0;
    if (origin == NULL)
        return false;
    const char *authority = strstr(origin, "://");
    return authority == NULL || host == NULL || strcasecmp(authority + strlen("://"), host) != 0;
}

/* No web site can rebind an address, or a name without a dot such as localhost. */
bool origin_may_be_rebound(const struct http_request *request) {
    const char *host = http_header(request, MHD_HTTP_HEADER_HOST);

    return host != NULL && host[0] != '[' && strchr(host, '.') != NULL &&
           host[strspn(host, "0123456789.:")] != '\0';
}
