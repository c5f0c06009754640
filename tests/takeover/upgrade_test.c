/* Clusters of the last release, which kept one copy. scripts/build-released builds it. */
#include "tests/takeover/pairs.h"

static void start_released_cluster(void) {
    if (!path_exists(RELEASED_PROGRAM))
        cr_skip_test("the last release is not built; run scripts/build-released");
    zookeeper_start(&zookeeper, 1);
    log_lines(0);
    start_released(&a, "a", ARGV(BRISK));
    start_released(&b, "b", ARGV(BRISK));
    start_released(&c, "c", ARGV(BRISK));
    load_start();
}

TestSuite(an_upgrade_to_copies, .init = start_released_cluster, .fini = pairs_end);

static void upgrade(struct member *member, const char *const *extra) {
    member_stop(member);
    member->argv[0] = FLOWRING_PROGRAM;
    relaunch(member, extra);
    member_await_log(member, "this node is connected");
    await_fresh_output(member);
}

static size_t count_of_format(const char *format) {
    size_t count = 0;
    for (const char *at = read_files("data-?/store"); (at = strstr(at, format)) != NULL; at++)
        count++;
    return count;
}

static void expect_no_copies(void) {
    cr_expect_eq(count_of_format("format 1\n"), 3);
    cr_expect_eq(count_files("data-?/mirrors/*"), 0);
}

Test(an_upgrade_to_copies, starts_them_with_the_last_node_and_then_refuses_the_release) {
    struct member old;
    upgrade(&a, NULL);
    upgrade(&b, NULL);
    await_fresh_output(&a);
    expect_no_copies();
    upgrade(&c, NULL);
    await_pairs();
    cr_expect_eq(count_of_format("format 2\n"), 3);

    launch_released(&old, "old", ARGV(BRISK));
    member_await_log(&old, "it speaks protocol versions 2 to 2, and this node 1 to 1; upgrade old");
    cr_expect_not(member_sees(&a, "old", "connected"));
    member_free(&old);

    member_stop(&b);
    b.argv[0] = RELEASED_PROGRAM;
    relaunch(&b, NULL);
    cr_assert_eq(process_wait(&b.process), 1);
    expect_text(b.process.err, "has format 2");

    tree_remove(b.data_dir);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    act_on(&a, "offload", "b");
    assert_each_line_once_and_unmarked();
}

Test(an_upgrade_to_copies, is_declined_by_one_copy_which_leaves_the_way_back_open) {
    upgrade(&a, ARGV("--copies", "1"));
    upgrade(&b, ARGV("--copies", "1"));
    upgrade(&c, ARGV("--copies", "1"));
    EVENTUALLY(json_integer_value(json_object_get(member_status(&a), "feature_level")) > 0);
    await_fresh_output(&a);
    expect_no_copies();

    member_stop(&c);
    restart_as(&c, RELEASED_PROGRAM);
    await_fresh_output(&c);
    assert_each_line_once_and_unmarked();
}
