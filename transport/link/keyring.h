/* The secrets that a node holds: one, or during a rotation the old and then the new. */
#pragma once

#include "transport/link/key.h"

enum { SECRET_BYTES_MIN = 16, SECRET_BYTES_MAX = 4096, SECRET_COUNT_MAX = 2 };

struct secret {
    struct key mark; /* Tells it from any other, and opens nothing. */
    size_t size;
    uint8_t bytes[SECRET_BYTES_MAX];
};

struct keyring {
    size_t count;
    struct secret secrets[SECRET_COUNT_MAX];
};

static inline struct flowring_slice secret_slice(const struct secret *secret) {
    return (struct flowring_slice){secret->bytes, secret->size};
}

/* It fails only without memory. */
bool keyring_add(struct keyring *keyring, struct flowring_slice secret);

/* The secret with that mark, or NULL. */
const struct secret *keyring_find(const struct keyring *keyring, const void *mark);
bool keyring_equal(const struct keyring *a, const struct keyring *b);
void keyring_wipe(struct keyring *keyring);
