#include "node/program/admin/proof.h"

#include "node/program/base/record.h"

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

bool hex_is(struct hex expected, const char *offered) {
    return offered != NULL && strlen(offered) == HEX_DIGITS &&
           CRYPTO_memcmp(expected.text, offered, HEX_DIGITS) == 0;
}

/* The first text says what the value is for, so that none can pass for another. */
#define SIGN(key, ...) sign(key, (const char *const[]){__VA_ARGS__, NULL})

static struct hex sign(const char *key, const char *const *texts) {
    struct encoder message = {0};
    unsigned char mac[HEX_BYTES];

    for (; *texts != NULL; texts++)
        encode_raw(&message, *texts, strlen(*texts) + 1);
    bool is_made = strlen(key) == HEX_DIGITS && !message.failed &&
                   HMAC(EVP_sha256(), key, HEX_DIGITS, (const unsigned char *)message.data, message.size, mac,
                        NULL) != NULL;
    encoder_fini(&message);
    return hex_if(is_made, mac);
}

struct hex proof_key(const char *token, const char *instance) {
    return SIGN(token, "instance", instance);
}

struct hex proof_of_node(struct hex key, const char *nonce, const char *challenge) {
    return SIGN(key.text, "node", nonce, challenge);
}

struct hex proof_of_request(struct hex key, const struct signed_request *request) {
    return SIGN(key.text, "request", request->challenge, request->method, request->path, request->query,
                request->digest);
}

struct hex proof_of_reply(struct hex key, struct hex request, unsigned status, const char *flow_version,
                          struct flowring_slice body) {
    struct hex digest = hex_digest(body);
    char digits[16];

    snprintf(digits, sizeof digits, "%u", status);
    return digest.text[0] == '\0' ? digest
                                  : SIGN(key.text, "reply", request.text, digits,
                                         flow_version != NULL ? flow_version : "", digest.text);
}
