#include "tests/bench/bench_support.h"

#include <signal.h>
#include <string.h>

/* Its journal appears once the server has opened a node for it. */
static void long_sender_start(struct process *sender, const char *to, const char *secret) {
    bench_start(sender, ARGV("--to", to, "--secret-file", secret, "--seconds", "600", "--rate", "1000",
                             "--durability", "sync"));
    EVENTUALLY(work_dir_holds("*/sender"));
}

Test(remote, servers_take_one_sender_after_another_whatever_its_durability) {
    const char *secret = secret_create("secret");
    struct process first, second;
    const char *to = scratch_text("%s,%s", server_start(&first, secret), server_start(&second, secret));

    for (const char *const *mode = ARGV("memory", "sync", "memory"); *mode != NULL; mode++) {
        json_t *report = bench_report(ARGV("--to", to, "--secret-file", secret, "--durability", *mode));
        const json_t *latency = json_object_get(report, "latency_us");
        cr_expect_gt(share(report, 0), 0);
        cr_expect_gt(share(report, 1), 0);
        cr_expect_gt(number(latency, "p50"), 0);
        cr_expect_leq(number(latency, "p999"), number(report, "seconds") * 1e6 * 1.01);
        cr_expect_not(work_dir_holds("*"));
        json_decref(report);
    }
    server_stop(&first);
    server_stop(&second);
}

Test(remote, a_wrong_secret_is_turned_away_and_the_server_goes_on) {
    const char *secret = secret_create("secret");
    struct process server;
    const char *to = server_start(&server, secret);

    bench_expect_failure(ARGV("--to", to, "--secret-file", secret_create("other")), 1, "the secrets differ");
    process_await_output(&server, "turned 127.0.0.1 away: the secrets differ");
    json_decref(bench_report(ARGV("--to", to, "--secret-file", secret)));
    server_stop(&server);
}

Test(remote, a_server_that_stops_fails_the_run_and_is_named) {
    const char *secret = secret_create("secret");
    struct process server, sender;
    const char *to = server_start(&server, secret);

    long_sender_start(&sender, to, secret);
    server_stop(&server);
    cr_expect_eq(process_wait(&sender), 1);
    cr_expect_not_null(strstr(sender.err, to), "%s", sender.err);
    cr_expect_not(work_dir_holds("*"));
    process_free(&sender);
}

Test(remote, a_server_outlives_a_killed_sender) {
    const char *secret = secret_create("secret");
    struct process server, sender;
    const char *to = server_start(&server, secret);

    long_sender_start(&sender, to, secret);
    cr_assert_eq(kill(sender.pid, SIGKILL), 0);
    process_wait(&sender);
    process_free(&sender);
    process_await_output(&server, "ready for the next sender");
    json_decref(bench_report(ARGV("--to", to, "--secret-file", secret)));
    server_stop(&server);
}

Test(remote, a_port_in_use_is_refused) {
    const char *secret = secret_create("secret");
    struct process server;
    const char *port = strchr(server_start(&server, secret), ':') + 1;

    bench_expect_failure(ARGV("--serve", "--balance-port", port, "--secret-file", secret), 1,
                         "already in use");
    server_stop(&server);
}
