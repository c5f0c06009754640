/* The table of metrics, and Prometheus's text format. */
#pragma once

#include "transport/base/codec.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define METRIC_PREFIX "flowring_"

enum { METRICS_MAX = 64, METRIC_LABELS_MAX = 3 };

struct metric {
    char name[64]; /* Without the prefix. A counter's ends in "_total". */
    const char *labels[METRIC_LABELS_MAX + 1];
    const char *help;
    const char *group; /* Its heading in the reference. NULL continues the group of the row before. */
};

/* Ends with a NULL help. The library's counters are metrics too. */
extern const struct metric METRICS[METRICS_MAX];
struct metric metric_of_counter(const char *name, const char *help);

/* "counter" or "gauge". */
const char *metric_type(const struct metric *metric);

/* The samples of each metric, which may come in any order. All zeros is empty. */
struct exposition {
    struct encoder samples[METRICS_MAX];
};

/* The values of a metric's labels, in the table's order. They may hold any bytes. */
#define LABELS(...) ((const char *const[METRIC_LABELS_MAX]){__VA_ARGS__})

void expose(struct exposition *exposition, const char *name, const char *const *labels, double value);

/* Frees the samples, and gives their text with the node's counters. The caller frees that. */
struct encoder exposition_finish(struct exposition *exposition, struct flowring_node *node);
