/* A growing array of one type. Zeroed is empty. Growing moves the items. */
#pragma once

#include "transport/base/basics.h"

#include <stdlib.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are declared, not evaluated. */
#define ARRAY(type)      \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

#define ARRAY_EACH(item, array)                              \
    for (__typeof__(*(array)->items) *item = (array)->items; \
         item != NULL && item < (array)->items + (array)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* `items` is the address of the array's pointer. Without memory it changes nothing. */
bool array_grow(void *items, size_t *capacity, size_t count, size_t item_size);

/* Makes room for so many items in all. False without memory. */
#define ARRAY_RESERVE(array, wanted)  \
    ((wanted) <= (array)->capacity || \
     array_grow(&(array)->items, &(array)->capacity, wanted, sizeof *(array)->items))

/* Takes the item as the last argument. False without memory. */
#define ARRAY_APPEND(array, ...) \
    (ARRAY_RESERVE(array, (array)->count + 1) && ((array)->items[(array)->count++] = (__VA_ARGS__), true))

#define ARRAY_LAST(array) (&(array)->items[(array)->count - 1])
#define ARRAY_FINI(array) ((void)(free((array)->items), memset(array, 0, sizeof *(array))))
