#include "tests/accidents/scene.h"

#include <stdio.h>
#include <string.h>

TestSuite(a_store, .fini = scene_end);

/* Returns how many of them c holds. */
static long long hold_backlog(void) {
    start_three(FLOW_WITHOUT_SINK);
    log_lines(900);
    EVENTUALLY(total_queued() == 900 && queued_on(&c, "c") > 0 && queued_on(&a, "c") == queued_on(&c, "c") &&
               queued_on(&a, "a") == queued_on(&a, "c"));
    return queued_on(&c, "c");
}

static void put_back(const char *copy, struct member *member) {
    tree_copy(scratch_path("%s", copy), member->data_dir);
}

Test(a_store, from_an_older_copy_marks_its_backlog_each_time) {
    size_t held = (size_t)hold_backlog();
    member_stop(&c);
    tree_copy(c.data_dir, scratch_path("copy"));
    member_restart(&c);
    await_connection(&c);
    apply_flow(&a, WHOLE_FLOW);
    cr_assert_eq(await_every_line().marked, 0);

    for (size_t round = 1; round <= 2; round++) {
        member_kill(&c);
        tree_remove(scratch_path("out-%zu", round)); /* So that only the roster can tell. */
        directory_create(scratch_path("out-%zu", round));
        cr_assert_eq(rename(scratch_path("out/c"), scratch_path("out-%zu/c", round)), 0);
        put_back("copy", &c);
        member_restart(&c);
        EVENTUALLY(audit_output().marked >= round * held);
        await_every_line();
    }
    cr_assert(has_bulletin(&a, "c has come back with an older copy"));
}

Test(a_store, from_an_older_copy_is_noticed_even_if_every_node_was_killed_at_once) {
    log_lines(500);
    join(&a, "a", NULL);
    apply_flow(&a, FLOW_WITHOUT_SINK);
    EVENTUALLY(queued_on(&a, "a") == 500);
    member_stop(&a);
    tree_copy(a.data_dir, scratch_path("copy"));
    member_restart(&a);
    await_connection(&a);
    member_kill(&a);

    put_back("copy", &a);
    member_restart(&a);
    member_await_log(&a, "the 500 flowfiles that it holds go on as possible duplicates");
}

Test(a_store, whose_image_was_offloaded_and_removed_marks_its_backlog_when_its_machine_boots) {
    size_t held = (size_t)hold_backlog();
    struct process offload;
    member_kill(&c);
    tree_copy(c.data_dir, scratch_path("image"));
    cr_assert_eq(process_run(&offload,
                             ARGV((FLOWRING_PROGRAM), "node", "--offload", "--id", "c", "--data-dir", "image",
                                  "--cluster-dir", "cluster", "--secret-file", member_secret_path()),
                             &(struct process_options){.directory = scratch_dir()}),
                 0, "%s", offload.err);
    process_free(&offload);
    act_on(&a, "remove", "c");
    apply_flow(&a, WHOLE_FLOW);
    cr_assert_eq(await_every_line().marked, 0);

    member_restart(&c);
    EVENTUALLY(audit_output().marked >= held);
    await_every_line();
}

Test(a_store, that_was_offloaded_and_removed_joins_anew_without_a_mark) {
    hold_backlog();
    act_on(&a, "offload", "c");
    act_on(&a, "remove", "c");
    cr_assert_eq(process_wait(&c.process), 0);
    member_restart(&c);
    await_connection(&c);
    apply_flow(&a, WHOLE_FLOW);
    cr_assert_eq(await_every_line().marked, 0);
}

Test(a_store, that_is_replaced_by_an_empty_one_is_missed_by_its_count_and_can_be_put_back) {
    long long held = hold_backlog();
    member_kill(&c);
    cr_assert_eq(rename(c.data_dir, scratch_path("unmounted")), 0);
    member_restart(&c);
    EVENTUALLY(
        has_bulletin(&b, scratch_text("c has come back with an empty or another data directory, and has "
                                      "lost the %lld flowfiles",
                                      held)));

    member_stop(&c);
    put_back("unmounted", &c);
    member_restart(&c);
    await_connection(&c);
    apply_flow(&a, WHOLE_FLOW);
    cr_assert_eq(await_every_line().marked, 0);
}

static const char *force_removal_after_restart(void) {
    member_kill(&a);
    member_kill(&b);
    member_restart(&a);
    member_restart(&b);
    EVENTUALLY(member_sees(&a, "c", "disconnected"));
    cr_assert_eq(member_command(&a, ARGV("nodes", "remove", "c", "--force")), 0, "%s", a.command.err);
    return a.command.out;
}

Test(a_store, that_nobody_saw_end_holds_an_unknown_count) {
    hold_backlog();
    member_kill(&c);
    const char *outcome = force_removal_after_restart();
    cr_assert_not_null(strstr(outcome, "strands an unknown number of flowfiles"), "%s", outcome);
}

Test(a_store, that_was_stopped_holds_a_known_count_across_a_restart_of_all) {
    long long held = hold_backlog();
    member_stop(&c);
    const char *outcome = force_removal_after_restart();
    cr_assert_not_null(strstr(outcome, scratch_text("strands the %lld flowfiles", held)), "%s", outcome);
}

Test(a_store, from_an_older_copy_marks_what_a_source_of_its_own_reads_again) {
    log_lines(100);
    join(&a, "a", NULL);
    apply_flow(&a, QUEUE
               "processors:\n  - {name: read, type: tail, path: app.log, to: events, run-on: all}\n" SINK);
    await_every_line();
    member_stop(&a);
    tree_copy(a.data_dir, scratch_path("copy"));
    member_restart(&a);
    log_lines(5000);
    await_every_line();

    member_stop(&a);
    put_back("copy", &a);
    member_restart(&a);
    EVENTUALLY(audit_output().marked >= 5000);
    await_every_line();
    size_t marked = await_every_line().marked;
    cr_assert_eq(await_every_line().marked, marked, "it marks new lines although it has caught up");
}
