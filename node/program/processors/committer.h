/* A source's commits. Each carries the position that follows its flowfiles, and several are under way. */
#pragma once

#include "node/program/base/record.h"
#include "node/program/processors/processor.h"

enum { COMMITS_IN_FLIGHT = 4 };

struct committer {
    /* Set by the caller, who leaves the rest zero. */
    struct processor *processor;

    /* Until the end of the input is reached. If a loss took the position back, what is read is marked. */
    bool is_catching_up;

    uint64_t tickets[COMMITS_IN_FLIGHT];
    uint64_t count;
};

/* Reads the committed position, whose `data` is NULL if there is none. It lasts until the next load. */
bool committer_load(struct committer *committer, struct record_reader *saved);

/* Starts to commit what was put, together with `state`. */
bool committer_start(struct committer *committer, const struct encoder *state);

/* Waits for every commit that was started. */
bool committer_await(struct committer *committer);

/* Drops what was put since the last commit, and leaves the session ready for more. */
bool committer_discard(struct committer *committer);

/* For a source whose state is one number. It is 0 at first, and if a processor of another `type` left it. */
bool committer_load_number(struct committer *committer, const char *type, uint64_t *number);
bool committer_start_number(struct committer *committer, const char *type, uint64_t number);
