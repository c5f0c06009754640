#include "tests/bench/bench_support.h"

#include <signal.h>
#include <string.h>

Test(intervals, follow_each_other_and_add_up_to_the_summary) {
    json_t *report =
        bench_report(ARGV("--seconds", "0.5", "--warmup", "0.1", "--interval", "0.1", "--rate", "5000"));
    const json_t *intervals = json_object_get(report, "intervals");
    double end = 0, flowfiles = 0, wire_bits = 0, retransmits = 0;

    cr_assert_gt(json_array_size(intervals), 0);
    for (size_t index = 0; index < json_array_size(intervals); index++) {
        const json_t *interval = json_array_get(intervals, index);
        double seconds = number(interval, "end") - end;
        cr_expect_eq(number(interval, "start"), end);
        end = number(interval, "end");
        flowfiles += seconds * number(interval, "flowfiles_per_second");
        wire_bits += seconds * number(interval, "wire_bits_per_second");
        retransmits += number(interval, "retransmits");
    }
    cr_expect_eq(end, number(report, "seconds"));
    cr_expect_float_eq(flowfiles, number(report, "received"), 0.5);
    cr_expect_float_eq(wire_bits / 8, number(report, "wire_bytes_sent"), 0.5);
    cr_expect_eq(retransmits, number(report, "retransmits"));
    json_decref(report);
}

Test(intervals, are_printed_while_the_run_goes_on) {
    struct process bench;

    bench_start(&bench, ARGV("--seconds", "600", "--interval", "0.1", "--rate", "1000"));
    process_await_output(&bench, "Retransmits\n0.00-");
    cr_expect_not_null(strstr(bench.out, "durability=memory"), "%s", bench.out);
    cr_assert_eq(kill(bench.pid, SIGINT), 0);
    cr_expect_eq(process_wait(&bench), 128 + SIGINT, "%s", bench.err);
    process_free(&bench);
}

Test(intervals, can_be_turned_off) {
    struct process bench;

    bench_start(&bench, ARGV("--interval", "0", "--rate", "1000"));
    cr_assert_eq(process_wait(&bench), 0, "%s", bench.err);
    cr_expect_null(strstr(bench.out, "Retransmits"), "%s", bench.out);
    cr_expect_not_null(strstr(bench.out, "durability=memory"), "%s", bench.out);
    process_free(&bench);
}
