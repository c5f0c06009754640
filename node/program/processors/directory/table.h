/* Numbers remembered about paths. It keeps only a hash of each path, so that many fit a state's value. */
#pragma once

#include "node/program/base/record.h"

struct table_row {
    uint64_t key;
    uint64_t values[2];
    bool is_seen;
};

struct table {
    /* Set by the caller, who leaves the rest zero. */
    size_t count_max;
    size_t width; /* How many of each row's values are saved. */

    void *root;
    size_t count;
};

uint64_t table_key(const char *folder, const char *name);

/* Returns NULL if there is no such row. Finding a row counts as seeing it. */
struct table_row *table_find(struct table *table, uint64_t key);

/* Finds the row, or adds it with values of 0. Returns NULL if there is no room. */
struct table_row *table_add(struct table *table, uint64_t key);

void table_remove(struct table *table, uint64_t key);

/* Starts a new period, in which no row has been seen. With `drops`, those not seen in the last one go. */
void table_sweep(struct table *table, bool drops);

void table_clear(struct table *table);

void table_encode(const struct table *table, struct encoder *state);

/* Returns false if the rows do not fit. */
bool table_decode(struct table *table, struct record_reader *saved);
