#include "transport/link/tls/cipher.h"

#include <openssl/evp.h>
#include <stdlib.h>

struct openssl_cipher {
    struct cipher cipher;
    EVP_CIPHER_CTX *context;
};

static EVP_CIPHER_CTX *context_of(struct cipher *cipher) {
    return CONTAINER_OF(cipher, struct openssl_cipher, cipher)->context;
}

static bool update(struct cipher *cipher, uint8_t *to, struct flowring_slice from) {
    return EVP_CipherUpdate(context_of(cipher), to, &(int){0}, from.data, (int)from.size) == 1;
}

static bool begin(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE_BYTES],
                  struct flowring_slice associated) {
    return EVP_CipherInit_ex2(context_of(cipher), NULL, NULL, nonce, -1, NULL) == 1 &&
           update(cipher, NULL, associated);
}

/* These ciphers hold no bytes back, so finishing writes none. */
static bool finish(struct cipher *cipher) {
    uint8_t nothing[EVP_MAX_BLOCK_LENGTH];
    return EVP_CipherFinal_ex(context_of(cipher), nothing, &(int){0}) == 1;
}

static bool write_tag(struct cipher *cipher, uint8_t tag[CIPHER_TAG_BYTES]) {
    return finish(cipher) &&
           EVP_CIPHER_CTX_ctrl(context_of(cipher), EVP_CTRL_AEAD_GET_TAG, CIPHER_TAG_BYTES, tag) == 1;
}

static bool check_tag(struct cipher *cipher, uint8_t tag[CIPHER_TAG_BYTES]) {
    return EVP_CIPHER_CTX_ctrl(context_of(cipher), EVP_CTRL_AEAD_SET_TAG, CIPHER_TAG_BYTES, tag) == 1 &&
           finish(cipher);
}

static void destroy(struct cipher *cipher) {
    EVP_CIPHER_CTX_free(context_of(cipher));
    free(cipher);
}

struct cipher *openssl_cipher_create(const EVP_CIPHER *kind, enum cipher_direction direction,
                                     const uint8_t *key) {
    bool seals = direction == CIPHER_SEALS;
    struct openssl_cipher *created = malloc(sizeof *created);
    if (created == NULL)
        return NULL;
    *created = (struct openssl_cipher){{begin, update, seals ? write_tag : check_tag, destroy},
                                       EVP_CIPHER_CTX_new()};
    if (created->context != NULL && EVP_CipherInit_ex2(created->context, kind, key, NULL, seals, NULL) == 1)
        return &created->cipher;
    destroy(&created->cipher);
    return NULL;
}
