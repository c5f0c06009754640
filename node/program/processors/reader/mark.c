#include "node/program/processors/reader/mark.h"

#include <errno.h>
#include <xxhash.h>

static void hash_ends(const struct file_ends *ends, uint64_t offset, struct file_mark *mark) {
    *mark = (struct file_mark){.offset = offset, .fingerprint = XXH3_64bits(ends->bytes, ends->size)};
    for (unsigned index = 0; index < head_count(offset); index++)
        mark->heads[index] = (uint32_t)XXH3_64bits(ends->bytes, (size_t)1 << 2 * index);
}

static bool read_exactly(struct content *content, struct file_ends *ends, size_t size, uint64_t offset) {
    ssize_t count = size > 0 ? content_read(content, ends->bytes + ends->size, size, offset) : 0;

    if (count >= 0 && (size_t)count < size)
        errno = ENODATA;
    ends->size += size;
    return count == (ssize_t)size;
}

bool mark_take(struct content *content, uint64_t offset, struct file_mark *mark, struct file_ends *ends) {
    size_t last_size = offset > MARK_END_BYTES ? MIN(offset - MARK_END_BYTES, MARK_END_BYTES) : 0;

    ends->size = 0;
    if (!read_exactly(content, ends, MIN(offset, MARK_END_BYTES), 0) ||
        !read_exactly(content, ends, last_size, offset - last_size))
        return false;
    hash_ends(ends, offset, mark);
    return true;
}

bool mark_take_head(struct content *content, struct file_mark *mark) {
    struct file_ends ends;
    ssize_t size = content_read(content, ends.bytes, MARK_END_BYTES, 0);

    if (size < 0)
        return false;
    ends.size = (size_t)size;
    hash_ends(&ends, ends.size, mark);
    return true;
}

bool marks_begin_alike(const struct file_mark *one, const struct file_mark *other) {
    unsigned count = head_count(MIN(one->offset, other->offset));

    return count > 0 && one->heads[count - 1] == other->heads[count - 1];
}
