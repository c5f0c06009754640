/* The body of a request or of a reply, gathered as it arrives. */
#pragma once

#include <flowring/flowring.h>

/* Set `size_max`, and zero the rest. */
struct body {
    size_t size_max;
    char *bytes; /* For the owner to free(). */
    size_t size;
    size_t capacity;
    bool is_too_large;
};

/* Returns false without memory, and from the moment that the body is too large. */
bool body_append(struct body *body, const void *bytes, size_t size);

static inline struct flowring_slice body_slice(const struct body *body) {
    return (struct flowring_slice){body->bytes != NULL ? body->bytes : "", body->size};
}
