#include "transport/base/codec.h"

#include <stdlib.h>

void encoder_fini(struct encoder *encoder) {
    free(encoder->data);
    *encoder = (struct encoder){0};
}

bool encoder_grow(struct encoder *encoder, size_t more_bytes) {
    size_t capacity = MAX(encoder->size + more_bytes, 2 * encoder->capacity + 64);
    uint8_t *data = realloc(encoder->data, capacity);
    if (data == NULL) {
        encoder->failed = true;
        return false;
    }
    encoder->data = data;
    encoder->capacity = capacity;
    return true;
}

void encode_number(struct encoder *encoder, uint64_t number) {
    uint8_t *at = encoder_extend(encoder, number_bytes(number));
    if (at != NULL)
        number_encode(at, number);
}

void encode_slice(struct encoder *encoder, struct flowring_slice slice) {
    encode_number(encoder, slice.size);
    encode_raw(encoder, slice.data, slice.size);
}

void encode_name(struct encoder *encoder, const char *name) {
    encode_slice(encoder, flowring_text(name));
}

void encode_id(struct encoder *encoder, struct flowring_id id) {
    encode_raw(encoder, &id, sizeof id);
}

uint32_t decode_u32(struct decoder *decoder, uint32_t max) {
    uint64_t number = decode_number(decoder);
    if (number <= max)
        return (uint32_t)number;
    decoder_fail(decoder);
    return 0;
}

struct flowring_id decode_id(struct decoder *decoder) {
    struct flowring_id id = {0, 0};
    bytes_copy((uint8_t *)&id, decode_raw(decoder, sizeof id));
    return id;
}

void decode_text(struct decoder *decoder, char *text, size_t capacity) {
    struct flowring_slice bytes = decode_slice(decoder);
    bytes.size = MIN(bytes.size, capacity - 1);
    *bytes_copy((uint8_t *)text, bytes) = '\0';
}

void decode_name(struct decoder *decoder, char name[NAME_SIZE]) {
    struct flowring_slice text = decode_slice(decoder);
    if (text.size < NAME_SIZE) {
        *bytes_copy((uint8_t *)name, text) = '\0';
        if (text.size == 0 || (strlen(name) == text.size && name_is_valid(name)))
            return;
    }
    name[0] = '\0';
    decoder_fail(decoder);
}
