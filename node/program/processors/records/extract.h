/* Sets attributes from content, by regular expressions over bytes. One thread uses an extractor at a time. */
#pragma once

#include "node/program/base/failure.h"

#include <flowring/flowring.h>

/* Longer values are cut, so that together they always fit a flowfile. */
enum { EXTRACT_RULES_MAX = 32, EXTRACT_VALUE_BYTES_MAX = 16 * 1024 };

struct extractor;

/* Makes *extractor if it is NULL, which is the extractor without rules. `name` is borrowed. */
bool extractor_add(struct extractor **extractor, struct flowring_slice name, const char *pattern,
                   struct failure *failure);

/* Likewise, for a pattern that is only asked whether it matches: its groups do not count. */
bool extractor_add_test(struct extractor **extractor, const char *name, const char *pattern,
                        struct failure *failure);
void extractor_destroy(struct extractor *extractor);

bool extractor_sets(const struct extractor *extractor, struct flowring_slice name);

struct extracted {
    struct flowring_attribute attributes[EXTRACT_RULES_MAX]; /* Their values point into the content. */
    size_t count;
};

/*
 * Each rule that matches gives its first group, or the whole match if it has no group. `whole` is false if
 * `content` is only the beginning, where `$` must not match. `^` matches after a UTF-8 byte order mark.
 * A pattern that gives up counts as no match. The others still apply, but the result is false.
 */
bool extract(struct extractor *extractor, struct flowring_slice content, bool whole, struct extracted *found,
             struct failure *failure);
