#include "node/program/base/json.h"

#include "node/program/base/format.h"

#include <stdlib.h>

json_t *text_to_json(const char *text) {
    json_t *string = json_string(text);
    if (string != NULL)
        return string;

    char *escaped = malloc(strlen(text) * ESCAPE_BYTES + 1);
    if (escaped == NULL)
        return NULL;
    escape_unprintable(text, escaped);
    string = json_string(escaped);
    free(escaped);
    return string;
}

json_t *optional_text_to_json(const char *text) {
    return *text == '\0' ? json_null() : text_to_json(text);
}

json_t *count_to_json(uint64_t count) {
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

json_t *list_with(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

json_t *object_with(json_t *object, const char *name, json_t *value) {
    if (json_object_set_new(object, name, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

const char *text_field(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? text : "";
}

uint64_t count_field(const json_t *object, const char *name) {
    json_int_t count = json_integer_value(json_object_get(object, name));
    return count > 0 ? (uint64_t)count : 0;
}
