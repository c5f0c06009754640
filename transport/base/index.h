/* Finds items by their first member, which is a uint64_t or a terminated name. Zeroed is empty. */
#pragma once

#include "transport/base/basics.h"

#include <search.h>

struct index {
    void *root;
    size_t count;
};

typedef int index_order(const void *a, const void *b);

static inline int by_number(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static inline int by_name(const void *a, const void *b) {
    return strcmp(a, b);
}

static inline void *index_find(const struct index *index, const void *key, index_order *order) {
    void **found = tfind(key, &index->root, order);
    return found != NULL ? *found : NULL;
}

/* NULL if it is empty. A node of the tree starts with its item. */
static inline void *index_any(const struct index *index) {
    return index->root != NULL ? *(void **)index->root : NULL;
}

/* The key must be new. Returns false without memory. */
static inline bool index_add(struct index *index, void *item, index_order *order) {
    if (tsearch(item, &index->root, order) == NULL)
        return false;
    index->count++;
    return true;
}

static inline void index_remove(struct index *index, const void *item, index_order *order) {
    ASSERT(tdelete(item, &index->root, order) != NULL);
    index->count--;
}

static inline void index_leave_item(void *item) {
    (void)item;
}

/* Empties it. The items stay the caller's. */
static inline void index_fini(struct index *index) {
    tdestroy(index->root, index_leave_item);
    *index = (struct index){0};
}
