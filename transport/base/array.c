#include "transport/base/array.h"

enum { CAPACITY_MIN = 4 };

bool array_grow(void *items, size_t *capacity, size_t count, size_t item_size) {
    size_t wanted = MAX(count, MAX(2 * *capacity, CAPACITY_MIN));
    void *grown;
    memcpy(&grown, items, sizeof grown);
    if ((grown = reallocarray(grown, wanted, item_size)) == NULL)
        return false;
    memcpy(items, &grown, sizeof grown);
    *capacity = wanted;
    return true;
}
