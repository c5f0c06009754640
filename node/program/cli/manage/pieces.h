/* Takes content in signed pieces, and passes on only what it has verified. admin/proof.h has the format. */
#pragma once

#include "node/program/admin/proof.h"
#include "node/program/base/failure.h"
#include "transport/base/codec.h"

/* Set the first four, and free `bytes` at the end. */
struct piece_reader {
    struct hex key;
    struct hex request;
    int output;
    struct failure *failure;

    uint64_t index;
    struct piece_head head;
    size_t head_size;
    struct encoder bytes;
    bool has_ended;
};

bool pieces_feed(struct piece_reader *reader, struct flowring_slice bytes);
