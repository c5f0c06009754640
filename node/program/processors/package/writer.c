#include "node/program/processors/package/writer.h"

#include "node/program/processors/package/format.h"

#include <endian.h>

static void append_number(struct encoder *package, uint64_t number, size_t size) {
    uint64_t encoded = htobe64(number);
    encode_raw(package, (const char *)&encoded + sizeof encoded - size, size);
}

static void append_length(struct encoder *package, size_t length) {
    if (length >= PACKAGE_LONG_LENGTH)
        append_number(package, PACKAGE_LONG_LENGTH, 2);
    append_number(package, length, length >= PACKAGE_LONG_LENGTH ? 4 : 2);
}

static void append_text(struct encoder *package, struct flowring_slice text) {
    append_length(package, text.size);
    encode_raw(package, text.data, text.size);
}

/* NiFi refuses a record without attributes, but every flowfile has a uuid. */
void package_append_head(struct encoder *package, const struct flowring_flowfile *flowfile) {
    bool is_marked = flowfile->marks & FLOWRING_POSSIBLE_DUPLICATE;
    struct flowring_attribute attribute;
    size_t count = is_marked;

    for (size_t cursor = 0; flowring_attribute_next(flowfile, &cursor, &attribute);)
        count++;
    encode_raw(package, PACKAGE_MAGIC, PACKAGE_MAGIC_SIZE);
    append_length(package, count);
    for (size_t cursor = 0; flowring_attribute_next(flowfile, &cursor, &attribute);) {
        append_text(package, attribute.name);
        append_text(package, attribute.value);
    }
    if (is_marked) {
        append_text(package, POSSIBLE_DUPLICATE_ATTRIBUTE.name);
        append_text(package, POSSIBLE_DUPLICATE_ATTRIBUTE.value);
    }
    append_number(package, flowfile->size, 8);
}
