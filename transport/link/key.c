#include "transport/link/key.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdio.h>

bool key_derive(struct flowring_slice secret, struct flowring_slice text, struct key *key) {
    return HMAC(EVP_sha256(), secret.data, (int)secret.size, text.data, text.size, key->bytes, NULL) != NULL;
}

void key_format(const struct key *key, char text[2 * KEY_BYTES + 1]) {
    for (size_t i = 0; i < KEY_BYTES; i++)
        (void)snprintf(text + 2 * i, sizeof "ff", "%02x", key->bytes[i]);
}

bool key_equal(const struct key *key, struct flowring_slice other) {
    return other.size == KEY_BYTES && CRYPTO_memcmp(key->bytes, other.data, KEY_BYTES) == 0;
}
