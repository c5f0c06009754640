/*
 *     POST .../transactions -> its id     POST ID/flow-files -> checksum     DELETE ID?responseCode=12 ->
 * finished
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

enum { PATH_BYTES = 512 };

#define ACCEPT_JSON "Accept: application/json"

/* `request.headers` are those that only this one has. */
static bool ask(struct dialer *dialer, struct web_request request, struct web_reply *reply) {
    char expiration_text[64];
    struct curl_slist expiration = {expiration_text, request.headers};
    struct curl_slist version = {SITE_HEADER("protocol-version: 1"), &expiration};

    snprintf(expiration_text, sizeof expiration_text, SITE_HEADER("request-expiration: %d"),
             dialer_timeout_ms(dialer));
    request.headers = &version;
    return dialer_request(dialer, &request, reply);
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

static bool get(struct dialer *dialer, const struct site_endpoint *endpoint, const char *path,
                struct web_reply *reply) {
    struct curl_slist accept = {ACCEPT_JSON, NULL};

    if (!ask(dialer, (struct web_request){endpoint, "GET", path, &accept, NULL, NULL}, reply))
        return false;
    if (reply->status != STATUS_OK && refusal_in(reply, &dialer->trouble) == DELIVERY_REFUSED_AS_FULL)
        fail(&dialer->trouble, "it is too full to answer");
    return reply->status == STATUS_OK;
}

bool http_discover(struct dialer *dialer, const struct site_url *url, enum site_transport transport,
                   const char *port_name, struct site *site) {
    struct web_reply reply = {0};
    char path[PATH_BYTES];

    snprintf(path, sizeof path, "%s/nifi-api/site-to-site", url->prefix);
    bool is_found =
        get(dialer, &url->endpoint, path, &reply) &&
        site_parse(encoder_slice(&reply.body.bytes), transport, port_name, site, &dialer->trouble);
    encoder_fini(&reply.body.bytes);
    return is_found;
}

static bool list_peers(struct dialer *dialer, const struct site_endpoint *peer, struct peer_list *list) {
    struct web_reply reply = {0};
    bool is_listed = get(dialer, peer, "/nifi-api/site-to-site/peers", &reply) &&
                     peer_list_parse(encoder_slice(&reply.body.bytes), list, &dialer->trouble);

    encoder_fini(&reply.body.bytes);
    return is_listed;
}

/* ---- A transaction ------------------------------------------------------------------------------ */

struct transaction {
    const struct trip *trip;
    struct site_id id; /* Empty until it is created. */
    struct web_reply reply;
};

static bool step(struct transaction *transaction, const char *suffix, struct web_request request) {
    const struct trip *trip = transaction->trip;
    struct curl_slist compression = {SITE_HEADER("use-compression: true"), request.headers};
    char path[PATH_BYTES];

    snprintf(path, sizeof path, "/nifi-api/data-transfer/input-ports/%s/transactions%s%s%s", trip->port_id,
             transaction->id.text[0] != '\0' ? "/" : "", transaction->id.text, suffix);
    request.endpoint = trip->peer;
    request.path = path;
    if (trip->shipment->encoder.compresses)
        request.headers = &compression;
    return ask(trip->dialer, request, &transaction->reply);
}

static bool create(struct transaction *transaction) {
    struct curl_slist accept = {ACCEPT_JSON, NULL};
    struct curl_slist length = {"Content-Length: 0", &accept};

    return step(transaction, "", (struct web_request){.method = "POST", .headers = &length});
}

/* Only the id is taken from the URL that the peer gives, so flowfiles go nowhere but to that peer. */
static bool take_id(struct transaction *transaction) {
    const char *last = strrchr(transaction->reply.location, '/');

    return (last != NULL && site_id_parse(last + 1, &transaction->id)) ||
           fail(&transaction->trip->dialer->trouble, "it names no transaction; check that it is NiFi");
}

static bool upload(struct transaction *transaction) {
    struct curl_slist accept = {"Accept: text/plain", NULL};
    struct curl_slist type = {"Content-Type: application/octet-stream", &accept};
    struct curl_slist no_expectation = {"Expect:", &type};

    return step(transaction, "/flow-files",
                (struct web_request){.method = "POST",
                                     .headers = &no_expectation,
                                     .produce = shipment_produce,
                                     .context = transaction->trip->shipment});
}

static bool end(struct transaction *transaction, enum response_code code) {
    struct curl_slist accept = {ACCEPT_JSON, NULL};
    char query[32];

    snprintf(query, sizeof query, "?responseCode=%d", (int)code);
    return step(transaction, query, (struct web_request){.method = "DELETE", .headers = &accept});
}

/* A transaction that is left without an answer expires at the peer. */
static enum delivery transact(struct transaction *transaction) {
    struct dialer *dialer = transaction->trip->dialer;
    const struct web_reply *reply = &transaction->reply;

    if (!create(transaction))
        return DELIVERY_FAILED;
    if (reply->status != STATUS_CREATED)
        return refusal_in(reply, &dialer->trouble);
    if (!take_id(transaction) || !upload(transaction))
        return DELIVERY_FAILED;
    if (reply->status != STATUS_ACCEPTED)
        return refusal_in(reply, &dialer->trouble);
    if (!shipment_matches(transaction->trip->shipment, encoder_slice(&reply->body.bytes), &dialer->trouble)) {
        end(transaction, RESPONSE_BAD_CHECKSUM);
        return DELIVERY_FAILED;
    }
    dialer->outstays_stop = true;
    bool is_answered = end(transaction, RESPONSE_CONFIRM);
    dialer->outstays_stop = false;
    if (!is_answered)
        return DELIVERY_FAILED;
    if (reply->status != STATUS_OK)
        return refusal_in(reply, &dialer->trouble);
    struct response response = response_parse(encoder_slice(&reply->body.bytes));
    return delivery_of(&response, &dialer->trouble);
}

static enum delivery deliver(const struct trip *trip) {
    struct transaction transaction = {.trip = trip};
    enum delivery delivery = transact(&transaction);

    encoder_fini(&transaction.reply.body.bytes);
    return delivery;
}

const struct carrier HTTP_CARRIER = {list_peers, deliver};
