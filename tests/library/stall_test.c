/* Nodes whose consumers have stopped. */
#include "tests/library/traffic.h"

static void use_short_timeouts(void) {
    every_queue_has("stall-timeout", "50ms");
}

TestSuite(stall, .init = use_short_timeouts, .fini = cluster_stop);

static bool is_stalled(const struct node *node) {
    return share_of(node, node, "events").stalled_s > 0;
}

static uint64_t held_count(const struct node *node) {
    struct flowring_queue_status status = queue_status(node->queue);
    return status.queued_count + status.outbound_count;
}

/* A consumer that finds nothing has still shown that it works. */
static bool works_until(struct node *node, uint32_t count) {
    consume(node, node->queue);
    struct flowring_flowfile *kept;
    if (flowring_take(node->session, node->queue, 1, 0) == FLOWRING_OK &&
        flowring_next(node->session) != NULL) {
        MUST(flowring_keep(node->session, &kept));
        flowring_release(kept);
    }
    return arrival_count() >= count;
}

Test(stall, a_node_gives_up_what_is_unclaimed_and_is_passed_over_until_it_works_again) {
    enum { COUNT = 400, HELD_COUNT = 3 };
    every_node_has("min-nodes", "2");
    struct node *working = start_hosted("working", NULL);
    struct node *stuck = start_hosted("stuck", NULL);
    cluster_form();
    produce(working, (struct load){0, COUNT});
    await_delivery(working);
    cr_assert_gt(queue_status(stuck->queue).queued_count, HELD_COUNT);
    struct flowring_flowfile *held[HELD_COUNT];
    uint32_t held_numbers[HELD_COUNT];
    for (size_t i = 0; i < HELD_COUNT; i++) {
        held_numbers[i] = read_number(stuck->session, take_one(stuck->session, stuck->queue));
        MUST(flowring_keep(stuck->session, &held[i]));
    }

    EVENTUALLY(works_until(working, COUNT - HELD_COUNT));
    cr_assert(is_stalled(stuck));
    cr_assert_gt(node_counter(stuck, "flowfiles_handed_on"), 0);
    for (uint32_t number = 0; number < COUNT; number++)
        cr_assert_eq(arrival_of(number)->marks, 0);

    /* Until the sender has heard of it, a commit may still go both ways. */
    uint32_t count = COUNT;
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    for (uint64_t received_count = UINT64_MAX; received_count != node_counter(stuck, "flowfiles_queued");) {
        CHECK(pause_before(deadline_ms), "it is never passed over");
        received_count = node_counter(stuck, "flowfiles_queued");
        produce(working, (struct load){count, 10});
        count += 10;
        EVENTUALLY(works_until(working, count - HELD_COUNT));
    }

    node_queue(working, "events", SETTINGS({"stall-timeout", "never"}));
    node_queue(stuck, "events", SETTINGS({"stall-timeout", "never"}));
    flowring_ack_many(held, HELD_COUNT);
    for (size_t i = 0; i < HELD_COUNT; i++) /* The audit has not heard of those. */
        produce(working, (struct load){held_numbers[i], 1});
    while (arrival_count_at(stuck) == 0) {
        CHECK(pause_before(deadline_ms), "it is never fed again");
        produce(working, (struct load){count, 10});
        consume_until(count += 10);
    }
    assert_exactly_once(count);
}

Test(stall, nothing_moves_while_nobody_consumes_or_where_a_key_decides) {
    every_node_has("min-nodes", "2");
    struct node *a = start_hosted("a", NULL);
    struct node *b = start_hosted("b", NULL);
    const struct flowring_setting *by_key = SETTINGS({"strategy", "hash:key"}, {"stall-timeout", "50ms"});
    const struct flowring_setting *staying = SETTINGS({"strategy", "local"}, {"stall-timeout", "50ms"});
    struct flowring_queue *keyed[] = {node_queue(a, "keyed", by_key), node_queue(b, "keyed", by_key)};
    struct flowring_queue *own[] = {node_queue(a, "own", staying), node_queue(b, "own", staying)};
    cluster_form();
    ANSWERS(FLOWRING_AGAIN, flowring_take(a->session, keyed[0], 1, 0));
    ANSWERS(FLOWRING_AGAIN, flowring_take(a->session, own[0], 1, 0));
    produce(b, (struct load){0, 100, .queue = keyed[1]});
    produce(b, (struct load){100, 100, .queue = own[1]});
    EVENTUALLY(queue_status(keyed[1]).outbound_count == 0);
    consume(a, keyed[0]);
    produce(b, (struct load){200, 100});
    await_delivery(b);

    /* A move takes flowfiles too, but is no consumer. */
    struct flowring_queue_change change = {.size = sizeof change};
    MUST(flowring_queue_move(a->handle, NULL, "events", "own", NULL, 0, &change, PATIENCE_MS, NULL));
    cr_assert_gt(change.done_count, 0);
    EVENTUALLY(share_of(b, b, "events").stalled_s > 1 && share_of(b, b, "keyed").stalled_s > 1 &&
               share_of(b, b, "own").stalled_s > 1);
    cr_assert_eq(node_counter(b, "flowfiles_handed_on"), 0);
    cr_assert_eq(held_count(b), 100 - change.done_count);

    MUST(flowring_queue_purge(b->handle, NULL, "events", &change, PATIENCE_MS, NULL));
    EVENTUALLY(!is_stalled(b));
}

Test(stall, a_consumer_that_keeps_flowfiles_while_it_waits_for_more_is_not_stalled) {
    struct node *node = start_hosted("a", NULL);
    struct flowring_queue *unserved = node_queue(node, "unserved", SETTINGS({"stall-timeout", "50ms"}));
    struct flowring_flowfile *kept;
    cluster_form();
    commit_words(node, "kept");
    take_one(node->session, node->queue);
    MUST(flowring_keep(node->session, &kept));
    ANSWERS(FLOWRING_AGAIN, flowring_take(node->session, node->queue, 1, 0));

    produce(node, (struct load){0, 1, .queue = unserved});
    EVENTUALLY(share_of(node, node, "unserved").stalled_s > 0);
    cr_assert_not(is_stalled(node));
    flowring_ack(kept);
}
