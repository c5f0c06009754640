#include "transport/link/tls/cipher.h"

#include "transport/io/linux.h"

#include <openssl/err.h>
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

uint64_t openssl_cipher_time_ns(const EVP_CIPHER *kind) {
    enum { TRY_COUNT = 8 };
    uint8_t bytes[16 * KIB] = {0};
    uint64_t best_ns = NEVER;
    struct cipher *cipher = openssl_cipher_create(kind, CIPHER_SEALS, bytes);
    if (cipher == NULL) {
        ERR_clear_error();
        return NEVER;
    }
    for (int i = 0; i < TRY_COUNT; i++) {
        uint64_t started_ns = linux_now_ns();
        bool is_sealed = begin(cipher, bytes, (struct flowring_slice){bytes, 1}) &&
                         update(cipher, bytes, (struct flowring_slice){bytes, sizeof bytes}) &&
                         write_tag(cipher, bytes);
        uint64_t taken_ns = linux_now_ns() - started_ns;
        best_ns = is_sealed ? MIN(best_ns, taken_ns) : best_ns;
    }
    destroy(cipher);
    return best_ns;
}
