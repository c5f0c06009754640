/* Reads segments' files into chunks, one at a time and without the lock. */
#pragma once

#include "transport/journal/mirror.h"

/* While its request is pending, all of it is the call's. Zeroed is idle. */
struct reader {
    struct io_request request;
    struct runtime *runtime;
    int directory;
    enum chunk_kind kind;
    struct journal_location start;
    uint64_t end;
    struct chunk chunk;
    bool is_wanted; /* It has begun, and its result has not been taken. */
};

/* It reads up to `end`, or to the end of the file if that comes first. */
void reader_start(struct reader *reader, struct runtime *runtime, int directory, enum chunk_kind kind,
                  struct journal_location start, uint64_t end);

static inline bool reader_has_result(const struct reader *reader) {
    return reader->is_wanted && !reader->request.pending;
}

static inline bool reader_is_idle(const struct reader *reader) {
    return !reader->is_wanted && !reader->request.pending;
}

/* Returns 0 or a negated errno. The chunk has no bytes after a failure, or past the end. */
int reader_take(struct reader *reader, struct chunk *chunk);

/* Drops the result, now or when it comes. */
void reader_cancel(struct reader *reader);
