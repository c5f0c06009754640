/*
 * The fields of every format: little-endian integers, LEB128 numbers, and bytes behind their length.
 * Both ends remember a failure, so a run of fields needs one check, after the last.
 */
#pragma once

#include "transport/base/basics.h"

#include <assert.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fixed headers are copied as they lie in memory");

enum { NUMBER_BYTES_MAX = 10 };

static inline uint8_t *number_encode(uint8_t *at, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

static inline size_t number_bytes(uint64_t number) {
    return (size_t)(70 - __builtin_clzll(number | 1)) / 7;
}

/* Unlike memcpy, takes an empty slice with no data. */
static inline uint8_t *bytes_copy(uint8_t *at, struct flowring_slice bytes) {
    if (bytes.size > 0)
        memcpy(at, bytes.data, bytes.size);
    return at + bytes.size;
}

/* The same, without a call for the few bytes that most names and values have. */
static inline uint8_t *bytes_copy_few(uint8_t *at, struct flowring_slice bytes) {
    const uint8_t *from = bytes.data;
    size_t size = bytes.size;
    if (size > 16) {
        memcpy(at, from, size);
    } else if (size >= 8) {
        memcpy(at, from, 8);
        memcpy(at + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(at, from, 4);
        memcpy(at + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        at[0] = from[0];
        at[size / 2] = from[size / 2];
        at[size - 1] = from[size - 1];
    }
    return at + size;
}

/* Grows as needed. Zeroed is empty. */
struct encoder {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

void encoder_fini(struct encoder *encoder);
void encode_number(struct encoder *encoder, uint64_t number);
void encode_slice(struct encoder *encoder, struct flowring_slice slice);
void encode_name(struct encoder *encoder, const char *name);
void encode_id(struct encoder *encoder, struct flowring_id id);

/* Makes room for so many more bytes, whatever room there is. */
bool encoder_grow(struct encoder *encoder, size_t more_bytes);

/* Adds `size` bytes for the caller to fill. Returns NULL after a failure. */
static inline uint8_t *encoder_extend(struct encoder *encoder, size_t size) {
    bool has_room = encoder->data != NULL && size <= encoder->capacity - encoder->size;
    if (encoder->failed || (!has_room && !encoder_grow(encoder, size)))
        return NULL;
    encoder->size += size;
    return encoder->data + encoder->size - size;
}

static inline void encode_raw(struct encoder *encoder, const void *data, size_t size) {
    uint8_t *at = encoder_extend(encoder, size);
    if (at != NULL)
        bytes_copy(at, (struct flowring_slice){data, size});
}

/* For one that holds text. */
static inline char *encoder_text(const struct encoder *encoder) {
    return (char *)encoder->data;
}

static inline struct encoder *encoder_reset(struct encoder *encoder) {
    encoder->size = 0;
    encoder->failed = false;
    return encoder;
}

/* Returns whether it has failed, and lets it go on from what it held before that. */
static inline bool encoder_take_failure(struct encoder *encoder) {
    bool failed = encoder->failed;
    encoder->failed = false;
    return failed;
}

static inline struct flowring_slice encoder_slice(const struct encoder *encoder) {
    return (struct flowring_slice){encoder->data, encoder->size};
}

/* After a failure, every field reads as zero or empty. */
struct decoder {
    const uint8_t *at;
    size_t left;
    bool failed;
    bool lacked_memory; /* It failed, but the bytes are not to blame. */
};

static inline struct decoder decoder_of(struct flowring_slice bytes) {
    return (struct decoder){.at = bytes.data, .left = bytes.size};
}

static inline void decoder_fail(struct decoder *decoder) {
    decoder->failed = true;
    decoder->left = 0;
}

static inline void decoder_fail_no_memory(struct decoder *decoder) {
    decoder_fail(decoder);
    decoder->lacked_memory = true;
}

static inline uint64_t decode_number(struct decoder *decoder) {
    uint64_t number = 0;
    /* Two bytes are the usual size of a flowfile's tag. */
    if (decoder->left >= 2 && decoder->at[0] >= 0x80 && decoder->at[1] < 0x80) {
        number = (decoder->at[0] & 0x7fU) | (unsigned)decoder->at[1] << 7;
        decoder->at += 2;
        decoder->left -= 2;
        return number;
    }
    for (unsigned shift = 0; decoder->left > 0 && shift < 64; shift += 7) {
        uint8_t byte = *decoder->at++;
        decoder->left--;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    decoder_fail(decoder);
    return 0;
}

static inline struct flowring_slice decode_raw(struct decoder *decoder, uint64_t size) {
    struct flowring_slice bytes = {decoder->at, 0};
    if (size > decoder->left) {
        decoder_fail(decoder);
    } else if (size > 0) {
        bytes.size = size;
        decoder->at += size;
        decoder->left -= size;
    }
    return bytes;
}

static inline struct flowring_slice decode_slice(struct decoder *decoder) {
    return decode_raw(decoder, decode_number(decoder));
}

uint32_t decode_u32(struct decoder *decoder, uint32_t max);
struct flowring_id decode_id(struct decoder *decoder);

/* Cuts it to fit, and terminates it. */
void decode_text(struct decoder *decoder, char *text, size_t capacity);

/* Accepts a valid name, or an empty one. */
void decode_name(struct decoder *decoder, char name[NAME_SIZE]);
