/* JSON that survives whatever an id, a file's name or a message holds. All give NULL without memory. */
#pragma once

#include "transport/base/basics.h"

#include <jansson.h>

/* Keeps the output in ASCII, so that no terminal finds a command in it. */
#define JSON_FOR_OUTPUT (JSON_COMPACT | JSON_ENSURE_ASCII)

/* Valid UTF-8 is kept exactly. In other text, bytes that cannot be printed are spelt as \xff. */
json_t *text_to_json(const char *text);

/* Likewise, and a NUL counts as broken UTF-8, since few readers of JSON take one. */
json_t *bytes_to_json(struct flowring_slice bytes);

/* Empty text gives JSON's null. */
json_t *optional_text_to_json(const char *text);

json_t *count_to_json(uint64_t count);

/* These take over both values. They give NULL, so that the loss is not overlooked, if either is NULL. */
json_t *list_with(json_t *list, json_t *item);
json_t *object_with(json_t *object, const char *name, json_t *value);

/* A field that is missing, as in a reply from another release, reads as "" or 0. So does a negative count. */
const char *text_field(const json_t *object, const char *name);
uint64_t count_field(const json_t *object, const char *name);
bool flag_field(const json_t *object, const char *name);
bool field_is(const json_t *object, const char *name, const char *text);

/* The first object of a list whose field is that text, or NULL. Empty text finds none. */
const json_t *list_find(const json_t *list, const char *name, const char *text);

/* Anything but a list counts as an empty one. A break ends only one turn. */
#define JSON_EACH(item, list)                                                           \
    for (size_t item##_index = 0; item##_index < json_array_size(list); item##_index++) \
        for (const json_t *(item) = json_array_get(list, item##_index); (item) != NULL; (item) = NULL)
