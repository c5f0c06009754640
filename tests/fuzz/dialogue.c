#include "tests/fuzz/dialogue.h"

#include "tests/fuzz/specimen.h"
#include "transport/base/checksum.h"

/* A line starts with the byte `halves << 6 | socket << 4 | kind`. It arrives in 2^halves parts. */
struct line {
    unsigned kind;
    unsigned socket;
    unsigned halves;
    struct flowring_slice fields;
    struct flowring_slice payload;
};

struct link_config dialogue_config(enum link_purpose purpose, const char *node_id) {
    static struct keyring keyring;
    REQUIRE(keyring.count > 0 || keyring_add(&keyring, flowring_text("the secret of the cluster")));
    return (struct link_config){.purpose = purpose,
                                .node_id = node_id,
                                .store_id = {2, 2},
                                .durability = DURABILITY_MEMORY,
                                .keyring = &keyring,
                                .tls = TLS_OFF,
                                .timeout_ns = 5 * SECOND_NS};
}

static void encode_proof(struct encoder *fields, struct link *link) {
    struct key proof;
    link->transcript.data[0] = link->is_dialler ? 'l' : 'd';
    REQUIRE(key_derive(secret_slice(link->context->config.keyring->secrets), encoder_slice(&link->transcript),
                       &proof));
    encode_slice(fields, (struct flowring_slice){proof.bytes, KEY_BYTES});
}

/* What follows a chunk's kind and place: its checksum, and the three fields that it does not use. */
static void encode_end_of_chunk(struct encoder *fields, struct flowring_slice bytes) {
    encode_number(fields, checksum(bytes.data, bytes.size, 0) | 1);
    for (int i = 0; i < 3; i++)
        encode_number(fields, 0);
}

static void encode_frame(struct encoder *out, const struct line *line, struct link *link) {
    struct encoder fields = {0};
    if (line->kind == FRAME_PROOF && line->fields.size == 0)
        encode_proof(&fields, link);
    if (line->kind == FRAME_MESSAGE)
        encode_number(&fields, checksum(line->payload.data, line->payload.size, 0));
    encode_raw(&fields, line->fields.data, line->fields.size);
    if (line->kind == FRAME_CHUNK)
        encode_end_of_chunk(&fields, line->payload);

    struct frame_header header = {(uint16_t)line->kind, (uint16_t)fields.size, (uint32_t)line->payload.size,
                                  0};
    header.checksum = frame_checksum(&header, fields.data);
    encode_raw(out, &header, sizeof header);
    encode_raw(out, fields.data, fields.size);
    encode_raw(out, line->payload.data, line->payload.size);
    if (line->kind == FRAME_BATCH)
        specimen_seal(out->data + out->size - line->payload.size, line->payload.size);
    encoder_fini(&fields);
}

static bool say(const struct line *line, void (*turn)(void)) {
    struct encoder bytes = {0};
    if (line->kind == LINE_PAUSE)
        world_pass_time(line->fields.size * 100 * MILLISECOND_NS);
    else
        world_call(line->socket);
    world_settle(turn);
    if (line->kind == LINE_PAUSE || world_listener_of(line->socket) == NULL)
        return line->kind == LINE_PAUSE;

    if (line->kind == LINE_RAW)
        encode_raw(&bytes, line->fields.data, line->fields.size);
    else
        encode_frame(&bytes, line, world_listener_of(line->socket));
    size_t part_bytes = (bytes.size >> line->halves) + 1;
    size_t sent = 0;
    do {
        sent += world_deliver(line->socket,
                              (struct flowring_slice){bytes.data + sent, MIN(bytes.size - sent, part_bytes)});
        world_settle(turn);
    } while (sent < bytes.size && world_listener_of(line->socket) != NULL);
    encoder_fini(&bytes);
    return world_listener_of(line->socket) != NULL;
}

bool dialogue_play(struct flowring_slice input, void (*turn)(void)) {
    bool is_taken = true;
    world_settle(turn);
    for (struct decoder lines = decoder_of(input); lines.left > 0;) {
        unsigned head = *(const uint8_t *)decode_raw(&lines, 1).data;
        struct line line = {.kind = head & 15, .socket = (head >> 4) % SOCKET_COUNT, .halves = head >> 6};
        line.fields = decode_slice(&lines);
        line.payload = decode_slice(&lines);
        is_taken &= !lines.failed && say(&line, turn);
    }
    return is_taken;
}

void dialogue_add(struct encoder *seed, unsigned socket, unsigned kind, struct encoder *fields,
                  struct flowring_slice payload) {
    encode_number(seed, socket << 4 | kind);
    encode_slice(seed, encoder_slice(fields));
    encode_slice(seed, payload);
    encoder_fini(fields);
}

static void add_greeting(struct encoder *seed, unsigned socket, struct link_config config,
                         uint64_t generation) {
    struct link_context context = {.runtime = world_begin(), .config = config};
    /* Dialling leaves the fields of its hello in the context. */
    struct link *link = link_dial_mirror(&context, &(struct address){.v4.sin_family = AF_INET},
                                         socket == DIALLED_SOCKET ? "" : "self", generation);
    dialogue_add(seed, socket, FRAME_HELLO, &context.fields, flowring_text(""));
    dialogue_add(seed, socket, FRAME_PROOF, &context.fields, flowring_text(""));
    link_destroy(link);
    link_context_fini(&context);
    world_end();
}

void dialogue_add_greeting(struct encoder *seed, unsigned socket, enum link_purpose purpose, const char *id) {
    add_greeting(seed, socket, dialogue_config(purpose, id), 0);
}

void dialogue_add_owners_greeting(struct encoder *seed, unsigned socket, const char *id,
                                  uint64_t generation) {
    add_greeting(seed, socket, dialogue_config(LINK_FOR_BALANCE, id), generation);
}
