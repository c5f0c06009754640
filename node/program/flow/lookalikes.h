/* Characters that come with text from a web page or a word processor, and pass for plain ones. */
#pragma once

#include <flowring/flowring.h>

#define BYTE_ORDER_MARK "\ufeff"
#define NO_BREAK_SPACE "\u00a0"

enum lookalike_kind {
    LOOKALIKE_QUOTE = 1,
    LOOKALIKE_SPACE = 2,
    LOOKALIKE_INVISIBLE = 4,
    LOOKALIKE_DASH = 8,
    LOOKALIKE_PUNCTUATION = 16,
    LOOKALIKE_ANY = 31,
};

struct lookalike {
    const char *bytes;
    enum lookalike_kind kind;
    const char *name;
    const char *remedy;
};

/* The one of those kinds that the text begins with, ends with or holds first. NULL if there is none. */
const struct lookalike *lookalike_at_start(struct flowring_slice text, unsigned kinds);
const struct lookalike *lookalike_at_end(struct flowring_slice text, unsigned kinds);
const struct lookalike *lookalike_within(struct flowring_slice text, unsigned kinds);
