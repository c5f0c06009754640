#include "node/program/base/json.h"

#include "node/program/base/format.h"

#include <stdlib.h>

json_t *text_to_json(const char *text) {
    return bytes_to_json((struct flowring_slice){text, strlen(text)});
}

json_t *bytes_to_json(struct flowring_slice bytes) {
    if (bytes.size == 0)
        return json_string("");
    json_t *string =
        memchr(bytes.data, '\0', bytes.size) == NULL ? json_stringn(bytes.data, bytes.size) : NULL;
    if (string != NULL)
        return string;

    char *escaped = malloc(bytes.size * ESCAPE_BYTES + 1);
    if (escaped == NULL)
        return NULL;
    escape_bytes(bytes, escaped);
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

bool flag_field(const json_t *object, const char *name) {
    return json_is_true(json_object_get(object, name));
}

bool field_is(const json_t *object, const char *name, const char *text) {
    return strcmp(text_field(object, name), text) == 0;
}

const json_t *list_find(const json_t *list, const char *name, const char *text) {
    JSON_EACH (object, list)
        if (*text != '\0' && field_is(object, name, text))
            return object;
    return NULL;
}
