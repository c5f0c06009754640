/* A list of inputs, kept in a file so that a node's memory does not grow with it. */
#pragma once

#include "node/program/base/failure.h"
#include "node/program/base/record.h"

#include <limits.h>

enum input_kind {
    INPUT_FILE,
    INPUT_STREAM,   /* A pipe or a device: what has been read from it is gone. */
    INPUT_STANDARD, /* Standard input, likewise. */
};

struct input {
    enum input_kind kind;
    uint64_t size;        /* Of a file when it was listed, */
    uint64_t fingerprint; /* and of that many bytes. */
    const char *location; /* What to open, and what messages call it. */
    const char *path;     /* The two attributes. */
    const char *filename;
};

/* Each text must be shorter than PATH_MAX. */
void input_encode(const struct input *input, struct encoder *list);

/* Set `fd` and `next_offset`. */
struct input_cursor {
    int fd;
    uint64_t next_offset;
    struct input input; /* Lasts until the next step. */
    char bytes[3 * (sizeof(uint64_t) + PATH_MAX)];
};

/* Steps to the next input. Returns false after the last, or with `failure` set. */
bool input_next(struct input_cursor *cursor, struct failure *failure);
