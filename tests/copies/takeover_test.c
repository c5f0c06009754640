/* A node is killed and its disk is gone, and its buddy takes over what it held. */
#include "tests/copies/pairs.h"

#include <stdatomic.h>

TestSuite(takeover, .init = use_copies, .fini = cluster_stop);

enum { KEYED_COUNT = 3000, LARGE_COUNT = 2, RARE_COUNT = 100 };
enum { BACKLOG_COUNT = KEYED_COUNT + LARGE_COUNT + RARE_COUNT };

/* The keyed flowfiles come last, so that some are still on their way at the end. */
static void commit_backlog(struct node *node) {
    produce(node, (struct load){KEYED_COUNT, LARGE_COUNT, 3 * MIB, 1, local_queue(node, "large")});
    produce(node, (struct load){KEYED_COUNT + LARGE_COUNT, RARE_COUNT, .queue = local_queue(node, "rare")});
    produce(node, (struct load){.count = KEYED_COUNT, .content_bytes = 500});
}

static void assert_keys_kept_together(void) {
    for (uint32_t number = KEYS; number < KEYED_COUNT; number++) {
        const struct arrival *earlier = arrival_of(number - KEYS);
        cr_assert_eq(arrival_of(number)->node, earlier->node, "key %u is on two nodes", number % KEYS);
        cr_assert_gt(arrival_of(number)->order, earlier->order, "%u overtook %u", number, number - KEYS);
    }
}

/* The buddy never opens the queue "rare". */
static void lose_a_backlog(bool gives_order) {
    every_queue_has("strategy", "hash:key");
    struct trio trio = trio_define(commit_backlog);
    trio_start_survivors(&trio);
    struct flowring_queue *large_at_buddy = local_queue(trio.buddy, "large");
    struct flowring_queue *large_at_bystander = local_queue(trio.bystander, "large");
    struct flowring_queue *rare = local_queue(trio.bystander, "rare");
    trio_resume_doomed(&trio);
    trio_await_loss(&trio);
    if (gives_order)
        order_takeover(trio.bystander, trio.doomed);
    await_state(trio.doomed, FLOWRING_OFFLOADED);

    cr_assert_eq(view_of(trio.bystander, trio.doomed).copy_state, FLOWRING_COPY_TAKEN_OVER);
    cr_assert_eq(node_counter(trio.buddy, "takeovers_finished"), 1);
    cr_assert_eq(consume(trio.buddy, large_at_buddy) + consume(trio.bystander, large_at_bystander),
                 LARGE_COUNT);
    cr_assert_eq(consume(trio.bystander, rare), RARE_COUNT);
    assert_exactly_once(BACKLOG_COUNT);
    assert_keys_kept_together();
}

Test(takeover, moves_a_backlog_exactly_once) {
    lose_a_backlog(true);
}

Test(takeover, moves_a_backlog_that_was_not_synced) {
    every_node_has("durability", "buffered");
    lose_a_backlog(true);
}

Test(takeover, moves_a_backlog_over_tls) {
    every_node_has("tls", "on");
    lose_a_backlog(true);
}

Test(takeover, moves_a_backlog_on_epoll) {
    every_node_has("io", "epoll");
    lose_a_backlog(true);
}

Test(takeover, moves_a_backlog_with_several_threads_and_links) {
    every_node_has("io-threads", "3");
    every_node_has("links-per-peer", "2");
    lose_a_backlog(true);
}

Test(takeover, comes_unasked_in_time) {
    every_node_has("takeover-after", "2s");
    lose_a_backlog(false);
}

/* ---- Amid traffic ---- */

static atomic_uint *committed_count;

static void commit_for_ever(struct node *node) {
    for (;; *committed_count += 50)
        produce(node, (struct load){.first = *committed_count, .count = 50, .content_bytes = 200});
}

Test(takeover, loses_no_commit_that_had_returned_and_keeps_the_last_one_whole) {
    committed_count = shared_memory(sizeof *committed_count);
    struct trio trio = trio_define(commit_for_ever);
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    consume_until(2000);
    child_kill(trio.child);
    tree_remove(trio.doomed->data_dir);
    order_takeover(trio.buddy, trio.doomed);
    EVENTUALLY((consume_everything(), view_of(trio.buddy, trio.doomed).state == FLOWRING_OFFLOADED));

    consume_everything();
    assert_exactly_once(*committed_count + (arrival_count() > *committed_count ? 50 : 0));
}

/* ---- The host's recovery ---- */

static struct {
    atomic_uint call_count;
    atomic_bool is_refused;
    _Atomic(const char *) id, length;
} recovery;

static void commit_with_state(struct node *node) {
    state_set_number(node->session, FLOWRING_LOCAL_STATE, "length", 4096);
    produce(node, (struct load){.count = 200});
}

static enum flowring_status recover(void *context, struct flowring_node *stand_in, const char *id) {
    struct flowring_session *session;
    struct flowring_slice length;
    CHECK(strcmp(((struct node *)context)->id, "buddy") == 0, "the recovery has another node's context");
    MUST(flowring_session_create(stand_in, &session, NULL));
    enum flowring_status status =
        flowring_state_get(session, FLOWRING_LOCAL_STATE, "length", &length, FLOWRING_FOREVER);
    if (status == FLOWRING_OK) {
        recovery.id = scratch_text("%s", id);
        recovery.length = scratch_text("%.*s", (int)length.size, (const char *)length.data);
    }
    flowring_session_destroy(session);
    recovery.call_count++;
    return recovery.is_refused ? FLOWRING_AGAIN : status;
}

static struct trio lose_a_node_with_state(flowring_recovery recover_with) {
    every_queue_has("strategy", "local");
    struct trio trio = trio_define(commit_with_state);
    trio.buddy->recover = recover_with;
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    trio_await_loss(&trio);
    order_takeover(trio.buddy, trio.doomed);
    return trio;
}

Test(takeover, has_the_host_recover_once_from_the_lost_nodes_local_state) {
    struct trio trio = lose_a_node_with_state(recover);
    await_state(trio.doomed, FLOWRING_OFFLOADED);
    cr_assert_eq(recovery.call_count, 1);
    cr_assert_str_eq(recovery.id, "doomed");
    cr_assert_str_eq(recovery.length, "4096");
    assert_exactly_once(200);
}

Test(takeover, repeats_a_recovery_that_asks_for_it_and_moves_nothing_meanwhile) {
    recovery.is_refused = true;
    struct trio trio = lose_a_node_with_state(recover);
    EVENTUALLY(recovery.call_count >= 10 &&
               strstr(view_of(trio.bystander, trio.doomed).note, "waiting for its sinks") != NULL);
    cr_assert_eq(view_of(trio.bystander, trio.doomed).copy_state, FLOWRING_COPY_TAKING_OVER);
    cr_assert_eq(queue_status(trio.buddy->queue).queued_count, 0);
    cr_assert_eq(queue_status(trio.bystander->queue).queued_count, 0);

    recovery.is_refused = false;
    await_state(trio.doomed, FLOWRING_OFFLOADED);
    assert_exactly_once(200);
}

static enum flowring_status wait_for_shutdown(void *context, struct flowring_node *stand_in, const char *id) {
    (void)context, (void)id;
    struct flowring_event event = {.size = sizeof event};
    enum flowring_status status;
    recovery.call_count++;
    while ((status = flowring_event_next(stand_in, &event, FLOWRING_FOREVER)) == FLOWRING_OK)
        continue;
    ANSWERS(FLOWRING_CLOSED, status);
    return FLOWRING_OK;
}

Test(takeover, goes_on_after_the_buddy_was_closed_amid_the_recovery) {
    struct trio trio = lose_a_node_with_state(wait_for_shutdown);
    EVENTUALLY(recovery.call_count == 1);
    trio.buddy->recover = recover;
    node_restart(trio.buddy);
    await_state(trio.doomed, FLOWRING_OFFLOADED);
    cr_assert_eq(recovery.call_count, 2);
    cr_assert_str_eq(recovery.length, "4096");
    assert_exactly_once(200);
}
