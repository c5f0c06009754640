/*
 *     "NiFi", protocol -> accepted     handshake -> OK, or full     codec -> accepted
 *     then any number of:  SEND_FLOWFILES, packets -> checksum     confirm -> finished
 */
#include "node/program/processors/site_to_site/out/transport.h"

#include "node/program/processors/site_to_site/uuid.h"

/* Before it a server leaves the comparison of checksums out. NiFi has spoken 6 since its release 1.0. */
enum { RAW_PROTOCOL_VERSION_MIN = 4 };

#define SOURCE(raw) (&(struct wire_source){raw_socket_read, raw})

/* Sends the words, and frees them. */
static bool say(struct raw_socket *raw, struct encoder *words) {
    bool is_said = words->failed ? fail(&raw->client->trouble, "out of memory")
                                 : raw_socket_write(raw, encoder_slice(words));
    encoder_fini(words);
    return is_said;
}

static bool request(struct raw_socket *raw, const char *name) {
    struct encoder words = {0};

    wire_add_text(&words, name);
    return say(raw, &words);
}

static bool respond(struct raw_socket *raw, enum response_code code) {
    struct encoder words = {0};

    wire_add_response(&words, code, "");
    return say(raw, &words);
}

static bool fail_as_not_raw(const struct raw_socket *raw) {
    return fail(&raw->client->trouble,
                "it does not speak RAW Site-to-Site as NiFi 1.0 and later do; check its "
                "nifi.remote.input.socket.port");
}

static bool hear(struct raw_socket *raw, struct response *response) {
    return wire_read_response(SOURCE(raw), response) || fail_as_not_raw(raw);
}

/* Adds an offer to the words, and sends them. The server may answer with a lower version, to offer next. */
static bool negotiate(struct raw_socket *raw, struct encoder *words, const char *name, uint32_t version,
                      uint32_t version_min) {
    for (uint32_t lower;; version = lower) {
        uint8_t answer;
        wire_add_text(words, name);
        wire_add_i32(words, version);
        if (!say(raw, words) || !wire_read_byte(SOURCE(raw), &answer))
            return false;
        if (answer == OFFER_ACCEPTED)
            return true;
        if (answer != OFFER_OTHER_VERSION || !wire_read_i32(SOURCE(raw), &lower) || lower >= version ||
            lower < version_min)
            return fail_as_not_raw(raw);
    }
}

static void add_property(struct encoder *words, const char *name, const char *value) {
    wire_add_text(words, name);
    wire_add_text(words, value);
}

/* Opens the connection. Without a `port_id` it can only ask for peers. */
static bool shake_hands(struct raw_socket *raw, struct site_client *client, const struct site_endpoint *peer,
                        const char *port_id, bool compresses, struct response *response) {
    struct encoder words = {0};
    struct uuid id;

    if (!uuid_draw(&id))
        return fail_errno(&client->trouble, "cannot make a connection's id");
    if (!raw_socket_open(raw, client, peer))
        return false;
    encode_raw(&words, RAW_MAGIC, strlen(RAW_MAGIC));
    if (!negotiate(raw, &words, RAW_PROTOCOL, RAW_PROTOCOL_VERSION, RAW_PROTOCOL_VERSION_MIN))
        return false;

    wire_add_text(&words, id.text);
    wire_add_text(&words, text_format("nifi://%s:%u", peer->host, peer->port).text);
    wire_add_i32(&words, port_id != NULL ? 3 : 2);
    add_property(&words, "GZIP", compresses ? "true" : "false");
    add_property(&words, "REQUEST_EXPIRATION_MILLIS", text_format("%d", site_client_timeout_ms(client)).text);
    if (port_id != NULL)
        add_property(&words, "PORT_IDENTIFIER", port_id);
    return say(raw, &words) && hear(raw, response);
}

void raw_hang_up(struct raw_socket *raw) {
    struct encoder words = {0};

    wire_add_text(&words, "SHUTDOWN");
    raw_socket_close(raw, words.failed ? flowring_text("") : encoder_slice(&words));
    encoder_fini(&words);
}

static bool list_peers(struct site_client *client, const struct site_endpoint *peer, struct peer_list *list) {
    struct response response = {0};
    struct raw_socket raw = {0};
    bool is_listed =
        shake_hands(&raw, client, peer, NULL, false, &response) &&
        (response.code == RESPONSE_PROPERTIES_OK || fail_for_response(&client->trouble, &response)) &&
        request(&raw, "REQUEST_PEER_LIST") && peer_list_read(SOURCE(&raw), list, &client->trouble);

    raw_hang_up(&raw);
    return is_listed;
}

static bool negotiate_codec(struct raw_socket *raw) {
    struct encoder words = {0};

    wire_add_text(&words, "NEGOTIATE_FLOWFILE_CODEC");
    return negotiate(raw, &words, RAW_CODEC, RAW_CODEC_VERSION, RAW_CODEC_VERSION);
}

static bool send_packets(const struct delivery_attempt *attempt) {
    struct flowring_slice bytes;

    if (!request(attempt->raw, "SEND_FLOWFILES"))
        return false;
    while (transfer_produce(attempt->transfer, &bytes) && raw_socket_write(attempt->raw, bytes))
        if (attempt->transfer->is_complete)
            return true;
    return false;
}

static enum delivery transact(const struct delivery_attempt *attempt) {
    struct failure *trouble = &attempt->client->trouble;
    struct raw_socket *raw = attempt->raw;
    struct response response;

    if (!send_packets(attempt) || !hear(raw, &response) ||
        (response.code != RESPONSE_CONFIRM && !fail_for_response(trouble, &response)))
        return DELIVERY_FAILED;
    if (!transfer_matches(attempt->transfer, flowring_text(response.message.text), trouble)) {
        respond(raw, RESPONSE_BAD_CHECKSUM);
        return DELIVERY_FAILED;
    }
    attempt->client->awaits_commit = true;
    bool is_answered = respond(raw, RESPONSE_CONFIRM) && hear(raw, &response);
    attempt->client->awaits_commit = false;
    return is_answered ? delivery_of(&response, trouble) : DELIVERY_FAILED;
}

static enum delivery connect_and_transact(const struct delivery_attempt *attempt) {
    struct response response = {0};

    raw_hang_up(attempt->raw);
    if (!shake_hands(attempt->raw, attempt->client, attempt->peer, attempt->port_id,
                     attempt->transfer->encoder.compresses, &response))
        return DELIVERY_FAILED;
    if (response.code == RESPONSE_DESTINATION_FULL)
        return DELIVERY_REFUSED_AS_FULL;
    if (response.code != RESPONSE_PROPERTIES_OK) {
        fail_for_response(&attempt->client->trouble, &response);
        raw_hang_up(attempt->raw);
        return DELIVERY_FAILED;
    }
    return negotiate_codec(attempt->raw) ? transact(attempt) : DELIVERY_FAILED;
}

/* Only a handshake can be refused as full, so the connection to a full peer is not kept. */
static enum delivery deliver(const struct delivery_attempt *attempt) {
    enum delivery delivery =
        raw_socket_is_fresh(attempt->raw) ? transact(attempt) : connect_and_transact(attempt);

    if (delivery == DELIVERY_FAILED)
        raw_socket_close(attempt->raw, flowring_text(""));
    else if (delivery != DELIVERY_CONFIRMED)
        raw_hang_up(attempt->raw);
    return delivery;
}

const struct sender_transport RAW_TRANSPORT = {list_peers, deliver};
