/* Finds what a misspelt word was probably meant to be. */
#pragma once

#include <stddef.h>

/* Set `typed`, and offer each valid word in turn. `best` stays NULL if none comes close. */
struct suggestion {
    const char *typed;
    const char *best;
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *word);
