#pragma once

#include <flowring/flowring.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define MILLISECOND_NS UINT64_C(1000000)
#define SECOND_NS (1000 * MILLISECOND_NS)
#define NEVER UINT64_MAX

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/*
 * For our own mistakes only, and kept in releases: stopping is better than corrupting a journal. A sentence
 * may follow the condition, to say which rule it stands for. Both are printed, with the file and the line.
 */
#define ASSERT(condition, ...) \
    ((condition) ? (void)0 : assertion_failed(__FILE__, __LINE__, #condition, "" __VA_ARGS__))

__attribute__((cold, noreturn)) void assertion_failed(const char *file, int line, const char *condition,
                                                      const char *rule);

enum { NAME_SIZE = FLOWRING_NAME_BYTES_MAX + 1 };

#define CACHE_LINE_BYTES ((size_t)64)

/* It may reach past the end of an object, which a pointer may not. */
static inline void prefetch(const void *at, size_t ahead_bytes) {
    __builtin_prefetch((const void *)((uintptr_t)at + ahead_bytes)); /* NOLINT(performance-no-int-to-ptr) */
}

/* Strongest first. The values are on the wire. */
enum durability { DURABILITY_SYNC = 0, DURABILITY_BUFFERED = 1, DURABILITY_MEMORY = 2 };

static inline const char *durability_name(enum durability durability) {
    return durability == DURABILITY_SYNC ? "sync" : durability == DURABILITY_BUFFERED ? "buffered" : "memory";
}

static inline bool id_equal(struct flowring_id a, struct flowring_id b) {
    return a.high == b.high && a.low == b.low;
}

static inline bool slice_equal(struct flowring_slice a, struct flowring_slice b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Orders as strcmp() does. */
static inline int slice_compare(struct flowring_slice a, struct flowring_slice b) {
    int order = a.size > 0 && b.size > 0 ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

/* Cuts up to `size_max` bytes off the front of `rest`, and returns them. */
static inline struct flowring_slice slice_take(struct flowring_slice *rest, uint64_t size_max) {
    struct flowring_slice front = {rest->data, MIN(rest->size, size_max)};

    if (front.size > 0)
        *rest = (struct flowring_slice){(const char *)rest->data + front.size, rest->size - front.size};
    return front;
}

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Names end up in messages and in files of one record a line, so they hold no control characters. */
static inline bool name_is_valid(const char *name) {
    size_t size = 0;
    for (; name[size] != '\0'; size++)
        if ((unsigned char)name[size] < ' ' || name[size] == 0x7f)
            return false;
    return size > 0 && size < NAME_SIZE;
}

static inline bool name_will_do_for_a_file(const char *name) {
    return strchr(name, '/') == NULL && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static inline void name_copy(char to[NAME_SIZE], const char *from) {
    size_t size = MIN(strlen(from), NAME_SIZE - 1);
    memcpy(to, from, size);
    to[size] = '\0';
}
