/*
 *     magic, version, properties, then requests:  codec | peer list | send | shutdown
 *
 *     send:  packet { continue, packet } finish  ->  confirm(checksum)  <-  confirm  ->  commit, finished
 *
 * A function that returns false means "hang up".
 */
#include "node/program/processors/site_to_site/in/raw_dialogue.h"

#include "node/program/base/log.h"
#include "node/program/processors/site_to_site/in/peers.h"

#include <strings.h>

enum {
    TIMEOUT_MS_PRESET = 30 * 1000,
    TIMEOUT_MS_MIN = 1000,
    TIMEOUT_MS_MAX = 10 * 60 * 1000,
    PROPERTIES_MAX = 64,
    OFFERS_MAX = 8,
    FIRST_VERSION_WITH_URL = 3,
};

struct dialogue {
    struct ports *ports;
    const struct raw_stream *stream;
    struct wire_source source;
    struct flowring_slice input;
    struct encoder output;
    int timeout_ms; /* The sender's. */
    int wait_ms;    /* For the next bytes. */

    uint32_t version;
    struct wire_text port_id; /* Empty unless the handshake found it ready. */
    bool is_compressed;
    bool has_codec;
    bool was_shut_down;
};

static bool await_input(struct dialogue *dialogue) {
    return dialogue->input.size > 0 ||
           dialogue->stream->receive(dialogue->stream->context, &dialogue->input, dialogue->wait_ms);
}

static bool read_exactly(void *context, void *bytes, size_t size) {
    struct dialogue *dialogue = context;

    for (size_t done = 0; done < size;) {
        if (!await_input(dialogue))
            return false;
        struct flowring_slice front = slice_take(&dialogue->input, size - done);
        memcpy((char *)bytes + done, front.data, front.size);
        done += front.size;
    }
    return true;
}

static bool flush(struct dialogue *dialogue) {
    struct flowring_slice bytes = encoder_slice(&dialogue->output);

    dialogue->output.size = 0;
    return !dialogue->output.failed &&
           dialogue->stream->send(dialogue->stream->context, bytes, dialogue->timeout_ms);
}

static bool respond(struct dialogue *dialogue, enum response_code code, const char *message) {
    wire_add_response(&dialogue->output, code, message);
    return flush(dialogue);
}

static bool hang_up(const struct dialogue *dialogue, const char *why) {
    log_warning("Site-to-Site: hung up on %s: %s", dialogue->stream->sender.host, why);
    return false;
}

static bool part_with(struct dialogue *dialogue, enum response_code code, const char *message) {
    respond(dialogue, code, message); /* The connection ends whether or not this arrives. */
    return false;
}

/* ---- The handshake ------------------------------------------------------------------------------ */

static bool refuse_offer(struct dialogue *dialogue, const char *why) {
    wire_add_byte(&dialogue->output, OFFER_REFUSED);
    wire_add_text(&dialogue->output, why);
    flush(dialogue); /* The connection ends whether or not this arrives. */
    return hang_up(dialogue, why);
}

static bool negotiate(struct dialogue *dialogue, const char *name, uint32_t version_max, uint32_t *version) {
    struct wire_text offered;

    for (int offer = 0; offer < OFFERS_MAX; offer++) {
        if (!wire_read_text(&dialogue->source, &offered) || !wire_read_i32(&dialogue->source, version))
            return false;
        if (strcmp(offered.text, name) != 0 || *version == 0 || *version > INT32_MAX)
            break;
        wire_add_byte(&dialogue->output, *version <= version_max ? OFFER_ACCEPTED : OFFER_OTHER_VERSION);
        if (*version <= version_max)
            return flush(dialogue);
        wire_add_i32(&dialogue->output, version_max);
        if (!flush(dialogue))
            return false;
    }
    return refuse_offer(dialogue, "there is no protocol or codec in common");
}

static bool read_magic(struct dialogue *dialogue) {
    char magic[sizeof RAW_MAGIC - 1];

    return read_exactly(dialogue, magic, sizeof magic) &&
           (memcmp(magic, RAW_MAGIC, sizeof magic) == 0 ||
            hang_up(dialogue, "it does not speak RAW Site-to-Site; give senders the URL of the HTTP port, "
                              "and check that both ends agree on TLS"));
}

static enum response_code take_property(struct dialogue *dialogue, const char *name,
                                        const struct wire_text *value) {
    bool is_number = value->text[0] != '\0' && value->text[strspn(value->text, "0123456789")] == '\0';

    if (strcmp(name, "GZIP") == 0) {
        dialogue->is_compressed = strcasecmp(value->text, "true") == 0;
        return RESPONSE_PROPERTIES_OK;
    }
    if (strcmp(name, "PORT_IDENTIFIER") == 0) {
        dialogue->port_id = *value;
        return RESPONSE_PROPERTIES_OK;
    }
    if (strcmp(name, "REQUEST_EXPIRATION_MILLIS") == 0) {
        unsigned long ms = strtoul(value->text, NULL, 10);
        dialogue->timeout_ms = ms == 0 ? TIMEOUT_MS_MAX : (int)MAX(MIN(ms, TIMEOUT_MS_MAX), TIMEOUT_MS_MIN);
    } else if (strcmp(name, "BATCH_COUNT") != 0 && strcmp(name, "BATCH_SIZE") != 0 &&
               strcmp(name, "BATCH_DURATION") != 0) {
        return RESPONSE_UNKNOWN_PROPERTY;
    }
    return is_number ? RESPONSE_PROPERTIES_OK : RESPONSE_ILLEGAL_PROPERTY;
}

/* All are read before one is refused, since hanging up on unread bytes could destroy the refusal. */
static bool read_properties(struct dialogue *dialogue) {
    struct response verdict = {RESPONSE_PROPERTIES_OK, {""}};
    struct wire_text name, value;
    bool has_gzip = false;
    uint32_t count;

    if (!wire_read_i32(&dialogue->source, &count))
        return false;
    if (count > PROPERTIES_MAX)
        return part_with(dialogue, RESPONSE_ABORT, "there are more than 64 properties");
    while (count-- > 0) {
        if (!wire_read_text(&dialogue->source, &name) || !wire_read_text(&dialogue->source, &value))
            return false;
        has_gzip |= strcmp(name.text, "GZIP") == 0;
        if (verdict.code == RESPONSE_PROPERTIES_OK)
            verdict = (struct response){take_property(dialogue, name.text, &value), name};
    }
    if (verdict.code != RESPONSE_PROPERTIES_OK)
        return part_with(dialogue, verdict.code, verdict.message.text);
    return has_gzip || part_with(dialogue, RESPONSE_MISSING_PROPERTY, "GZIP");
}

static bool shake_hands(struct dialogue *dialogue) {
    struct wire_text connection_id, url;

    if (!read_magic(dialogue) ||
        !negotiate(dialogue, RAW_PROTOCOL, RAW_PROTOCOL_VERSION, &dialogue->version) ||
        !wire_read_text(&dialogue->source, &connection_id) ||
        (dialogue->version >= FIRST_VERSION_WITH_URL && !wire_read_text(&dialogue->source, &url)) ||
        !read_properties(dialogue))
        return false;
    dialogue->stream->greet(dialogue->stream->context);

    const char *port_id = dialogue->port_id.text;
    enum response_code state =
        *port_id != '\0' ? ports_state(dialogue->ports, port_id) : RESPONSE_PROPERTIES_OK;
    if (state != RESPONSE_PROPERTIES_OK)
        dialogue->port_id.text[0] = '\0';
    return respond(dialogue, state, ports_explain(state)) &&
           (state != RESPONSE_UNKNOWN_PORT || hang_up(dialogue, ports_explain(state)));
}

/* ---- Requests ----------------------------------------------------------------------------------- */

static bool agree_on_codec(struct dialogue *dialogue) {
    struct wire_text name;
    uint32_t version;

    if (dialogue->port_id.text[0] != '\0')
        return dialogue->has_codec = negotiate(dialogue, RAW_CODEC, RAW_CODEC_VERSION, &version);
    return wire_read_text(&dialogue->source, &name) && wire_read_i32(&dialogue->source, &version) &&
           refuse_offer(dialogue, "the handshake named no port that is ready for flowfiles");
}

struct peer_entries {
    struct encoder entries;
    uint32_t count;
};

static void add_peer(void *context, const struct listed_peer *peer) {
    struct peer_entries *list = context;

    wire_add_text(&list->entries, peer->endpoint.host);
    wire_add_i32(&list->entries, peer->endpoint.port);
    wire_add_byte(&list->entries, peer->is_secure);
    wire_add_i32(&list->entries, peer->flowfile_count);
    list->count++;
}

static bool list_peers(struct dialogue *dialogue) {
    struct peer_entries list = {.count = 0};

    peers_visit(dialogue->ports->node, SITE_RAW, add_peer, &list);
    wire_add_i32(&dialogue->output, list.count);
    encode_raw(&dialogue->output, list.entries.data, list.entries.size);
    dialogue->output.failed |= list.entries.failed;
    encoder_fini(&list.entries);
    return flush(dialogue);
}

static bool receive_packet(struct dialogue *dialogue, struct site_transaction *transaction) {
    enum packet_event event;

    while ((event = site_transaction_feed(transaction, &dialogue->input)) == PACKET_STARVED)
        if (!await_input(dialogue))
            return false;
    return event == PACKET_END || part_with(dialogue, RESPONSE_ABORT, transaction->failure.message);
}

static bool carry_out(struct dialogue *dialogue, struct site_transaction *transaction) {
    struct response response;

    do
        if (!receive_packet(dialogue, transaction) || !wire_read_response(&dialogue->source, &response))
            return false;
    while (response.code == RESPONSE_CONTINUE);
    if (response.code == RESPONSE_CANCEL)
        return true;
    if (response.code != RESPONSE_FINISH)
        return hang_up(dialogue, "a flowfile was followed by neither continue, finish nor cancel");

    if (!respond(dialogue, RESPONSE_CONFIRM, checksum_to_text(transaction->decoder.checksum).text) ||
        !wire_read_response(&dialogue->source, &response))
        return false;
    if (response.code == RESPONSE_BAD_CHECKSUM)
        return hang_up(dialogue, "its checksum differs from ours, so the transaction was dropped");
    if (response.code != RESPONSE_CONFIRM)
        return response.code == RESPONSE_CANCEL;

    enum response_code outcome = site_transaction_commit(transaction);
    return has_failed(&transaction->failure)
               ? part_with(dialogue, RESPONSE_ABORT, transaction->failure.message)
               : respond(dialogue, outcome, NULL);
}

/* An open connection has no way to say "full", so it waits for room for as long as the sender would. */
static bool receive_flowfiles(struct dialogue *dialogue) {
    if (!dialogue->has_codec)
        return hang_up(dialogue, "it sent flowfiles before agreeing on a codec");

    struct site_transaction *transaction =
        site_transaction_begin(dialogue->ports, dialogue->port_id.text, &dialogue->stream->sender,
                               dialogue->is_compressed, dialogue->timeout_ms);
    bool goes_on = transaction != NULL && carry_out(dialogue, transaction);
    site_transaction_destroy(transaction);
    return goes_on;
}

static bool serve_request(struct dialogue *dialogue) {
    struct wire_text request;

    /* Java clients reuse, untested, a connection that has been idle for up to their timeout. */
    dialogue->wait_ms = 2 * dialogue->timeout_ms;
    if (!wire_read_text(&dialogue->source, &request))
        return false;
    dialogue->wait_ms = dialogue->timeout_ms;

    if (strcmp(request.text, "NEGOTIATE_FLOWFILE_CODEC") == 0)
        return agree_on_codec(dialogue);
    if (strcmp(request.text, "REQUEST_PEER_LIST") == 0)
        return list_peers(dialogue);
    if (strcmp(request.text, "SEND_FLOWFILES") == 0)
        return receive_flowfiles(dialogue);
    dialogue->was_shut_down = strcmp(request.text, "SHUTDOWN") == 0;
    return !dialogue->was_shut_down &&
           hang_up(dialogue,
                   "it asked for something other than to send; there are no output ports to pull from");
}

bool raw_converse(struct ports *ports, const struct raw_stream *stream) {
    struct dialogue dialogue = {.ports = ports,
                                .stream = stream,
                                .source = {read_exactly, &dialogue},
                                .timeout_ms = TIMEOUT_MS_PRESET,
                                .wait_ms = TIMEOUT_MS_PRESET};

    if (shake_hands(&dialogue))
        while (serve_request(&dialogue))
            continue;
    encoder_fini(&dialogue.output);
    return dialogue.was_shut_down;
}
