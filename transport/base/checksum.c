#include "transport/base/checksum.h"

#include <xxhash.h>

/*
 * The only way to xxHash's AVX2 and AVX-512 code. A build of it may lack these, as Debian's static one does.
 */
XXH64_hash_t XXH3_64bits_withSeed_dispatch(const void *data, size_t size, XXH64_hash_t seed)
    __attribute__((weak));
XXH_errorcode XXH3_64bits_update_dispatch(XXH3_state_t *state, const void *data, size_t size)
    __attribute__((weak));

uint64_t checksum(const void *data, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed_dispatch != NULL ? XXH3_64bits_withSeed_dispatch(data, size, seed)
                                                 : XXH3_64bits_withSeed(data, size, seed);
}

void checksum_add(XXH3_state_t *state, const void *data, size_t size) {
    /* These fail only for NULL. */
    (void)(XXH3_64bits_update_dispatch != NULL ? XXH3_64bits_update_dispatch(state, data, size)
                                               : XXH3_64bits_update(state, data, size));
}
