/* What read.c and turns.c share. */
#pragma once

#include "node/program/processors/reader/reader.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

/* A file server may show a page as NULs before its bytes arrive. NULs that last so long are content. */
#define HOLE_NS (5 * SECOND_NS)

enum outcome { OUTCOME_DONE, OUTCOME_MORE, OUTCOME_UNDO, OUTCOME_STOP };

/* One visit to a file. */
struct reading {
    struct reader *reader;
    struct watched_file *file;
    struct content content;
    uint64_t base;   /* Where it begins in what the splitter is fed. */
    uint64_t offset; /* Of the next byte to feed. */
    bool is_at_end;
    bool is_at_hole;
    bool has_writer;

    struct file_mark first; /* Of the bytes that were read first, if the file had no mark. */
    bool has_digest;
    XXH3_state_t digest;
};

static inline bool is_rotated(const struct watched_file *file) {
    return file->is_stray || !(file->known->progress.flags & FILE_LIVE);
}

static inline bool is_unread(const struct watched_file *file) {
    return file != NULL && file->known != NULL && file->known->progress.mark.offset == 0 &&
           !(file->known->progress.flags & FILE_HISTORY);
}

/* `next` is the file that follows it in its log, or NULL. */
enum outcome read_open_file(struct reading *reading, struct watched_file *next);

/* Gives the file's row its new progress, which is taken back if the open commit is. */
void reader_stage(struct reader *reader, struct watched_file *file, struct file_progress progress);

bool reader_commit(struct reader *reader);
