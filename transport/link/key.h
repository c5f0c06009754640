/* Keys, which are derived from the cluster's secret. */
#pragma once

#include "transport/base/basics.h"

enum { KEY_BYTES = 32 };

struct key {
    uint8_t bytes[KEY_BYTES];
};

/* HMAC-SHA256. It fails only without memory. */
bool key_derive(struct flowring_slice secret, struct flowring_slice text, struct key *key);
void key_format(const struct key *key, char text[2 * KEY_BYTES + 1]);
bool key_equal(const struct key *key, struct flowring_slice other); /* In constant time. */
