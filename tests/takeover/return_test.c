/* Nodes that come back, after their takeover or before it. */
#include "tests/takeover/pairs.h"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

static void start_zookeeper(void) {
    zookeeper_start(&zookeeper, 1);
}

TestSuite(a_node_that_was_taken_over, .init = start_zookeeper, .fini = pairs_end);

static void await_rejoin(struct member *member) {
    member_await_log(member, "this node has been taken over, and rejoins empty");
    await_connection(member);
    await_fresh_output(member);
    await_pairs();
}

static void expect_journal_set_aside(const struct member *member) {
    cr_expect_gt(count_files(scratch_text("data-%s/set-aside/segment-*", member->id)) +
                     count_files(scratch_text("data-%s/set-aside/*/segment-*", member->id)),
                 0);
}

static void freeze_the_primary_through_its_takeover(const char *moment) {
    traps_install();
    pairs_start(SOON, WHOLE_FLOW);
    load_start();
    freeze_at_write(&a, moment);
    await_takeover(&b, &a);

    member_thaw(&a);
    await_rejoin(&a);
    expect_journal_set_aside(&a);
    /* A frozen node keeps its output locked, so what it may have written went on marked. */
    struct audit audit = finish_audit();
    cr_assert(audit.repeats == 0 && audit.marked > 0, "%zu repeats, %zu marks", audit.repeats, audit.marked);
}

/* It wakes into a write of lines that another node has delivered meanwhile. */
Test(a_node_that_was_taken_over, while_frozen_before_a_write_undoes_it_and_rejoins_in_the_same_process) {
    freeze_the_primary_through_its_takeover("before");
}

Test(a_node_that_was_taken_over, while_frozen_after_a_write_repeats_nothing_and_rejoins_in_the_same_process) {
    freeze_the_primary_through_its_takeover("after");
}

static void take_b_over_with_a_backlog(void) {
    pairs_start(SOON, BACKLOG_FLOW);
    backlog_add(3000);
    member_kill(&b);
    await_takeover(&a, &b);
    apply_flow(&a, WHOLE_FLOW);
    load_start();
}

Test(a_node_that_was_taken_over, restarts_empty_and_keeps_its_old_journal_aside) {
    take_b_over_with_a_backlog();
    member_restart(&b);
    await_rejoin(&b);
    expect_journal_set_aside(&b);
    assert_each_line_once_and_unmarked();
}

Test(a_node_that_was_taken_over, and_removed_restarts_empty_too) {
    take_b_over_with_a_backlog();
    act_on(&a, "remove", "b");
    member_restart(&b);
    await_rejoin(&b);
    expect_journal_set_aside(&b);
    assert_each_line_once_and_unmarked();
}

/* Only b has that file, as if it were on its own disk. The others wait for theirs. */
static const char LOCAL_TAIL_FLOW[] = QUEUE
    "processors:\n  - {name: read, type: tail, run-on: all, path: '${node}/app.log', to: events}\n" SINK;

static void start_local_tail(const char *takeover_after) {
    directory_create(scratch_path("b"));
    log_lines(300);
    cr_assert_eq(link(scratch_path("app.log"), scratch_path("b/app.log")), 0);
    pairs_start(takeover_after, LOCAL_TAIL_FLOW);
    await_every_line();
}

Test(a_node_that_was_taken_over, does_not_read_its_own_files_again_even_with_a_new_disk) {
    start_local_tail(SOON);
    destroy(&b);
    await_takeover(&a, &b);
    load_start();
    member_restart(&b);
    await_rejoin(&b);
    assert_each_line_once_and_unmarked();
}

TestSuite(a_node_that_returns_in_time, .init = start_zookeeper, .fini = pairs_end);

Test(a_node_that_returns_in_time, goes_on_with_its_own_journal) {
    pairs_start(NEVER, WHOLE_FLOW);
    load_start();
    await_fresh_output(&a);
    member_kill(&a);
    EVENTUALLY(member_sees(&b, "a", "disconnected"));
    member_restart(&a);
    await_fresh_output(&a);
    await_pairs();
    cr_expect_not(path_exists(path_join(a.data_dir, "set-aside")), "%s", member_log(&a));
    assert_each_line_once_and_unmarked();
}

Test(a_node_that_returns_in_time, with_an_empty_directory_does_not_read_its_own_files_again) {
    start_local_tail(NEVER);
    load_start();
    await_fresh_output(&b);
    destroy(&b);
    member_restart(&b);
    member_await_log(&b, "has got its data back from the second copy");
    assert_each_line_once_and_unmarked();
}

Test(a_node_that_returns_in_time, with_an_empty_directory_after_its_offload_does_not_read_its_files_again) {
    start_local_tail(NEVER);
    act_on(&a, "offload", "b");
    destroy(&b);
    member_restart(&b);
    member_await_log(&b, "has got its data back from the second copy");
    act_on(&a, "connect", "b");
    assert_each_line_once_and_unmarked();
}

static void expect_b_to_get_all_back(const char *news) {
    member_restart(&b);
    await_connection(&b);
    apply_flow(&a, WHOLE_FLOW);
    member_await_log(&b, news);
    assert_each_line_once_and_unmarked();
}

Test(a_node_that_returns_in_time, with_an_empty_directory_gets_its_backlog_back) {
    pairs_start(NEVER, BACKLOG_FLOW);
    backlog_add(3000);
    destroy(&b);
    expect_b_to_get_all_back("has got its data back from the second copy");
}

Test(a_node_that_returns_in_time, with_an_older_directory_neither_repeats_nor_loses) {
    pairs_start(NEVER, BACKLOG_FLOW);
    backlog_add(600);
    member_freeze(&b);
    tree_copy(b.data_dir, scratch_path("backup"));
    member_thaw(&b);
    apply_flow(&a, WHOLE_FLOW);
    await_every_line();
    force_flow(&a, BACKLOG_FLOW);
    await_drained(&b);
    load_start();
    EVENTUALLY(queued_on(&a, "b") > 600);
    await_pairs();

    member_kill(&b);
    tree_copy(scratch_path("backup"), b.data_dir);
    expect_b_to_get_all_back("was older than the cluster knows it, and has got its data back");
}

/* Returns how many bytes come before the zeros that the segment was allocated with. */
static size_t used_size_of(const char *bytes, size_t size) {
    while (size > 0 && bytes[size - 1] == 0)
        size--;
    return size;
}

/* Flips two bytes, which is more than a record can restore by itself, amid what is in b's segment. That is so
 * many before the newest that has records. */
static void damage_segment_of_b(size_t age) {
    glob_t segments;
    cr_assert_eq(glob(path_join(b.data_dir, "segment-*"), 0, NULL, &segments), 0);
    for (size_t i = segments.gl_pathc; i-- > 0;) {
        size_t size;
        char *bytes = file_read(segments.gl_pathv[i], &size);
        size_t used_size = used_size_of(bytes, size);
        if (used_size > 0 && age-- == 0) {
            const char flipped[] = {(char)~bytes[used_size / 2], (char)~bytes[used_size / 2 + 1]};
            int fd = open(segments.gl_pathv[i], O_WRONLY | O_CLOEXEC);
            cr_assert(fd >= 0 && pwrite(fd, flipped, 2, (off_t)(used_size / 2)) == 2 && close(fd) == 0);
            globfree(&segments);
            return;
        }
    }
    cr_assert_fail("b has too few segments");
}

static void return_with_damage(size_t line_count, size_t age) {
    pairs_start(NEVER, BACKLOG_FLOW);
    backlog_add(line_count);
    member_stop(&b);
    damage_segment_of_b(age);
    expect_b_to_get_all_back("from the second copy");
}

Test(a_node_that_returns_in_time, with_damage_in_its_newest_segment_loses_and_marks_nothing) {
    return_with_damage(3000, 0);
}

Test(a_node_that_returns_in_time, with_damage_in_an_old_segment_of_its_backlog_loses_and_marks_nothing) {
    return_with_damage(60000, 1);
}

/* After a restart the backlog is only on the disk. */
Test(a_node_that_returns_in_time, and_whose_backlog_rots_afterwards_loses_and_marks_nothing) {
    pairs_start(NEVER, BACKLOG_FLOW);
    backlog_add(60000);
    member_stop(&b);
    member_restart(&b);
    await_connection(&b);
    await_pairs();
    damage_segment_of_b(1);
    apply_flow(&a, WHOLE_FLOW);
    member_await_log(&b, "what it held is taken from the second copy");
    assert_each_line_once_and_unmarked();
}
