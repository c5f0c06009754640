/* Versions of the protocol on both ports. docs/reference/formats.md says which changes need a new one. */
#pragma once

#include <stdint.h>

struct version_range {
    uint64_t min;
    uint64_t max;
};

/* Those that this release speaks. It keeps the last release's highest, or there is no rolling upgrade. */
struct version_range protocol_versions(void);
