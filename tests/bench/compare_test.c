#include "tests/bench/bench_support.h"

#include <string.h>

static const char *compare_program(void) {
    const char *path = BIN_DIR "/flowring-compare";

    if (!path_exists(path))
        cr_skip_test("flowring-compare is built only with FLOWRING_COMPARE");
    return path;
}

static void expect_summary_of_three_rounds(const json_t *peer, double flowring_median) {
    const json_t *rounds = json_object_get(peer, "rounds");
    double median = number(peer, "median");
    double least = median;
    double most = median;
    double sum = 0;

    cr_assert_eq(json_array_size(rounds), 3);
    for (size_t round = 0; round < 3; round++) {
        double rate = json_number_value(json_array_get(rounds, round));
        least = rate < least ? rate : least;
        most = rate > most ? rate : most;
        sum += rate;
    }
    cr_expect_gt(least, 0);
    cr_expect_float_eq((sum - least - most) / median, 1, 1e-6);
    cr_expect_float_eq(number(peer, "spread"), (most - least) / median, 1e-6);
    cr_expect_float_eq(number(peer, "ratio"), flowring_median / median, 1e-6);
}

/* Returns the contenders of that one case. */
static json_t *compare_briefly(const char *name, const char *rounds, json_t **results) {
    struct process compare;

    process_run(&compare,
                ARGV(compare_program(), "--case", name, "--rounds", rounds, "--seconds", "0.1", "--warmup",
                     "0", "--work-dir", scratch_dir(), "--chart", scratch_path("chart.svg"), "--json"),
                NULL);
    cr_assert_eq(compare.status, 0, "%s", compare.err);
    *results = json_loads(compare.out, 0, NULL);
    process_free(&compare);
    cr_assert_eq(json_array_size(json_object_get(*results, "cases")), 1);
    cr_expect_not(work_dir_holds("flowring-bench-*"));
    return json_object_get(json_array_get(json_object_get(*results, "cases"), 0), "contenders");
}

Test(compare, gives_the_median_spread_ratio_and_settings_of_every_peer) {
    json_t *results;
    const json_t *peers = compare_briefly("memory-1k", "3", &results);

    for (const char *const *name = ARGV("flowring", "zeromq", "zeromq-copy", "tcp"); *name != NULL; name++) {
        expect_summary_of_three_rounds(json_object_get(peers, *name),
                                       number(json_object_get(peers, "flowring"), "median"));
        cr_expect(json_is_string(json_object_get(json_object_get(results, "peers"), *name)));
    }
    json_decref(results);
}

Test(compare, takes_a_shorter_time_for_the_better_and_draws_the_ratio) {
    json_t *results;
    const json_t *peers = compare_briefly("latency-sync", "1", &results);
    const json_t *disk = json_object_get(peers, "small-sync");
    double ratio = number(disk, "ratio");

    cr_expect_float_eq(ratio, number(disk, "median") / number(json_object_get(peers, "flowring"), "median"),
                       1e-6);
    cr_expect_not_null(strstr(file_read(scratch_path("chart.svg"), NULL), scratch_text(">%.2f<", ratio)));
    json_decref(results);
}

Test(compare, skips_a_back_end_only_with_the_reason) {
    json_t *results;
    const json_t *peers = compare_briefly("io-memory", "1", &results);
    const json_t *uring = json_object_get(peers, "uring");
    const char *why_skipped = json_string_value(json_object_get(uring, "skipped"));

    cr_expect(why_skipped != NULL ? strstr(why_skipped, "io_uring") != NULL : number(uring, "median") > 0);
    cr_expect_gt(number(json_object_get(peers, "epoll"), "median"), 0);
    json_decref(results);
}

Test(compare, runs_jetstream_against_a_server_of_its_own) {
    json_t *results;

    require_ci_package("/usr/sbin/nats-server");
    cr_expect_gt(number(json_object_get(compare_briefly("sync-1k", "1", &results), "jetstream"), "median"),
                 0);
    json_decref(results);
}

Test(compare, sets_two_copies_beside_one_and_beside_three_replicas_of_jetstream) {
    json_t *results;

    require_ci_package("/usr/sbin/nats-server");
    const json_t *peers = compare_briefly("copies-sync-1k", "1", &results);
    for (const char *const *name = ARGV("one", "jetstream-r3"); *name != NULL; name++) {
        const json_t *peer = json_object_get(peers, *name);
        cr_expect_float_eq(number(peer, "ratio") * number(peer, "median") /
                               number(json_object_get(peers, "two"), "median"),
                           1, 1e-6);
    }
    json_decref(results);
}

Test(compare, lists_the_cases_when_given_an_unknown_one) {
    struct process compare;

    cr_expect_eq(process_run(&compare, ARGV(compare_program(), "--case", "disk"), NULL), 2);
    cr_expect_not_null(strstr(compare.err, "sync-64k"), "%s", compare.err);
    process_free(&compare);
}
