/* Clusters that the last release has founded. scripts/build-released builds it. */
#include "tests/accidents/scene.h"

#include <string.h>

static void require_release(void) {
    if (!path_exists(RELEASED_PROGRAM))
        cr_skip_test("the last release is not built; run scripts/build-released");
}

TestSuite(a_released_cluster, .init = require_release, .fini = scene_end);

static long long level_at(struct member *member) {
    return json_integer_value(json_object_get(member_status(member), "feature_level"));
}

/* With second copies there would be no way back. */
static void start_as(struct member *member, const char *program) {
    member->argv[0] = program;
    relaunch(member, strcmp(program, RELEASED_PROGRAM) == 0 ? NULL : ARGV("--copies", "1"));
    member_await_log(member, "this node is connected");
}

static void change_release(struct member *member, const char *program) {
    log_lines(300);
    member_stop(member);
    log_lines(300);
    start_as(member, program);
    cr_assert_eq(await_every_line().marked, 0);
}

Test(a_released_cluster, upgrades_a_node_at_a_time_over_tls_and_rises_a_level_only_with_the_last) {
    zookeeper_start(&zookeeper, 1);
    log_lines(300);
    start_released(&a, "a", ARGV("--tls", "on"));
    start_released(&b, "b", ARGV("--tls", "on"));
    start_released(&c, "c", ARGV("--tls", "on"));
    await_every_line();

    change_release(&b, FLOWRING_PROGRAM);
    change_release(&a, FLOWRING_PROGRAM);
    cr_assert_eq(level_at(&a), 0);
    change_release(&c, FLOWRING_PROGRAM);
    EVENTUALLY(level_at(&a) == 1 && level_at(&b) == 1 && level_at(&c) == 1);

    change_release(&a, RELEASED_PROGRAM);
    EVENTUALLY(level_at(&b) == 0);

    /* The release cannot read a migrated position, so its source waits, and harms nothing. */
    member_stop(&b);
    member_stop(&c);
    log_lines(300);
    member_await_log(&a, "saved position is damaged");
    start_as(&b, RELEASED_PROGRAM);
    start_as(&c, FLOWRING_PROGRAM);
    member_stop(&b);
    start_as(&b, FLOWRING_PROGRAM);
    change_release(&a, FLOWRING_PROGRAM);
}

Test(a_released_cluster, is_not_founded_again_by_a_member_that_is_upgraded_without_its_zookeeper) {
    zookeeper_start(&zookeeper, 1);
    log_lines(300);
    start_released(&a, "a", NULL);
    await_every_line();
    member_stop(&a);
    member_free(&a);

    member_launch(&a, "a", ARGV("--flow", "seed.yaml"));
    cr_assert_eq(process_wait(&a.process), 1);
    cr_assert_not_null(strstr(a.process.err, "set move-from to unknown"), "%s", a.process.err);
    cr_assert_eq(audit_output().unmarked_repeats, 0);
}

static void expect_orders_to_spare(struct member *upgraded, const char *released_id) {
    const char *missed = scratch_text("%s was not reached", released_id);
    expect_text(command(upgraded, 0, ARGV("queues", "list", "events")).err, missed);
    expect_text(command(upgraded, 0, ARGV("processors")).err, missed);
    expect_text(command(upgraded, 1, ARGV("processors", "pause", "read")).err, "0.1.0");
    const char *purged = command(upgraded, 1, ARGV("queues", "purge", "events")).out;
    expect_text(purged, missed);
    expect_text(purged, "0.1.0");
}

Test(a_released_cluster, that_is_partly_upgraded_says_whom_an_order_cannot_reach_and_goes_on) {
    zookeeper_start(&zookeeper, 1);
    log_lines(300);
    start_released(&a, "a", NULL);
    start_released(&b, "b", NULL);
    change_release(&b, FLOWRING_PROGRAM);
    expect_orders_to_spare(&b, "a");
    cr_assert_eq(await_every_line().marked, 0);

    change_release(&a, RELEASED_PROGRAM);
    await_primary(&b, "b");
    expect_orders_to_spare(&b, "a");
    cr_assert_eq(await_every_line().marked, 0);
}
