/* Stores that come back older, empty or not at all. */
#include "tests/library/managing.h"
#include "tests/support/process.h"

TestSuite(recovery, .fini = cluster_stop);

static struct node *sender;
static struct node *receiver;

static void deliver(uint32_t first, uint32_t count) {
    produce(sender, (struct load){.first = first, .count = count, .per_commit = 10});
    consume_everything();
}

/* Numbers 0 to 99 are delivered and consumed. */
static void start_with_history(void) {
    sender = start_sender("sender", NULL);
    receiver = start_hosted("receiver", NULL);
    cluster_form();
    deliver(0, 100);
}

/* The receiver consumes a hundred numbers from `first`, and stops before its acks get back. */
static void leave_in_doubt(uint32_t first) {
    proxy_hold_after(receiver->proxy, RETURNING, 0);
    produce(sender, (struct load){.first = first, .count = 100});
    consume_until(arrival_count() + 100);
    node_stop(receiver);
}

static void assert_came_once(uint32_t first, uint32_t count) {
    for (uint32_t number = first; number < first + count; number++)
        CHECK(arrival_of(number)->times == 1 && arrival_of(number)->unmarked_times == 1,
              "number %u came %u times, %u of them unmarked", number, arrival_of(number)->times,
              arrival_of(number)->unmarked_times);
}

static void assert_came_again_marked(uint32_t first, uint32_t count) {
    for (uint32_t number = first; number < first + count; number++)
        CHECK(arrival_of(number)->times == 2 && (arrival_of(number)->marks & FLOWRING_POSSIBLE_DUPLICATE),
              "number %u came %u times, with marks %u", number, arrival_of(number)->times,
              arrival_of(number)->marks);
}

static void back_up(struct node *node) {
    node_stop(node);
    tree_copy(node->data_dir, scratch_path("backup"));
    node_start(node);
}

static void restore(struct node *node) {
    node_stop(node);
    tree_copy(scratch_path("backup"), node->data_dir);
}

static void assert_conflict_is_reported(void) {
    EVENTUALLY(node_counter(sender, "position_conflicts") > 0);
    assert_mentions(await_event(sender, FLOWRING_EVENT_BULLETIN), "receiver");
}

Test(recovery, a_restored_sender_reuses_no_number_so_its_new_flowfiles_are_not_dropped) {
    start_with_history();
    back_up(sender);
    deliver(100, 100);

    restore(sender);
    node_start(sender);
    deliver(200, 300);
    assert_exactly_once(500);
    assert_conflict_is_reported();
}

Test(recovery, a_restored_sender_gives_out_no_id_twice) {
    start_with_history();
    back_up(sender);
    deliver(100, 1);
    restore(sender);
    node_start(sender);
    deliver(101, 1);
    cr_assert_arr_neq(&arrival_of(100)->id, &arrival_of(101)->id, sizeof(struct flowring_id));
}

Test(recovery, a_restored_sender_drops_nothing_that_it_holds) {
    start_with_history();
    node_stop(receiver);
    EVENTUALLY(!node_reaches(sender, receiver));
    produce(sender, (struct load){.first = 100, .count = 100});
    back_up(sender);
    node_start(receiver);
    deliver(200, 100);

    restore(sender);
    node_start(sender);
    consume_everything();
    assert_conflict_is_reported();
    for (uint32_t number = 100; number < 200; number++)
        cr_assert_eq(arrival_of(number)->times, 2);
}

Test(recovery, a_restored_receiver_skips_to_the_lowest_number_that_the_sender_holds) {
    start_with_history();
    back_up(receiver);
    deliver(100, 100);

    restore(receiver);
    node_start(receiver);
    deliver(200, 100);
    assert_exactly_once(300);
    assert_conflict_is_reported();
}

Test(recovery, a_restored_receiver_is_sent_again_what_was_in_doubt) {
    start_with_history();
    back_up(receiver);
    deliver(100, 100);
    leave_in_doubt(200);

    restore(receiver);
    node_start(receiver);
    deliver(300, 100);
    assert_conflict_is_reported();
    for (uint32_t number = 200; number < 300; number++)
        cr_assert_eq(arrival_of(number)->times, 2);
    assert_came_once(300, 100);
}

/* The copy is at the very position that the sender has had acknowledged, so only the roster knows better. */
static void restore_member_to_before_what_is_in_doubt(void) {
    struct proxy *proxy = proxy_create();
    sender = start_local("sender", SETTINGS({"send-only", "true"}));
    await_leader(FLOWRING_COORDINATOR);
    receiver = start_local("receiver", SETTINGS({"host", "127.0.0.2"}, {"advertise-host", "127.0.0.1"},
                                                {"cluster-port", "0"}, {"link", "tcp"},
                                                {"balance-port", scratch_text("%u", proxy_port(proxy))}));
    receiver->proxy = proxy;
    proxy_lead_to(proxy, proxy_port(proxy));
    cluster_form();
    deliver(0, 100);
    back_up(receiver);
    proxy_lead_to(proxy, proxy_port(proxy));

    /* Acks are about to be held, so the sender must have its credit first. */
    struct flowring_queue *probe = node_queue(receiver, "probe", NULL);
    put_text(sender->session, node_queue(sender, "probe", NULL), "open");
    commit(sender->session);
    EVENTUALLY(queue_status(probe).queued_count == 1);
    assert_queue_holds(receiver, probe, "open");
    leave_in_doubt(100);
    restore(receiver);
}

Test(recovery, a_restored_member_gets_what_was_in_doubt_marked_although_its_position_fits) {
    restore_member_to_before_what_is_in_doubt();
    node_start(receiver);
    await_bulletin(sender, "older copy");
    EVENTUALLY(node_status(receiver).state == FLOWRING_CONNECTED);
    node_restart(receiver);
    proxy_lead_to(receiver->proxy, proxy_port(receiver->proxy));
    consume_everything();
    deliver(200, 100);
    assert_came_again_marked(100, 100);
    assert_came_once(200, 100);
    cr_assert_eq(node_counter(sender, "position_conflicts"), 1, "only the probe's position has gone back");
}

Test(recovery, what_is_taken_back_from_a_restored_member_that_offloads_is_marked) {
    restore_member_to_before_what_is_in_doubt();
    struct node *heir = start_local("heir", NULL);
    node_start(receiver);
    EVENTUALLY(node_status(receiver).state == FLOWRING_CONNECTED);
    act(sender, receiver, FLOWRING_ACTION_DISCONNECT, FLOWRING_OK);
    act(sender, receiver, FLOWRING_ACTION_OFFLOAD, FLOWRING_OK);
    EVENTUALLY(node_status(receiver).state == FLOWRING_OFFLOADING);
    proxy_lead_to(receiver->proxy, proxy_port(receiver->proxy));
    consume_everything();
    assert_came_again_marked(100, 100);
    cr_assert_eq(arrival_count_at(heir), 100);
}

static void assert_new_store_gets_what_was_in_doubt(void) {
    node_start(receiver);
    /* What is put before the sender knows is assigned to the old store, and so is in doubt too. */
    assert_mentions(await_event(sender, FLOWRING_EVENT_BULLETIN), "receiver");
    deliver(200, 100);
    assert_came_once(0, 100);
    assert_came_again_marked(100, 100);
    assert_came_once(200, 100);
    cr_assert_eq(node_counter(sender, "flowfiles_released_in_doubt"), 100);
}

Test(recovery, a_wiped_receiver_is_not_taken_for_the_old_one) {
    start_with_history();
    leave_in_doubt(100);
    tree_remove(receiver->data_dir);
    assert_new_store_gets_what_was_in_doubt();
}

Test(recovery, a_receiver_in_memory_mode_is_a_new_store_at_each_start) {
    every_node_has("durability", "memory");
    start_with_history();
    leave_in_doubt(100);
    assert_new_store_gets_what_was_in_doubt();
}

Test(recovery, a_wiped_sender_is_not_taken_to_be_repeating_itself) {
    start_with_history();
    node_stop(sender);
    tree_remove(sender->data_dir);
    node_start(sender);
    deliver(100, 100);
    assert_exactly_once(200);
}

Test(recovery, a_restarted_sender_in_memory_mode_is_not_taken_to_be_repeating_itself) {
    every_node_has("durability", "memory");
    start_with_history();
    node_restart(sender);
    deliver(100, 100);
    assert_exactly_once(200);
}

Test(recovery, positions_outlast_the_segments_they_were_written_to) {
    every_node_has("segment-bytes", "64K");
    start_with_history();
    leave_in_doubt(100);
    node_stop(sender);

    node_start(receiver);
    for (uint32_t first = 200; first < 2200; first += 100) {
        produce(receiver, (struct load){.first = first, .count = 100, .content_bytes = KIB});
        consume_everything();
    }
    node_restart(receiver);
    node_start(sender);
    assert_exactly_once(2200);
}

Test(recovery, what_is_in_doubt_waits_for_its_peer_while_the_rest_moves_on) {
    start_with_history();
    leave_in_doubt(100);
    node_restart(sender);
    struct node *other = start_hosted("other", NULL);
    cluster_form();
    produce(sender, (struct load){.first = 200, .count = 100});
    consume_until(300);
    EVENTUALLY(queue_status(sender->queue).outbound_count == 100);
    cr_assert_eq(queue_status(sender->queue).in_doubt_count, 100);

    node_start(receiver);
    assert_exactly_once(300);
    cr_assert_eq(arrival_count_at(other), 100);
}

static void assert_released_with_their_ids(void (*release)(void)) {
    struct flowring_id ids[100];
    leave_in_doubt(100);
    for (uint32_t i = 0; i < 100; i++)
        ids[i] = arrival_of(100 + i)->id;
    start_hosted("first-heir", NULL);
    start_hosted("second-heir", NULL);
    cluster_form();

    release();
    consume_everything();
    assert_came_again_marked(100, 100);
    for (uint32_t i = 0; i < 100; i++)
        cr_assert_arr_eq(&arrival_of(100 + i)->id, &ids[i], sizeof ids[i]);
    cr_assert_eq(node_counter(sender, "flowfiles_released_in_doubt"), 100);
    assert_mentions(await_event(sender, FLOWRING_EVENT_BULLETIN), "receiver");
}

static void remove_receiver(void) {
    cluster_remove(receiver);
}

static void set_short_timeout(void) {
    node_queue(sender, "events", SETTINGS({"in-doubt-timeout", "100ms"}));
}

Test(recovery, removing_a_peer_releases_what_was_in_doubt_marked_and_with_its_ids) {
    start_with_history();
    assert_released_with_their_ids(remove_receiver);
}

Test(recovery, ids_survive_a_release_that_splits_a_batch_by_key) {
    every_queue_has("strategy", "hash:key");
    start_with_history();
    assert_released_with_their_ids(remove_receiver);
    cr_assert(arrival_count_at(cluster_node(2)) > 0 && arrival_count_at(cluster_node(3)) > 0);
}

Test(recovery, a_timeout_releases_what_was_in_doubt_and_the_peer_may_still_return) {
    start_with_history();
    assert_released_with_their_ids(set_short_timeout);

    node_restart(sender);
    node_start(receiver);
    cluster_remove(cluster_node(2));
    cluster_remove(cluster_node(3));
    deliver(200, 100);
    assert_came_again_marked(100, 100);
    assert_came_once(200, 100);
    cr_assert_eq(arrival_of(299)->node, receiver);
}

Test(recovery, a_peer_that_returns_skips_the_numbers_released_while_it_was_away) {
    every_queue_has("in-doubt-timeout", "100ms");
    start_with_history();
    uint64_t batches_before = node_counter(sender, "batches_sent");
    proxy_hold_after(receiver->proxy, INBOUND, 0);
    produce(sender, (struct load){.first = 100, .count = 100});
    EVENTUALLY(node_counter(sender, "batches_sent") > batches_before);
    node_stop(receiver);
    EVENTUALLY(node_counter(sender, "flowfiles_released_in_doubt") == 100);

    node_restart(sender);
    node_start(receiver);
    deliver(200, 100);
    for (uint32_t number = 100; number < 200; number++)
        cr_assert(arrival_of(number)->times == 1 && arrival_of(number)->marks == FLOWRING_POSSIBLE_DUPLICATE);
    assert_came_once(200, 100);
}

Test(recovery, a_removed_member_can_be_added_again) {
    start_with_history();
    cluster_remove(receiver);
    node_restart(sender);
    receiver->listed = true;
    cluster_form();
    deliver(100, 100);
    assert_exactly_once(200);
}
