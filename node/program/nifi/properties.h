/*
 * Java's properties syntax, and what people add to it from tutorials: remarks and quotes around values, and
 * keys in any letter case. A password keeps its remark and quotes, since they may be part of it.
 */
#pragma once

#include "node/program/base/failure.h"

struct property {
    const char *key;
    const char *value; /* Trimmed, and perhaps empty. */
    unsigned line;
};

/* All zeros is an empty file. */
struct properties {
    struct property *items;
    size_t count;
    char *strings;
};

/*
 * `key_prefix` is how all keys start, or NULL. It helps to tell settings that have run together on one line
 * from a value with "=" in it. Call properties_free() either way.
 */
bool properties_read(struct properties *properties, const char *path, const char *key_prefix,
                     struct failure *failure);

/* The last of that key, or NULL. */
const struct property *properties_find(const struct properties *properties, const char *key);

/* An earlier one of the same key that `property` would override, or NULL. Blank ones do not count. */
const struct property *properties_find_rival(const struct properties *properties,
                                             const struct property *property);

void properties_free(struct properties *properties);

/* Cuts a trailing remark, blanks and enclosing quotes from a value, in place. Returns its new start. */
char *value_tidy(char *value);
