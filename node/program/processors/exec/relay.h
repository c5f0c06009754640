/* Puts what a user's command prints on standard error into the node's log, a line at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { RELAY_LINE_BYTES_MAX = 2048 };

struct relay {
    const char *name; /* The processor's. */
    int reader;       /* Both are -1 unless it is open. */
    int writer;       /* For the command. */
    char *last_line;  /* Gets each as text, in RELAY_LINE_BYTES_MAX. */
    char line[RELAY_LINE_BYTES_MAX];
    size_t size;
};

/* Sets errno if it fails. */
bool relay_open(struct relay *relay);

/* Logs at most a pipeful of what has come, and never waits. */
void relay_pass_on(struct relay *relay);

void relay_close(struct relay *relay);
