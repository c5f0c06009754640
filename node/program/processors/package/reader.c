#include "node/program/processors/package/reader.h"

#include "node/program/processors/package/format.h"

#include <inttypes.h>

enum { STORED_LENGTH_BYTES_MAX = 3 };

#define TOO_MANY_ATTRIBUTES "has more than 4,096 attributes, or more than 1 MiB of them"

/* ---- Attributes ---- */

static bool charge(struct package_reader *reader, uint64_t text_size) {
    if (text_size + STORED_LENGTH_BYTES_MAX > sizeof reader->texts - reader->charged_size)
        return false;
    reader->charged_size += text_size + STORED_LENGTH_BYTES_MAX;
    return true;
}

void package_remove_attribute(struct package_reader *reader, struct flowring_slice name) {
    struct flowring_attribute *end = reader->attributes + reader->attribute_count;

    for (struct flowring_attribute *known = reader->attributes; known < end; known++) {
        if (slice_equal(known->name, name)) {
            *known = reader->attributes[--reader->attribute_count];
            return;
        }
    }
}

/* Of a repeated name the last wins, as in NiFi. */
static bool store(struct package_reader *reader, struct flowring_attribute attribute) {
    package_remove_attribute(reader, attribute.name);
    if (reader->attribute_count == FLOWRING_ATTRIBUTE_COUNT_MAX)
        return false;
    reader->attributes[reader->attribute_count++] = attribute;
    return true;
}

bool package_set_attribute(struct package_reader *reader, struct flowring_attribute attribute) {
    return charge(reader, attribute.name.size) && charge(reader, attribute.value.size) &&
           store(reader, attribute);
}

/* ---- Fields ---- */

static void expect(struct package_reader *reader, enum package_field field, uint64_t size) {
    reader->field = field;
    reader->left_size = size;
    reader->number = 0;
}

static void expect_record(struct package_reader *reader) {
    reader->record_offset = reader->offset;
    expect(reader, PACKAGE_FIELD_MAGIC, PACKAGE_MAGIC_SIZE);
}

static void expect_attribute_or_size(struct package_reader *reader) {
    if (reader->attributes_left > 0)
        expect(reader, PACKAGE_FIELD_NAME_LENGTH, 2);
    else
        expect(reader, PACKAGE_FIELD_SIZE, 8);
}

static void expect_text(struct package_reader *reader, enum package_field field,
                        struct flowring_slice *text) {
    *text = (struct flowring_slice){reader->texts + reader->texts_size, reader->number};
    if (reader->is_skimming || charge(reader, text->size))
        expect(reader, field, text->size);
    else
        reader->damage = TOO_MANY_ATTRIBUTES;
}

/* A length of two bytes may only say that the real one follows in four. */
static bool has_whole_length(struct package_reader *reader) {
    reader->is_long_length = !reader->is_long_length && reader->number == PACKAGE_LONG_LENGTH;
    if (reader->is_long_length)
        expect(reader, reader->field, 4);
    return !reader->is_long_length;
}

static void finish_field(struct package_reader *reader) {
    switch (reader->field) {
    case PACKAGE_FIELD_MAGIC:
        reader->attribute_count = reader->texts_size = reader->charged_size = 0;
        expect(reader, PACKAGE_FIELD_COUNT, 2);
        break;
    case PACKAGE_FIELD_COUNT:
        if (!has_whole_length(reader))
            break;
        if ((reader->attributes_left = reader->number) > FLOWRING_ATTRIBUTE_COUNT_MAX && !reader->is_skimming)
            reader->damage = TOO_MANY_ATTRIBUTES;
        expect_attribute_or_size(reader);
        break;
    case PACKAGE_FIELD_NAME_LENGTH:
        if (has_whole_length(reader))
            expect_text(reader, PACKAGE_FIELD_NAME, &reader->pending.name);
        break;
    case PACKAGE_FIELD_NAME:
        expect(reader, PACKAGE_FIELD_VALUE_LENGTH, 2);
        break;
    case PACKAGE_FIELD_VALUE_LENGTH:
        if (has_whole_length(reader))
            expect_text(reader, PACKAGE_FIELD_VALUE, &reader->pending.value);
        break;
    case PACKAGE_FIELD_VALUE:
        if (!reader->is_skimming)
            (void)store(reader, reader->pending); /* The count was checked. */
        reader->attributes_left--;
        expect_attribute_or_size(reader);
        break;
    case PACKAGE_FIELD_SIZE:
        if (reader->number > INT64_MAX && !reader->is_skimming)
            reader->damage = "has a negative size";
        expect(reader, PACKAGE_FIELD_CONTENT, reader->number);
        break;
    case PACKAGE_FIELD_CONTENT:
        expect_record(reader);
        break;
    }
}

static void fill_field(struct package_reader *reader, struct flowring_slice *input) {
    const unsigned char *bytes = input->data;
    size_t size = slice_take(input, reader->left_size).size;

    if (reader->field == PACKAGE_FIELD_MAGIC) {
        if (memcmp(bytes, &PACKAGE_MAGIC[PACKAGE_MAGIC_SIZE - reader->left_size], size) != 0)
            reader->damage = "does not begin with " PACKAGE_MAGIC;
    } else if (reader->field == PACKAGE_FIELD_NAME || reader->field == PACKAGE_FIELD_VALUE) {
        size_t kept_size = reader->is_skimming ? 0 : size;
        memcpy(reader->texts + reader->texts_size, bytes, kept_size);
        reader->texts_size += kept_size;
    } else {
        for (size_t index = 0; index < size; index++)
            reader->number = reader->number << 8 | bytes[index];
    }
    reader->offset += size;
    reader->left_size -= size;
}

/* ---- Records ---- */

void package_reader_init(struct package_reader *reader, uint64_t offset) {
    reader->offset = offset;
    reader->damage = NULL;
    reader->is_long_length = reader->is_skimming = false;
    expect_record(reader);
}

bool package_find_content(struct package_reader *reader, struct flowring_slice *input) {
    while (reader->damage == NULL && reader->field != PACKAGE_FIELD_CONTENT) {
        if (reader->left_size == 0)
            finish_field(reader);
        else if (input->size > 0)
            fill_field(reader, input);
        else
            return false;
    }
    return reader->damage == NULL;
}

void package_pass_content(struct package_reader *reader, uint64_t size) {
    reader->offset += size;
    reader->left_size -= size;
    if (reader->left_size == 0)
        finish_field(reader);
}

bool package_end(struct package_reader *reader) {
    if (reader->damage == NULL && reader->offset > reader->record_offset)
        reader->damage = "is cut short";
    if (reader->damage == NULL && reader->offset == 0)
        reader->damage = "is missing";
    return reader->damage == NULL;
}

bool package_fail(const struct package_reader *reader, const char *name, struct failure *failure) {
    return fail(failure, "%s is no whole FlowFile v3 package: the flowfile at byte %" PRIu64 " %s", name,
                reader->record_offset, reader->damage);
}
