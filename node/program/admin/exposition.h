/* Prometheus's text format. Samples may come in any order, and each is put with the others of its metric. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum { METRIC_NAME_SIZE = 96, METRIC_COUNT_MAX = 128 };

/* Names and values in turn. A value may hold any bytes. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct metric {
    char name[METRIC_NAME_SIZE];
    FILE *stream;
    char *text;
    size_t size;
};

/* All zeros is empty. */
struct exposition {
    struct metric metrics[METRIC_COUNT_MAX];
    size_t count;
    bool lacks_memory;
};

/* The name gets "flowring_" before it, and is a counter's if it ends in "_total". `labels` may be NULL. */
void expose(struct exposition *exposition, const char *name, const char *const *labels, double value,
            const char *help);

/* Ends it, and gives the text for the caller to free(), or NULL without memory. */
char *exposition_finish(struct exposition *exposition, size_t *size);
