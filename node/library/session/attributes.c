#include "node/library/session/attributes.h"

static int by_place(const void *a, const void *b) {
    const struct flowring_attribute *left = *(const struct flowring_attribute *const *)a;
    const struct flowring_attribute *right = *(const struct flowring_attribute *const *)b;
    return (left > right) - (left < right);
}

static int by_name_and_place(const void *a, const void *b) {
    int order = slice_compare((*(const struct flowring_attribute *const *)a)->name,
                              (*(const struct flowring_attribute *const *)b)->name);
    return order != 0 ? order : by_place(a, b);
}

bool attributes_make_distinct(struct attribute_list *list, struct distinct_attributes *room) {
    if (!names_may_repeat(*list))
        return true;
    if (!ARRAY_RESERVE(&room->by_name, list->count) || !ARRAY_RESERVE(&room->left, list->count))
        return false;
    const struct flowring_attribute **sorted = room->by_name.items;
    for (size_t i = 0; i < list->count; i++)
        sorted[i] = &list->items[i];
    qsort((void *)sorted, list->count, sizeof(const struct flowring_attribute *), by_name_and_place);

    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        if (i + 1 == list->count || !slice_equal(sorted[i]->name, sorted[i + 1]->name))
            sorted[count++] = sorted[i];
    if (count == list->count)
        return true;
    qsort((void *)sorted, count, sizeof(const struct flowring_attribute *), by_place);
    for (size_t i = 0; i < count; i++)
        room->left.items[i] = *sorted[i];
    *list = (struct attribute_list){room->left.items, count};
    return true;
}

void distinct_attributes_fini(struct distinct_attributes *room) {
    ARRAY_FINI(&room->by_name);
    ARRAY_FINI(&room->left);
}
