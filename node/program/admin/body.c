#include "node/program/admin/body.h"

#include "transport/base/basics.h"

#include <stdlib.h>

bool body_append(struct body *body, const void *bytes, size_t size) {
    body->is_too_large |= size > body->size_max - body->size;
    if (body->is_too_large || size == 0)
        return !body->is_too_large;

    if (size > body->capacity - body->size) {
        size_t capacity = MIN(2 * (body->size + size), body->size_max);
        char *grown = realloc(body->bytes, capacity);
        if (grown == NULL)
            return false;
        body->bytes = grown;
        body->capacity = capacity;
    }
    memcpy(body->bytes + body->size, bytes, size);
    body->size += size;
    return true;
}
