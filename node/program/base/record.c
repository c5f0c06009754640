#include "node/program/base/record.h"

#include <endian.h>

void record_add_number(struct encoder *buffer, uint64_t number) {
    uint64_t encoded = htole64(number);
    encode_raw(buffer, &encoded, sizeof encoded);
}

void record_add_text(struct encoder *buffer, const char *text) {
    encode_raw(buffer, text, strlen(text) + 1);
}

static const char *consume(struct record_reader *record, size_t size) {
    const char *field = record->rest.data;

    if (field == NULL || size > record->rest.size) {
        *record = (struct record_reader){.damaged = true};
        return NULL;
    }
    record->rest = (struct flowring_slice){field + size, record->rest.size - size};
    return field;
}

uint64_t record_number(struct record_reader *record) {
    uint64_t encoded = 0;
    const char *field = consume(record, sizeof encoded);

    if (field != NULL)
        memcpy(&encoded, field, sizeof encoded);
    return le64toh(encoded);
}

const char *record_text(struct record_reader *record) {
    size_t length = record->rest.data != NULL ? strnlen(record->rest.data, record->rest.size) : 0;
    const char *field = consume(record, length + 1);
    return field != NULL ? field : "";
}
