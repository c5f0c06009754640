/* Runs a program of the user's for a processor. */
#pragma once

#include "node/program/processors/processor.h"

/* As a shell has them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct command {
    const char *const *argv;      /* Ends with NULL. PATH is searched. */
    const char *const *variables; /* NAME=VALUE, to add to this process's environment. Ends with NULL. */
    uint64_t timeout_ns;          /* 0 for none. */

    /* Its standard input: a file, or with -1, the pieces that `feed` gives until an empty one. */
    int input;
    bool (*feed)(void *context, struct flowring_slice *piece);

    /* Is given what it prints until it ends. A wait in this does not count towards the timeout. */
    bool (*collect)(void *context, struct flowring_slice bytes);
    void *context;
};

/* Waits for its end and gives its wait status. A stop or the timeout ends it and all that it has started. */
bool command_run(struct processor *processor, const struct command *command, int *wait_status);
