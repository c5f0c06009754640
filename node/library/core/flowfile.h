/* A flowfile as a consumer has it. */
#pragma once

#include "transport/store/store.h"

enum { UUID_TEXT_BYTES = 36 };

struct taken {
    struct flowring_flowfile shown;
    struct flowring_slice attributes; /* Both still encoded. */
    struct flowring_slice common;
    struct parcel *parcel;
    uint32_t next_piece; /* For flowring_read(). */
    bool has_uuid_text;
    char uuid_text[UUID_TEXT_BYTES + 1];
};

/* Every flowfile that the host has is inside a struct taken. Its `const` covers only the public part. */
static inline struct taken *taken_of(const struct flowring_flowfile *flowfile) {
    return CONTAINER_OF(flowfile, struct taken, shown);
}

/* Formats it the first time. */
struct flowring_slice taken_uuid(struct taken *taken);
