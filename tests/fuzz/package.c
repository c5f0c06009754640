/* FlowFile v3 packages, which must read the same however their bytes are cut. */
#include "node/program/processors/package/reader.h"
#include "tests/fuzz/fuzz.h"

#include <sys/param.h>
#include <xxhash.h>

enum { PIECE_BYTES_MAX = 16 };

struct outcome {
    uint64_t digest;
    uint64_t record_offset;
    const char *damage;
};

static uint64_t mix(uint64_t digest, struct flowring_slice bytes) {
    return XXH3_64bits_withSeed(bytes.data, bytes.size, digest);
}

static uint64_t mix_head(uint64_t digest, const struct package_reader *reader) {
    REQUIRE(reader->attribute_count <= FLOWRING_ATTRIBUTE_COUNT_MAX &&
            reader->texts_size <= sizeof reader->texts);
    for (size_t index = 0; index < reader->attribute_count; index++)
        digest = mix(mix(digest, reader->attributes[index].name), reader->attributes[index].value);
    return digest + reader->offset;
}

static struct outcome read_in_pieces(struct flowring_slice package, size_t piece_size) {
    static struct package_reader reader;
    uint64_t digest = 0;

    package_reader_init(&reader, 0);
    while (reader.offset < package.size && reader.damage == NULL) {
        struct flowring_slice rest = {(const char *)package.data + reader.offset,
                                      MIN(piece_size, package.size - reader.offset)};
        if (!package_find_content(&reader, &rest))
            continue;
        if (reader.left_size <= rest.size)
            digest = mix_head(digest, &reader) + reader.left_size;
        package_pass_content(&reader, MIN(reader.left_size, rest.size));
    }
    package_end(&reader);
    return (struct outcome){digest, reader.record_offset, reader.damage};
}

bool fuzz_try(struct flowring_slice input) {
    size_t piece_size = 1 + fuzz_choose(&input, PIECE_BYTES_MAX);
    struct outcome whole = read_in_pieces(input, input.size);
    struct outcome cut = read_in_pieces(input, piece_size);

    REQUIRE(whole.digest == cut.digest && whole.record_offset == cut.record_offset &&
            whole.damage == cut.damage);
    REQUIRE(whole.damage != NULL || whole.record_offset == input.size);
    return whole.damage == NULL;
}

void fuzz_make_seeds(void) {
    static const char two_records[] = "NiFiFF3\0\2\0\1k\0\1v\0\1k\377\377\0\0\0\2vw\0\0\0\0\0\0\0\3xyz"
                                      "NiFiFF3\0\1\0\0\0\0\0\0\0\0\0\0\0\0";

    fuzz_plant_choice(0, (struct flowring_slice){two_records, sizeof two_records - 1});
}
