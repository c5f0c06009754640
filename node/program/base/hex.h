/* Values of 256 bits in hexadecimal: nonces, digests and signatures. */
#pragma once

#include "transport/base/basics.h"

enum { HEX_DIGITS = 64 };

/* Empty if it could not be made, and then equal to nothing. */
struct hex {
    char text[HEX_DIGITS + 1];
};

struct hex hex_draw(void);                                                     /* Random. */
struct hex hex_digest(struct flowring_slice bytes);                            /* SHA-256. */
struct hex hex_sign(struct flowring_slice key, struct flowring_slice message); /* HMAC-SHA256. */

/* The time taken tells nothing of `expected`. `offered` may be NULL. */
bool hex_is(struct hex expected, const char *offered);
