/* A host that has finished. */
#include "tests/library/managing.h"

TestSuite(leaving, .fini = cluster_stop);

static void leave(struct node *node) {
    struct flowring_error error;
    CHECK(flowring_leave(node->handle, PATIENCE_MS, &error) == FLOWRING_OK, "%s", error.message);
    cr_assert_eq(node_status(node).state, FLOWRING_REMOVED);
    node_stop(node);
}

Test(leaving, a_node_hands_on_all_that_it_holds_and_then_blocks_no_offload_or_flow) {
    every_node_has("copies", "2");
    every_queue_has("strategy", "hash:key");
    start_three_members(LOCAL);
    struct node *script = await_leader(FLOWRING_COORDINATOR);
    struct node *others[] = {cluster_node(script == cluster_node(0) ? 1 : 0),
                             cluster_node(script == cluster_node(2) ? 1 : 2)};
    produce(script, (struct load){0, KEYS});
    leave(script);
    await_state(script, FLOWRING_REMOVED);
    await_leader(FLOWRING_COORDINATOR);
    cluster_form();
    apply_flow(others[0], "flow", (struct flowring_flow_change){.replaces_version = FLOWRING_ANY_VERSION},
               FLOWRING_OK);
    act(others[0], others[1], FLOWRING_ACTION_OFFLOAD, FLOWRING_OK);
    await_state(others[1], FLOWRING_OFFLOADED);
    assert_exactly_once(KEYS);
}

Test(leaving, the_same_directory_can_come_and_go_again_and_nothing_is_marked) {
    struct node *worker = start_local("worker", NULL);
    struct node *script = node_define("script", LOCAL, NULL);
    for (uint32_t run = 0; run < 3; run++) {
        node_start(script);
        node_queue(script, "events", SETTINGS({"consume", "false"}));
        produce(script, (struct load){10 * run, 10});
        leave(script);
    }
    assert_exactly_once(30);
    cr_assert_eq(arrival_count_at(worker), 30);
}

Test(leaving, the_last_node_can_leave_only_once_it_is_empty_and_stays_at_work_until_then) {
    struct flowring_error error;
    struct node *last = start_local("last", NULL);
    commit_words(last, "held");
    EVENTUALLY(flowring_leave(last->handle, 200, &error) == FLOWRING_AGAIN &&
               strstr(error.message, "no other node could take") != NULL);
    assert_queue_holds(last, last->queue, "held");
    leave(last);

    node_start(last);
    commit_words(last, "again");
    assert_queue_holds(last, last->queue, "again");
}

Test(leaving, it_says_what_it_waits_for_and_can_be_asked_again) {
    struct flowring_error error;
    every_queue_has("strategy", "local");
    struct node *script = start_local("script", NULL);
    struct node *worker = start_local("worker", NULL);
    cluster_form();
    commit_words(script, "busy");
    take_one(script->session, script->queue);
    EVENTUALLY(flowring_leave(script->handle, 200, &error) == FLOWRING_AGAIN &&
               strstr(error.message, "still with its consumers") != NULL);
    flowring_rollback(script->session);
    leave(script);
    assert_queue_holds(worker, worker->queue, "busy?");
}

Test(leaving, a_node_that_is_alone_has_nothing_to_leave_and_a_hosted_one_is_told_how) {
    struct flowring_error error;
    MUST(flowring_leave(start_alone(NULL)->handle, 0, NULL));
    ANSWERS(FLOWRING_INVALID, flowring_leave(start_hosted("a", NULL)->handle, 0, &error));
    assert_mentions(error.message, "offloading");
}

Test(leaving, calls_that_never_wait_get_there_too_and_name_a_member_that_lacks_the_queue) {
    struct flowring_error error;
    struct node *script = start_local("script", NULL);
    struct node *worker = start_local("worker", NULL);
    cluster_form();
    produce(script, (struct load){0, 10, .queue = node_queue(script, "own", NULL)});
    EVENTUALLY(flowring_leave(script->handle, 0, &error) == FLOWRING_AGAIN &&
               strstr(error.message, "wait for worker, which has not opened it") != NULL);
    struct flowring_queue *own = node_queue(worker, "own", NULL);
    EVENTUALLY(flowring_leave(script->handle, 0, &error) == FLOWRING_OK);
    cr_assert_eq(queue_status(own).queued_count, 10);
}
