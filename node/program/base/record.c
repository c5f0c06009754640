#include "node/program/base/record.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

bool buffer_grow(struct buffer *buffer, size_t more_bytes) {
    size_t capacity = MAX(buffer->size + more_bytes, MAX(2 * buffer->capacity, 256));
    char *data = realloc(buffer->data, capacity);

    if (data == NULL) {
        buffer->out_of_memory = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void record_add_number(struct buffer *buffer, uint64_t number) {
    uint64_t encoded = htole64(number);
    buffer_append(buffer, &encoded, sizeof encoded);
}

void record_add_text(struct buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text) + 1);
}

static const char *consume(struct record *record, size_t size) {
    const char *field = record->rest.data;

    if (field == NULL || size > record->rest.size) {
        *record = (struct record){.damaged = true};
        return NULL;
    }
    record->rest = (struct flowring_slice){field + size, record->rest.size - size};
    return field;
}

uint64_t record_number(struct record *record) {
    uint64_t encoded = 0;
    const char *field = consume(record, sizeof encoded);

    if (field != NULL)
        memcpy(&encoded, field, sizeof encoded);
    return le64toh(encoded);
}

const char *record_text(struct record *record) {
    size_t length = record->rest.data != NULL ? strnlen(record->rest.data, record->rest.size) : 0;
    const char *field = consume(record, length + 1);
    return field != NULL ? field : "";
}
