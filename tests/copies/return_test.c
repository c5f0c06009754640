/* A node comes back without its data, or with data that has been taken over. */
#include "tests/copies/pairs.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

TestSuite(returning, .init = use_copies, .fini = cluster_stop);

Test(returning, on_an_empty_directory_gets_its_data_back_under_queues_that_are_open) {
    every_queue_has("strategy", "local");
    struct node *owner = start_local("owner", NULL);
    struct node *buddy = start_local("buddy", NULL);
    await_copy_on(owner, "buddy");
    state_set_number(owner->session, FLOWRING_LOCAL_STATE, "length", 4096);
    produce(owner, (struct load){.count = 2000, .content_bytes = KIB});
    consume_some(owner, owner->queue, 500);
    node_stop(owner);
    node_stop(buddy);
    tree_remove(owner->data_dir);

    /* Until the buddy is back, nothing may be made of the empty store. */
    struct flowring_slice value;
    node_start(owner);
    ANSWERS(FLOWRING_AGAIN, flowring_state_get(owner->session, FLOWRING_LOCAL_STATE, "length", &value, 50));
    ANSWERS(FLOWRING_FULL, put_number(owner->session, owner->queue, 2000, 0, 50));
    node_start(buddy);

    cr_assert_eq(state_number(owner->session, FLOWRING_LOCAL_STATE, "length"), 4096);
    cr_assert_not(flowring_state_is_stale(owner->session, "length"));
    cr_assert_eq(node_counter(owner, "journals_restored"), 1);
    await_bulletin(owner, "has got its data back");
    produce(owner, (struct load){.first = 2000, .count = 100});
    assert_exactly_once(2100);
    cr_assert_eq(arrival_count_at(owner), 2100);
}

/* ---- After a freeze ---- */

static struct {
    atomic_bool has_committed;
    atomic_bool has_rejoined;
} * sleeper;

static void outlive_own_takeover(struct node *node) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_error error;
    enum flowring_status failure;
    state_set_number(node->session, FLOWRING_LOCAL_STATE, "length", 4096);
    produce(node, (struct load){.count = 200});
    take_one(node->session, node->queue);
    sleeper->has_committed = true;

    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    while ((failure = flowring_node_status_get(node->handle, &status, &error)) == FLOWRING_OK)
        CHECK(pause_before(deadline_ms), "it never heard of its takeover");
    ANSWERS(FLOWRING_TAKEN_OVER, failure);
    assert_mentions(error.message, "opened again");
    ANSWERS(FLOWRING_TAKEN_OVER, flowring_commit(node->session, PATIENCE_MS));

    node_restart(node);
    CHECK(state_number(node->session, FLOWRING_LOCAL_STATE, "length") == 4096, "its local state is gone");
    await_copy_on(node, "buddy");
    CHECK(queue_status(node->queue).queued_count == 0, "it has kept flowfiles that were taken over");
    sleeper->has_rejoined = true;
}

Test(returning, from_a_freeze_is_told_of_its_takeover_and_rejoins_empty) {
    every_queue_has("strategy", "local");
    sleeper = shared_memory(sizeof *sleeper);
    struct trio trio = trio_define(outlive_own_takeover);
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    EVENTUALLY(sleeper->has_committed);
    cr_assert_eq(kill(trio.child, SIGSTOP), 0);
    order_takeover(trio.buddy, trio.doomed);
    await_state(trio.doomed, FLOWRING_OFFLOADED);

    trio_resume_doomed(&trio);
    child_await_death(trio.child);
    cr_assert(sleeper->has_rejoined);
    cr_assert_gt(entry_count(path_join(trio.doomed->data_dir, "set-aside")), 0);
    assert_exactly_once(200);
}

static void commit_some(struct node *node) {
    produce(node, (struct load){.count = 200});
}

/* It waits for its buddy's takeover, which must not in turn wait for somewhere to send the flowfiles. */
Test(returning, as_the_only_destination_takes_what_its_lost_buddy_held) {
    struct trio trio = trio_define(commit_some);
    node_set(trio.bystander, "send-only", "true");
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    trio_await_loss(&trio);
    order_takeover(trio.buddy, trio.doomed);
    await_state(trio.doomed, FLOWRING_OFFLOADED);
    await_copy_on(trio.buddy, "bystander");
    node_stop(trio.buddy);

    node_start(trio.doomed);
    order_takeover(trio.bystander, trio.buddy);
    await_state(trio.buddy, FLOWRING_OFFLOADED);
    assert_exactly_once(200);
}

/* ---- Without its cluster ---- */

static uint32_t unmarked_count_when_alone(const char *id) {
    struct node *alone = node_define(id, ALONE, SETTINGS({"copies", "1"}));
    uint32_t count = 0;
    node_start(alone);
    cr_assert_eq(consume(alone, alone->queue), 200);
    for (uint32_t number = 0; number < 200; number++)
        count += arrival_of(number)->unmarked_times;
    return count;
}

Test(returning, alone_after_a_crash_marks_what_may_have_been_taken_over) {
    every_queue_has("strategy", "local");
    struct trio trio = trio_define(commit_some);
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    child_await_death(trio.child);
    assert_mentions(file_read(path_join(trio.doomed->data_dir, "store"), NULL), "format 2");
    cr_assert_eq(unmarked_count_when_alone("doomed"), 0);
}

Test(returning, alone_after_a_clean_stop_marks_nothing) {
    every_queue_has("strategy", "local");
    struct node *owner = start_local("owner", NULL);
    start_local("buddy", NULL);
    await_copy_on(owner, "buddy");
    commit_some(owner);
    node_stop(owner);
    cr_assert_eq(unmarked_count_when_alone("owner"), 200);
}

static void stay(struct node *node) {
    (void)node;
    for (;;)
        pause();
}

Test(returning, alone_after_a_stop_that_the_coordinator_missed_marks_what_may_have_been_taken_over) {
    every_queue_has("strategy", "local");
    struct trio trio = trio_define(stay);
    trio_resume_doomed(&trio);
    EVENTUALLY(path_exists(path_join(trio.doomed->data_dir, "membership"))); /* So it is the coordinator. */
    node_start(trio.buddy);
    node_start(trio.bystander);
    await_copy_on(trio.bystander, "buddy");
    commit_some(trio.bystander);
    cr_assert_eq(kill(trio.child, SIGSTOP), 0);
    node_stop(trio.bystander);
    cr_assert_eq(unmarked_count_when_alone("bystander"), 0);
    child_kill(trio.child);
}
