#include "tests/bench/bench_support.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

static const char *setting(const json_t *report, const char *name) {
    const char *value = json_string_value(json_object_get(json_object_get(report, "settings"), name));

    cr_assert_not_null(value, "no setting \"%s\"", name);
    return value;
}

static double wire_bytes_per_flowfile(const char *const *options) {
    json_t *report = bench_report(options);
    double bytes = number(report, "wire_bytes_sent") / number(report, "sent");

    json_decref(report);
    return bytes;
}

Test(report, has_figures_that_agree_with_each_other) {
    json_t *report = bench_report(ARGV("--size", "1K", "--compress", "none"));
    const json_t *latency = json_object_get(report, "latency_us");
    double rate = number(report, "flowfiles_per_second");
    double seconds = number(report, "seconds");

    cr_expect_geq(seconds, 0.15);
    cr_expect_float_eq(rate * seconds / number(report, "received"), 1, 1e-6);
    cr_expect_float_eq(number(report, "bytes_per_second") / rate, 1024, 1e-3);
    cr_expect_gt(number(latency, "p50"), 0);
    cr_expect_leq(number(latency, "p50"), number(latency, "p99"));
    cr_expect_leq(number(latency, "p99"), number(latency, "p999"));
    cr_expect_leq(number(latency, "p999"), seconds * 1e6 * 1.01);
    cr_expect_lt(number(report, "latency_samples"), number(report, "sent") / 10);
    cr_expect_geq(number(report, "wire_bytes_sent"), number(report, "sent") * 1024);
    cr_expect_float_eq(number(report, "wire_bits_per_second") * seconds / number(report, "wire_bytes_sent"),
                       8, 1e-6);
    cr_expect_gt(number(report, "sender_cpu_cores"), 0);
    cr_expect_eq(json_array_size(json_object_get(report, "receivers")), 3);
    cr_expect_str_eq(setting(report, "durability"), "memory");
    json_decref(report);
}

static void expect_link(const char *const *options, const char *link) {
    json_t *report = bench_report(options);

    cr_expect_str_eq(json_string_value(json_object_get(report, "link")), link);
    json_decref(report);
}

Test(report, says_which_link_its_figures_are_for) {
    expect_link(ARGV("--receivers", "1"), "shm");
    expect_link(ARGV("--receivers", "1", "--link", "tcp"), "tcp");
    expect_link(ARGV("--receivers", "1", "--tls", "on"), "tls");
}

static double sum_of_threads(json_t *threads) {
    const char *name;
    json_t *seconds;
    double sum = 0;

    json_object_foreach(threads, name, seconds) {
        cr_expect_null(strpbrk(name, "0123456789"), "%s", name);
        sum += json_number_value(seconds);
    }
    return sum;
}

Test(report, divides_the_processor_time_among_the_threads_by_name) {
    json_t *report = bench_report(ARGV("--threads", "2", "--durability", "sync", "--warmup", "0.15"));
    json_t *sender = json_object_get(json_object_get(report, "cpu_seconds_per_gb"), "sender");
    json_t *receivers = json_object_get(json_object_get(report, "cpu_seconds_per_gb"), "receivers");
    double cores = sum_of_threads(sender) * number(report, "bytes_per_second") / 1e9;

    cr_expect_gt(number(sender, "producer"), 0);
    cr_expect_gt(number(sender, "flowring-io"), 0);
    cr_expect_gt(number(receivers, "consumer"), 0);
    cr_expect_gt(sum_of_threads(receivers), number(receivers, "consumer"));
    cr_expect_float_eq(cores / number(report, "sender_cpu_cores"), 1, 0.3);
    cr_expect_geq(number(report, "sender_lock_held_share"), 0);
    cr_expect_geq(number(json_array_get(json_object_get(report, "receivers"), 0), "lock_held_share"), 0);
    json_decref(report);
}

Test(report, as_text_shows_settings_shares_wire_and_cpu) {
    struct process bench;

    bench_start(&bench, ARGV("--receivers", "2", "--links-per-peer", "2", "--io", "epoll"));
    cr_assert_eq(process_wait(&bench), 0, "%s", bench.err);
    for (const char *const *text =
             ARGV("durability=memory", "links-per-peer=2", "io=epoll", "receiver-2", "flowfiles/s", "p99.9",
                  "bit/s on the wire", "retransmit", "cores", "CPU s/GB", "Lock held");
         *text != NULL; text++)
        cr_expect_not_null(strstr(bench.out, *text), "\"%s\" is not in: %s", *text, bench.out);
    cr_expect_null(strstr(bench.out, "receiver-3"));
    cr_expect_str_empty(bench.err);
    process_free(&bench);
}

Test(commits, hold_what_was_asked_for_at_any_number_of_receivers) {
    json_t *preset = bench_report(ARGV("--size", "1K", "--receivers", "5"));
    json_t *small = bench_report(ARGV("--size", "1K", "--commit-bytes", "100000"));

    cr_expect_eq((uint64_t)number(preset, "sent") % 1024, 0);
    cr_expect_eq((uint64_t)number(small, "sent") % 98, 0);
    cr_expect_eq(number(json_object_get(small, "settings"), "commit_bytes"), 100000);
    json_decref(preset);
    json_decref(small);
}

Test(queues, all_that_is_sent_through_many_arrives) {
    json_t *report = bench_report(ARGV("--queues", "50", "--rate", "5000"));

    cr_expect_eq(number(json_object_get(report, "settings"), "queues"), 50);
    cr_expect_gt(number(report, "received"), 0);
    json_decref(report);
}

Test(tuning, works_for_a_plain_user_with_little_lockable_memory) {
    const char *program = scratch_path("flowring");
    size_t size;
    const char *bytes = file_read(FLOWRING_PROGRAM, &size);

    file_write(program, bytes, size);
    cr_assert(chmod(program, 0755) == 0 && chmod(scratch_dir(), 0777) == 0);
    for (const char *const *tuning = ARGV("--zero-copy", "--sqpoll", "--io-threads=3", "--durability=sync");
         *tuning != NULL; tuning++) {
        struct process bench;
        process_run(&bench,
                    ARGV("/usr/bin/prlimit", "--memlock=8388608", program, "bench", "--seconds", "0.1",
                         "--warmup", "0", "--size", "64K", "--work-dir", scratch_dir(), *tuning),
                    &(struct process_options){.unprivileged = true});
        cr_expect_eq(bench.status, 0, "%s: %s", *tuning, bench.err);
        process_free(&bench);
    }
}

Test(rate, is_never_exceeded_by_several_threads_or_by_counting_the_warmup) {
    json_t *report =
        bench_report(ARGV("--rate", "2000", "--seconds", "0.5", "--warmup", "0.3", "--threads", "3"));

    cr_expect_leq(number(report, "sent"), 1000);
    cr_expect_leq(number(report, "flowfiles_per_second"), 2000);
    cr_expect_eq(number(report, "latency_samples"), number(report, "sent"));
    json_decref(report);
}

Test(durability, each_mode_delivers_all_and_leaves_no_journal) {
    for (const char *const *mode = ARGV("memory", "buffered", "sync"); *mode != NULL; mode++) {
        json_t *report = bench_report(ARGV("--durability", *mode));
        cr_expect_str_eq(setting(report, "durability"), *mode);
        cr_expect_not(work_dir_holds("*"));
        json_decref(report);
    }
}

Test(strategy, those_that_spread_reach_every_receiver) {
    for (const char *const *name = ARGV("round-robin", "hash:customer"); *name != NULL; name++) {
        json_t *report = bench_report(ARGV("--strategy", *name));
        for (size_t index = 0; index < 3; index++)
            cr_expect_gt(share(report, index), 0, "%s passed over receiver %zu", *name, index);
        json_decref(report);
    }
}

Test(strategy, least_loaded_delivers_all) {
    json_t *report = bench_report(ARGV("--strategy", "least-loaded"));

    cr_expect_str_eq(setting(report, "strategy"), "least-loaded");
    json_decref(report);
}

Test(strategy, single_node_reaches_one_receiver) {
    json_t *report = bench_report(ARGV("--strategy", "single-node"));

    cr_expect_eq((share(report, 0) > 0) + (share(report, 1) > 0) + (share(report, 2) > 0), 1);
    json_decref(report);
}

Test(size, may_be_nothing_or_more_than_one_piece) {
    json_t *empty = bench_report(ARGV("--size", "0"));
    json_t *large = bench_report(ARGV("--size", "5M"));

    cr_expect_gt(number(empty, "latency_samples"), 0);
    cr_expect_gt(number(large, "latency_samples"), 0);
    cr_expect_float_eq(number(large, "bytes_per_second") / number(large, "flowfiles_per_second"), 5 << 20, 1);
    json_decref(empty);
    json_decref(large);
}

Test(corpus, log_text_shrinks_on_the_wire_and_random_bytes_do_not) {
    cr_expect_lt(wire_bytes_per_flowfile(ARGV("--size", "1000", "--compress", "lz4")), 500);
    cr_expect_gt(wire_bytes_per_flowfile(ARGV("--size", "1000", "--compress", "lz4", "--random")), 990);
}

Test(corpus, joins_several_files_and_repeats_them_to_fill_a_flowfile) {
    file_write_text(scratch_path("a"), "one\n");
    file_write_text(scratch_path("b"), "three\n");
    json_t *report = bench_report(
        ARGV("--corpus", scratch_path("a"), scratch_path("b"), "--size", "1000", "--compress", "lz4"));

    cr_expect_eq(number(json_object_get(report, "settings"), "corpus_bytes"), 10);
    cr_expect_lt(number(report, "wire_bytes_sent") / number(report, "sent"), 100);
    json_decref(report);
}

/* ---- Ending early ------------------------------------------------------------------------------- */

static void start_long_run(struct process *bench, pid_t *receivers) {
    bench_start(bench, ARGV("--seconds", "600", "--durability", "sync", "--rate", "1000"));
    EVENTUALLY(process_children(bench->pid, receivers, 3) == 3 && work_dir_holds("*/sender"));
}

static void expect_nothing_left(const pid_t *receivers) {
    for (size_t index = 0; index < 3; index++)
        cr_expect_not(process_is_alive(receivers[index]));
    cr_expect_not(work_dir_holds("*"));
}

Test(ending, ctrl_c_leaves_no_child_and_no_journal) {
    struct process bench;
    pid_t receivers[3];

    start_long_run(&bench, receivers);
    cr_assert_eq(kill(-bench.pid, SIGINT), 0);
    cr_expect_eq(process_wait(&bench), 128 + SIGINT, "%s", bench.err);
    cr_expect_null(strstr(bench.out, "Throughput"), "%s", bench.out);
    expect_nothing_left(receivers);
    process_free(&bench);
}

Test(ending, the_death_of_a_receiver_fails_the_run) {
    struct process bench;
    pid_t receivers[3];

    start_long_run(&bench, receivers);
    cr_assert_eq(kill(receivers[1], SIGKILL), 0);
    cr_expect_eq(process_wait(&bench), 1);
    cr_expect_not_null(strstr(bench.err, "was killed by signal 9"), "%s", bench.err);
    cr_expect_null(strstr(bench.out, "Throughput"), "%s", bench.out);
    expect_nothing_left(receivers);
    process_free(&bench);
}
