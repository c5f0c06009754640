#include "node/program/admin/json.h"

#include "node/program/base/format.h"

#include <stdlib.h>
#include <string.h>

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
