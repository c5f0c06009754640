/*
 * How far the journal has reached, kept in a file of its own. Nothing within a log can show that its end is
 * gone.
 *
 * The file follows the journal and never leads it, so it is true however old it is. That is why it needs a
 * sync only at a start and a stop, and why a torn one can be passed over.
 */
#pragma once

#include "transport/io/io.h"

struct watermark_file {
    uint64_t segment_number; /* 0 if nothing is known. */
    uint64_t offset;         /* Of the end of a record. */
    uint64_t least_bytes;    /* The file of that segment, and of any later one, is at least so long. */
    uint64_t checksum;
};
static_assert(sizeof(struct watermark_file) == 32, "the file is part of the format");

struct watermark {
    struct watermark_file level;
    struct watermark_file written;
    bool is_missing; /* The directory had no such file when it was read. */
    struct io_request write;
    struct iovec vector;
    uint64_t due_ns;
};
