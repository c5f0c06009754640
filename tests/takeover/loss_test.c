/* Machines that go for good, on ZooKeeper, where two copies are the default. */
#include "tests/takeover/pairs.h"

static void start_zookeeper(void) {
    zookeeper_start(&zookeeper, 1);
}

TestSuite(a_lost_machine, .init = start_zookeeper, .fini = pairs_end);

Test(a_lost_machine, is_taken_over_unasked_under_load_and_so_is_the_next_primary) {
    pairs_start(SOON, WHOLE_FLOW);
    load_start();
    await_fresh_output(&a);
    destroy(&a);
    await_takeover(&b, &a);

    const char *primary_id;
    EVENTUALLY(*(primary_id = member_leader(&b, "primary")) != '\0');
    struct member *next = strcmp(primary_id, "b") == 0 ? &b : &c;
    struct member *last = next == &b ? &c : &b;
    await_pairs();
    await_fresh_output(next);
    destroy(next);
    await_takeover(last, next);
    await_fresh_output(last);
    assert_each_line_once_and_unmarked();
}

Test(a_lost_machine, has_its_uncommitted_write_cut_from_shared_storage) {
    traps_install();
    pairs_start(SOON, WHOLE_FLOW);
    load_start();
    freeze_at_write(&b, "after");
    destroy(&b);
    await_takeover(&a, &b);
    assert_each_line_once_and_unmarked();
}

Test(a_lost_machine, whose_output_is_out_of_reach_has_every_repeated_line_marked) {
    traps_install();
    pairs_start(NEVER, WHOLE_FLOW);
    load_start();
    freeze_at_write(&b, "after");
    destroy(&b);
    directory_create(scratch_path("out-of-reach"));
    tree_copy(scratch_path("out/b"), scratch_path("out-of-reach/b"));
    tree_remove(scratch_path("out/b"));

    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    act_on(&a, "offload", "b");
    cr_assert_gt(finish_audit().marked, 0);
}

static void lose_b_with_a_backlog(void) {
    pairs_start(NEVER, BACKLOG_FLOW);
    backlog_add(3000);
    destroy(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
}

static long long total_of_first_queue(void) {
    json_t *queue = json_array_get(json_object_get(member_status(&a), "queues"), 0);
    return json_integer_value(json_object_get(queue, "queued"));
}

Test(a_lost_machine, is_taken_over_at_once_by_an_offload) {
    lose_b_with_a_backlog();
    act_on(&a, "offload", "b");
    cr_assert(member_sees(&a, "b", "offloaded"));
    EVENTUALLY(queued_on(&a, "a") + queued_on(&a, "c") == 3000 && queued_on(&a, "b") == 0);
    EVENTUALLY(total_of_first_queue() == 3000);
    apply_flow(&a, WHOLE_FLOW);
    assert_each_line_once_and_unmarked();
}

Test(a_lost_machine, is_taken_over_before_it_is_removed_by_force) {
    lose_b_with_a_backlog();
    command(&a, 0, ARGV("nodes", "remove", "b", "--force"));
    EVENTUALLY(member_row(&a, "b") == NULL && a.status != NULL);
    apply_flow(&a, WHOLE_FLOW);
    assert_each_line_once_and_unmarked();
}

Test(a_lost_machine, hands_the_keys_that_waited_for_it_to_their_new_owners) {
    pairs_start(NEVER,
                "queues: {events: {strategy: 'hash:key'}}\nprocessors:\n"
                "  - {name: read, type: tail, path: app.log, extract: {key: '\\d?\\d$'}, to: events}\n" SINK);
    log_lines(300);
    await_every_line();
    destroy(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    size_t written_count = count_lines("out/[ac]/*");
    log_lines(300);
    EVENTUALLY(count_lines("out/[ac]/*") > written_count);
    cr_assert_gt(audit_output().missing, 0);

    act_on(&a, "offload", "b");
    assert_each_line_once_and_unmarked();
}

TestSuite(a_node_that_was_sent_away, .init = start_zookeeper, .fini = pairs_end);

/* The offload at the end shows that a takeover was possible all along. */
static void expect_b_to_be_left_alone(void) {
    const json_int_t thrice_overdue_ms = 6300;
    EVENTUALLY(json_integer_value(json_object_get(member_row(&a, "b"), "heartbeat_age_ms")) >
               thrice_overdue_ms);
    cr_assert(member_sees(&a, "b", "disconnected"), "%s", a.command.out);
    cr_assert_gt(queued_on(&a, "b"), 0);

    act_on(&a, "offload", "b");
    apply_flow(&a, WHOLE_FLOW);
    assert_each_line_once_and_unmarked();
}

Test(a_node_that_was_sent_away, by_a_clean_stop_is_not_taken_over_unasked) {
    pairs_start(SOON, BACKLOG_FLOW);
    backlog_add(300);
    member_stop(&b);
    expect_b_to_be_left_alone();
}

Test(a_node_that_was_sent_away, by_a_disconnection_is_not_taken_over_unasked_when_it_then_dies) {
    pairs_start(SOON, BACKLOG_FLOW);
    backlog_add(300);
    act_on(&a, "disconnect", "b");
    member_kill(&b);
    expect_b_to_be_left_alone();
}
