/*
 *     "NiFi", protocol -> accepted     handshake -> OK, or full     codec -> accepted
 *     then any number of:  SEND_FLOWFILES, packets -> checksum     confirm -> finished
 */
#include "node/program/processors/site_to_site/out/transport.h"

#include "node/program/processors/site_to_site/uuid.h"

/* Before it a server leaves the comparison of checksums out. NiFi has spoken 6 since its release 1.0. */
enum { RAW_PROTOCOL_VERSION_MIN = 4 };

#define SOURCE(line) (&(struct wire_source){line_read, line})

/* Sends the words, and frees them. */
static bool say(struct line *line, struct encoder *words) {
    bool is_said = words->failed ? fail(&line->dialer->trouble, "out of memory")
                                 : line_write(line, encoder_slice(words));
    encoder_fini(words);
    return is_said;
}

static bool request(struct line *line, const char *name) {
    struct encoder words = {0};

    wire_add_text(&words, name);
    return say(line, &words);
}

static bool respond(struct line *line, enum response_code code) {
    struct encoder words = {0};

    wire_add_response(&words, code, "");
    return say(line, &words);
}

static bool fail_as_stranger(const struct line *line) {
    return fail(&line->dialer->trouble,
                "it does not speak RAW Site-to-Site as NiFi 1.0 and later do; check its "
                "nifi.remote.input.socket.port");
}

static bool hear(struct line *line, struct response *response) {
    return wire_read_response(SOURCE(line), response) || fail_as_stranger(line);
}

/* Adds an offer to the words, and sends them. The server may answer with a lower version, to offer next. */
static bool negotiate(struct line *line, struct encoder *words, const char *name, uint32_t version,
                      uint32_t version_min) {
    for (uint32_t lower;; version = lower) {
        uint8_t answer;
        wire_add_text(words, name);
        wire_add_i32(words, version);
        if (!say(line, words) || !wire_read_byte(SOURCE(line), &answer))
            return false;
        if (answer == OFFER_ACCEPTED)
            return true;
        if (answer != OFFER_OTHER_VERSION || !wire_read_i32(SOURCE(line), &lower) || lower >= version ||
            lower < version_min)
            return fail_as_stranger(line);
    }
}

static void add_property(struct encoder *words, const char *name, const char *value) {
    wire_add_text(words, name);
    wire_add_text(words, value);
}

/* Opens the line. Without a `port_id` it can only ask for peers. */
static bool shake_hands(struct line *line, struct dialer *dialer, const struct site_endpoint *peer,
                        const char *port_id, bool compresses, struct response *response) {
    struct encoder words = {0};
    char text[sizeof peer->host + 32];
    struct uuid id;

    if (!uuid_draw(&id))
        return fail_errno(&dialer->trouble, "cannot make a connection's id");
    if (!line_open(line, dialer, peer))
        return false;
    encode_raw(&words, RAW_MAGIC, strlen(RAW_MAGIC));
    if (!negotiate(line, &words, RAW_PROTOCOL, RAW_PROTOCOL_VERSION, RAW_PROTOCOL_VERSION_MIN))
        return false;

    wire_add_text(&words, id.text);
    snprintf(text, sizeof text, "nifi://%s:%u", peer->host, peer->port);
    wire_add_text(&words, text);
    wire_add_i32(&words, port_id != NULL ? 3 : 2);
    add_property(&words, "GZIP", compresses ? "true" : "false");
    snprintf(text, sizeof text, "%d", dialer_timeout_ms(dialer));
    add_property(&words, "REQUEST_EXPIRATION_MILLIS", text);
    if (port_id != NULL)
        add_property(&words, "PORT_IDENTIFIER", port_id);
    return say(line, &words) && hear(line, response);
}

void raw_hang_up(struct line *line) {
    struct encoder words = {0};

    wire_add_text(&words, "SHUTDOWN");
    line_close(line, words.failed ? flowring_text("") : encoder_slice(&words));
    encoder_fini(&words);
}

static bool list_peers(struct dialer *dialer, const struct site_endpoint *peer, struct peer_list *list) {
    struct response response = {0};
    struct line line = {0};
    bool is_listed =
        shake_hands(&line, dialer, peer, NULL, false, &response) &&
        (response.code == RESPONSE_PROPERTIES_OK || fail_for_response(&dialer->trouble, &response)) &&
        request(&line, "REQUEST_PEER_LIST") && peer_list_read(SOURCE(&line), list, &dialer->trouble);

    raw_hang_up(&line);
    return is_listed;
}

static bool negotiate_codec(struct line *line) {
    struct encoder words = {0};

    wire_add_text(&words, "NEGOTIATE_FLOWFILE_CODEC");
    return negotiate(line, &words, RAW_CODEC, RAW_CODEC_VERSION, RAW_CODEC_VERSION);
}

static bool send_packets(const struct trip *trip) {
    struct flowring_slice bytes;

    if (!request(trip->line, "SEND_FLOWFILES"))
        return false;
    while (shipment_produce(trip->shipment, &bytes) && line_write(trip->line, bytes))
        if (trip->shipment->is_complete)
            return true;
    return false;
}

static enum delivery transact(const struct trip *trip) {
    struct failure *trouble = &trip->dialer->trouble;
    struct line *line = trip->line;
    struct response response;

    if (!send_packets(trip) || !hear(line, &response) ||
        (response.code != RESPONSE_CONFIRM && !fail_for_response(trouble, &response)))
        return DELIVERY_FAILED;
    if (!shipment_matches(trip->shipment, flowring_text(response.message.text), trouble)) {
        respond(line, RESPONSE_BAD_CHECKSUM);
        return DELIVERY_FAILED;
    }
    trip->dialer->outstays_stop = true;
    bool is_answered = respond(line, RESPONSE_CONFIRM) && hear(line, &response);
    trip->dialer->outstays_stop = false;
    return is_answered ? delivery_of(&response, trouble) : DELIVERY_FAILED;
}

static enum delivery connect_and_transact(const struct trip *trip) {
    struct response response = {0};

    raw_hang_up(trip->line);
    if (!shake_hands(trip->line, trip->dialer, trip->peer, trip->port_id, trip->shipment->encoder.compresses,
                     &response))
        return DELIVERY_FAILED;
    if (response.code == RESPONSE_DESTINATION_FULL)
        return DELIVERY_REFUSED_AS_FULL;
    if (response.code != RESPONSE_PROPERTIES_OK) {
        fail_for_response(&trip->dialer->trouble, &response);
        raw_hang_up(trip->line);
        return DELIVERY_FAILED;
    }
    return negotiate_codec(trip->line) ? transact(trip) : DELIVERY_FAILED;
}

/* Only a handshake can be refused as full, so the line to a full peer is not kept. */
static enum delivery deliver(const struct trip *trip) {
    enum delivery delivery = line_is_fresh(trip->line) ? transact(trip) : connect_and_transact(trip);

    if (delivery == DELIVERY_FAILED)
        line_close(trip->line, flowring_text(""));
    else if (delivery != DELIVERY_CONFIRMED)
        raw_hang_up(trip->line);
    return delivery;
}

const struct carrier RAW_CARRIER = {list_peers, deliver};
