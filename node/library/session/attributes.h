/* Of a host's attributes with one name, only the last is stored. Readers can then stop at the first. */
#pragma once

#include "transport/base/array.h"

struct attribute_list {
    const struct flowring_attribute *items;
    size_t count;
};

/* Room for a list that has had names left out. Zeroed is empty. */
struct distinct_attributes {
    ARRAY(const struct flowring_attribute *) by_name;
    ARRAY(struct flowring_attribute) left;
};

enum { COMPARED_NAME_COUNT_MAX = 32 };

/* Exact for a short list, where it is the usual put's whole cost: most names differ in their mark. */
static inline bool names_may_repeat(struct attribute_list list) {
    uint64_t marks = 0;
    for (size_t i = 0; list.count > 1 && i < list.count; i++) {
        struct flowring_slice name = list.items[i].name;
        const uint8_t *bytes = name.data;
        uint64_t mark =
            UINT64_C(1) << (name.size > 0 ? 7 * name.size + bytes[0] + 3U * bytes[name.size - 1] : 0) % 64;
        for (size_t earlier = 0; (marks & mark) && earlier < i; earlier++)
            if (i >= COMPARED_NAME_COUNT_MAX || slice_equal(list.items[earlier].name, name))
                return true;
        marks |= mark;
    }
    return false;
}

/* Keeps their order. The list may then lie in `room`, until the next call. Returns false without memory. */
bool attributes_make_distinct(struct attribute_list *list, struct distinct_attributes *room);
void distinct_attributes_fini(struct distinct_attributes *room);
