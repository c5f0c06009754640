/* A source on the primary numbers its flowfiles by its position, so the audit shows any gap or repeat. */
#include "tests/library/child.h"
#include "tests/library/registry.h"
#include "tests/library/traffic.h"

static struct node *a;
static struct node *b;

static void define_two_nodes(void) {
    every_queue_has("strategy", "local");
    a = registry_member("a");
    b = registry_member("b");
    cluster_announce();
}

TestSuite(cluster_state, .init = define_two_nodes, .fini = cluster_stop);

static void start_as_primary(struct node *node) {
    node_start(node);
    registry_elect(node);
}

/* Commits numbers 0 to 9, and starts to commit 10 to 19, whose write meets the fault. */
static void commit_into(struct node *node, enum fault fault) {
    source_advance(node, 10);
    source_stage(node, 10, 10);
    registry_fail_next_write(fault);
    MUST(flowring_commit_async(node->session, NULL, PATIENCE_MS));
}

static enum flowring_status outcome(struct node *node) {
    return flowring_commit(node->session, PATIENCE_MS);
}

Test(cluster_state, only_the_primary_may_read_it) {
    struct flowring_slice value;
    node_start(a);
    start_as_primary(b);
    ANSWERS(FLOWRING_NOT_PRIMARY,
            flowring_state_get(a->session, FLOWRING_CLUSTER_STATE, "position", &value, PATIENCE_MS));
    cr_assert_str_eq(state_text(b->session, FLOWRING_CLUSTER_STATE, "position"), "(unset)");
}

Test(cluster_state, is_apart_from_local_state_and_can_be_removed) {
    start_as_primary(a);
    source_advance(a, 10);
    cr_assert_str_eq(state_text(a->session, FLOWRING_LOCAL_STATE, "position"), "(unset)");
    MUST(
        flowring_state_set(a->session, FLOWRING_CLUSTER_STATE, "position", (struct flowring_slice){NULL, 0}));
    commit(a->session);

    start_as_primary(b);
    cr_assert_str_eq(state_text(b->session, FLOWRING_CLUSTER_STATE, "position"), "(unset)");
}

Test(cluster_state, each_new_primary_goes_on_from_the_shared_position_not_its_own) {
    start_as_primary(a);
    source_advance(a, 10);
    start_as_primary(b);
    registry_inform(a, b);
    source_advance(b, 10);
    registry_elect(a);
    registry_inform(b, a);
    source_advance(a, 10);
    assert_exactly_once(30);
}

Test(cluster_state, a_position_read_before_losing_the_role_is_useless_after_regaining_it) {
    start_as_primary(a);
    source_stage(a, source_resume(a), 10);
    start_as_primary(b);
    source_advance(b, 10);

    registry_elect(a);
    ANSWERS(FLOWRING_NOT_PRIMARY, outcome(a));
    source_advance(a, 10);
    assert_exactly_once(20);
}

Test(cluster_state, flowfiles_stay_hidden_until_the_position_is_stored) {
    start_as_primary(a);
    commit_into(a, STALL_BEFORE_STORING);
    registry_await_stall();
    cr_assert_eq(consume(&(struct node){.session = node_session(a)}, a->queue), 10);
    ANSWERS(FLOWRING_AGAIN, flowring_commit(a->session, 20));

    registry_resume();
    MUST(outcome(a));
    assert_exactly_once(20);
}

Test(cluster_state, a_stalled_provider_holds_up_no_other_session) {
    start_as_primary(a);
    commit_into(a, STALL_BEFORE_STORING);
    registry_await_stall();
    a->session = node_session(a);
    struct flowring_queue *other = node_queue(a, "other", SETTINGS({"strategy", "local"}));
    put_text(a->session, other, "passing");
    commit(a->session);
    assert_queue_holds(a, other, "passing");
    registry_resume();
}

Test(cluster_state, commits_pipeline_and_complete_in_order) {
    start_as_primary(a);
    source_resume(a);
    for (uint32_t first = 0; first < 3000; first += 10) {
        source_stage(a, first, 10);
        MUST(flowring_commit_async(a->session, NULL, PATIENCE_MS));
    }
    cr_assert_eq(state_number(a->session, FLOWRING_CLUSTER_STATE, "position"), 3000);
    assert_exactly_once_in_key_order(3000);
}

Test(cluster_state, a_refused_commit_does_not_happen_and_the_session_says_so_until_rolled_back) {
    start_as_primary(a);
    commit_into(a, REFUSE);
    ANSWERS(FLOWRING_NOT_PRIMARY, outcome(a));
    ANSWERS(FLOWRING_NOT_PRIMARY, put_number(a->session, a->queue, 99, 0, 0));
    ANSWERS(FLOWRING_NOT_PRIMARY, flowring_take(a->session, a->queue, 1, 0));
    cr_assert_eq(node_counter(a, "commits_fenced"), 1);

    cr_assert_eq(source_resume(a), 10);
    source_advance(a, 5);
    node_restart(a);
    assert_exactly_once(15);
}

Test(cluster_state, an_empty_commit_after_a_refused_one_succeeds) {
    uint64_t ticket;
    start_as_primary(a);
    commit_into(a, REFUSE);
    ANSWERS(FLOWRING_NOT_PRIMARY, outcome(a));
    flowring_rollback(a->session);
    MUST(flowring_commit_async(a->session, &ticket, PATIENCE_MS));
    MUST(flowring_await(a->session, ticket, PATIENCE_MS));
}

Test(cluster_state, a_refused_commit_gives_back_its_takes_and_sets_no_local_state) {
    start_as_primary(a);
    commit_words(a, "input");
    source_stage(a, source_resume(a), 10);
    take_one(a->session, a->queue);
    state_set_number(a->session, FLOWRING_LOCAL_STATE, "local", 1);
    registry_fail_next_write(REFUSE);
    ANSWERS(FLOWRING_NOT_PRIMARY, outcome(a));

    node_restart(a);
    cr_assert_str_eq(state_text(a->session, FLOWRING_LOCAL_STATE, "local"), "(unset)");
    assert_queue_holds(a, a->queue, "input?");
}

Test(cluster_state, a_frozen_primary_cannot_publish_what_its_successor_read_again) {
    start_as_primary(a);
    commit_into(a, STALL_BEFORE_STORING);
    registry_await_stall();
    source_stage(a, 20, 10);
    MUST(flowring_commit_async(a->session, NULL, PATIENCE_MS));
    MUST(put_number(a->session, a->queue, 99, 0, PATIENCE_MS));
    MUST(flowring_commit_async(a->session, NULL, PATIENCE_MS));

    start_as_primary(b);
    source_advance(b, 30);
    registry_resume();
    ANSWERS(FLOWRING_NOT_PRIMARY, outcome(a));
    node_restart(a);
    assert_exactly_once(40);
    cr_assert_eq(arrival_count_at(a), 10);
}

Test(cluster_state, a_primary_frozen_after_its_write_publishes_what_that_write_covered) {
    start_as_primary(a);
    commit_into(a, STALL_AFTER_STORING);
    registry_await_stall();
    start_as_primary(b);
    registry_inform(a, b);
    source_advance(b, 10);

    registry_resume();
    MUST(outcome(a));
    assert_exactly_once(30);
    cr_assert_eq(arrival_count_at(a), 20);
}

Test(cluster_state, a_second_reader_of_a_key_becomes_its_only_writer) {
    start_as_primary(a);
    struct node rival = *a;
    rival.session = node_session(a);
    source_stage(a, source_resume(a), 10);
    source_advance(&rival, 10);
    ANSWERS(FLOWRING_NOT_PRIMARY, outcome(a));
    source_advance(a, 10);
    assert_exactly_once(20);
}

Test(cluster_state, sources_with_different_keys_do_not_disturb_each_other) {
    start_as_primary(a);
    struct flowring_session *other = node_session(a);
    cr_assert_eq(state_number(other, FLOWRING_CLUSTER_STATE, "other"), 0);
    commit_into(a, REFUSE);
    ANSWERS(FLOWRING_NOT_PRIMARY, outcome(a));

    state_set_number(other, FLOWRING_CLUSTER_STATE, "other", 77);
    commit(other);
    start_as_primary(b);
    cr_assert_eq(source_resume(b), 10);
    cr_assert_eq(state_number(node_session(b), FLOWRING_CLUSTER_STATE, "other"), 77);
}

Test(cluster_state, after_a_lost_reply_the_receipt_shows_that_the_commit_happened) {
    start_as_primary(a);
    commit_into(a, LOSE_REPLY);
    MUST(outcome(a));
    source_advance(a, 10);
    assert_exactly_once(30);
}

Test(cluster_state, after_a_lost_request_the_answer_the_position_and_the_flowfiles_agree) {
    start_as_primary(a);
    commit_into(a, LOSE_REQUEST);
    enum flowring_status status = outcome(a);
    cr_assert(status == FLOWRING_OK || status == FLOWRING_NOT_PRIMARY);
    uint32_t position = source_resume(a);
    cr_assert_eq(position, status == FLOWRING_OK ? 20 : 10);
    assert_exactly_once(position);
}

/* The write of numbers 10 to 19 has landed, and the node cannot find that out. */
static void lose_reply_and_contact(struct node *node) {
    source_advance(node, 10);
    source_stage(node, 10, 10);
    registry_set_unreadable(true);
    registry_fail_next_write(LOSE_REPLY);
    MUST(flowring_commit_async(node->session, NULL, PATIENCE_MS));
    EVENTUALLY(registry_failed_reads() > 1);
}

Test(cluster_state, nothing_is_decided_or_read_while_the_receipt_is_out_of_reach) {
    struct flowring_slice value;
    start_as_primary(a);
    lose_reply_and_contact(a);
    ANSWERS(FLOWRING_AGAIN, flowring_commit(a->session, 20));
    ANSWERS(FLOWRING_AGAIN,
            flowring_state_get(node_session(a), FLOWRING_CLUSTER_STATE, "position", &value, 20));
    cr_assert_eq(queue_status(a->queue).queued_count, 10);
    assert_mentions(await_event(a, FLOWRING_EVENT_BULLETIN), "the registry does not answer");

    registry_set_unreadable(false);
    MUST(outcome(a));
    assert_exactly_once(20);
}

Test(cluster_state, a_close_leaves_an_undecided_commit_to_the_next_start) {
    start_as_primary(a);
    lose_reply_and_contact(a);
    node_restart(a);
    node_restart(a);
    cr_assert_eq(queue_status(a->queue).queued_count, 10);

    registry_set_unreadable(false);
    consume_until(20);
    assert_exactly_once(20);
}

static enum fault fatal_fault;

static void lead_until_killed(struct node *node) {
    registry_elect(node);
    source_advance(node, 10);
    source_stage(node, source_resume(node), 10);
    registry_fail_next_write(fatal_fault);
    fail_at(__FILE__, __LINE__, "survived with \"%s\"", flowring_status_name(outcome(node)));
}

/* The node commits ten numbers, and dies within the commit of ten more. */
static void kill_between_the_steps(struct node *node, enum fault fault) {
    fatal_fault = fault;
    live_and_be_killed(node, lead_until_killed);
}

Test(cluster_state, a_commit_killed_before_its_write_is_dropped_for_good) {
    kill_between_the_steps(a, DIE_BEFORE_STORING);
    start_as_primary(a);
    cr_assert_eq(source_resume(a), 10);
    source_advance(a, 20);
    node_restart(a);
    registry_elect(a);
    source_advance(a, 10);
    assert_exactly_once(40);
}

Test(cluster_state, a_commit_killed_after_its_write_is_released_before_the_source_goes_on) {
    kill_between_the_steps(a, DIE_AFTER_STORING);
    start_as_primary(a);
    cr_assert_eq(source_resume(a), 20);
    cr_assert_eq(queue_status(a->queue).queued_count, 20);
    source_advance(a, 10);
    assert_exactly_once(30);
}

Test(cluster_state, a_receipt_outlasts_other_primaries_and_is_read_without_the_role) {
    kill_between_the_steps(a, DIE_AFTER_STORING);
    start_as_primary(b);
    for (int i = 0; i < 5; i++)
        source_advance(b, 10);

    node_start(a);
    consume_until(70);
    assert_exactly_once(70);
}

Test(cluster_state, the_receipts_of_another_store_cover_nothing_here) {
    kill_between_the_steps(a, DIE_BEFORE_STORING);
    start_as_primary(b);
    for (int i = 0; i < 5; i++)
        source_advance(b, 10);

    start_as_primary(a);
    cr_assert_eq(source_resume(a), 60);
    assert_exactly_once(60);
}

Test(cluster_state, kills_in_any_succession_lose_and_repeat_nothing) {
    struct generator generator = {.state = 5};
    uint32_t count = 0;
    for (int i = 0; i < 12; i++) {
        bool stored = generator_below(&generator, 2);
        kill_between_the_steps(generator_below(&generator, 2) ? a : b,
                               stored ? DIE_AFTER_STORING : DIE_BEFORE_STORING);
        count += stored ? 20 : 10;
    }
    start_as_primary(a);
    cr_assert_eq(source_resume(a), count);
    start_as_primary(b);
    cr_assert_eq(source_resume(b), count);
    assert_exactly_once(count);
}

Test(cluster_state, state_that_has_vanished_is_reported_and_is_no_reason_to_drop) {
    kill_between_the_steps(a, DIE_AFTER_STORING);
    registry_forget();
    node_start(a);
    assert_mentions(await_event(a, FLOWRING_EVENT_BULLETIN), "position");
    consume_until(20);
    for (uint32_t number = 0; number < 20; number++)
        cr_assert_eq(arrival_of(number)->times, 1);
}

Test(cluster_state, state_that_vanishes_between_two_starts_is_restored_from_the_journal) {
    start_as_primary(a);
    source_advance(a, 10);
    node_stop(a);
    registry_forget();
    start_as_primary(a);
    cr_assert_eq(source_resume(a), 10);
    assert_mentions(await_event(a, FLOWRING_EVENT_BULLETIN), "position");
}

Test(cluster_state, state_that_vanished_is_no_reason_to_drop_even_if_a_successor_has_written_anew) {
    kill_between_the_steps(a, DIE_AFTER_STORING);
    registry_forget();
    start_as_primary(b);
    for (int i = 0; i < 5; i++)
        source_advance(b, 1);

    start_as_primary(a);
    source_resume(a);
    cr_assert_eq(queue_status(a->queue).queued_count, 20);
    assert_mentions(await_event(a, FLOWRING_EVENT_BULLETIN), "position");
}
