#include "tests/library/managing.h"

#include <stdlib.h>

TestSuite(round_robin, .fini = cluster_stop);
TestSuite(least_loaded, .fini = cluster_stop);
TestSuite(hash, .fini = cluster_stop);
TestSuite(single_node, .fini = cluster_stop);
TestSuite(strategies, .fini = cluster_stop);

static struct node *sender;
static struct node *receivers[3];

/* A send-only sender, whose puts wait until three receivers are ready. */
static void start_cluster(const char *strategy) {
    every_queue_has("strategy", strategy);
    sender = start_sender("sender", SETTINGS({"min-nodes", "4"}));
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        receivers[i] = start_hosted(scratch_text("receiver-%zu", i), NULL);
    cluster_form();
}

static void stop_and_await_its_loss(struct node *node) {
    node_stop(node);
    EVENTUALLY(!node_reaches(sender, node));
}

static void assert_equal_shares(uint32_t count) {
    assert_exactly_once(count);
    for (size_t i = 0; i < COUNT_OF(receivers); i++) {
        uint32_t share = arrival_count_at(receivers[i]);
        cr_assert(share == count / 3 || share == (count + 2) / 3, "%s got %u of %u", receivers[i]->id, share,
                  count);
    }
}

Test(round_robin, ten_flowfiles_are_shared_equally) {
    start_cluster("round-robin");
    produce(sender, (struct load){.count = 10});
    assert_equal_shares(10);
}

Test(round_robin, many_flowfiles_are_shared_to_within_one_percent) {
    enum { SHARE = 170000 };
    start_cluster("round-robin");
    produce(sender, (struct load){.count = 3 * SHARE, .per_commit = 200});
    assert_exactly_once(3 * SHARE);
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        cr_assert_leq(abs((int)arrival_count_at(receivers[i]) - SHARE), SHARE / 100);
}

Test(round_robin, shares_are_equal_with_a_commit_per_flowfile) {
    start_cluster("round-robin");
    produce(sender, (struct load){.count = 1000, .per_commit = 1});
    assert_equal_shares(1000);
}

Test(round_robin, shares_are_equal_with_a_session_per_flowfile) {
    start_cluster("round-robin");
    for (uint32_t number = 0; number < 12; number++) {
        sender->session = node_session(sender);
        produce(sender, (struct load){.first = number, .count = 1});
    }
    assert_equal_shares(12);
}

Test(round_robin, large_flowfiles_are_shared_equally) {
    start_cluster("round-robin");
    produce(sender, (struct load){.count = 6, .content_bytes = 2 * MIB});
    assert_equal_shares(6);
}

Test(round_robin, a_flowfile_larger_than_the_limit_is_not_turned_back_by_its_own_size) {
    every_queue_has("max-bytes", "1M");
    struct node *near = start_local("near", SETTINGS({"min-nodes", "2"}));
    struct node *far = start_local("far", SETTINGS({"min-nodes", "2"}));
    for (uint32_t number = 0; number < 2; number++) {
        produce(near, (struct load){.first = number, .count = 1, .content_bytes = 2 * MIB});
        consume_until(number + 1);
    }
    cr_assert_eq(arrival_count_at(far), 1);
}

Test(round_robin, the_turn_passes_to_the_next_node_when_the_last_has_filled) {
    every_queue_has("max-count", "1");
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        receivers[i] = start_local(scratch_text("node-%zu", i), SETTINGS({"min-nodes", "3"}));
    for (uint32_t number = 0; number < 2; number++)
        produce(receivers[0], (struct load){.first = number, .count = 1});
    assert_exactly_once(2);
    cr_assert_eq(arrival_of(0)->node, receivers[0]);
    cr_assert_eq(arrival_of(1)->node, receivers[1]);
}

Test(round_robin, a_producer_that_also_consumes_keeps_an_equal_share) {
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        receivers[i] = start_local(scratch_text("node-%zu", i), SETTINGS({"min-nodes", "3"}));
    produce(receivers[0], (struct load){.count = 1000});
    assert_equal_shares(1000);
}

Test(round_robin, a_slow_consumer_holds_nobody_back_and_its_backlog_is_bounded) {
    every_queue_has("max-count", "100");
    start_cluster("round-robin");
    struct node *slow = receivers[0];
    uint32_t count = 0;
    for (int turn = 0; turn < 100; turn++, count += 60) {
        produce(sender, (struct load){.first = count, .count = 60});
        consume_some(slow, slow->queue, 2);
        EVENTUALLY(consume(receivers[1], receivers[1]->queue) + consume(receivers[2], receivers[2]->queue) ==
                       0 &&
                   queue_status(sender->queue).outbound_count == 0);
        cr_assert_leq(queue_status(slow->queue).queued_count, 100 + (2 * 60));
    }
    assert_exactly_once(count);
    uint32_t fair_share = (count - arrival_count_at(slow)) / 2;
    cr_assert_geq(arrival_count_at(receivers[1]), fair_share * 8 / 10);
    cr_assert_geq(arrival_count_at(receivers[2]), fair_share * 8 / 10);
}

Test(round_robin, the_share_of_a_member_that_is_down_goes_to_the_others) {
    start_cluster("round-robin");
    produce(sender, (struct load){.count = 3});
    consume_everything();
    stop_and_await_its_loss(receivers[0]);

    produce(sender, (struct load){.first = 3, .count = 100});
    assert_exactly_once(103);
    cr_assert_eq(arrival_count_at(receivers[1]), 51);
    cr_assert_eq(arrival_count_at(receivers[2]), 51);
}

Test(round_robin, nothing_waits_for_a_member_that_never_came_up) {
    node_define("absent", HOSTED, NULL);
    start_cluster("round-robin");
    produce(sender, (struct load){.count = 300});
    assert_equal_shares(300);
}

Test(round_robin, an_unsent_backlog_leaves_a_lost_member_without_new_traffic) {
    sender = start_sender("sender", NULL);
    struct node *doomed = start_hosted("doomed", NULL);
    node_queue(doomed, "events", SETTINGS({"max-count", "10"}));
    cluster_form();
    produce(sender, (struct load){.count = 10});
    await_delivery(sender);
    produce(sender, (struct load){.first = 10, .count = 500});
    node_stop(doomed);

    struct node *survivor = start_hosted("survivor", NULL);
    cluster_form();
    await_delivery(sender);
    cr_assert_eq(queue_status(survivor->queue).queued_count, 500);
    node_start(doomed);
    assert_exactly_once(510);
}

Test(least_loaded, a_node_that_does_not_consume_gets_the_least) {
    start_cluster("least-loaded");
    for (uint32_t first = 0; first < 6000; first += 100) {
        produce(sender, (struct load){.first = first, .count = 100, .content_bytes = KIB});
        await_delivery(sender);
        consume(receivers[1], receivers[1]->queue);
        consume(receivers[2], receivers[2]->queue);
    }
    assert_exactly_once(6000);
    cr_assert_lt(arrival_count_at(receivers[0]), 1000);
}

Test(least_loaded, equal_nodes_all_get_work) {
    start_cluster("least-loaded");
    produce(sender, (struct load){.count = 12000, .content_bytes = KIB});
    await_delivery(sender);
    assert_exactly_once(12000);
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        cr_assert_geq(arrival_count_at(receivers[i]), 2000);
}

Test(least_loaded, passes_over_a_member_that_is_down) {
    start_cluster("least-loaded");
    produce(sender, (struct load){.count = 1});
    consume_everything();
    stop_and_await_its_loss(receivers[0]);
    produce(sender, (struct load){.first = 1, .count = 3000, .content_bytes = KIB});
    assert_exactly_once(3001);
}

Test(hash, each_key_is_on_one_node_and_in_order) {
    start_cluster("hash:key");
    produce(sender, (struct load){.count = 30000});
    assert_exactly_once_in_key_order(30000);
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        cr_assert_geq(arrival_count_at(receivers[i]), 30000 / 5);
}

static size_t complaints_of_missing_keys(const struct node *node) {
    struct flowring_bulletin bulletin = {.size = sizeof bulletin};
    size_t count = 0;
    for (size_t i = 0; flowring_bulletin_at(node->handle, i, &bulletin); i++)
        count += strstr(bulletin.message, "lack the attribute") != NULL;
    return count;
}

/* Of every ten flowfiles, so many have the attribute "host". They fill several batches in each commit. */
static void put_partly_keyed(struct node *node, const char *name, const char *strategy, size_t keyed_of_ten) {
    static const char content[16 * KIB];
    const struct flowring_attribute host = {flowring_text("host"), flowring_text("web-1")};
    struct flowring_queue *queue = node_queue(node, name, SETTINGS({"strategy", strategy}));
    for (size_t i = 1; i <= 2000; i++) {
        MUST(flowring_put(node->session, queue, &host, i % 10 < keyed_of_ten,
                          (struct flowring_slice){content, sizeof content}, PATIENCE_MS));
        if (i % 100 == 0)
            commit(node->session);
    }
}

Test(hash, a_key_that_is_nearly_always_missing_is_reported_once) {
    struct node *node = start_local("a", NULL);
    start_local("b", NULL); /* A node that is alone looks at no key. */
    cluster_form();
    put_partly_keyed(node, "sometimes", "hash:host", 1);
    put_partly_keyed(node, "by-id", "hash:uuid", 0);
    put_partly_keyed(node, "single", "single-node", 0);
    put_partly_keyed(node, "misspelt", "hash:Host", 10);
    await_bulletin(node, "queue \"misspelt\": 1000 of the last 1000 flowfiles lack the attribute \"Host\"");
    cr_assert_eq(complaints_of_missing_keys(node), 1);
}

Test(hash, order_holds_over_several_links_that_keep_breaking) {
    every_node_has("links-per-peer", "4");
    start_cluster("hash:key");
    EVENTUALLY(proxy_connection_count(receivers[0]->proxy) >= 4);
    for (uint32_t first = 0; first < 30000; first += 5000) {
        produce(sender, (struct load){.first = first, .count = 5000, .content_bytes = 200});
        proxy_cut(receivers[first % 3]->proxy);
    }
    assert_exactly_once_in_key_order(30000);
}

Test(hash, order_holds_between_large_and_small_flowfiles) {
    start_cluster("hash:key");
    for (uint32_t number = 0; number < 4 * KEYS; number++)
        MUST(put_number(sender->session, sender->queue, number, number % 199 ? 0 : 2 * MIB, PATIENCE_MS));
    commit(sender->session);
    assert_exactly_once_in_key_order(4 * KEYS);
}

Test(hash, all_senders_agree_on_the_owner_of_a_key) {
    start_cluster("hash:key");
    for (uint32_t i = 0; i < 4; i++)
        produce(cluster_node(i), (struct load){.first = i * KEYS, .count = KEYS});
    assert_exactly_once(4 * KEYS);
    for (uint32_t number = KEYS; number < 4 * KEYS; number++)
        cr_assert_eq(arrival_of(number)->node, arrival_of(number % KEYS)->node);
}

static void put_keyed(const char *key, const char *content) {
    struct flowring_attribute attribute = {flowring_text("key"), flowring_text(key)};
    MUST(flowring_put(sender->session, sender->queue, &attribute, 1, flowring_text(content), PATIENCE_MS));
}

static void assert_every_share_is_a_multiple_of(uint64_t count) {
    commit(sender->session);
    await_delivery(sender);
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        cr_assert_eq(queue_status(receivers[i]->queue).queued_count % count, 0);
}

Test(hash, a_missing_attribute_counts_as_empty) {
    start_cluster("hash:key");
    for (int i = 0; i < 5; i++) {
        put_keyed("", "empty");
        put_text(sender->session, sender->queue, "missing");
    }
    assert_every_share_is_a_multiple_of(10);
}

Test(hash, a_common_attribute_is_a_key_like_any_other) {
    start_cluster("hash:key");
    for (int i = 0; i < 8; i++) {
        const char *key = scratch_text("%d", i);
        MUST(flowring_set_common_attributes(sender->session, NULL, 0));
        put_keyed(key, "own");
        MUST(flowring_set_common_attributes(
            sender->session, &(struct flowring_attribute){flowring_text("key"), flowring_text(key)}, 1));
        put_text(sender->session, sender->queue, "common");
        assert_every_share_is_a_multiple_of(2);
    }
}

Test(hash, a_new_member_takes_about_its_share_of_keys_and_no_others_move) {
    start_cluster("hash:key");
    produce(sender, (struct load){.count = KEYS});
    consume_everything();
    struct node *added = start_hosted("added", NULL);
    cluster_form();

    produce(sender, (struct load){.first = KEYS, .count = KEYS});
    assert_exactly_once(2 * KEYS);
    for (uint32_t key = 0; key < KEYS; key++)
        cr_assert(arrival_of(KEYS + key)->node == added ||
                  arrival_of(KEYS + key)->node == arrival_of(key)->node);
    cr_assert(arrival_count_at(added) > KEYS / 6 && arrival_count_at(added) < KEYS / 3);
}

/* Sends each key once, stops the owner of the first, and sends each again. Returns the owner. */
static struct node *send_past_a_stopped_owner(void) {
    produce(sender, (struct load){.count = KEYS});
    consume_everything();
    size_t index = 0;
    while (receivers[index] != arrival_of(0)->node)
        index++;
    stop_and_await_its_loss(receivers[index]);
    produce(sender, (struct load){.first = KEYS, .count = KEYS});
    return receivers[index];
}

static void assert_its_keys_wait_for(struct node *owner) {
    uint32_t waiting = arrival_count_at(owner);
    consume_until((2 * KEYS) - waiting);
    EVENTUALLY(queue_status(sender->queue).outbound_count == waiting);
    cr_assert_eq(queue_status(sender->queue).in_doubt_count, 0);
    node_restart(sender);
    node_start(owner);
    assert_exactly_once_in_key_order(2 * KEYS);
}

static void assert_only_its_keys_left(const struct node *owner) {
    assert_exactly_once(2 * KEYS);
    for (uint32_t key = 0; key < KEYS; key++)
        cr_assert_eq(arrival_of(KEYS + key)->node != arrival_of(key)->node, arrival_of(key)->node == owner);
}

Test(hash, keys_wait_for_an_owner_that_is_down) {
    start_cluster("hash:key");
    assert_its_keys_wait_for(send_past_a_stopped_owner());
}

Test(hash, keys_leave_an_owner_that_is_down_if_the_queue_says_so_and_then_return) {
    every_queue_has("when-down", "reroute");
    start_cluster("hash:key");
    struct node *owner = send_past_a_stopped_owner();
    assert_only_its_keys_left(owner);

    node_start(owner);
    cluster_form();
    uint32_t number = KEYS;
    do {
        number += KEYS;
        cr_assert_lt(number, 1000 * KEYS);
        produce(sender, (struct load){.first = number, .count = 1});
        consume_everything();
    } while (arrival_of(number)->node != owner);
}

Test(hash, waiting_keys_go_to_their_new_owners_when_a_member_is_removed) {
    start_cluster("hash:key");
    struct node *owner = send_past_a_stopped_owner();
    cluster_remove(owner);
    assert_only_its_keys_left(owner);
    cr_assert_eq(node_counter(sender, "flowfiles_rerouted"), arrival_count_at(owner));

    produce(sender, (struct load){.first = 2 * KEYS, .count = KEYS});
    assert_exactly_once(3 * KEYS);
    for (uint32_t key = 0; key < KEYS; key++)
        cr_assert_eq(arrival_of((2 * KEYS) + key)->node, arrival_of(KEYS + key)->node);
}

Test(single_node, every_sender_picks_the_same_node_and_keeps_its_order) {
    start_cluster("single-node");
    for (uint32_t i = 0; i < 4; i++)
        produce(cluster_node(i), (struct load){.first = i * 1000, .count = 1000});
    assert_exactly_once(4000);
    cr_assert_eq(arrival_count_at(arrival_of(0)->node), 4000);
    for (uint32_t number = 0; number < 4000; number++)
        cr_assert(number % 1000 == 0 || arrival_of(number)->order > arrival_of(number - 1)->order);
}

Test(single_node, everything_waits_while_that_node_is_down) {
    start_cluster("single-node");
    assert_its_keys_wait_for(send_past_a_stopped_owner());
}

Test(single_node, one_other_node_stands_in_if_the_queue_says_so) {
    every_queue_has("when-down", "reroute");
    start_cluster("single-node");
    assert_only_its_keys_left(send_past_a_stopped_owner());
    cr_assert_eq(arrival_count_at(arrival_of(KEYS)->node), KEYS);
}

Test(strategies, local_stays_where_it_was_put) {
    start_cluster("local");
    produce(receivers[1], (struct load){.count = 1000});
    assert_exactly_once(1000);
    cr_assert_eq(arrival_count_at(receivers[1]), 1000);
    cr_assert_eq(node_counter(receivers[1], "batches_sent"), 0);
}

Test(strategies, a_send_only_node_is_never_a_destination) {
    const char *strategies[] = {"round-robin", "least-loaded", "hash:key", "single-node"};
    struct node *senders[] = {start_sender("first", NULL), start_sender("second", NULL)};
    struct node *receiver = start_hosted("receiver", NULL);
    cluster_form();
    for (uint32_t i = 0; i < 3 * COUNT_OF(strategies); i++) {
        node_queue(cluster_node(i % 3), "events", SETTINGS({"strategy", strategies[i / 3]}));
        produce(cluster_node(i % 3), (struct load){.first = i * KEYS, .count = KEYS});
    }
    assert_exactly_once(12 * KEYS);
    cr_assert_eq(arrival_count_at(receiver), 12 * KEYS);
    cr_assert_eq(proxy_connection_count(senders[0]->proxy) + proxy_connection_count(senders[1]->proxy), 0);
}

Test(strategies, nothing_is_balanced_until_the_host_names_the_members) {
    for (size_t i = 0; i < COUNT_OF(receivers); i++)
        receivers[i] = start_hosted(scratch_text("node-%zu", i), NULL);
    node_queue(receivers[0], "events", SETTINGS({"strategy", "hash:key"}));
    uint32_t early = produce_until_full(receivers[0], (struct load){.count = KEYS});
    cr_assert_eq(queue_status(receivers[0]->queue).queued_count, 0);

    cluster_form();
    produce(receivers[0], (struct load){.first = early, .count = (2 * KEYS) - early});
    assert_exactly_once_in_key_order(2 * KEYS);
}

Test(strategies, flowfiles_wait_for_a_member_to_open_the_queue) {
    sender = start_sender("sender", NULL);
    struct node *receiver = start_hosted("receiver", NULL);
    cluster_form();
    produce(sender, (struct load){.count = 100, .queue = node_queue(sender, "late", NULL)});
    EVENTUALLY(queue_status(node_queue(sender, "late", NULL)).opening_count == 1);

    struct flowring_queue *late = node_queue(receiver, "late", NULL);
    EVENTUALLY(queue_status(late).queued_count == 100);
    cr_assert_eq(queue_status(node_queue(sender, "late", NULL)).opening_count, 0);
    consume(receiver, late);
    assert_exactly_once(100);
}

Test(strategies, a_backlog_follows_a_change_of_strategy) {
    start_cluster("single-node");
    send_past_a_stopped_owner();
    node_queue(sender, "events", SETTINGS({"strategy", "round-robin"}));
    assert_exactly_once(2 * KEYS);
}
