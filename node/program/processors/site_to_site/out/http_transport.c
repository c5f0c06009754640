/*
 *     POST transactions -> its id     POST ID/flow-files -> checksum     DELETE ID -> finished
 *
 * NiFi restarts a transaction's clock when its body ends, so a long upload needs no PUT to extend it.
 */
#include "node/program/processors/site_to_site/out/transport.h"

enum {
    STATUS_OK = 200,
    STATUS_CREATED = 201,
    STATUS_ACCEPTED = 202,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403
};

#define ACCEPT_JSON "Accept: application/json"

/* `request.headers` are those that only this one has. */
static bool ask(struct site_client *client, struct web_request request, struct web_reply *reply) {
    struct long_text timeout =
        text_format(SITE_HEADER("request-expiration: %d"), site_client_timeout_ms(client));
    struct curl_slist expiration = {timeout.text, request.headers};
    struct curl_slist version = {SITE_HEADER("protocol-version: 1"), &expiration};

    request.headers = &version;
    return site_client_request(client, &request, reply);
}

/* What a reply of an unwanted status means. */
static enum delivery refusal_in(const struct web_reply *reply, struct failure *trouble) {
    struct response response = response_parse(encoder_slice(&reply->body.bytes));

    if (response.code == RESPONSE_DESTINATION_FULL)
        return DELIVERY_REFUSED_AS_FULL;
    if (reply->status == STATUS_UNAUTHORIZED || reply->status == STATUS_FORBIDDEN)
        response.code = RESPONSE_UNAUTHORIZED;
    if (response.code != 0)
        fail_for_response(trouble, &response);
    else
        fail(trouble, "it answers with HTTP status %ld (%.100s); check url and the port, or see its log",
             reply->status, response.message.text);
    return DELIVERY_FAILED;
}

static bool get(struct site_client *client, const struct site_endpoint *endpoint, const char *path,
                struct web_reply *reply) {
    struct curl_slist accept = {ACCEPT_JSON, NULL};

    if (!ask(client, (struct web_request){endpoint, "GET", path, &accept, NULL, NULL}, reply))
        return false;
    if (reply->status != STATUS_OK && refusal_in(reply, &client->trouble) == DELIVERY_REFUSED_AS_FULL)
        fail(&client->trouble, "it is too full to answer");
    return reply->status == STATUS_OK;
}

bool http_discover(struct site_client *client, const struct site_url *url, enum site_transport transport,
                   const char *port_name, struct site *site) {
    struct web_reply reply = {0};
    struct long_text path = text_format("%s/nifi-api/site-to-site", url->prefix);
    bool is_found =
        get(client, &url->endpoint, path.text, &reply) &&
        site_parse(encoder_slice(&reply.body.bytes), transport, port_name, site, &client->trouble);
    encoder_fini(&reply.body.bytes);
    return is_found;
}

static bool list_peers(struct site_client *client, const struct site_endpoint *peer, struct peer_list *list) {
    struct web_reply reply = {0};
    bool is_listed = get(client, peer, "/nifi-api/site-to-site/peers", &reply) &&
                     peer_list_parse(encoder_slice(&reply.body.bytes), list, &client->trouble);

    encoder_fini(&reply.body.bytes);
    return is_listed;
}

/* ---- A transaction ------------------------------------------------------------------------------ */

struct http_transaction {
    const struct delivery_attempt *attempt;
    struct site_id id; /* Empty until it is created. */
    struct web_reply reply;
};

static bool step(struct http_transaction *transaction, const char *suffix, struct web_request request) {
    const struct delivery_attempt *attempt = transaction->attempt;
    struct curl_slist compression = {SITE_HEADER("use-compression: true"), request.headers};
    struct long_text path =
        text_format("/nifi-api/data-transfer/input-ports/%s/transactions%s%s%s", attempt->port_id,
                    transaction->id.text[0] != '\0' ? "/" : "", transaction->id.text, suffix);

    request.endpoint = attempt->peer;
    request.path = path.text;
    if (attempt->transfer->encoder.compresses)
        request.headers = &compression;
    return ask(attempt->client, request, &transaction->reply);
}

static bool create(struct http_transaction *transaction) {
    struct curl_slist accept = {ACCEPT_JSON, NULL};
    struct curl_slist length = {"Content-Length: 0", &accept};

    return step(transaction, "", (struct web_request){.method = "POST", .headers = &length});
}

/* Only the id is taken from the URL that the peer gives, so flowfiles go nowhere but to that peer. */
static bool take_id(struct http_transaction *transaction) {
    const char *last = strrchr(transaction->reply.location, '/');

    return (last != NULL && site_id_parse(last + 1, &transaction->id)) ||
           fail(&transaction->attempt->client->trouble, "it names no transaction; check that it is NiFi");
}

static bool upload(struct http_transaction *transaction) {
    struct curl_slist accept = {"Accept: text/plain", NULL};
    struct curl_slist type = {"Content-Type: application/octet-stream", &accept};
    struct curl_slist no_expectation = {"Expect:", &type};

    return step(transaction, "/flow-files",
                (struct web_request){.method = "POST",
                                     .headers = &no_expectation,
                                     .produce = transfer_produce,
                                     .context = transaction->attempt->transfer});
}

static bool end(struct http_transaction *transaction, enum response_code code) {
    struct curl_slist accept = {ACCEPT_JSON, NULL};

    return step(transaction, text_format("?responseCode=%d", (int)code).text,
                (struct web_request){.method = "DELETE", .headers = &accept});
}

/* A transaction that is left without an answer expires at the peer. */
static enum delivery transact(struct http_transaction *transaction) {
    struct site_client *client = transaction->attempt->client;
    const struct web_reply *reply = &transaction->reply;

    if (!create(transaction))
        return DELIVERY_FAILED;
    if (reply->status != STATUS_CREATED)
        return refusal_in(reply, &client->trouble);
    if (!take_id(transaction) || !upload(transaction))
        return DELIVERY_FAILED;
    if (reply->status != STATUS_ACCEPTED)
        return refusal_in(reply, &client->trouble);
    if (!transfer_matches(transaction->attempt->transfer, encoder_slice(&reply->body.bytes),
                          &client->trouble)) {
        end(transaction, RESPONSE_BAD_CHECKSUM);
        return DELIVERY_FAILED;
    }
    client->awaits_commit = true;
    bool is_answered = end(transaction, RESPONSE_CONFIRM);
    client->awaits_commit = false;
    if (!is_answered)
        return DELIVERY_FAILED;
    if (reply->status != STATUS_OK)
        return refusal_in(reply, &client->trouble);
    struct response response = response_parse(encoder_slice(&reply->body.bytes));
    return delivery_of(&response, &client->trouble);
}

static enum delivery deliver(const struct delivery_attempt *attempt) {
    struct http_transaction transaction = {.attempt = attempt};
    enum delivery delivery = transact(&transaction);

    encoder_fini(&transaction.reply.body.bytes);
    return delivery;
}

const struct sender_transport HTTP_TRANSPORT = {list_peers, deliver};
