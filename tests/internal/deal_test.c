/* Round robin's runs, on a clock of the test's own. */
#include "balancer/balancer.h"
#include "tests/support/scratch.h"

enum { TARGETS_MAX = 32 };

static struct balancer balancer;
static struct queue queue;
static struct lane lanes[TARGETS_MAX];
static struct shelf shelves[TARGETS_MAX];
static struct route *route;
static uint64_t now_ns;
static uint64_t counts[TARGETS_MAX];

/* Leaves out the first few lanes, as if they were full. */
static void route_to(size_t first, size_t end) {
    route = realloc(route, sizeof *route + TARGETS_MAX * sizeof(struct shelf *));
    *route = (struct route){.batch_limit = {BATCH_COUNT_MAX, BATCH_TARGET_BYTES}};
    for (size_t i = first; i < end; i++)
        route->targets[route->target_count++] = &shelves[i];
}

static void start(size_t target_count) {
    queue = (struct queue){.balancer = &balancer, .lanes = lanes, .lane_count = target_count};
    for (size_t i = 0; i < target_count; i++) {
        shelves[i] = (struct shelf){.key.kind = SHELF_WAITING, .user = &lanes[i]};
        lanes[i] = (struct lane){.waiting = &shelves[i]};
    }
    memset(counts, 0, sizeof counts);
    route_to(0, target_count);
}

static void free_route(void) {
    free(route);
}

TestSuite(runs, .fini = free_route);

/* Returns how many targets got any. */
static size_t commit_after(uint64_t pause_ns, uint64_t count, uint64_t size) {
    struct deal_share shares[TARGETS_MAX];
    struct deal deal = {.shares = shares};
    uint64_t bytes[TARGETS_MAX] = {0};
    size_t served_count = 0;
    queue_begin_deal(&queue, route, &deal, now_ns += pause_ns);
    for (uint64_t i = 0; i < count; i++) {
        size_t index = (size_t)(route->targets[deal.turn] - shelves);
        served_count += bytes[index] == 0;
        if (bytes[index] / BATCH_TARGET_BYTES != (bytes[index] + size) / BATCH_TARGET_BYTES)
            deal_note_full_batch(&deal);
        bytes[index] += size;
        counts[index]++;
        deal_one(&deal);
    }
    queue_end_deal(&queue, route, &deal, (struct tally){count, count * size}, now_ns);
    return served_count;
}

static void commit_under_load(size_t commit_count) {
    for (size_t i = 0; i < commit_count; i++)
        commit_after(MILLISECOND_NS / 8, 300, KIB);
    cr_assert(commit_count < 1000 || commit_after(0, 300, KIB) < route->target_count, "there are no runs");
}

static void assert_shares_within_one_percent(void) {
    uint64_t mean = 0;
    for (size_t i = 0; i < queue.lane_count; i++)
        mean += counts[i];
    mean /= queue.lane_count;
    for (size_t i = 0; i < queue.lane_count; i++)
        if (MAX(counts[i], mean) - MIN(counts[i], mean) > MAX(mean / 100, 1))
            cr_assert_fail("one of %zu has %lu, where the mean is %lu", queue.lane_count, counts[i], mean);
}

Test(runs, make_a_commit_a_few_batches_however_many_targets_there_are) {
    start(TARGETS_MAX);
    cr_assert_eq(commit_after(SECOND_NS, KIB, KIB), TARGETS_MAX);
    commit_under_load(20000);
    for (int i = 0; i < 100; i++)
        cr_assert_leq(commit_after(MILLISECOND_NS / 2, KIB, KIB), 4);
}

Test(runs, are_not_used_where_a_commit_already_makes_large_batches) {
    start(3);
    for (int i = 0; i < 2000; i++) {
        commit_after(MILLISECOND_NS / 2, 999, KIB);
        cr_assert(counts[0] == counts[1] && counts[1] == counts[2]);
    }
}

Test(runs, keep_shares_within_one_percent_at_every_commit_whatever_the_sizes) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct generator generator = {seed};
        start(2 + generator_below(&generator, TARGETS_MAX - 1));
        for (int i = 0; i < 1500; i++) {
            uint64_t size =
                1 + generator_below(&generator, generator_below(&generator, 8) == 0 ? 100000 : 200);
            commit_after(generator_below(&generator, i % 500 == 0 ? SECOND_NS : MILLISECOND_NS),
                         1 + generator_below(&generator, 1000), size);
            assert_shares_within_one_percent();
        }
    }
}

Test(runs, leave_nothing_uneven_to_the_next_input) {
    start(3);
    commit_under_load(1001);
    memset(counts, 0, sizeof counts);
    now_ns += SECOND_NS;
    commit_under_load(10);
    assert_shares_within_one_percent();
}

Test(runs, end_with_the_load_so_that_a_few_flowfiles_spread_one_by_one) {
    start(8);
    commit_under_load(2000);
    cr_assert_eq(commit_after(SECOND_NS / 5, 8, 100), 8);
}

Test(runs, are_not_for_a_steady_trickle_however_long_it_lasts) {
    start(4);
    for (int i = 0; i < 100000; i++)
        cr_assert_eq(commit_after(50 * MILLISECOND_NS, 8, 100), 4);
}

Test(runs, do_not_give_one_target_all_of_some_large_flowfiles_that_follow_small_ones) {
    start(4);
    commit_under_load(2000);
    cr_assert_eq(commit_after(MILLISECOND_NS, 8, MIB), 4);
}

Test(runs, owe_nothing_to_a_target_that_was_full) {
    start(3);
    route_to(1, 3);
    commit_under_load(2000);
    route_to(0, 3);
    memset(counts, 0, sizeof counts);
    commit_under_load(900);
    assert_shares_within_one_percent();
}
