#include "node/program/base/throttle.h"
#include "tests/support/scratch.h"

static struct throttle throttle;

static bool admits(const char *line, uint64_t now_ns) {
    return throttle_admits(&throttle, LEVEL_WARNING, line, now_ns);
}

static uint64_t collect_all(uint64_t now_ns) {
    uint64_t count = 0;

    for (struct held_back held; throttle_collect(&throttle, now_ns, &held);)
        count += held.count;
    return count;
}

Test(throttle, a_lasting_fault_is_counted_once_a_period_and_is_news_again_after_a_quiet_one) {
    unsigned written = 0;

    for (int copy = 0; copy < 100; copy++)
        written += admits("cannot link to b", 0);
    cr_expect_eq(written, THROTTLE_COPIES_MAX);
    cr_expect(admits("cannot link to c", 0));
    cr_expect_eq(collect_all(THROTTLE_PERIOD_NS - 1), 0);
    cr_expect_eq(collect_all(THROTTLE_PERIOD_NS), 100 - THROTTLE_COPIES_MAX);
    cr_expect_not(admits("cannot link to b", THROTTLE_PERIOD_NS));
    cr_expect_eq(collect_all(2 * THROTTLE_PERIOD_NS), 1);
    cr_expect_eq(collect_all(3 * THROTTLE_PERIOD_NS), 0);
    cr_expect(admits("cannot link to b", 3 * THROTTLE_PERIOD_NS));
}

Test(throttle, a_fault_whose_numbers_paths_and_end_vary_is_one_fault_and_hides_no_other) {
    struct held_back held;
    unsigned written = 0;

    for (int copy = 0; copy < 1000; copy++)
        written +=
            admits(scratch_text("try %d at /in/%c has failed: %c", copy, 'a' + copy % 26, 'a' + copy % 7), 0);
    cr_expect_eq(written, THROTTLE_LINES_MAX);
    cr_expect(admits("the disk is full", 0));
    cr_assert(throttle_collect(&throttle, THROTTLE_PERIOD_NS, &held));
    cr_expect_eq(held.count, 1000 - THROTTLE_LINES_MAX);
    cr_expect_str_eq(held.latest, "try 999 at /in/l has failed: f");
    cr_expect(admits("try 1 at /in/a has failed: for a new reason", THROTTLE_PERIOD_NS));
}

Test(throttle, lines_with_nothing_in_common_are_bounded_and_all_accounted_for) {
    enum { LINE_COUNT = 60000, PERIOD_COUNT = 6 };
    struct generator generator = {.state = 7};
    uint64_t written = 0, counted = 0;
    char line[5] = "";

    for (uint64_t index = 0; index < LINE_COUNT; index++) {
        uint64_t now_ns = index * (PERIOD_COUNT * THROTTLE_PERIOD_NS / LINE_COUNT);
        for (size_t at = 0; at < sizeof line - 1; at++)
            line[at] = (char)('a' + generator_below(&generator, 26));
        written += admits(line, now_ns);
        counted += collect_all(now_ns);
    }
    cr_expect_leq(written, PERIOD_COUNT * (THROTTLE_FAMILIES_MAX + THROTTLE_LINES_MAX));
    cr_expect(
        throttle_admits(&throttle, LEVEL_ERROR, "flowfiles are lost", PERIOD_COUNT * THROTTLE_PERIOD_NS));
    cr_expect_eq(written + counted + collect_all(UINT64_MAX), LINE_COUNT);
}
