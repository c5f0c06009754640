#include "node/program/base/hex.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdio.h>
#include <sys/random.h>

enum { HEX_BYTES = HEX_DIGITS / 2 };

static struct hex hex_if(bool is_made, const unsigned char bytes[HEX_BYTES]) {
    struct hex hex = {""};

    for (size_t index = 0; is_made && index < HEX_BYTES; index++)
        snprintf(hex.text + 2 * index, sizeof "ff", "%02x", bytes[index]);
    return hex;
}

struct hex hex_draw(void) {
    unsigned char bytes[HEX_BYTES];
    return hex_if(getrandom(bytes, sizeof bytes, 0) == sizeof bytes, bytes);
}

struct hex hex_digest(struct flowring_slice bytes) {
    unsigned char digest[HEX_BYTES];
    return hex_if(EVP_Digest(bytes.data, bytes.size, digest, NULL, EVP_sha256(), NULL) == 1, digest);
}

struct hex hex_sign(struct flowring_slice key, struct flowring_slice message) {
    unsigned char mac[HEX_BYTES];
    return hex_if(HMAC(EVP_sha256(), key.data, (int)key.size, message.data, message.size, mac, NULL) != NULL,
                  mac);
}

bool hex_is(struct hex expected, const char *offered) {
    return offered != NULL && strlen(offered) == HEX_DIGITS &&
           CRYPTO_memcmp(expected.text, offered, HEX_DIGITS) == 0;
}
