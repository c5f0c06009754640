/* A circular, intrusive list. An entry that is in no list points at itself, so removing it again is safe. */
#pragma once

#include "transport/base/basics.h"

struct list {
    struct list *next;
    struct list *previous;
};

static inline void list_init(struct list *list) {
    list->next = list->previous = list;
}

static inline bool list_is_empty(const struct list *list) {
    return list->next == list;
}

static inline void list_append(struct list *list, struct list *entry) {
    entry->previous = list->previous;
    entry->next = list;
    list->previous->next = entry;
    list->previous = entry;
}

static inline void list_remove(struct list *entry) {
    entry->previous->next = entry->next;
    entry->next->previous = entry->previous;
    list_init(entry);
}

/* Moves all of `from` to the end of `list`. */
static inline void list_splice(struct list *list, struct list *from) {
    if (list_is_empty(from))
        return;
    from->next->previous = list->previous;
    list->previous->next = from->next;
    from->previous->next = list;
    list->previous = from->previous;
    list_init(from);
}

/* The item that holds `entry` at `offset`, or NULL if `entry` is the list itself. */
static inline void *list_item(const struct list *list, struct list *entry, size_t offset) {
    return entry == list ? NULL : (char *)entry - offset;
}

#define LIST_FIRST(list, type, member) ((type *)list_item(list, (list)->next, offsetof(type, member)))
#define LIST_LAST(list, type, member) ((type *)list_item(list, (list)->previous, offsetof(type, member)))
#define LIST_NEXT(list, item, type, member) \
    ((type *)list_item(list, (item)->member.next, offsetof(type, member)))
#define LIST_PREVIOUS(list, item, type, member) \
    ((type *)list_item(list, (item)->member.previous, offsetof(type, member)))

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are declared, not evaluated. */
#define LIST_EACH(item, list, type, member)                         \
    for (type *item = LIST_FIRST(list, type, member); item != NULL; \
         item = LIST_NEXT(list, item, type, member))

/* The body may remove or free `item`, but no other. */
#define LIST_EACH_SAFE(item, list, type, member)                    \
    for (type *item = LIST_FIRST(list, type, member), *item##_next; \
         item != NULL && (item##_next = LIST_NEXT(list, item, type, member), true); item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
