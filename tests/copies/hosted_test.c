/* Hosted nodes, whose host keeps the plans. */
#include "tests/copies/plans.h"
#include "tests/library/registry.h"
#include "tests/library/traffic.h"

static struct node *owner, *buddy, *bystander;

static void define_three(void) {
    every_node_has("copies", "2");
    every_node_has("segment-bytes", "512K");
    every_queue_has("strategy", "local");
    owner = registry_member("owner");
    buddy = registry_member("buddy");
    bystander = registry_member("bystander");
}

TestSuite(hosted, .init = define_three, .fini = cluster_stop);

static void start_all(void) {
    node_start(owner);
    node_start(buddy);
    node_start(bystander);
    cluster_form();
}

static void lose(struct node *node) {
    node_stop(node);
    tree_remove(node->data_dir);
}

static struct load backlog(uint32_t first, uint32_t count) {
    return (struct load){.first = first, .count = count, .content_bytes = KIB};
}

Test(hosted, a_buddy_is_filled_with_the_backlog_and_gives_it_back_to_an_empty_owner) {
    start_all();
    produce(owner, backlog(0, 2000));
    cr_assert_eq(node_status(owner).copy_state, FLOWRING_COPY_MISSING);
    plan_fill(owner, buddy);
    assert_mentions(await_event(owner, FLOWRING_EVENT_COPIES), "new report");
    cr_assert_eq(node_status(owner).copy_state, FLOWRING_COPY_WHOLE);
    cr_assert_eq(node_status(buddy).mirror_count, 1);
    cr_assert_str_eq(view_of(bystander, owner).buddy, "buddy");
    produce(owner, backlog(2000, 100));

    lose(owner);
    node_start(owner);
    consume_until(2100);
    assert_exactly_once(2100);
}

Test(hosted, a_copy_moves_and_the_old_mirror_is_removed) {
    start_all();
    plan_fill(owner, buddy);
    produce(owner, backlog(0, 1000));
    plan_fill(owner, bystander);
    EVENTUALLY(!path_exists(mirror_path(owner, buddy)));

    lose(owner);
    plan_begin_takeover(owner);
    plan_await_takeover(owner);
    assert_exactly_once(1000);
}

Test(hosted, commits_wait_for_a_lost_buddy_until_the_host_has_dropped_it) {
    node_set(owner, "link-timeout", "1s");
    start_all();
    plan_fill(owner, buddy);
    lose(buddy);
    MUST(put_number(owner->session, owner->queue, 0, 0, PATIENCE_MS));
    EVENTUALLY(report_of(owner).lost_whole == owner->plan.whole.generation);
    ANSWERS(FLOWRING_AGAIN, flowring_commit(owner->session, 100));

    PLANS_UNTIL(owner->plan.whole.generation == 0);
    commit(owner->session);
    cr_assert_eq(node_status(owner).copy_state, FLOWRING_COPY_MISSING);
    cr_assert_eq(node_counter(owner, "buddies_lost"), 1);
    assert_exactly_once(1);
}

Test(hosted, a_buddy_that_was_being_filled_at_a_start_is_given_up) {
    owner->plan.filling = (struct flowring_buddy){1000, "buddy"};
    cluster_announce();
    node_start(buddy);
    node_start(owner);
    EVENTUALLY(report_of(owner).lost_filling == 1000);
    plan_fill(owner, buddy);
    cr_assert_neq(owner->plan.whole.generation, 1000);
}

Test(hosted, a_lost_node_is_taken_over_and_returns_with_only_its_local_state) {
    start_all();
    plan_fill(owner, buddy);
    state_set_number(owner->session, FLOWRING_LOCAL_STATE, "length", 4096);
    produce(owner, backlog(0, 1000));
    node_stop(owner);
    plan_begin_takeover(owner);
    node_start(owner);
    plan_await_takeover(owner);

    PLANS_UNTIL(owner->plan.takeover == FLOWRING_TAKEOVER_NONE);
    cr_assert_eq(state_number(owner->session, FLOWRING_LOCAL_STATE, "length"), 4096);
    cr_assert_eq(queue_status(owner->queue).queued_count, 0);
    EVENTUALLY(!path_exists(mirror_path(owner, buddy)));
    cluster_form();
    plan_fill(owner, bystander);
    produce(owner, backlog(1000, 100));
    assert_exactly_once(1100);
    cr_assert_eq(arrival_count_at(owner), 100);
}

Test(hosted, a_running_node_stops_when_it_hears_of_its_takeover) {
    struct flowring_node_status status = {.size = sizeof status};
    start_all();
    plan_fill(owner, buddy);
    produce(owner, backlog(0, 100));
    plan_begin_takeover(owner);
    ANSWERS(FLOWRING_TAKEN_OVER, flowring_node_status_get(owner->handle, &status, NULL));
    ANSWERS(FLOWRING_TAKEN_OVER, flowring_take(owner->session, owner->queue, 1, 0));
    node_stop(owner);
    plan_await_takeover(owner);
    assert_exactly_once(100);
}

Test(hosted, what_was_in_doubt_is_settled_by_the_takeover_without_a_mark) {
    every_queue_has("strategy", "round-robin");
    start_all();
    plan_fill(owner, buddy);
    /* A stream carries nothing until an ack has given it credit. */
    produce(owner, (struct load){.count = 100, .per_commit = 10});
    produce(bystander, (struct load){.first = 100, .count = 100, .per_commit = 10});
    assert_exactly_once(200);

    /* Each of the two stores flowfiles of the other's, which never hears so. */
    proxy_hold_after(owner->proxy, RETURNING, 0);
    proxy_hold_after(bystander->proxy, RETURNING, 0);
    produce(owner, (struct load){.first = 200, .count = 200, .per_commit = 10});
    EVENTUALLY(queue_status(bystander->queue).queued_count > 0);
    uint64_t own_share = queue_status(owner->queue).queued_count;
    produce(bystander, (struct load){.first = 400, .count = 200, .per_commit = 10});
    EVENTUALLY(queue_status(owner->queue).queued_count > own_share);

    lose(owner);
    proxy_cut(bystander->proxy);
    plan_begin_takeover(owner);
    plan_await_takeover(owner);
    assert_exactly_once(600);
}

Test(hosted, a_takeover_waits_for_a_queue_that_the_buddy_has_not_opened) {
    start_all();
    plan_fill(owner, buddy);
    struct flowring_queue *rare = node_queue(owner, "rare", SETTINGS({"strategy", "local"}));
    produce(owner, (struct load){.count = 100, .queue = rare});
    lose(owner);
    plan_begin_takeover(owner);
    EVENTUALLY(strstr(takeover_by(buddy, owner).note, "\"rare\" to be opened") != NULL);
    cr_assert_eq(takeover_by(buddy, owner).held_count, 100);

    rare = node_queue(buddy, "rare", SETTINGS({"strategy", "local"}));
    plan_await_takeover(owner);
    consume(buddy, rare);
    assert_exactly_once(100);
}

Test(hosted, a_source_goes_on_from_the_right_place_after_its_primary_is_lost) {
    start_all();
    plan_fill(owner, buddy);
    registry_elect(owner);
    source_advance(owner, 100);
    source_stage(owner, source_resume(owner), 100);
    registry_fail_next_write(STALL_AFTER_STORING);
    MUST(flowring_commit_async(owner->session, NULL, PATIENCE_MS));
    registry_await_stall();

    /* The owner never learns that its position was stored, so the stand-in must find that out. */
    plan_begin_takeover(owner);
    registry_resume();
    lose(owner);
    EVENTUALLY(strstr(takeover_by(buddy, owner).note, "waiting for another primary") != NULL);
    registry_elect(bystander);
    registry_inform(buddy, bystander);
    plan_await_takeover(owner);
    source_advance(bystander, 100);
    assert_exactly_once(300);
}

Test(hosted, a_takeover_without_its_mirror_is_said_to_be_impossible) {
    start_all();
    plan_fill(owner, buddy);
    lose(owner);
    lose(buddy);
    node_start(buddy);
    plan_begin_takeover(owner);
    EVENTUALLY(takeover_by(buddy, owner).is_impossible);
    cr_assert_not(takeover_by(buddy, owner).is_done);
    assert_mentions(takeover_by(buddy, owner).note, "holds no journal");
}

Test(hosted, a_node_that_stopped_out_of_touch_with_its_buddy_marks_its_flowfiles_when_opened_alone) {
    node_set(owner, "link-timeout", "1s");
    start_all();
    plan_fill(owner, buddy);
    produce(owner, backlog(0, 1));
    node_stop(buddy);
    EVENTUALLY(report_of(owner).lost_whole != 0);
    node_stop(owner);

    struct node *alone = node_define("owner", ALONE, SETTINGS({"copies", "1"}));
    node_start(alone);
    cr_assert(take_one(alone->session, alone->queue)->marks & FLOWRING_POSSIBLE_DUPLICATE);
}

Test(hosted, a_plan_that_cannot_be_is_refused) {
    struct flowring_copy_plan plans[] = {
        {.whole = {1, "owner"}},
        {.filling = {1, "owner"}},
        {.whole = {1, ""}},
        {.whole = {1, "buddy"}, .filling = {2, "buddy"}},
        {.whole = {1, "buddy"}, .takeover = FLOWRING_TAKEOVER_DONE + 1},
        {.whole.generation = 1},
    };
    memset(plans[COUNT_OF(plans) - 1].whole.id, 'x', sizeof plans->whole.id);
    node_start(buddy);
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        struct flowring_error error;
        struct flowring_member member = {sizeof member, "owner", "127.0.0.1", 1, .copy_plan = &plans[i]};
        cr_assert_eq(flowring_set_members(buddy->handle, &member, 1, &error), FLOWRING_INVALID, "plan %zu",
                     i);
        assert_mentions(error.message, "owner has a copy plan that cannot be");
    }
    cr_assert_eq(node_status(buddy).mirror_count, 0);
}
