/*
 * The packets of a Site-to-Site transaction, plain and compressed. How they are cut up must change nothing.
 */
#include "node/program/processors/site_to_site/packet.h"
#include "tests/fuzz/fuzz.h"

#include <sys/param.h>

struct reading {
    size_t count;
    uint32_t checksum; /* As of the last whole packet. */
    bool is_taken;
};

/* Writes each packet out again, and requires the same bytes by their checksum. */
static struct reading read_in_pieces(struct flowring_slice input, bool is_compressed, size_t piece_size) {
    struct packet_decoder decoder = {.is_compressed = is_compressed};
    struct packet_encoder encoder = {.compresses = false};
    struct encoder out = {0};
    struct reading reading = {0, 0, false};
    enum packet_event event = PACKET_STARVED;

    for (size_t done = 0; done < input.size && event != PACKET_REFUSED; done += piece_size) {
        struct flowring_slice piece = {(const char *)input.data + done, MIN(piece_size, input.size - done)};
        while ((event = packet_decode(&decoder, &piece)) != PACKET_STARVED && event != PACKET_REFUSED) {
            out.size = 0;
            if (event == PACKET_BEGIN) {
                packet_encode_begin(&encoder, decoder.attributes.items, decoder.attributes.count,
                                    decoder.content_size, &out);
            } else if (event == PACKET_CONTENT) {
                packet_encode_content(&encoder, decoder.piece, &out);
            } else {
                REQUIRE(encoder.checksum == decoder.checksum);
                reading = (struct reading){reading.count + 1, decoder.checksum, false};
            }
        }
        REQUIRE(event == PACKET_REFUSED ? decoder.fault != NULL : piece.size == 0);
    }
    reading.is_taken = event != PACKET_REFUSED && !decoder.is_amid_packet;
    encoder_fini(&out);
    packet_decoder_fini(&decoder);
    return reading;
}

bool fuzz_try(struct flowring_slice input) {
    bool is_compressed = fuzz_choose(&input, 2) == 1;
    struct reading whole = read_in_pieces(input, is_compressed, input.size);
    struct reading cut = read_in_pieces(input, is_compressed, 1 + input.size % 7);

    REQUIRE(whole.count == cut.count && whole.checksum == cut.checksum && whole.is_taken == cut.is_taken);
    return whole.is_taken && whole.count > 0;
}

void fuzz_make_seeds(void) {
    static const char zeros[2 * CHUNK_BYTES];
    const struct flowring_attribute attributes[] = {{flowring_text("filename"), flowring_text("a")},
                                                    {flowring_text(""), flowring_text("")}};
    const size_t sizes[] = {0, 5, CHUNK_BYTES - 12, sizeof zeros}; /* The third fills its chunk exactly. */

    for (unsigned compresses = 0; compresses < 2; compresses++) {
        struct packet_encoder encoder = {.compresses = compresses == 1};
        struct encoder out = {0};
        for (size_t index = 0; index < (compresses == 1 ? 4 : 2); index++) {
            packet_encode_begin(&encoder, attributes, index % 2 * 2, sizes[index], &out);
            packet_encode_content(&encoder, (struct flowring_slice){zeros, sizes[index]}, &out);
            packet_encode_end(&encoder, &out);
            fuzz_plant_choice(compresses, encoder_slice(&out));
        }
        encoder_fini(&out);
        packet_encoder_fini(&encoder);
    }
}
