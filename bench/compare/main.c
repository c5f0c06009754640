#include "bench/compare/results.h"
#include "bench/report.h"
#include "bench/wait.h"
#include "transport/base/error.h"

#include <signal.h>
#include <stdio.h>

struct compare_options {
    struct measurement common;
    text_list corpus_paths;
    text_list case_names;
    uint64_t round_count;
    const char *chart_path;
    bool random;
    bool json;
};

#define FIELD(name) offsetof(struct compare_options, name)

static const struct flag flags[] = {
    {"case", FLAG_LIST, FIELD(case_names), "NAME",
     .help = "Run only the cases that start so, such as memory or sync-1k. Repeatable."},
    {"rounds", FLAG_COUNT, FIELD(round_count), "N", "5", 1, ROUNDS_MAX,
     .help = "How often each peer runs each case."},
    {"seconds", FLAG_DURATION, FIELD(common.plan.duration_ns), "S", "2", 10 * MILLISECOND_NS,
     3600 * SECOND_NS,
     .help = "How long a trial sends for. The clock runs on until all of it has been received."},
    {"warmup", FLAG_DURATION, FIELD(common.plan.warmup_ns), "S", "0.5", 0, 3600 * SECOND_NS,
     .help = "How long a trial sends for first, unmeasured."},
    {"receivers", FLAG_COUNT, FIELD(common.plan.receiver_count), "N", "3", 1, RECEIVERS_MAX,
     .help = "Receiver processes."},
    {"corpus", FLAG_LIST, FIELD(corpus_paths), CORPUS_FLAG},
    {"random", FLAG_SWITCH, FIELD(random), RANDOM_FLAG},
    {"work-dir", FLAG_TEXT, FIELD(common.plan.work_dir), WORK_DIR_FLAG},
    {"file-bytes", FLAG_SIZE, FIELD(common.file_bytes), "SIZE", "1G", 1, 0,
     .help = "The input of the case run."},
    {"backlog-bytes", FLAG_SIZE, FIELD(common.backlog_bytes), "SIZE", "10G", 1 << 20, 0,
     .help = "The backlog of the case restart."},
    {"chart", FLAG_TEXT, FIELD(chart_path), "FILE", .help = "Also draw the ratios, as SVG."},
    {"json", FLAG_SWITCH, FIELD(json), .help = "Print the results as JSON, with every round's figure."},
    {0},
};

static const struct command_syntax syntax = {
    .name = "compare",
    .operands = "[--corpus FILE...]",
    .description = "Runs the same work on flowring, its peers and the bare machine, and prints the ratios.",
    .flags = flags,
};

static bool check_case_name(const char *name, struct flowring_error *error) {
    error_write(error, "no case starts with \"%.64s\"; the cases are", name);
    for (const struct compare_case *row = compare_cases; row->name != NULL; row++) {
        if (starts_with(row->name, name))
            return true;
        error_write(error, "%s %s", error->message, row->name);
    }
    return false;
}

static bool choose_cases(struct results *results, const text_list *names, struct flowring_error *error) {
    for (const struct compare_case *row = compare_cases; row->name != NULL; row++) {
        bool chosen = names->count == 0;
        for (size_t index = 0; index < names->count; index++)
            chosen = chosen || starts_with(row->name, names->items[index]);
        if (chosen && !ARRAY_APPEND(&results->cases, (struct case_result){.compare_case = row}))
            return FAIL(error, false, "out of memory");
    }
    return true;
}

enum { LONG_WARMUP_FACTOR = 6 };

static void vary(struct trial_plan *plan, const struct variation *variation, const struct corpus *random) {
    plan->size_bytes = variation->size_bytes > 0 ? variation->size_bytes : plan->size_bytes;
    plan->rate = variation->rate > 0 ? variation->rate : plan->rate;
    plan->receiver_count = variation->receiver_count > 0 ? variation->receiver_count : plan->receiver_count;
    plan->queue_count = variation->queue_count > 0 ? variation->queue_count : plan->queue_count;
    plan->warmup_ns *= variation->warms_up_long ? LONG_WARMUP_FACTOR : 1;
    plan->corpus = variation->is_random ? random : plan->corpus;
    if (variation->link != NULL)
        settings_set(&plan->node, "link", variation->link);
    if (variation->node.name != NULL)
        settings_set(&plan->node, variation->node.name, variation->node.value);
    if (variation->queue.name != NULL)
        settings_set(&plan->queue, variation->queue.name, variation->queue.value);
}

/* The contenders of a case run back to back, to meet the same noise, and take turns at going first. */
static bool run_case(const struct results *results, struct case_result *result, size_t round,
                     const struct corpus *random, struct flowring_error *error) {
    const struct compare_case *compare_case = result->compare_case;
    size_t count = case_contender_count(compare_case);

    for (size_t turn = 0; turn < count; turn++) {
        size_t index = (round + turn) % count;
        const struct contender *contender = &compare_case->contenders[index];
        struct measurement measurement = *results->common;
        double *figure = &result->figures[index][round];

        vary(&measurement.plan, &compare_case->variation, random);
        vary(&measurement.plan, &contender->variation, random);
        if (contender->peer != NULL)
            measurement.plan.peer = contender->peer;
        if (!contender->measure(&measurement, figure, error))
            return FAIL(error, false, "%s on %s: %s", compare_case->name, contender->name, error->message);
        if (interrupted())
            return FAIL(error, false, "interrupted");
        result->why_skipped[index] = *error;
        fprintf(stderr, "Round %zu of %zu  %-23s %-12s %12s\n", round + 1, results->round_count,
                compare_case->name, contender->name, figure_format(compare_case->unit, *figure).text);
    }
    return true;
}

static bool run_rounds(struct results *results, struct measurement *common, struct flowring_error *error) {
    struct corpus random;
    struct trial_dir scratch = {0};

    if (!corpus_init(&random, &(text_list){0}, true, error))
        return false;
    trial_dir_warn_if_in_memory(common->plan.work_dir, "sync");
    interrupts_hold();
    bool ok = trial_dir_create(&scratch, common->plan.work_dir, error);
    common->scratch = scratch.path;
    for (size_t round = 0; ok && round < results->round_count; round++)
        for (size_t index = 0; ok && index < results->cases.count; index++)
            ok = run_case(results, &results->cases.items[index], round, &random, error);
    common->scratch = NULL;
    trial_dir_remove(&scratch);
    interrupts_release();
    corpus_fini(&random);
    return ok;
}

static bool compare(const struct compare_options *config, struct flowring_error *error) {
    struct measurement common = config->common;
    struct results results = {.common = &common, .round_count = (size_t)config->round_count};
    struct corpus corpus;

    if (!corpus_init(&corpus, &config->corpus_paths, config->random, error))
        return false;
    common.plan.corpus = &corpus;
    settings_set(&common.plan.node, "balance-port", "0");
    settings_set(&common.plan.node, "durability", "memory");
    settings_set(&common.plan.node, "link", "tcp");
    bool ok = choose_cases(&results, &config->case_names, error) && run_rounds(&results, &common, error);

    if (ok && config->json)
        ok = results_print_json(&results, error);
    else if (ok)
        results_print_text(&results);
    ok = ok && (config->chart_path == NULL || results_draw(&results, config->chart_path, error));
    ARRAY_FINI(&results.cases);
    corpus_fini(&corpus);
    return ok && report_flush(error);
}

static int run(struct compare_options *config, const struct arguments *arguments) {
    struct flowring_error error = {""};
    bool valid = corpus_gather_paths(&config->corpus_paths, &arguments->operands, config->random, &error);

    for (size_t index = 0; valid && index < config->case_names.count; index++)
        valid = check_case_name(config->case_names.items[index], &error);
    if (!valid)
        return usage_error(&syntax, "%s", error.message);
    if (compare(config, &error))
        return EXIT_SUCCESS;
    complain("%s", error.message);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    struct compare_options config = {
        .common.plan = {.peer = &peer_flowring, .thread_count = 1, .queue_count = 1, .commit_bytes = MIB}};
    struct arguments arguments;
    int exit_status;

    /* Dying of a closed pipe would leave the journals behind. */
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return EXIT_FAILURE;
    if (flags_parse(&syntax, argc, argv, &config, &arguments, &exit_status))
        exit_status = run(&config, &arguments);
    flags_free(&syntax, &config, &arguments);
    return exit_status;
}
