#include "tests/bench/bench_support.h"

#include <signal.h>
#include <string.h>

struct trio {
    const char *secret;
    struct process servers[3];
    const char *addresses[3];
    const char *to;
};

static void trio_start(struct trio *trio, const char *last_secret_name) {
    trio->secret = secret_create("secret");
    const char *last_secret = secret_create(last_secret_name);

    for (size_t index = 0; index < 3; index++)
        trio->addresses[index] = server_start(&trio->servers[index], index < 2 ? trio->secret : last_secret);
    trio->to = scratch_text("%s,%s,%s", trio->addresses[0], trio->addresses[1], trio->addresses[2]);
}

static void trio_stop(struct trio *trio) {
    for (size_t index = 0; index < 3; index++)
        server_stop(&trio->servers[index]);
    cr_expect_not(work_dir_holds("*"));
}

/* Requires that exit status, and frees the process. The caller releases the result. */
static json_t *await_result(struct process *bench, int status) {
    cr_assert_eq(process_wait(bench), status, "%s%s", bench->out, bench->err);
    json_t *result = json_loads(bench->out, 0, NULL);
    cr_assert_eq(json_array_size(json_object_get(result, "pairs")), 6, "%s", bench->out);
    process_free(bench);
    return result;
}

static const json_t *field_of_pair(const json_t *result, size_t index, const char *name) {
    return json_object_get(json_array_get(json_object_get(result, "pairs"), index), name);
}

static void expect_error(const json_t *result, size_t index, const char *text) {
    const char *error = json_string_value(field_of_pair(result, index, "error"));

    cr_assert_not_null(error, "pair %zu has no error", index);
    cr_expect_not_null(strstr(error, text), "\"%s\" is not in: %s", text, error);
}

Test(pairs, each_server_sends_the_callers_work_and_content_to_each_other) {
    static const size_t order[][2] = {{0, 1}, {0, 2}, {1, 0}, {1, 2}, {2, 0}, {2, 1}};
    static char content[300000];
    struct trio trio;
    struct process bench;

    generator_fill(&(struct generator){.state = 7}, content, sizeof content);
    file_write(scratch_path("corpus"), content, sizeof content);
    trio_start(&trio, "secret");
    bench_start(&bench,
                ARGV("--pairs", "--json", "--to", trio.to, "--secret-file", trio.secret, "--size", "1000",
                     "--rate", "5000", "--compress", "lz4", "--corpus", scratch_path("corpus")));
    json_t *result = await_result(&bench, 0);
    for (size_t index = 0; index < 6; index++) {
        const json_t *report = field_of_pair(result, index, "report");
        cr_expect_str_eq(json_string_value(field_of_pair(result, index, "from")),
                         trio.addresses[order[index][0]]);
        cr_expect_str_eq(json_string_value(field_of_pair(result, index, "to")),
                         trio.addresses[order[index][1]]);
        cr_expect(json_is_boolean(field_of_pair(result, index, "slow")));
        cr_expect_eq(number(report, "received"), number(report, "sent"));
        cr_expect_geq(number(report, "wire_bytes_sent"), 950 * number(report, "sent"));
        cr_expect_eq(number(json_object_get(report, "settings"), "corpus_bytes"), sizeof content);
        cr_expect_eq(number(json_object_get(report, "settings"), "rate"), 5000);
    }
    json_decref(result);
    trio_stop(&trio);
}

Test(pairs, a_server_with_another_secret_does_nothing_and_the_table_says_why) {
    struct trio trio;
    struct process bench;

    trio_start(&trio, "other");
    bench_start(&bench, ARGV("--pairs", "--to", trio.to, "--secret-file", trio.secret, "--rate", "5000"));
    cr_expect_eq(process_wait(&bench), 1);
    cr_expect_not_null(strstr(bench.err, "4 of 6 pairs"), "%s", bench.err);
    for (const char *const *text = ARGV(scratch_text("failed: %s: the secrets differ", trio.addresses[2]),
                                        "from each row to each column", "failed    failed         -");
         *text != NULL; text++)
        cr_expect_not_null(strstr(bench.out, *text), "\"%s\" is not in: %s", *text, bench.out);
    process_free(&bench);
    process_poll(&trio.servers[2]);
    cr_expect_null(strstr(trio.servers[2].err, "sending to"), "%s", trio.servers[2].err);
    trio_stop(&trio);
}

Test(pairs, an_interrupt_gives_the_table_so_far_and_frees_the_servers) {
    struct trio trio;
    struct process bench;

    trio_start(&trio, "secret");
    bench_start(&bench, ARGV("--pairs", "--json", "--to", trio.to, "--secret-file", trio.secret, "--seconds",
                             "600", "--rate", "1000", "--durability", "sync"));
    EVENTUALLY(work_dir_holds("*/sender"));
    cr_assert_eq(kill(bench.pid, SIGINT), 0);
    json_t *result = await_result(&bench, 128 + SIGINT);
    for (size_t index = 0; index < 6; index++)
        expect_error(result, index, "interrupted");
    json_decref(result);
    process_await_output(&trio.servers[0], "ready for the next sender");
    process_await_output(&trio.servers[1], "ready for the next sender");
    cr_expect_not(work_dir_holds("*"));
    json_decref(bench_report(ARGV("--to", trio.to, "--secret-file", trio.secret)));
    trio_stop(&trio);
}

Test(pairs, a_server_that_stops_while_it_sends_is_named_and_leaves_nothing) {
    struct trio trio;
    struct process bench;

    trio_start(&trio, "secret");
    bench_start(&bench, ARGV("--pairs", "--to", trio.to, "--secret-file", trio.secret, "--seconds", "600",
                             "--rate", "1000", "--durability", "sync"));
    EVENTUALLY(work_dir_holds("*/sender"));
    server_stop(&trio.servers[0]);
    process_await_output(&bench, scratch_text("%s  failed: %s", trio.addresses[2], trio.addresses[0]));
    server_stop(&trio.servers[1]);
    server_stop(&trio.servers[2]);
    cr_expect_eq(process_wait(&bench), 1);
    cr_expect_not_null(strstr(bench.err, "6 of 6 pairs"), "%s", bench.err);
    cr_expect_not(work_dir_holds("*"));
    process_free(&bench);
}
