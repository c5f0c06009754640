#include "transport/link/tls/traffic.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>

/* ---- Keys ---- */

/* HKDF-Expand-Label. Every suite that a link offers hashes with SHA-256. */
static bool expand(const struct key *secret, const char *label, uint8_t *to, size_t size) {
    static const char PREFIX[] = "tls13 ";
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &(int){EVP_KDF_HKDF_MODE_EXPAND_ONLY}),
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, (char *)SN_sha256, 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret->bytes, KEY_BYTES),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_PREFIX, (void *)PREFIX, strlen(PREFIX)),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_LABEL, (void *)label, strlen(label)),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *function = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_TLS1_3_KDF, NULL);
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(function);
    bool is_expanded = context != NULL && EVP_KDF_derive(context, to, size, parameters) == 1;
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(function);
    return is_expanded;
}

bool traffic_start(struct traffic *traffic) {
    uint8_t key[EVP_MAX_KEY_LENGTH];
    if (traffic->cipher != NULL)
        traffic->cipher->destroy(traffic->cipher);
    traffic->cipher = NULL;
    traffic->record_count = traffic->content_bytes = 0;
    if (expand(&traffic->secret, "key", key, (size_t)EVP_CIPHER_get_key_length(traffic->kind)) &&
        expand(&traffic->secret, "iv", traffic->iv, sizeof traffic->iv))
        traffic->cipher = traffic->ipsec_mb != NULL
                              ? ipsec_mb_cipher_create(traffic->ipsec_mb, traffic->direction, key)
                              : openssl_cipher_create(traffic->kind, traffic->direction, key);
    OPENSSL_cleanse(key, sizeof key);
    return traffic->cipher != NULL;
}

bool traffic_renew(struct traffic *traffic) {
    struct key last = traffic->secret;
    bool has_next = expand(&last, "traffic upd", traffic->secret.bytes, KEY_BYTES);
    OPENSSL_cleanse(&last, sizeof last);
    return has_next && traffic_start(traffic);
}

void traffic_fini(struct traffic *traffic) {
    if (traffic->cipher != NULL)
        traffic->cipher->destroy(traffic->cipher);
    OPENSSL_cleanse(traffic, sizeof *traffic);
}

/* ---- Records ---- */

/* The nonce is the IV with the record's number mixed in, so no two records under a key share one. */
static bool begin_record(struct traffic *traffic, const uint8_t header[TLS_HEADER_BYTES]) {
    uint8_t nonce[CIPHER_NONCE_BYTES];
    uint64_t number = traffic->record_count++;
    for (size_t i = sizeof nonce; i-- > 0; number >>= 8)
        nonce[i] = (uint8_t)(traffic->iv[i] ^ number);
    return traffic->cipher->begin(traffic->cipher, nonce, (struct flowring_slice){header, TLS_HEADER_BYTES});
}

bool traffic_seal(struct traffic *traffic, uint8_t **at, enum tls_content_type type,
                  const struct iovec *content, size_t part_count) {
    struct cipher *cipher = traffic->cipher;
    size_t size = 0;
    for (size_t i = 0; i < part_count; i++)
        size += content[i].iov_len;
    ASSERT(size <= TLS_CONTENT_BYTES_MAX);
    size_t length = size + 1 + CIPHER_TAG_BYTES;
    const uint8_t header[] = {TLS_APPLICATION_DATA, 3, 3, (uint8_t)(length >> 8), (uint8_t)length};
    uint8_t *to = mempcpy(*at, header, sizeof header);
    *at = to + length;
    traffic->content_bytes += size;

    bool is_sealed = begin_record(traffic, header);
    for (size_t i = 0; is_sealed && i < part_count; to += content[i++].iov_len)
        is_sealed =
            cipher->update(cipher, to, (struct flowring_slice){content[i].iov_base, content[i].iov_len});
    return is_sealed && cipher->update(cipher, to, (struct flowring_slice){&(uint8_t){(uint8_t)type}, 1}) &&
           cipher->end(cipher, to + 1);
}

size_t traffic_record_bytes(const uint8_t header[TLS_HEADER_BYTES]) {
    size_t bytes = TLS_HEADER_BYTES + ((size_t)header[3] << 8 | header[4]);
    bool is_allowed =
        header[0] == TLS_APPLICATION_DATA && bytes >= TLS_OVERHEAD_BYTES && bytes <= TLS_RECORD_BYTES_MAX;
    return is_allowed ? bytes : 0;
}

enum tls_content_type traffic_open(struct traffic *traffic, uint8_t *record, uint8_t *to, size_t *size) {
    struct cipher *cipher = traffic->cipher;
    uint8_t *sealed = record + TLS_HEADER_BYTES;
    *size = traffic_opened_bytes(traffic_record_bytes(record));
    if (!begin_record(traffic, record) ||
        !cipher->update(cipher, to, (struct flowring_slice){sealed, *size}) ||
        !cipher->end(cipher, sealed + *size))
        return TLS_INVALID;
    do
        --*size;
    while (*size > 0 && to[*size] == 0);
    return to[*size];
}
