#include "node/program/cli/manage/client.h"

#include "node/program/admin/api.h"
#include "node/program/admin/proof.h"
#include "node/program/cli/manage/pieces.h"
#include "node/program/net/web_client.h"

#include <strings.h>

enum { CONNECT_MS_MAX = 5000, READ_MS_MAX = 10000, WATCH_MS_MAX = 3000, REPLY_BYTES_MAX = 16 * 1024 * 1024 };

enum { LONG_MS_MAX = 3600 * 1000, DOWNLOAD_SILENCE_SECONDS_MAX = 300 };

struct api_exchange {
    struct api_call call;
    struct piece_reader *pieces; /* Or NULL. It gets the body of a success, which has no limit. */
    CURL *curl;
    struct web_body reply;
    long status;
    uint64_t flow_version; /* From the reply's head, or 0. */
};

/* A node's proof, and the one request that it is good for. */
struct api_connection {
    struct command_job *job;
    CURL *curl;
    struct hex key;
    struct hex challenge;
    long proven_port; /* This end of the connection that the proof came on, if that was left open. */
    char detail[CURL_ERROR_SIZE];
};

/* ---- An exchange -------------------------------------------------------------------------------- */

static int heed_interrupt(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                          curl_off_t sent) {
    (void)context, (void)to_get, (void)got, (void)to_send, (void)sent;
    return interrupt_has_come();
}

static bool is_change(const struct api_exchange *exchange) {
    return strcmp(exchange->call.method, "GET") != 0;
}

/* libcurl dials again if the node has hung up, and another program may have the port by then. */
static int keep_to_connection(void *context, char *peer, char *own, int peer_port, int own_port) {
    const struct api_connection *connection = context;

    (void)peer, (void)own, (void)peer_port;
    return connection->proven_port == 0 || connection->proven_port == own_port ? CURL_PREREQFUNC_OK
                                                                               : CURL_PREREQFUNC_ABORT;
}

static size_t receive_pieces(char *bytes, size_t one, size_t size, void *context) {
    struct api_exchange *exchange = context;

    if (curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &exchange->status) != CURLE_OK)
        return 0;
    if (exchange->status != MHD_HTTP_OK)
        return web_gather(bytes, one, size, &exchange->reply);
    return pieces_feed(exchange->pieces, (struct flowring_slice){bytes, one * size}) ? size : 0;
}

static bool prepare_download(CURL *curl, struct api_exchange *exchange) {
    exchange->curl = curl;
    return !(curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_pieces) ||
             curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange) ||
             curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, 0L) ||
             curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L) ||
             curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)DOWNLOAD_SILENCE_SECONDS_MAX));
}

/* libcurl follows no redirect unless it is told to. */
static bool prepare(struct api_connection *connection, struct api_exchange *exchange,
                    struct curl_slist *headers) {
    const struct node_url *target = &connection->job->target;
    const char *query = exchange->call.query;
    struct long_text url = text_format("%s%s%s%s", target->base.text, exchange->call.path,
                                       query != NULL ? "?" : "", query != NULL ? query : "");
    CURL *curl = connection->curl;
    long timeout_ms = exchange->call.takes_long
                          ? LONG_MS_MAX
                          : (connection->job->has_short_timeout ? WATCH_MS_MAX : READ_MS_MAX) +
                                (is_change(exchange) ? COORDINATOR_TIMEOUT_MS : 0);

    exchange->reply = (struct web_body){.size_max = REPLY_BYTES_MAX};

    /* A proxy from the environment would see all, and its loopback is not ours. */
    if (target->is_this_machine && curl_easy_setopt(curl, CURLOPT_PROXY, ""))
        return false;
    if (is_change(exchange) &&
        (curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)exchange->call.content.size) ||
         curl_easy_setopt(curl, CURLOPT_POSTFIELDS, exchange->call.content.data)))
        return false;
    return web_prepare(curl, exchange->call.method, headers, &exchange->reply) &&
           !(curl_easy_setopt(curl, CURLOPT_URL, url.text) ||
             curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L) || /* A name may be "..". */
             curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, keep_to_connection) ||
             curl_easy_setopt(curl, CURLOPT_PREREQDATA, connection) ||
             curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, connection->detail) ||
             curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
             curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS_MAX) ||
             curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms) ||
             curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, heed_interrupt) ||
             curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L)) &&
           (exchange->pieces == NULL || prepare_download(curl, exchange));
}

static bool choose_authorities(CURL *curl, struct command_job *job) {
    if (job->authorities.path == NULL)
        return true;
    char *pem = authorities_load(&job->authorities, &job->failure);
    bool is_set = pem != NULL && web_trust_only(curl, pem);
    free(pem);
    return is_set;
}

static bool fail_as_not_a_node(struct command_job *job) {
    return fail(&job->failure, "%s does not answer like a flowring node; give --url with a node's --web-port",
                job->url);
}

static json_t *parse_reply(const struct api_exchange *exchange) {
    return json_loadb(encoder_text(&exchange->reply.bytes), exchange->reply.bytes.size, 0, NULL);
}

static bool explain_silence(const struct api_connection *connection, const struct api_exchange *exchange,
                            CURLcode result) {
    struct command_job *job = connection->job;
    const char *cause = interrupt_has_come()                  ? "interrupted"
                        : result == CURLE_ABORTED_BY_CALLBACK ? "it hung up"
                                                              : curl_easy_strerror(result);
    long sent_size = 0;

    if (exchange->reply.is_too_large || result == CURLE_UNSUPPORTED_PROTOCOL)
        return fail_as_not_a_node(job);
    if (exchange->pieces != NULL && exchange->status == MHD_HTTP_OK)
        return fail(&job->failure, "the content from %s broke off: %s; try again", job->url, cause);
    if (result == CURLE_PEER_FAILED_VERIFICATION)
        return fail(&job->failure,
                    "cannot verify %s: %s; give --truststore with the authority that signed its "
                    "certificate, and --url with a name that the certificate holds",
                    job->url, connection->detail);
    if (result == CURLE_SSL_CONNECT_ERROR)
        return fail(&job->failure, "no HTTPS from %s: %s; if that node has no certificate, use http://",
                    job->url, connection->detail);
    if (!is_change(exchange) && strncasecmp(job->url, "https:", strlen("https:")) != 0 &&
        (result == CURLE_GOT_NOTHING || result == CURLE_RECV_ERROR))
        return fail(&job->failure, "no answer from %s: %s; if that node has a certificate, use https://",
                    job->url, cause);
    if (is_change(exchange) &&
        curl_easy_getinfo(connection->curl, CURLINFO_REQUEST_SIZE, &sent_size) == CURLE_OK && sent_size > 0)
        return fail(&job->failure, "no answer from %s: %s; see in the status whether the change was made",
                    job->url, cause);
    return fail(&job->failure,
                "no answer from %s: %s; start that node, or give --url with another's web port", job->url,
                cause);
}

static bool fail_for_memory(struct command_job *job) {
    return fail(&job->failure, "cannot prepare a request: out of memory");
}

static bool transfer(struct api_connection *connection, struct api_exchange *exchange,
                     struct curl_slist *headers) {
    if (!prepare(connection, exchange, headers))
        return fail_for_memory(connection->job);
    CURLcode result = curl_easy_perform(connection->curl);
    if (result == CURLE_OK)
        result = curl_easy_getinfo(connection->curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    return result == CURLE_OK || explain_silence(connection, exchange, result);
}

/* ---- The node's proof --------------------------------------------------------------------------- */

/* Nothing but the status is believed or shown, since anyone may have said it. */
static bool explain_missing_proof(struct command_job *job, long status) {
    if (status == MHD_HTTP_UNAUTHORIZED)
        return fail(&job->failure,
                    "%s wants the token without proving that it holds the secret, so it was told nothing; if "
                    "it is a node of 0.1.0, upgrade it, or give --url with an upgraded node's web port",
                    job->url);
    if (status == MHD_HTTP_OK)
        return fail_as_not_a_node(job);
    return fail(&job->failure,
                "%s answers with HTTP status %ld, and not like a flowring node; give --url with a node's "
                "--web-port",
                job->url, status);
}

static bool check_proof(struct api_connection *connection, const struct api_exchange *exchange,
                        const char *token, struct hex nonce) {
    json_t *reply = parse_reply(exchange);
    const json_t *proofs = json_object_get(reply, "proofs");
    size_t count = exchange->status == MHD_HTTP_OK ? json_array_size(proofs) : 0;
    bool is_proven = false;
    char room[PATH_MAX];

    connection->key = proof_key(token, text_field(reply, "instance"));
    snprintf(connection->challenge.text, sizeof connection->challenge.text, "%s",
             text_field(reply, "challenge"));
    struct hex expected = proof_of_node(connection->key, nonce.text, connection->challenge.text);
    for (size_t index = 0; index < count; index++)
        is_proven |= hex_is(expected, json_string_value(json_array_get(proofs, index)));
    json_decref(reply);
    if (count == 0)
        return explain_missing_proof(connection->job, exchange->status);
    return is_proven || fail(&connection->job->failure,
                             "%s does not accept the secret in %s, as it cannot prove that it holds it; give "
                             "--secret-file with that cluster's",
                             connection->job->url, job_secret_path(connection->job, room));
}

/* A node keeps the connection open. A proxy before it may not, and then the request needs another. */
static bool note_connection(struct api_connection *connection) {
    curl_socket_t socket;

    return (curl_easy_getinfo(connection->curl, CURLINFO_ACTIVESOCKET, &socket) == CURLE_OK &&
            (socket == CURL_SOCKET_BAD || curl_easy_getinfo(connection->curl, CURLINFO_LOCAL_PORT,
                                                            &connection->proven_port) == CURLE_OK)) ||
           fail_for_memory(connection->job);
}

static bool demand_proof(struct api_connection *connection, const char *token) {
    struct api_exchange exchange = {.call = {"GET", .path = PROOF_PATH}};
    struct hex nonce = hex_draw();
    struct long_text header = text_format(NONCE_HEADER ": %s", nonce.text);

    if (nonce.text[0] == '\0')
        return fail_errno(&connection->job->failure, "cannot draw random bytes");
    bool is_proven = transfer(connection, &exchange, &(struct curl_slist){header.text, NULL}) &&
                     check_proof(connection, &exchange, token, nonce) && note_connection(connection);
    encoder_fini(&exchange.reply.bytes);
    return is_proven;
}

/* ---- The signed request ------------------------------------------------------------------------- */

static bool check_reply(const struct api_connection *connection, struct api_exchange *exchange,
                        struct hex signature) {
    struct command_job *job = connection->job;
    const char *flow_version = web_header(connection->curl, FLOW_VERSION_HEADER);
    struct hex expected = proof_of_reply(connection->key, signature, (unsigned)exchange->status, flow_version,
                                         encoder_slice(&exchange->reply.bytes));

    if (exchange->pieces != NULL && exchange->status == MHD_HTTP_OK)
        return exchange->pieces->has_ended ||
               fail(&job->failure, "the content from %s broke off before its end; try again", job->url);
    exchange->flow_version = flow_version != NULL ? strtoull(flow_version, NULL, 10) : 0;
    if (!hex_is(expected, web_header(connection->curl, SIGNATURE_HEADER)))
        return fail(&job->failure, "%s answers with HTTP status %ld, and without the node's signature; %s",
                    job->url, exchange->status,
                    is_change(exchange) ? "see in the status whether the change was made" : "try again");
    if (exchange->status == MHD_HTTP_OK)
        return true;
    json_t *reply = parse_reply(exchange);
    fail(&job->failure, "%s", text_field(reply, "error"));
    json_decref(reply);
    return fail_as_not_a_node(job);
}

/* Empty without memory. */
static struct hex sign_call(const struct api_connection *connection, const struct api_call *call,
                            struct hex digest) {
    char *path = curl_easy_unescape(NULL, call->path, 0, NULL);
    char *query = curl_easy_unescape(NULL, call->query != NULL ? call->query : "", 0, NULL);
    const struct signed_request request = {connection->challenge.text, call->method, path, query,
                                           digest.text};
    struct hex signature =
        path != NULL && query != NULL ? proof_of_request(connection->key, &request) : (struct hex){""};

    curl_free(path);
    curl_free(query);
    return signature;
}

static bool send_signed(struct api_connection *connection, struct api_exchange *exchange) {
    struct hex digest = hex_digest(exchange->call.content);
    struct hex signature = sign_call(connection, &exchange->call, digest);

    if (signature.text[0] == '\0')
        return fail_for_memory(connection->job);
    if (exchange->pieces != NULL) {
        exchange->pieces->key = connection->key;
        exchange->pieces->request = signature;
    }
    struct long_text header =
        text_format(SIGNATURE_HEADER ": %s %s %s", connection->challenge.text, digest.text, signature.text);

    /* A node that refuses the head hangs up, and a body already on its way could wipe out the refusal. */
    struct curl_slist expect = {"Expect: 100-continue", NULL};
    struct long_text type_header =
        text_format("Content-Type: %s", exchange->call.content.size > 0 ? exchange->call.content_type : "");
    struct curl_slist type = {type_header.text, &expect};
    return transfer(connection, exchange,
                    &(struct curl_slist){header.text, exchange->call.content.size > 0 ? &type : NULL}) &&
           check_reply(connection, exchange, signature);
}

/* The caller frees the reply's bytes either way. */
static bool perform(struct command_job *job, struct api_exchange *exchange) {
    char token[FLOWRING_TOKEN_SIZE];

    if (job->target.is_plain && !job->target.is_this_machine && !job->clear_text)
        return fail(&job->failure,
                    "%s would show the flow and the status to the network; use https://, or on a network "
                    "that you trust give --clear-text",
                    job->url);
    memcpy(token, job->token, sizeof token);
    if (token[0] == '\0' && !job_read_token(job, token))
        return false;
    struct api_connection connection = {.job = job, .curl = curl_easy_init()};

    if (job->force)
        exchange->call.query = "force=true";
    if (exchange->call.content.size == 0)
        exchange->call.content = flowring_text("");
    bool is_done = connection.curl != NULL && choose_authorities(connection.curl, job)
                       ? demand_proof(&connection, token) && send_signed(&connection, exchange)
                       : fail_for_memory(job);
    curl_easy_cleanup(connection.curl);
    return is_done;
}

/* ---- The requests ------------------------------------------------------------------------------- */

struct long_text url_word(const char *text) {
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.~";
    struct long_text word = {""};

    for (char *out = word.text; *text != '\0' && out < word.text + sizeof word.text - sizeof "%ff"; text++)
        out +=
            snprintf(out, sizeof "%ff", strchr(plain, *text) != NULL ? "%c" : "%%%02X", (unsigned char)*text);
    return word;
}

json_t *client_ask(struct command_job *job, struct api_call call, const char *landmark) {
    struct api_exchange exchange = {.call = call};
    json_t *reply = NULL;

    if (perform(job, &exchange) && json_object_get(reply = parse_reply(&exchange), landmark) == NULL) {
        fail_as_not_a_node(job);
        json_decref(reply);
        reply = NULL;
    }
    encoder_fini(&exchange.reply.bytes);
    return reply;
}

json_t *client_get_status(struct command_job *job) {
    return client_ask(job, (struct api_call){"GET", .path = "/api/status"}, "flow_version");
}

json_t *client_act(struct command_job *job, const char *id, const char *action) {
    struct long_text path = text_format("/api/nodes/%s/%s", url_word(id).text, action);
    return client_ask(job, (struct api_call){"POST", .path = path.text}, "stranded");
}

json_t *client_put_flow(struct command_job *job, struct flowring_slice flow) {
    return client_ask(
        job, (struct api_call){"PUT", "/api/flow", .content = flow, .content_type = "application/yaml"},
        "flow_version");
}

bool client_download(struct command_job *job, const char *path, int output) {
    struct piece_reader pieces = {.output = output, .failure = &job->failure};
    struct api_exchange exchange = {{"GET", path, .query = PIECES_PARAMETER "=true"}, .pieces = &pieces};
    bool is_done = perform(job, &exchange);

    encoder_fini(&exchange.reply.bytes);
    encoder_fini(&pieces.bytes);
    return is_done;
}

bool client_get_flow(struct command_job *job, struct encoder *flow, uint64_t *version) {
    struct api_exchange exchange = {.call = {"GET", .path = "/api/flow"}};

    if (!perform(job, &exchange) || exchange.flow_version == 0) {
        encoder_fini(&exchange.reply.bytes);
        return fail_as_not_a_node(job);
    }
    *flow = exchange.reply.bytes;
    *version = exchange.flow_version;
    return true;
}

bool client_get_flow_if_any(struct command_job *job, struct encoder *flow) {
    struct api_exchange exchange = {.call = {"GET", .path = "/api/flow"}};
    bool is_done = job_read_token(job, job->token) && perform(job, &exchange);

    *flow = exchange.reply.bytes;
    if (exchange.status == MHD_HTTP_NOT_FOUND)
        job->failure.message[0] = '\0';
    return is_done;
}

void client_warn_of_unreached(const json_t *reply) {
    JSON_EACH (member, json_object_get(reply, "unreached"))
        complain("warning: %s was not reached: %s", text_field(member, "node"), text_field(member, "reason"));
}
