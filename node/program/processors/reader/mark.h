/* How far a file has been read, in a form that also recognises the file, whatever its name or inode. */
#pragma once

#include "node/program/processors/records/content.h"

enum { MARK_END_BYTES = 4096, HEAD_COUNT_MAX = 7 };

struct file_mark {
    uint64_t offset;
    uint64_t fingerprint; /* Of the first and the last MARK_END_BYTES before the offset. */

    /* Hashes of the first 1, 4, 16... bytes, or 0 if unknown. They find candidates and short copies. */
    uint32_t heads[HEAD_COUNT_MAX];
};

/* The number of heads within so many bytes. */
static inline unsigned head_count(uint64_t length) {
    return length == 0 ? 0 : MIN((unsigned)(65 - __builtin_clzll(length)) / 2, HEAD_COUNT_MAX);
}

/* The bytes that a fingerprint covers. */
struct file_ends {
    char bytes[2 * MARK_END_BYTES];
    size_t size;
};

/* Returns false with errno set, to ENODATA if the content ends before the offset. */
bool mark_take(struct content *content, uint64_t offset, struct file_mark *mark, struct file_ends *ends);

/* Likewise, at MARK_END_BYTES or at the end of a shorter file. */
bool mark_take_head(struct content *content, struct file_mark *mark);

/* Whether the two agree in the longest head that both have. */
bool marks_begin_alike(const struct file_mark *one, const struct file_mark *other);
