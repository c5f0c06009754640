/* The kinds of compressed data, each known by its first bytes and undone by its own library. */
#pragma once

#include <flowring/flowring.h>

enum { COMPRESSION_MAGIC_BYTES_MAX = 10 };

/* A step uses up some of the input and some of the room, and moves both on. */
struct passage {
    uint8_t *input;
    size_t input_size;
    uint8_t *room;
    size_t room_size;
    bool has_ended; /* The member is over, and its checksum was right. */
};

/* A decompressor serves one member or frame. */
struct compression {
    const char *name;
    void *(*create)(void); /* NULL without memory. */
    /* Returns 0, EBADMSG, ENOMEM, or EFBIG if the data asks for more memory than is allowed. */
    int (*step)(void *decompressor, struct passage *passage);
    void (*destroy)(void *decompressor);
};

/* Returns NULL for data that is not compressed. */
const struct compression *compression_of(struct flowring_slice start);
