#include "node/program/base/spelling.h"

#include "transport/base/basics.h"

#include <ctype.h>

enum { WORD_BYTES_MAX = 40, EDITS_MAX = 2 };

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *typed, size_t typed_size, const char *word, size_t word_size) {
    size_t cost[WORD_BYTES_MAX + 1][WORD_BYTES_MAX + 1];

    for (size_t i = 0; i <= typed_size; i++) {
        for (size_t j = 0; j <= word_size; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t replaced = cost[i - 1][j - 1] + (tolower((unsigned char)typed[i - 1]) != word[j - 1]);
            cost[i][j] = MIN(replaced, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && typed[i - 1] == word[j - 2] && typed[i - 2] == word[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[typed_size][word_size];
}

void suggestion_consider(struct suggestion *suggestion, const char *word) {
    size_t typed_size = strlen(suggestion->typed);
    size_t word_size = strlen(word);

    if (typed_size == 0 || typed_size > WORD_BYTES_MAX || word_size > WORD_BYTES_MAX)
        return;
    size_t distance = edit_distance(suggestion->typed, typed_size, word, word_size);
    if (distance > EDITS_MAX || 2 * distance >= word_size) {
        /* Too unlike for a slip, but it may be a short or a long form: -n, --output. */
        if (strncmp(suggestion->typed, word, MIN(typed_size, word_size)) != 0)
            return;
        distance = EDITS_MAX + 1;
    }
    if (suggestion->best == NULL || distance < suggestion->distance) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}
