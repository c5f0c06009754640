/* Every figure of a comparison, and what is made of them. */
#pragma once

#include "bench/compare/cases.h"

enum { ROUNDS_MAX = 99 };

struct case_result {
    const struct compare_case *compare_case;
    double figures[CONTENDERS_MAX][ROUNDS_MAX];
    struct flowring_error why_skipped[CONTENDERS_MAX]; /* For figures that are NAN. */
};

struct results {
    const struct measurement *common;
    size_t round_count;
    ARRAY(struct case_result) cases;
};

/* NAN where a contender was skipped. */
struct summary {
    double median;
    double spread; /* From the least to the most, as a part of the median. */
    double ratio;  /* How many times better the first contender's median is. */
};

struct summary results_summarize(const struct results *results, const struct case_result *result,
                                 size_t index);
struct formatted figure_format(const struct figure_unit *unit, double figure);

void results_print_text(const struct results *results);
bool results_print_json(const struct results *results, struct flowring_error *error);

/* chart.c */
bool results_draw(const struct results *results, const char *path, struct flowring_error *error);
