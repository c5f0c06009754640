/* All that a sender says on a RAW Site-to-Site connection. */
#include "node/program/processors/site_to_site/in/raw_dialogue.h"
#include "tests/fuzz/fuzz.h"

#include <sys/param.h>

static bool receive(void *context, struct flowring_slice *bytes, int timeout_ms) {
    struct flowring_slice *rest = context;

    REQUIRE(timeout_ms > 0);
    if (rest->size == 0)
        return false;
    *bytes = (struct flowring_slice){rest->data, MIN(rest->size, 1 + rest->size % 61)};
    *rest = (struct flowring_slice){(const char *)rest->data + bytes->size, rest->size - bytes->size};
    return true;
}

static bool transmit(void *context, struct flowring_slice bytes, int timeout_ms) {
    (void)context;
    REQUIRE(timeout_ms > 0);
    fuzz_touch(bytes);
    return true;
}

static void greet(void *context) {
    (void)context;
}

bool fuzz_try(struct flowring_slice input) {
    static struct ports ports;
    return raw_converse(&ports, &(struct raw_stream){receive, transmit, greet, &input, {"", ""}});
}

static void add_texts(struct encoder *out, const char *const *texts) {
    for (; *texts != NULL; texts++)
        wire_add_text(out, *texts);
}

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

void fuzz_make_seeds(void) {
    for (int compresses = 0; compresses < 2; compresses++) {
        struct packet_encoder encoder = {.compresses = compresses == 1};
        struct encoder out = {0};
        encode_raw(&out, RAW_MAGIC, strlen(RAW_MAGIC));
        for (uint32_t version = RAW_PROTOCOL_VERSION + 1; version >= RAW_PROTOCOL_VERSION; version--) {
            wire_add_text(&out, RAW_PROTOCOL);
            wire_add_i32(&out, version);
        }
        add_texts(&out, TEXTS("id", "url"));
        wire_add_i32(&out, 4);
        add_texts(&out, TEXTS("GZIP", compresses == 1 ? "true" : "false", "PORT_IDENTIFIER", "p",
                              "BATCH_SIZE", "1", "REQUEST_EXPIRATION_MILLIS", "30000", "REQUEST_PEER_LIST",
                              "NEGOTIATE_FLOWFILE_CODEC", RAW_CODEC));
        wire_add_i32(&out, RAW_CODEC_VERSION);
        wire_add_text(&out, "SEND_FLOWFILES");
        for (int index = 0; index < 2; index++) {
            packet_encode_begin(&encoder, NULL, 0, 0, &out);
            packet_encode_end(&encoder, &out);
            wire_add_response(&out, index == 0 ? RESPONSE_CONTINUE : RESPONSE_FINISH, NULL);
        }
        wire_add_response(&out, RESPONSE_CONFIRM, "");
        wire_add_text(&out, "SHUTDOWN");
        fuzz_plant(encoder_slice(&out));
        encoder_fini(&out);
        packet_encoder_fini(&encoder);
    }
}
