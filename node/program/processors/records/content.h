/*
 * A file's bytes, decompressed if need be. Offsets and sizes are in those bytes.
 *
 * What returns false or -1 leaves errno set. EBADMSG means a compressed file that is damaged or not yet
 * complete, and EFBIG one that needs more than 128 MiB to decompress. Any call may be tried again.
 */
#pragma once

#include "node/program/base/failure.h"
#include "node/program/processors/records/compression.h"

#include <sys/types.h>

struct content {
    int fd;
    bool is_compressed;

    /* The rest is private. */
    uint8_t start_size;
    uint8_t start[COMPRESSION_MAGIC_BYTES_MAX]; /* What the last read at offset 0 gave. */
    const struct compression *compression;
    struct unpacker *unpacker; /* Made by the first read of a compressed file. */
};

/* Borrows `fd`. It makes one small read at most, and allocates nothing. */
bool content_open(struct content *content, int fd, bool may_decompress);

/* Is safe on a zeroed one, and twice. */
void content_close(struct content *content);

/*
 * Like pread(), but short only at the end. Checksums come last, so only content_measure() proves that a
 * compressed file's bytes are right. Going back by more than 2 MiB decompresses from the start again.
 */
ssize_t content_read(struct content *content, void *bytes, size_t size, uint64_t offset);

/* Reads a compressed file to its end, which proves it whole. */
bool content_measure(struct content *content, uint64_t *size);

/* Gives what fingerprint_file() gives for the plain bytes. */
bool content_fingerprint(struct content *content, uint64_t length, uint64_t *fingerprint);

/* Gives the first `size` bytes, which are few, or all that there are. It seldom needs to read. */
bool content_peek(struct content *content, size_t size, struct flowring_slice *start);

/* Says why the last call has failed, by errno, and what to do about it. Returns false. */
bool content_fail(const struct content *content, const char *name, struct failure *failure);
