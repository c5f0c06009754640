#include "tests/accidents/scene.h"

#include <string.h>

#define NEWER_FLOW WHOLE_FLOW "# as it was applied\n"

TestSuite(a_provider, .fini = scene_end);

static void deliver_some(void) {
    start_three(WHOLE_FLOW);
    log_lines(900);
    await_every_line();
}

static void wipe_zookeeper(void) {
    zookeeper_kill(&zookeeper, 0);
    tree_remove(scratch_path("zookeeper-0/data/version-2"));
    zookeeper_revive(&zookeeper, 0);
}

static void stop_all(void) {
    member_stop(&b);
    member_stop(&c);
    member_stop(&a);
}

Test(a_provider, that_is_wiped_under_running_nodes_has_its_positions_restored) {
    zookeeper_start(&zookeeper, 1);
    deliver_some();
    wipe_zookeeper();
    log_lines(300);
    cr_assert_eq(await_every_line().marked, 0);
    cr_assert(has_bulletin(&b, "is restored from the members"));

    /* Once it is restored, a dead member holds nobody up. */
    struct member *primary = strcmp(member_leader(&a, "primary"), "a") == 0 ? &a : &b;
    await_drained(primary);
    member_stop(primary);
    cr_assert_eq(await_every_line().marked, 0);
}

Test(a_provider, whose_directory_is_removed_under_running_nodes_is_made_again) {
    deliver_some();
    tree_remove(scratch_path("cluster"));
    log_lines(300);
    cr_assert_eq(await_every_line().marked, 0);
    member_stop(&c);
    member_restart(&c);
    EVENTUALLY(member_sees(&a, "c", "connected"));
    cr_assert_eq(await_every_line().marked, 0);
}

Test(a_provider, that_is_wiped_while_all_are_down_keeps_the_applied_flow_against_a_stale_seed) {
    zookeeper_start(&zookeeper, 1);
    deliver_some();
    apply_flow(&b, NEWER_FLOW);
    member_kill(&a);
    member_kill(&b);
    member_kill(&c);
    wipe_zookeeper();

    file_write_text(scratch_path("seed.yaml"), FLOW_WITHOUT_SINK);
    relaunch(&c, ARGV("--flow", "seed.yaml"));
    member_await_log(&c, "is restored from what c last heard");
    relaunch(&b, ARGV("--flow", "seed.yaml"));
    relaunch(&a, ARGV("--flow", "seed.yaml"));
    log_lines(300);
    cr_assert_eq(await_every_line().marked, 0);
    cr_assert_eq(member_command(&c, ARGV("flow", "show")), 0);
    cr_assert_str_eq(c.command.out, NEWER_FLOW);
}

Test(a_provider, that_goes_back_to_a_backup_is_brought_forward_again) {
    deliver_some();
    stop_all();
    tree_copy(scratch_path("cluster"), scratch_path("backup"));
    member_restart(&a);
    member_restart(&b);
    member_restart(&c);
    EVENTUALLY(member_sees(&a, "b", "connected") && member_sees(&a, "c", "connected"));
    apply_flow(&a, NEWER_FLOW);
    log_lines(900);
    await_every_line();
    stop_all();

    tree_copy(scratch_path("backup"), scratch_path("cluster"));
    member_restart(&c);
    member_restart(&b);
    member_restart(&a);
    cr_assert_eq(await_every_line().marked, 0);
    cr_assert_eq(member_command(&c, ARGV("flow", "show")), 0);
    cr_assert_str_eq(c.command.out, NEWER_FLOW);
}

/* Only a knows how far the log was read, and it is absent. */
static void lose_all_but_an_absent_witness(void) {
    deliver_some();
    member_stop(&b);
    member_stop(&c);
    log_lines(600);
    await_every_line();
    await_drained(&a);
    member_stop(&a);
    tree_remove(scratch_path("cluster"));

    member_restart(&b);
    member_restart(&c);
    log_lines(10);
    EVENTUALLY(strstr(trouble_of(&b), "waits for a") != NULL &&
               strstr(trouble_of(&c), "waits for a") != NULL);
    struct audit audit = audit_output();
    cr_assert(audit.missing == 10 && audit.unmarked_repeats == 0 && audit.marked == 0);
    cr_assert(health_of(&b) == 200 && health_of(&c) == 200);
}

Test(a_provider, that_is_wiped_makes_a_source_wait_for_a_member_that_may_know_better) {
    lose_all_but_an_absent_witness();
    member_restart(&a);
    cr_assert_eq(await_every_line().marked, 0);
    EVENTUALLY(trouble_of(&b)[0] == '\0');
}

Test(a_provider, that_is_wiped_marks_what_is_read_again_once_that_member_is_given_up) {
    lose_all_but_an_absent_witness();
    cr_assert_eq(member_command(&b, ARGV("nodes", "remove", "a", "--force")), 0, "%s", b.command.err);
    cr_assert_geq(await_every_line().marked, 600);
    size_t marked = await_every_line().marked;
    cr_assert_eq(await_every_line().marked, marked, "it marks new lines although it has caught up");
}
