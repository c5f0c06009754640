#include "tests/bench/bench_support.h"

#include <signal.h>
#include <string.h>

#define TWO_COPIES "--copies", "2", "--durability", "sync", "--segment-bytes", "1M"

static void expect_copies(json_t *report, const char *count) {
    const char *said = json_string_value(json_object_get(json_object_get(report, "settings"), "copies"));

    cr_assert_not_null(said);
    cr_expect_str_eq(said, count);
    cr_expect_not(work_dir_holds("*"));
    json_decref(report);
}

Test(copies, are_one_unless_two_are_asked_for) {
    expect_copies(bench_report(ARGV("--copies", "auto", "--durability", "sync", "--rate", "1000")), "1");
}

Test(copies, two_are_refused_without_a_journal) {
    bench_expect_failure(ARGV("--copies", "2"), 2, "--durability memory has none");
}

Test(copies, two_put_all_that_is_sent_on_the_wire_twice) {
    json_t *report = bench_report(ARGV(TWO_COPIES, "--size", "1K", "--random", "--rate", "2000"));

    cr_expect_geq(number(report, "wire_bytes_sent"), 2 * 1024 * number(report, "sent"));
    cr_expect_gt(number(json_object_get(report, "latency_us"), "p50"), 0);
    expect_copies(report, "2");
}

Test(copies, every_node_has_a_whole_mirror_by_the_first_interval) {
    struct process bench;

    bench_start(&bench, ARGV(TWO_COPIES, "--rate", "100", "--seconds", "600", "--interval", "0.1"));
    process_await_output(&bench, "copies=2");
    for (const char *const *mirror = ARGV("receiver-1/mirrors/sender", "receiver-2/mirrors/receiver-1",
                                          "receiver-3/mirrors/receiver-2", "receiver-1/mirrors/receiver-3");
         *mirror != NULL; mirror++)
        cr_expect(work_dir_holds(scratch_text("*/%s/mirror", *mirror)), "%s", *mirror);
    cr_assert_eq(kill(bench.pid, SIGTERM), 0);
    process_wait(&bench);
    cr_expect_not(work_dir_holds("*"));
    process_free(&bench);
}

Test(copies, servers_keep_as_many_as_each_sender_asks_for) {
    const char *secret = secret_create("secret");
    struct process first, second;
    const char *one = server_start(&first, secret);
    const char *both = scratch_text("%s,%s", one, server_start(&second, secret));

    expect_copies(bench_report(ARGV(TWO_COPIES, "--rate", "1000", "--to", both, "--secret-file", secret)),
                  "2");
    expect_copies(bench_report(ARGV(TWO_COPIES, "--rate", "1000", "--to", one, "--secret-file", secret)),
                  "2");
    expect_copies(bench_report(ARGV("--rate", "1000", "--to", one, "--secret-file", secret)), "1");
    server_stop(&first);
    server_stop(&second);
}

Test(copies, a_lost_buddy_fails_the_run_and_its_server_goes_on) {
    const char *secret = secret_create("secret");
    struct process server, sender;
    const char *to = server_start(&server, secret);

    bench_start(&sender, ARGV(TWO_COPIES, "--to", to, "--secret-file", secret, "--rate", "100", "--seconds",
                              "600", "--interval", "0.1", "--link-timeout", "2s"));
    process_await_output(&sender, "copies=2");
    cr_assert_eq(kill(server.pid, SIGSTOP), 0);
    cr_expect_eq(process_wait(&sender), 1);
    cr_expect_not_null(strstr(sender.err, "sender: it lost its second copy on receiver-1"), "%s", sender.err);
    cr_expect_null(strstr(sender.out, "Throughput"));
    process_free(&sender);
    cr_assert_eq(kill(server.pid, SIGCONT), 0);
    process_await_output(&server, "ready for the next sender");
    server_stop(&server);
}
