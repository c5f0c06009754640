/*
 * Takes a package apart as its bytes arrive, however they are cut, and allocates nothing. It keeps a record's
 * attributes, which are within what a put takes, and only counts its content off.
 */
#pragma once

#include "node/program/base/failure.h"

enum package_field {
    PACKAGE_FIELD_MAGIC,
    PACKAGE_FIELD_COUNT,
    PACKAGE_FIELD_NAME_LENGTH,
    PACKAGE_FIELD_NAME,
    PACKAGE_FIELD_VALUE_LENGTH,
    PACKAGE_FIELD_VALUE,
    PACKAGE_FIELD_SIZE,
    PACKAGE_FIELD_CONTENT,
};

/* Over a megabyte, most of which is seldom touched. */
struct package_reader {
    uint64_t offset;        /* Of the next byte. */
    uint64_t record_offset; /* Of the record that is being read. */
    const char *damage;     /* What is wrong with that record, or NULL. */
    bool is_skimming;       /* Set it to keep no attributes, so that their limits do not apply. */

    enum package_field field;
    uint64_t left_size; /* Of the field. */
    uint64_t number;    /* The value so far, if the field is a number. */
    bool is_long_length;
    size_t attributes_left;
    struct flowring_attribute pending;
    size_t texts_size;
    size_t charged_size; /* Those, and the most that a put may spend on their lengths. */

    size_t attribute_count;
    struct flowring_attribute attributes[FLOWRING_ATTRIBUTE_COUNT_MAX];
    char texts[FLOWRING_ATTRIBUTE_BYTES_MAX];
};

/* `offset` is where a record begins. */
void package_reader_init(struct package_reader *reader, uint64_t offset);

/*
 * Consumes `input` up to a record's content, and returns whether it is there. Then `left_size` bytes of that
 * are to come, and the attributes hold until the next record's first byte is read. Otherwise it needs more
 * input, or has found `damage`.
 */
bool package_find_content(struct package_reader *reader, struct flowring_slice *input);

/* Counts off at most `left_size` bytes of content. Empty content needs the call too. */
void package_pass_content(struct package_reader *reader, uint64_t size);

/* Returns whether the package may end here, and sets `damage` if not. */
bool package_end(struct package_reader *reader);

/* Says where and how the package called `name` is damaged. Returns false. */
bool package_fail(const struct package_reader *reader, const char *name, struct failure *failure);

/* These change the current record's attributes. The first borrows, and returns false if there is no room. */
bool package_set_attribute(struct package_reader *reader, struct flowring_attribute attribute);
void package_remove_attribute(struct package_reader *reader, struct flowring_slice name);
