#include "tests/bench/bench_support.h"

Test(usage, a_wrong_value_or_option_is_named) {
    bench_expect_failure(ARGV("--recievers", "2"), 2, "did you mean --receivers");
    bench_expect_failure(ARGV("--receivers", "0"), 2, "--receivers must be at least 1");
    bench_expect_failure(ARGV("--size", "1G"), 2, "--size must be at most");
    bench_expect_failure(ARGV("--commit-bytes", "0"), 2, "--commit-bytes must be at least");
    bench_expect_failure(ARGV("--seconds", "0"), 2, "--seconds must be at least");
    bench_expect_failure(ARGV("--interval", "0.01"), 2, "--interval must be at least");
    bench_expect_failure(ARGV("--rate", "fast"), 2, "--rate takes a whole number");
    bench_expect_failure(ARGV("--durability", "forever"), 2, "forever");
    bench_expect_failure(ARGV("--strategy", "local"), 2, "would send nothing");
    bench_expect_failure(ARGV("app.log"), 2, "files go after --corpus");
}

Test(usage, options_that_conflict_are_refused) {
    bench_expect_failure(ARGV("--random", "--corpus", "app.log"), 2, "give one of them");
    bench_expect_failure(ARGV("--serve", "--to", "127.0.0.1:1"), 2, "give one of them");
    bench_expect_failure(ARGV("--serve"), 2, "--serve needs --secret-file");
    bench_expect_failure(ARGV("--to", "127.0.0.1:1"), 2, "--to needs --secret-file");
    bench_expect_failure(ARGV("--to", "127.0.0.1:1", "--secret-file", "none", "--receivers", "2"), 2,
                         "leave out --receivers");
}

Test(usage, pairs_need_distinct_servers_and_leave_the_tuning_to_them) {
    const char *two = "127.0.0.1:1,127.0.0.1:2";
    const char *many = two;

    for (int port = 3; port <= 65; port++)
        many = scratch_text("%s,127.0.0.1:%d", many, port);
    bench_expect_failure(ARGV("--pairs"), 2, "--pairs needs --to");
    bench_expect_failure(ARGV("--pairs", "--secret-file", "none", "--to", "127.0.0.1:1"), 2,
                         "2 to 64 servers");
    bench_expect_failure(ARGV("--pairs", "--secret-file", "none", "--to", many), 2, "2 to 64 servers");
    bench_expect_failure(ARGV("--pairs", "--secret-file", "none", "--to", "127.0.0.1:1,127.0.0.1:1"), 2,
                         "twice");
    bench_expect_failure(ARGV("--pairs", "--secret-file", "none", "--to", two, "--tls", "off"), 2,
                         "give --tls to the servers");
    bench_expect_failure(ARGV("--pairs", "--secret-file", "none", "--to", two, "--interval", "2"), 2,
                         "leave out --interval");
}

Test(usage, a_malformed_address_is_refused) {
    for (const char *const *to = ARGV(":1", "127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:1x",
                                      "127.0.0.1:1,", "[::1", "[::1]1", "::1");
         *to != NULL; to++)
        bench_expect_failure(ARGV("--to", *to, "--secret-file", "none"), 2, "is not an address");
}

Test(usage, a_path_that_cannot_be_used_is_named) {
    const char *missing = scratch_path("missing");

    file_write_text(scratch_path("empty"), "");
    bench_expect_failure(ARGV("--corpus", missing), 1, missing);
    bench_expect_failure(ARGV("--corpus", scratch_dir()), 1, "Is a directory");
    bench_expect_failure(ARGV("--corpus", scratch_path("empty")), 1, "the corpus is empty");
    bench_expect_failure(ARGV("--work-dir", missing), 1, "choose another with --work-dir");
    bench_expect_failure(ARGV("--serve", "--balance-port", "0", "--secret-file", missing), 1, missing);
    bench_expect_failure(ARGV("--pairs", "--to", "127.0.0.1:1,127.0.0.1:2", "--secret-file", missing), 1,
                         missing);
    cr_expect_not(work_dir_holds("*"));
}
