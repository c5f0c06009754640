/* Settings as people type them. The host's locale has no say. */
#pragma once

#include "transport/base/basics.h"

static inline bool is_blank(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline struct flowring_slice slice_trim(struct flowring_slice text) {
    const char *first = text.data;
    const char *end = first + text.size;
    while (first < end && is_blank(*first))
        first++;
    while (first < end && is_blank(end[-1]))
        end--;
    return (struct flowring_slice){first, (size_t)(end - first)};
}

/* In any letter case. `word` is in lower case, and ends at a NUL or a '|'. */
static inline bool slice_is_word(struct flowring_slice text, const char *word) {
    const char *letters = text.data;
    if (strcspn(word, "|") != text.size)
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (letters[i] + (letters[i] >= 'A' && letters[i] <= 'Z' ? 'a' - 'A' : 0) != word[i])
            return false;
    return true;
}

/* Its place in "one|two|three", or -1. */
static inline int word_index(struct flowring_slice text, const char *words) {
    for (int index = 0;; index++, words++) {
        if (slice_is_word(text, words))
            return index;
        if ((words = strchr(words, '|')) == NULL)
            return -1;
    }
}
