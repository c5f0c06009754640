/* Queues and stores that have ended are forgotten on every node, and a name that comes back still works. */
#include "tests/library/traffic.h"
#include "tests/support/process.h"

#include <stdio.h>

static struct node *sender;
static struct node *receiver;

static void start_pair(void) {
    every_node_has("link-timeout", "1s");
    every_node_has("segment-bytes", "256K");
    sender = start_sender("sender", NULL);
    receiver = start_hosted("receiver", NULL);
    cluster_form();
}

TestSuite(forgetting, .init = start_pair, .fini = cluster_stop);

static bool count_queue(void *count, const struct flowring_journal_queue *queue) {
    (void)queue;
    ++*(size_t *)count;
    return false;
}

/* By a copy of its directory, which may be torn while the node runs. */
static bool knows_queues(const struct node *node, size_t expected_count) {
    size_t count = 0;
    const struct flowring_journal_visitor visitor = {
        .size = sizeof visitor, .context = &count, .queue = count_queue};
    const char *copy = scratch_path("copy");
    struct process process;
    tree_remove(copy);
    process_run(&process, ARGV("cp", "-r", node->data_dir, copy), NULL);
    process_free(&process);
    return flowring_journal_read(copy, &visitor, NULL) == FLOWRING_OK && count == expected_count;
}

/* Sends a hundred numbers through a queue, and closes it at both ends. */
static void use_queue(const char *name, uint32_t first) {
    struct flowring_queue *from = node_queue(sender, name, NULL);
    struct flowring_queue *to = node_queue(receiver, name, NULL);
    produce(sender, (struct load){.first = first, .count = 100, .per_commit = 10, .queue = from});
    EVENTUALLY((consume(receiver, to), arrival_count() == first + 100));
    flowring_queue_close(from);
    flowring_queue_close(to);
}

static void assert_no_conflict(void) {
    cr_assert_eq(node_counter(sender, "position_conflicts"), 0);
}

Test(forgetting, a_closed_queue_goes_at_both_ends_and_comes_back_on_the_same_link) {
    struct flowring_queue *handle = node_queue(sender, "passing", NULL);
    use_queue("passing", 0);
    EVENTUALLY(knows_queues(sender, 1) && knows_queues(receiver, 1));
    cr_assert_eq(queue_status(handle).outbound_count, 0);
    ANSWERS(FLOWRING_CLOSED, put_number(sender->session, handle, 0, 0, 0));
    assert_mentions(flowring_session_error(sender->session), "\"passing\" is closed");

    use_queue("passing", 100);
    cr_assert_eq(node_queue(sender, "passing", NULL), handle);
    cr_assert_eq(node_counter(sender, "links_lost"), 0);
    assert_no_conflict();
    node_restart(sender);
    node_restart(receiver);
    use_queue("passing", 200);
    assert_exactly_once(300);
}

Test(forgetting, a_name_comes_back_to_a_receiver_that_was_down_while_it_was_forgotten) {
    struct flowring_queue *handle = node_queue(sender, "passing", NULL);
    use_queue("passing", 0);
    EVENTUALLY(queue_status(handle).outbound_count == 0);
    node_stop(receiver);
    EVENTUALLY(knows_queues(sender, 1));
    node_restart(sender);
    node_queue(sender, "passing", NULL);
    node_start(receiver);
    use_queue("passing", 100);
    assert_exactly_once(200);
    assert_no_conflict();
}

Test(forgetting, a_closed_queue_stays_while_it_has_flowfiles_in_doubt) {
    struct flowring_queue *from = node_queue(sender, "passing", NULL);
    struct flowring_queue *to = node_queue(receiver, "passing", NULL);
    EVENTUALLY(queue_status(from).opening_count == 0);
    proxy_hold_after(receiver->proxy, RETURNING, 0);
    produce(sender, (struct load){.count = 100, .queue = from});
    EVENTUALLY((consume(receiver, to), arrival_count() == 100));
    proxy_lead_to(receiver->proxy, 0);
    proxy_cut(receiver->proxy);
    flowring_queue_close(from);
    flowring_queue_close(to);
    flowring_queue_close(node_queue(sender, "unused", NULL));
    flowring_queue_close(node_queue(receiver, "unused", NULL));
    node_restart(sender);
    EVENTUALLY(knows_queues(sender, 2) && knows_queues(receiver, 2));

    node_restart(receiver);
    EVENTUALLY(knows_queues(sender, 1) && knows_queues(receiver, 1));
    use_queue("passing", 100);
    assert_exactly_once(200);
}

Test(forgetting, a_cluster_outlives_any_number_of_names) {
    for (int i = 0; i < 20000; i++) {
        struct flowring_queue *queue;
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i);
        MUST(flowring_queue_open((i % 8 > 0 ? sender : receiver)->handle, name, NULL, &queue, NULL));
        flowring_queue_close(queue);
    }
    use_queue("last", 0);
    EVENTUALLY(knows_queues(sender, 1) && knows_queues(receiver, 1));
}

Test(forgetting, a_node_with_all_the_queues_it_may_have_links_to_one_with_another) {
    for (int i = 1; i < 4096; i++)
        node_queue(receiver, scratch_text("%d", i), NULL);
    node_restart(sender);
    node_queue(sender, "another", NULL);
    produce(sender, (struct load){.count = 100});
    assert_exactly_once(100);
}

Test(forgetting, a_removed_member_is_forgotten_and_what_it_brings_back_is_marked) {
    struct flowring_queue *from = node_queue(sender, "passing", NULL);
    struct flowring_queue *to = node_queue(receiver, "passing", NULL);
    produce(sender, (struct load){.count = 100});
    consume_everything();
    EVENTUALLY(queue_status(from).opening_count == 0);
    proxy_hold_after(receiver->proxy, RETURNING, 0);
    produce(sender, (struct load){.first = 100, .count = 100, .queue = from});
    EVENTUALLY((consume(receiver, to), arrival_count() == 200));
    flowring_queue_close(to);
    node_stop(sender);
    proxy_cut(receiver->proxy);
    cluster_remove(sender);
    EVENTUALLY(knows_queues(receiver, 1));

    sender->listed = true;
    node_start(sender);
    cluster_announce();
    to = node_queue(receiver, "passing", NULL);
    EVENTUALLY((consume(receiver, to), arrival_count() == 300));
    for (uint32_t number = 0; number < 200; number++)
        cr_assert_eq(arrival_of(number)->unmarked_times, 1);
    assert_no_conflict();
}

Test(forgetting, of_the_stores_that_a_member_has_had_only_the_last_two_are_remembered) {
    for (uint32_t i = 0; i < 4; i++) {
        node_stop(sender);
        tree_remove(sender->data_dir);
        node_start(sender);
        use_queue(scratch_text("of-store-%u", i), 100 * i);
        node_queue(sender, scratch_text("of-store-%u", i), NULL);
    }
    EVENTUALLY(knows_queues(receiver, 1 + 2));
    assert_exactly_once(400);
}
