#include "tests/support/scratch.h"
#include "transport/base/checksum.h"

#include <xxhash.h>

/* Stored digests must not depend on the processor that made them. */
Test(checksums, are_plain_xxh3_whole_or_in_parts) {
    static uint8_t bytes[16 << 10];
    struct generator generator = {1};
    XXH3_state_t *state = XXH3_createState();
    cr_assert_not_null(state);
    generator_fill(&generator, bytes, sizeof bytes);

    for (size_t size = 0; size < sizeof bytes; size += 1 + size / 16) {
        size_t cut = generator_below(&generator, size + 1);
        cr_assert_eq(XXH3_64bits_reset(state), XXH_OK);
        checksum_add(state, bytes, cut);
        checksum_add(state, bytes + cut, size - cut);
        cr_assert_eq(XXH3_64bits_digest(state), XXH3_64bits(bytes, size), "%zu bytes, cut at %zu", size, cut);
        cr_assert_eq(checksum(bytes, size, 0), XXH3_64bits(bytes, size), "%zu bytes", size);
    }
    (void)XXH3_freeState(state);
}
