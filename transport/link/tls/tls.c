#include "transport/link/tls/tls.h"

#include "transport/link/tls/handshake.h"

#include <openssl/err.h>
#include <stdlib.h>

/* A usual batch crosses in one call each way, and is still in the cache for the next step. */
#define BULK_BYTES (512 * KIB)

enum { RECORDS_PER_SEND = BULK_BYTES / TLS_RECORD_BYTES_MAX, PARTS_PER_RECORD = 16 };

/* The one handshake message that may follow the handshake. A last byte of 1 asks for one in return. */
static const uint8_t KEY_UPDATE[] = {24, 0, 0, 1, 0};

struct tls {
    struct handshake handshake;
    struct traffic inward, outward;
    bool owes_key_update;
    struct gather *leaving;
    struct buffer *received;
    struct decoder arrived; /* What is still encrypted in `received`. */
    struct decoder opened;  /* What is not, of a record that the reader had no room for. */
};

/* A leftover error would be taken for the next session's on this thread. */
static bool survived(bool has_succeeded) {
    if (!has_succeeded)
        ERR_clear_error();
    return has_succeeded;
}

struct tls *tls_create(const struct tls_terms *terms, struct gather *encrypted) {
    struct tls *tls = calloc(1, sizeof *tls);
    if (tls == NULL)
        return NULL;
    tls->leaving = encrypted;
    tls->handshake = (struct handshake){
        .arrived = &tls->arrived, .leaving = encrypted, .inward = &tls->inward, .outward = &tls->outward};
    tls->received =
        buffer_create(encrypted->pool, terms->receives_bulk ? BULK_BYTES : 2 * TLS_RECORD_BYTES_MAX);
    if (survived(tls->received != NULL && handshake_start(&tls->handshake, terms)))
        return tls;
    tls_destroy(tls);
    return NULL;
}

void tls_destroy(struct tls *tls) {
    if (tls == NULL)
        return;
    handshake_fini(&tls->handshake);
    traffic_fini(&tls->inward);
    traffic_fini(&tls->outward);
    buffer_release(tls->received);
    free(tls);
}

static bool shake_hands(struct tls *tls) {
    return handshake_is_over(&tls->handshake) || survived(handshake_advance(&tls->handshake));
}

/* ---- Receiving ---- */

struct iovec tls_room(struct tls *tls) {
    struct buffer *received = tls->received;
    size_t kept = tls->arrived.left;
    ASSERT(tls->opened.left == 0 && kept < TLS_RECORD_BYTES_MAX);
    if (kept > 0)
        memmove(received->data, tls->arrived.at, kept);
    tls->arrived.at = received->data;
    return (struct iovec){received->data + kept, received->capacity - kept};
}

void tls_absorb(struct tls *tls, size_t size) {
    tls->arrived.left += size;
}

static bool hear_key_update(struct tls *tls, const uint8_t *message, size_t size) {
    size_t last = sizeof KEY_UPDATE - 1;
    if (size != sizeof KEY_UPDATE || memcmp(message, KEY_UPDATE, last) != 0 || message[last] > 1)
        return false;
    tls->owes_key_update |= message[last] == 1;
    return traffic_renew(&tls->inward);
}

/* Straight to the reader if it has the room, and otherwise where it lies. */
static bool open_record(struct tls *tls, size_t record_bytes, struct iovec plain, size_t *size) {
    uint8_t *record = (uint8_t *)decode_raw(&tls->arrived, record_bytes).data;
    bool is_direct = traffic_opened_bytes(record_bytes) <= plain.iov_len;
    uint8_t *to = is_direct ? plain.iov_base : record + TLS_HEADER_BYTES;
    size_t content_bytes;
    enum tls_content_type type = traffic_open(&tls->inward, record, to, &content_bytes);
    if (type != TLS_APPLICATION_DATA)
        return type == TLS_HANDSHAKE && hear_key_update(tls, to, content_bytes);
    if (is_direct)
        *size = content_bytes;
    else
        tls->opened = decoder_of((struct flowring_slice){to, content_bytes});
    return true;
}

bool tls_read(struct tls *tls, struct iovec plain, size_t *size) {
    *size = 0;
    if (!shake_hands(tls))
        return false;
    while (*size == 0 && tls->opened.left == 0) {
        if (!handshake_is_over(&tls->handshake) || tls->arrived.left < TLS_HEADER_BYTES)
            return true;
        size_t record_bytes = traffic_record_bytes(tls->arrived.at);
        if (record_bytes > tls->arrived.left)
            return true;
        if (!survived(record_bytes > 0 && open_record(tls, record_bytes, plain, size)))
            return false;
    }
    if (*size == 0) {
        *size = MIN(plain.iov_len, tls->opened.left);
        bytes_copy(plain.iov_base, decode_raw(&tls->opened, *size));
    }
    return true;
}

/* ---- Sending ---- */

static bool renew_key_if_due(struct tls *tls, uint8_t **at) {
    if (tls->outward.content_bytes < TLS_BYTES_PER_KEY && !tls->owes_key_update)
        return true;
    tls->owes_key_update = false;
    const struct iovec message = {(void *)KEY_UPDATE, sizeof KEY_UPDATE};
    return traffic_seal(&tls->outward, at, TLS_HANDSHAKE, &message, 1) && traffic_renew(&tls->outward);
}

static bool seal_record(struct tls *tls, struct gather *plain, uint8_t **at) {
    struct iovec parts[PARTS_PER_RECORD];
    const uint8_t *record = *at;
    size_t part_count = gather_peek(plain, TLS_CONTENT_BYTES_MAX, parts, NULL, COUNT_OF(parts));
    if (!traffic_seal(&tls->outward, at, TLS_APPLICATION_DATA, parts, part_count))
        return false;
    gather_consume(plain, (size_t)(*at - record) - TLS_OVERHEAD_BYTES);
    return true;
}

bool tls_encrypt(struct tls *tls, struct gather *plain) {
    if (!shake_hands(tls))
        return false;
    if (!handshake_is_over(&tls->handshake) || plain->bytes == 0)
        return true;

    size_t record_count = MIN(plain->bytes / TLS_CONTENT_BYTES_MAX + 1, RECORDS_PER_SEND);
    size_t bytes = MIN(plain->bytes, record_count * TLS_CONTENT_BYTES_MAX) + sizeof KEY_UPDATE +
                   (record_count + 1) * TLS_OVERHEAD_BYTES;
    struct buffer *sealed = buffer_create(plain->pool, bytes);
    if (sealed == NULL) {
        tls->leaving->failed = true;
        return true;
    }
    uint8_t *at = sealed->data;
    bool is_sound = renew_key_if_due(tls, &at);
    for (; is_sound && record_count > 0 && plain->bytes > 0; record_count--)
        is_sound = seal_record(tls, plain, &at);
    sealed->size = (size_t)(at - sealed->data);
    if (is_sound)
        gather_refer(tls->leaving, sealed);
    buffer_release(sealed);
    return survived(is_sound);
}
