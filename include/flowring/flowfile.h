/* A flowfile and its attributes. */
#ifndef FLOWRING_FLOWFILE_H
#define FLOWRING_FLOWFILE_H

#include <flowring/base.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define FLOWRING_ATTRIBUTE_BYTES_MAX (1024 * 1024) /* A flowfile's own attributes; also its common ones. */
#define FLOWRING_ATTRIBUTE_COUNT_MAX 4096          /* Likewise. */
#define FLOWRING_WHOLE_BYTES_MAX (1024 * 1024)     /* Content up to this size is taken in one piece. */

/* Where several that are given together have one name, the last wins. */
struct flowring_attribute {
    struct flowring_slice name;
    struct flowring_slice value;
};

struct flowring_id {
    uint64_t high;
    uint64_t low;
};

enum flowring_mark {
    FLOWRING_POSSIBLY_SEEN = 1,      /* A consumer here may have taken it before, without committing. */
    FLOWRING_POSSIBLE_DUPLICATE = 2, /* Another copy may exist, of it or of what it was made from. */
};

/* Only the library makes one, so later releases may add fields. */
struct flowring_flowfile {
    struct flowring_id id;
    struct flowring_slice content; /* Only the first piece if `size` is larger: see flowring_read(). */
    uint64_t size;
    uint32_t marks; /* Of enum flowring_mark. */

    /* 1 at first, and one more after each nack or rollback. A restart or a move to another node resets it. */
    uint32_t delivery_count;
};

/*
 * Attributes are the flowfile's own, then the common ones that those do not override. `uuid` is the
 * id as text unless it was set. Slices last as long as `flowfile` does.
 */
bool flowring_attribute_find(const struct flowring_flowfile *flowfile, const char *name,
                             struct flowring_slice *value);

/* Walks the attributes. Start with *cursor at 0. Returns false after the last. */
bool flowring_attribute_next(const struct flowring_flowfile *flowfile, size_t *cursor,
                             struct flowring_attribute *attribute);

/*
 * Gives them all in one call, with `uuid` only if it was set. Returns how many there are, and fills in no
 * more than `count_max`.
 */
size_t flowring_attributes_get(const struct flowring_flowfile *flowfile,
                               struct flowring_attribute *attributes, size_t count_max);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
