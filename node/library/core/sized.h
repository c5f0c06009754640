/*
 * Public structs that start with their size. The caller's may be from an older or a newer header, so only the
 * fields that both know are copied.
 */
#pragma once

#include "transport/base/error.h"

/* For the last field of the first release, this is the least size that any caller can give. */
#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)NULL)->field))

/* Leaves the size field of `to` as it is. */
static inline void sized_copy(void *to, const void *from) {
    size_t size = MIN(*(const size_t *)to, *(const size_t *)from);
    if (size > sizeof size)
        memcpy((char *)to + sizeof size, (const char *)from + sizeof size, size - sizeof size);
}

/* For a struct that the library is to fill in. */
static inline enum flowring_status sized_check(const void *sized, const char *name,
                                               struct flowring_error *error) {
    if (*(const size_t *)sized > sizeof(size_t))
        return FLOWRING_OK;
    return FAIL(error, FLOWRING_INVALID, "a struct %s has no size; set that to its sizeof", name);
}
