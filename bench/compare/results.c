#include "bench/compare/results.h"

#include "bench/report.h"
#include "node/program/base/json.h"

static int compare_figures(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static struct summary summarize_rounds(const double *figures, size_t count) {
    double sorted[ROUNDS_MAX];

    memcpy(sorted, figures, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, compare_figures);
    double median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
    return (struct summary){.median = median, .spread = (sorted[count - 1] - sorted[0]) / median};
}

struct summary results_summarize(const struct results *results, const struct case_result *result,
                                 size_t index) {
    bool less_is_better = result->compare_case->unit->less_is_better;
    struct summary summary = summarize_rounds(result->figures[index], results->round_count);
    double first = summarize_rounds(result->figures[0], results->round_count).median;

    summary.ratio = less_is_better ? summary.median / first : first / summary.median;
    return summary;
}

struct formatted figure_format(const struct figure_unit *unit, double figure) {
    if (isnan(figure))
        return (struct formatted){"skipped"};
    if (unit->is_share) {
        struct formatted share;
        snprintf(share.text, sizeof share.text, "%.1f%%", 100 * figure);
        return share;
    }
    return unit->is_time ? format_duration((uint64_t)(figure * SECOND_NS))
                         : format_count((uint64_t)ceil(figure));
}

/* Returns the description of every contender that has one, by name. */
static json_t *describe_peers(const struct results *results) {
    json_t *descriptions = json_pack("{ss}", peer_flowring.name, peer_flowring.describe().text);

    ARRAY_EACH (result, &results->cases) {
        for (const struct contender *row = result->compare_case->contenders; row->name != NULL; row++) {
            if (row->peer != NULL)
                descriptions = object_with(descriptions, row->name, json_string(row->peer->describe().text));
            else if (row->description != NULL)
                descriptions = object_with(descriptions, row->name, json_string(row->description));
        }
    }
    return descriptions;
}

/* ---- For people --------------------------------------------------------------------------------- */

static void print_row(const struct results *results, const struct case_result *result, size_t index) {
    const struct compare_case *compare_case = result->compare_case;
    const struct contender *contender = &compare_case->contenders[index];
    struct summary summary = results_summarize(results, result, index);

    printf("%-23s %-12s %-4s %12s", index == 0 ? compare_case->name : "", contender->name,
           contender_link(compare_case, index), figure_format(compare_case->unit, summary.median).text);
    if (isnan(summary.median)) {
        printf(": %s\n", result->why_skipped[index].message);
        return;
    }
    printf(" %6.0f%%", isfinite(summary.spread) ? 100 * summary.spread : 0);
    if (index > 0 && !isnan(summary.ratio))
        printf(" %7.2f", summary.ratio);
    if (case_contender_count(compare_case) == 1)
        printf(" (%s)", compare_case->unit->name);
    printf("\n");
}

void results_print_text(const struct results *results) {
    const struct trial_plan *plan = &results->common->plan;
    json_t *descriptions = describe_peers(results);
    const char *name;
    json_t *description;

    printf("One sender and %s receivers on one machine, with %s of %s.\n",
           format_count(plan->receiver_count).text, format_bytes(plan->corpus->size).text,
           plan->corpus->origin);
    printf("Medians of %zu interleaved round%s of %s, each after %s of warm-up.\n", results->round_count,
           results->round_count == 1 ? "" : "s", format_duration(plan->duration_ns).text,
           format_duration(plan->warmup_ns).text);
    printf("A count is flowfiles a second. A ratio is how many times better the first of its case is.\n\n");
    printf("%-23s %-12s %-4s %12s %7s %7s\n", "Case", "Contender", "Link", "Median", "Spread", "Ratio");
    ARRAY_EACH (result, &results->cases)
        for (size_t index = 0; index < case_contender_count(result->compare_case); index++)
            print_row(results, result, index);
    printf("\n");
    json_object_foreach(descriptions, name, description) {
        printf("%s: %s.\n", name, json_string_value(description));
    }
    json_decref(descriptions);
}

/* ---- For scripts -------------------------------------------------------------------------------- */

static json_t *json_figure(double figure) {
    return isfinite(figure) ? json_real(figure) : json_null();
}

static json_t *contender_json(const struct results *results, const struct case_result *result, size_t index) {
    struct summary summary = results_summarize(results, result, index);
    json_t *rounds = json_array();

    if (isnan(summary.median))
        return json_pack("{ss so}", "skipped", result->why_skipped[index].message, "rounds", rounds);
    for (size_t round = 0; round < results->round_count; round++)
        rounds = list_with(rounds, json_figure(result->figures[index][round]));
    return json_pack("{so so so so}", "median", json_figure(summary.median), "spread",
                     json_figure(summary.spread), "ratio", json_figure(summary.ratio), "rounds", rounds);
}

static json_t *case_json(const struct results *results, const struct case_result *result) {
    const struct compare_case *compare_case = result->compare_case;
    json_t *contenders = json_object();

    for (size_t index = 0; index < case_contender_count(compare_case); index++)
        contenders = object_with(contenders, compare_case->contenders[index].name,
                                 object_with(contender_json(results, result, index), "link",
                                             json_string(contender_link(compare_case, index))));
    return json_pack("{ss ss so}", "name", compare_case->name, "unit", compare_case->unit->name, "contenders",
                     contenders);
}

bool results_print_json(const struct results *results, struct flowring_error *error) {
    json_t *cases = json_array();
    json_t *settings =
        object_with(plan_json(&results->common->plan), "rounds", count_to_json(results->round_count));

    settings = object_with(settings, "file_bytes", count_to_json(results->common->file_bytes));
    settings = object_with(settings, "backlog_bytes", count_to_json(results->common->backlog_bytes));
    for (size_t index = 0; index < results->cases.count; index++)
        cases = list_with(cases, case_json(results, &results->cases.items[index]));
    return print_json_report(
        json_pack("{so so so}", "cases", cases, "peers", describe_peers(results), "settings", settings),
        error);
}
