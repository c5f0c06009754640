/* A growing buffer, and the encoding of saved state: little-endian numbers and terminated texts in a row. */
#pragma once

#include <flowring/flowring.h>

/* All zeros is empty. A failed allocation is remembered, so check once, after the last append. */
struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool out_of_memory;
};

bool buffer_grow(struct buffer *buffer, size_t more_bytes);
void buffer_free(struct buffer *buffer);

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    if (size == 0 || (size > buffer->capacity - buffer->size && !buffer_grow(buffer, size)))
        return;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

static inline struct flowring_slice buffer_slice(const struct buffer *buffer) {
    return (struct flowring_slice){buffer->data, buffer->size};
}

static inline bool buffer_equals(const struct buffer *buffer, struct flowring_slice bytes) {
    return buffer->size == bytes.size &&
           (bytes.size == 0 || memcmp(buffer->data, bytes.data, bytes.size) == 0);
}

void record_add_number(struct buffer *buffer, uint64_t number);
void record_add_text(struct buffer *buffer, const char *text);

/* Set `rest` and read on. Past the end come 0 and "", and `damaged` is set. Texts point into the bytes. */
struct record {
    struct flowring_slice rest;
    bool damaged;
};

uint64_t record_number(struct record *record);
const char *record_text(struct record *record);
