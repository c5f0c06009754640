/* Runs a program of the user's for a processor. */
#pragma once

#include "node/program/processors/exec/relay.h"
#include "node/program/processors/exec/strays.h"
#include "node/program/processors/processor.h"

/* As a shell has them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* The command reads its side input here, above the descriptors that shell scripts use. */
enum { SIDE_INPUT_FD = 60 };
#define SIDE_INPUT_PATH "/dev/fd/60"

/* Gives the next piece of an input, and at the end an empty one. */
typedef bool command_feed(void *context, struct flowring_slice *piece);

struct command {
    const char *const *argv;      /* Ends with NULL. PATH is searched. */
    const char *const *variables; /* NAME=VALUE, to add to this process's environment. Ends with NULL. */
    uint64_t timeout_ns;          /* 0 for none. */
    struct janitor *janitor;

    int input; /* Its standard input: a file, or with -1, what `feed` gives. */
    command_feed *feed;
    command_feed *feed_side; /* It is asked only as fast as the command reads. May be NULL. */

    /* Is given what it prints until it ends. A wait in this does not count towards the timeout. */
    bool (*collect)(void *context, struct flowring_slice bytes);

    /*
     * Both or neither, at most `*tick_ms` apart, which the second sets. They come just before and after all
     * that it has printed so far is collected.
     */
    bool (*before_collecting)(void *context);
    bool (*after_collecting)(void *context, int *tick_ms);
    void *context;
};

struct ending {
    bool has_timed_out;
    int wait_status;
    char last_words[RELAY_LINE_BYTES_MAX]; /* Its last line on standard error, if that is relayed. */
};

static inline bool ending_is_success(const struct ending *ending) {
    return !ending->has_timed_out && ending->wait_status == 0;
}

/* Returns whether it ran to an ending. What it has started ends with it, and a stop ends both. */
bool command_run(struct processor *processor, const struct command *command, struct ending *ending);
