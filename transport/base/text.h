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

/* As JSON takes it: in the shortest form, without surrogates, and up to U+10FFFF. */
static inline bool text_is_utf8(const char *text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (const uint8_t *at = (const uint8_t *)text; *at != 0;) {
        uint8_t lead = *at++;
        if (lead < 0x80)
            continue;
        unsigned follower_count = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
        uint32_t code = lead & 0x3fU >> follower_count;
        for (unsigned i = 0; i < follower_count; i++) {
            if ((*at & 0xc0) != 0x80)
                return false;
            code = code << 6 | (*at++ & 0x3fU);
        }
        if (lead < 0xc0 || lead > 0xf4 || code < least[follower_count] || code > 0x10ffff ||
            (code >= 0xd800 && code <= 0xdfff))
            return false;
    }
    return true;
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
