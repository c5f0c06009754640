/* XXH3, with the widest vectors that the processor has. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct XXH3_state_s;

uint64_t checksum(const void *data, size_t size, uint64_t seed);

/* For bytes that come in parts. xxHash's own calls reset the state, and give its digest. */
void checksum_add(struct XXH3_state_s *state, const void *data, size_t size);
