/* Plays the verdict against queues of good and bad flowfiles and sinks that go down, on a clock of its own.
 */
#include "node/program/processors/exec/verdict.h"
#include "tests/support/scratch.h"
#include "transport/base/basics.h"

enum { COUNT_MAX = 400, CHUNK_COUNT = 64, RETRIES = 3 };

struct world {
    struct verdict verdict;
    uint64_t now_ns, failed_ns;
    uint64_t down_ns, up_ns; /* The sink is down between these. */

    size_t count;
    struct item {
        uint64_t number;
        bool is_bad;
    } items[COUNT_MAX];

    size_t good_aside_count, bad_aside_count, overtaken_count;
    uint64_t last_attempt_count;
};

static struct world world_of(size_t count) {
    struct world world = {{.retries = RETRIES}, .now_ns = 100 * SECOND_NS, .count = count};

    for (size_t index = 0; index < count; index++)
        world.items[index].number = index + 1;
    return world;
}

static void remove_items(struct world *world, size_t first, size_t count) {
    memmove(world->items + first, world->items + first + count,
            ((world->count -= count) - first) * sizeof *world->items);
}

static void take_turn(struct world *world) {
    struct verdict *verdict = &world->verdict;
    size_t first =
        verdict->step != STEP_WITNESS
            ? 0
            : verdict_place_witness(verdict, MIN(world->count, MAX(verdict->witness_place, 1) + 1));
    size_t count =
        MIN(world->count - first, verdict_count_max(verdict) > 0 ? verdict_count_max(verdict) : CHUNK_COUNT);
    struct trial trial = {{0, world->items[first].number}, count, .waiting_count = world->count};

    verdict_meet(verdict, trial.first_id);
    if (verdict->step == STEP_SET_ASIDE) {
        ++*(world->items[0].is_bad ? &world->bad_aside_count : &world->good_aside_count);
        world->last_attempt_count = verdict->suspicion.attempt_count;
        verdict_note_set_aside(verdict, world->now_ns);
        remove_items(world, 0, 1);
        return;
    }
    trial.started_ns =
        MAX(world->now_ns, world->failed_ns + verdict_pause_ns(verdict, world->count, world->failed_ns));
    world->now_ns = trial.ended_ns = trial.started_ns + 5 * MILLISECOND_NS;
    bool fails = trial.started_ns >= world->down_ns && trial.started_ns < world->up_ns;
    for (size_t index = first; index < first + count; index++)
        fails |= world->items[index].is_bad;
    trial.outcome = fails ? OUTCOME_FAILURE : OUTCOME_SUCCESS;
    verdict_hear(verdict, &trial);
    if (fails)
        world->failed_ns = world->now_ns;
    else
        remove_items(world, first, count);
    world->overtaken_count += !fails && first > 0;
}

static void play(struct world *world, uint64_t for_ns) {
    for (uint64_t end_ns = world->now_ns + for_ns; world->count > 0 && world->now_ns < end_ns;)
        take_turn(world);
}

Test(verdict, bad_flowfiles_are_set_aside_and_an_outage_takes_at_most_a_handful) {
    for (uint64_t seed = 1; seed <= 2000; seed++) {
        struct generator generator = {.state = seed};
        struct world world = world_of(200 + generator_below(&generator, COUNT_MAX - 200));
        size_t run_first = generator_below(&generator, 100), bad_count = 0;
        size_t run_end = run_first + generator_below(&generator, 40);
        for (size_t index = 0; index < 150; index++)
            bad_count += world.items[index].is_bad =
                (index >= run_first && index < run_end) || generator_below(&generator, 30) == 0;
        world.down_ns = world.now_ns + generator_below(&generator, 20 * SECOND_NS);
        world.up_ns =
            world.down_ns + generator_below(&generator, 2) * generator_below(&generator, 600 * SECOND_NS);

        play(&world, 3600 * SECOND_NS);
        cr_assert(world.count == 0 && world.bad_aside_count == bad_count, "seed %llu",
                  (unsigned long long)seed);
        cr_assert_leq(world.good_aside_count, world.up_ns > world.down_ns ? 5 : 0, "seed %llu",
                      (unsigned long long)seed);
    }
}

Test(verdict, a_long_outage_leaves_a_backlog_whole_and_in_order) {
    struct world world = world_of(6);

    world.up_ns = world.now_ns + 3600 * SECOND_NS;
    play(&world, 7200 * SECOND_NS);
    cr_assert(world.count == 0 && world.good_aside_count == 0 && world.overtaken_count == 0);
}

Test(verdict, one_that_is_last_or_alone_is_set_aside_after_exactly_its_retries) {
    for (size_t count = 1; count <= 3; count++) {
        struct world world = world_of(count);
        world.items[count / 2].is_bad = true;
        play(&world, 10 * SECOND_NS);
        cr_assert(world.count == 0 && world.bad_aside_count == 1 && world.last_attempt_count == RETRIES + 1,
                  "%zu", count);
    }
}

Test(verdict, a_few_bad_ones_at_the_end_of_a_backlog_are_set_aside) {
    struct world world = world_of(100);

    world.items[97].is_bad = world.items[98].is_bad = world.items[99].is_bad = true;
    play(&world, 30 * SECOND_NS);
    cr_assert(world.count == 0 && world.bad_aside_count == 3);
}

Test(verdict, with_retries_for_ever_nothing_is_set_aside_or_overtaken) {
    struct world world = world_of(100);

    world.verdict.retries = RETRIES_FOREVER;
    world.items[50].is_bad = true;
    play(&world, 3600 * SECOND_NS);
    cr_assert(world.count == 50 && world.bad_aside_count == 0 && world.overtaken_count == 0);
}
