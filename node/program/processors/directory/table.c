#include "node/program/processors/directory/table.h"

#include <search.h>
#include <stdlib.h>
#include <xxhash.h>

uint64_t table_key(const char *folder, const char *name) {
    return XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(folder, strlen(folder)));
}

static int compare_keys(const void *left_row, const void *right_row) {
    uint64_t left = ((const struct table_row *)left_row)->key;
    uint64_t right = ((const struct table_row *)right_row)->key;

    return (left > right) - (left < right);
}

struct table_row *table_find(struct table *table, uint64_t key) {
    struct table_row *const *found = tfind(&(struct table_row){.key = key}, &table->root, compare_keys);

    if (found == NULL)
        return NULL;
    (*found)->is_seen = true;
    return *found;
}

struct table_row *table_add(struct table *table, uint64_t key) {
    struct table_row *row = table_find(table, key);

    if (row != NULL || table->count == table->count_max || (row = malloc(sizeof *row)) == NULL)
        return row;
    *row = (struct table_row){.key = key, .is_seen = true};
    if (tsearch(row, &table->root, compare_keys) == NULL) {
        free(row);
        return NULL;
    }
    table->count++;
    return row;
}

void table_remove(struct table *table, uint64_t key) {
    struct table_row *row = table_find(table, key);

    if (row == NULL)
        return;
    tdelete(row, &table->root, compare_keys);
    table->count--;
    free(row);
}

static void collect_unseen(const void *node, VISIT visit, void *unseen_keys) {
    struct table_row *row = *(struct table_row *const *)node;

    if (visit != postorder && visit != leaf)
        return;
    if (!row->is_seen)
        encode_raw(unseen_keys, &row->key, sizeof row->key);
    row->is_seen = false;
}

void table_sweep(struct table *table, bool drops) {
    struct encoder unseen = {0}; /* Any that there is no memory for go the next time. */

    twalk_r(table->root, collect_unseen, &unseen);
    for (size_t index = 0; drops && index < unseen.size / sizeof(uint64_t); index++)
        table_remove(table, ((const uint64_t *)unseen.data)[index]);
    encoder_fini(&unseen);
}

void table_clear(struct table *table) {
    tdestroy(table->root, free);
    table->root = NULL;
    table->count = 0;
}

struct encoding {
    struct encoder *state;
    size_t width;
};

static void encode_row(const void *node, VISIT visit, void *context) {
    const struct table_row *row = *(struct table_row *const *)node;
    const struct encoding *encoding = context;

    if (visit != postorder && visit != leaf)
        return;
    record_add_number(encoding->state, row->key);
    for (size_t index = 0; index < encoding->width; index++)
        record_add_number(encoding->state, row->values[index]);
}

void table_encode(const struct table *table, struct encoder *state) {
    record_add_number(state, table->count);
    twalk_r(table->root, encode_row, &(struct encoding){state, table->width});
}

bool table_decode(struct table *table, struct record_reader *saved) {
    for (uint64_t left = record_number(saved); left > 0 && !saved->damaged; left--) {
        struct table_row *row = table_add(table, record_number(saved));
        if (row == NULL)
            return false;
        for (size_t index = 0; index < table->width; index++)
            row->values[index] = record_number(saved);
    }
    return true;
}
