/* The splitter's way out: records go to the session, and their flaws to the bulletins. */
#pragma once

#include "node/program/processors/records/splitter.h"

/* Large enough to make system calls rare, and small enough to be in the cache still when it is split. */
enum { SPLITTER_READ_BYTES_MAX = 256 * 1024 };

/* Returns whether a call on the session succeeded, and records why if not. */
bool put_succeeded(struct splitter *splitter, enum flowring_status status);

/* Streams part of a flowfile, and begins one if none is under way. */
bool put_piece(struct splitter *splitter, struct flowring_slice piece);

/* Puts a whole flowfile, or the last piece of the one under way. Both heed `skips_record`. */
bool put_final(struct splitter *splitter, struct flowring_slice content);

/* Puts each line from `split_offset` on, of a plain input. The bytes before `fresh` hold no LF. */
bool put_plain_lines(struct splitter *splitter, const char *fresh);

/* Whether a line, or its beginning, matches record-start. */
bool starts_record(struct splitter *splitter, struct flowring_slice line, bool whole);

/* Counts a flaw of the record at `split_offset`, and reports it unless one was just reported. */
void note_flaw(struct splitter *splitter, enum flaw flaw, const char *what);

static inline uint64_t fed_offset(const struct splitter *splitter) {
    return splitter->window_offset + splitter->filled;
}

/* Drops the bytes before that offset of the input. */
static inline void slide_window(struct splitter *splitter, uint64_t offset) {
    size_t size = MIN(offset - splitter->window_offset, splitter->filled);

    splitter->filled -= size;
    splitter->window_offset += size;
    if (size > 0)
        memmove(splitter->window, splitter->window + size, splitter->filled);
}
