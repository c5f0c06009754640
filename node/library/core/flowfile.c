#include "node/library/core/flowfile.h"

#define UUID_NAME flowring_text("uuid")

/* Every kept flowfile pays for this, and printf would be most of what keeping costs. */
static void format_uuid(struct flowring_id id, char *text) {
    for (unsigned digit = 0; digit < 32; digit++) {
        if (digit == 8 || digit == 12 || digit == 16 || digit == 20)
            *text++ = '-';
        *text++ = "0123456789abcdef"[(digit < 16 ? id.high : id.low) >> (60 - digit % 16 * 4) & 0xf];
    }
    *text = '\0';
}

struct flowring_slice taken_uuid(struct taken *taken) {
    if (!taken->has_uuid_text) {
        format_uuid(taken->shown.id, taken->uuid_text);
        taken->has_uuid_text = true;
    }
    return (struct flowring_slice){taken->uuid_text, UUID_TEXT_BYTES};
}

static bool find_stored(const struct taken *taken, struct flowring_slice name, struct flowring_slice *value) {
    return attributes_find(taken->attributes, name, value) || attributes_find(taken->common, name, value);
}

bool flowring_attribute_find(const struct flowring_flowfile *flowfile, const char *name,
                             struct flowring_slice *value) {
    struct taken *taken = taken_of(flowfile);
    if (find_stored(taken, flowring_text(name), value))
        return true;
    if (!slice_equal(flowring_text(name), UUID_NAME))
        return false;
    *value = taken_uuid(taken);
    return true;
}

/* `encoded` lies at `start` in the walk. Moves the cursor past the attribute, or else to the end. */
static bool next_in(struct flowring_slice encoded, size_t start, size_t *cursor,
                    struct flowring_attribute *attribute) {
    if (*cursor - start >= encoded.size)
        return false;
    struct decoder decoder = decoder_of(encoded);
    decode_raw(&decoder, *cursor - start);
    bool found = attributes_next(&decoder, attribute);
    *cursor = start + encoded.size - decoder.left;
    return found;
}

/* The cursor counts the bytes of its own attributes, then of the common ones, then one for the uuid. */
static bool next_stored(const struct taken *taken, size_t *cursor, struct flowring_attribute *attribute) {
    struct flowring_slice own;
    if (next_in(taken->attributes, 0, cursor, attribute))
        return true;
    while (next_in(taken->common, taken->attributes.size, cursor, attribute))
        if (!attributes_find(taken->attributes, attribute->name, &own))
            return true;
    return false;
}

bool flowring_attribute_next(const struct flowring_flowfile *flowfile, size_t *cursor,
                             struct flowring_attribute *attribute) {
    struct taken *taken = taken_of(flowfile);
    struct flowring_slice stored;
    if (next_stored(taken, cursor, attribute))
        return true;
    if (*cursor != taken->attributes.size + taken->common.size || find_stored(taken, UUID_NAME, &stored))
        return false;
    ++*cursor;
    *attribute = (struct flowring_attribute){UUID_NAME, taken_uuid(taken)};
    return true;
}

size_t flowring_attributes_get(const struct flowring_flowfile *flowfile,
                               struct flowring_attribute *attributes, size_t count_max) {
    struct flowring_attribute attribute;
    const struct taken *taken = taken_of(flowfile);
    size_t end = taken->attributes.size + taken->common.size;
    size_t count = 0;
    for (size_t cursor = 0; cursor < end && next_stored(taken, &cursor, &attribute); count++)
        if (count < count_max)
            attributes[count] = attribute;
    return count;
}
