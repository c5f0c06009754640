/* Nodes on a real filesystem that is too small. */
#include "tests/library/traffic.h"

TestSuite(full_disk, .fini = cluster_stop);
TestSuite(backlog, .fini = cluster_stop);

static const char *disk;

static const struct flowring_setting *on_small_disk(size_t size_bytes) {
    static struct flowring_setting settings[] = {{"data-dir", NULL}, {"segment-bytes", "256K"}, {NULL, NULL}};
    disk = small_disk_create("disk", size_bytes);
    settings[0].value = path_join(disk, "data");
    return settings;
}

static struct load batch_from(uint32_t first) {
    return (struct load){.first = first, .count = 16, .content_bytes = KIB};
}

/* Commits until the disk stops it. Returns the next number; the last commit may be under way. */
static uint32_t fill_from(struct node *node, uint32_t first) {
    struct flowring_session *session = node_session(node);
    for (uint32_t count = first;;) {
        cr_assert_lt(count, 100000, "the disk never filled");
        enum flowring_status status;
        EVENTUALLY((status = put_number(session, node->queue, count, 16 * KIB, 0)) == FLOWRING_OK ||
                   node_status(node).disk_full);
        if (status != FLOWRING_OK) {
            ANSWERS(FLOWRING_FULL, status);
            return count;
        }
        count++;
        EVENTUALLY((status = flowring_commit(session, 5)) != FLOWRING_AGAIN || node_status(node).disk_full);
        cr_assert_geq(status, FLOWRING_OK, "%s", flowring_session_error(session));
        if (status == FLOWRING_AGAIN)
            return count;
    }
}

static uint32_t fill(struct node *node) {
    return fill_from(node, 0);
}

static void assert_works_again(struct node *node, uint32_t count) {
    consume_until(count);
    EVENTUALLY(!node_status(node).disk_full);
    produce(node, batch_from(count));
    assert_exactly_once(count + 16);
}

Test(full_disk, pushes_back_says_so_and_recovers_when_consumers_resume) {
    struct node *node = start_alone(on_small_disk(4 * MIB));
    uint32_t count = fill(node);
    cr_assert_gt(count, 128, "less than half of the disk was used");
    assert_mentions(await_event(node, FLOWRING_EVENT_BULLETIN), "space");
    ANSWERS(FLOWRING_FULL, put_number(node->session, node->queue, count, 0, 20));
    assert_works_again(node, count);
}

Test(full_disk, recovers_unaided_when_the_disk_grows) {
    struct node *node = start_alone(on_small_disk(2 * MIB));
    uint32_t count = fill(node);
    small_disk_resize(disk, 16 * MIB);
    produce(node, (struct load){.first = count, .count = 200, .content_bytes = 16 * KIB});
    cr_assert_not(node_status(node).disk_full);
    assert_works_again(node, count + 200);
}

Test(full_disk, is_not_said_to_have_room_again_until_that_has_lasted) {
    struct node *node = start_alone(on_small_disk(2 * MIB));
    uint64_t empty_ms = monotonic_ms();
    fill(node);
    assert_mentions(await_event(node, FLOWRING_EVENT_BULLETIN), "is full");
    small_disk_resize(disk, 16 * MIB);
    assert_mentions(await_event(node, FLOWRING_EVENT_BULLETIN), "has room again");
    cr_assert_geq(monotonic_ms() - empty_ms, 1999);
}

/* Where checkpoints are large, most segments have none, and only a checkpoint frees those before it. */
Test(full_disk, drains_although_another_program_took_its_last_room_and_the_state_is_large) {
    static char bytes[40 * KIB];
    struct node *node = start_alone(on_small_disk(8 * MIB));
    MUST(flowring_state_set(node->session, FLOWRING_LOCAL_STATE, "large",
                            (struct flowring_slice){bytes, sizeof bytes}));
    commit(node->session);
    produce(node, (struct load){.count = 100, .content_bytes = 16 * KIB, .per_commit = 1});
    small_disk_resize(disk, small_disk_used_bytes(disk));
    assert_works_again(node, fill_from(node, 100));
}

Test(full_disk, a_node_restarts_on_it_and_works_off_the_backlog) {
    struct node *node = start_alone(on_small_disk(4 * MIB));
    uint32_t count = fill(node);
    for (int i = 0; i < 5; i++)
        node_restart(node);
    uint32_t stored = (uint32_t)queue_status(node->queue).queued_count;
    cr_assert(stored == count || stored == count - 1, "%u of %u were stored", stored, count);
    assert_works_again(node, stored);
}

Test(full_disk, can_be_worked_off_with_a_commit_per_flowfile) {
    struct node *node = start_alone(on_small_disk(4 * MIB));
    uint32_t count = fill(node);
    while (arrival_count() < count)
        EVENTUALLY(consume_some(node, node->queue, 1) == 1);
    assert_works_again(node, count);
}

Test(full_disk, a_receiver_acknowledges_nothing_that_it_could_not_store) {
    struct node *receiver = start_hosted("receiver", on_small_disk(4 * MIB));
    struct node *sender = start_sender("sender", NULL);
    cluster_form();
    produce(sender, (struct load){.count = 12000, .content_bytes = KIB});
    EVENTUALLY(node_status(receiver).disk_full);
    cr_assert_gt(queue_status(sender->queue).outbound_count, 7000);

    node_restart(receiver);
    assert_exactly_once(12000);
}

Test(full_disk, a_sender_still_delivers_and_so_frees_itself) {
    struct node *sender = start_sender("sender", on_small_disk(4 * MIB));
    struct node *receiver = node_define("receiver", HOSTED, NULL);
    cluster_form();
    uint32_t count = fill(sender);
    node_start(receiver);
    assert_works_again(sender, count);
}

static void take_and_put(struct node *node, struct flowring_queue *onward) {
    const struct flowring_flowfile *flowfile = take_one(node->session, node->queue);
    MUST(put_number(node->session, onward, read_number(node->session, flowfile), 0, PATIENCE_MS));
    commit(node->session);
}

Test(full_disk, a_consumer_that_puts_what_it_makes_of_a_take_works_it_off) {
    struct node *node = start_alone(on_small_disk(4 * MIB));
    struct flowring_queue *onward = node_queue(node, "onward", NULL);
    uint32_t count = fill(node);
    for (uint32_t i = 0; i < count; i++)
        take_and_put(node, onward);
    cr_assert_eq(consume(node, onward), count);
    assert_works_again(node, count);
}

Test(full_disk, two_full_nodes_can_trade_what_they_hold) {
    every_queue_has("strategy", "hash:key");
    struct node *a = node_define("a", HOSTED, on_small_disk(4 * MIB));
    struct node *b =
        node_define("b", HOSTED,
                    SETTINGS({"data-dir", path_join(small_disk_create("other", 4 * MIB), "data")},
                             {"segment-bytes", "256K"}));
    cluster_announce();
    node_start(a);
    uint32_t count = fill_from(a, 0);
    consume(a, a->queue);
    count = fill_from(a, count);
    node_stop(a);
    node_start(b);
    count = fill_from(b, count);
    node_start(a);
    assert_exactly_once(count);
}

Test(full_disk, large_flowfiles_that_fit_one_at_a_time_all_arrive) {
    every_node_has("link-timeout", "300ms");
    struct node *receiver = node_define("receiver", HOSTED, on_small_disk(24 * MIB));
    struct node *senders[] = {start_sender("first", NULL), start_sender("second", NULL)};
    cluster_announce();
    for (uint32_t i = 0; i < 2; i++)
        produce(senders[i], (struct load){.first = i, .count = 1, .content_bytes = 16 * MIB});
    node_start(receiver);
    assert_exactly_once(2);
}

Test(full_disk, too_small_for_a_journal_is_refused_with_the_cause) {
    struct node *node = node_define("node", ALONE, on_small_disk(128 * KIB));
    struct flowring_error error;
    ANSWERS(FLOWRING_SYSTEM, node_try_open(node, &error));
    assert_mentions(error.message, "space");

    small_disk_resize(disk, 4 * MIB);
    node_start(node);
    assert_works_again(node, 0);
}

Test(backlog, a_stuck_queue_does_not_pin_the_space_of_a_busy_one) {
    struct node *node = start_alone(on_small_disk(4 * MIB));
    struct flowring_queue *stuck = node_queue(node, "stuck", NULL);
    uint32_t count = 0;
    for (int turn = 0; turn < 400; turn++, count += 65) {
        produce(node, (struct load){.first = count, .count = 1, .queue = stuck});
        produce(node, (struct load){.first = count + 1, .count = 64, .content_bytes = KIB});
        consume(node, node->queue);
    }

    node_restart(node);
    cr_assert_eq(consume(node, node_queue(node, "stuck", NULL)), 400);
    assert_exactly_once(count);
    for (uint32_t number = 65; number < count; number += 65)
        cr_assert_gt(arrival_of(number)->order, arrival_of(number - 65)->order);
}

Test(backlog, a_kept_flowfile_does_not_pin_the_space_of_those_behind_it) {
    struct node *node = start_alone(on_small_disk(4 * MIB));
    struct flowring_session *holder = node_session(node);
    commit_words(node, "held");
    take_one(holder, node->queue);
    for (uint32_t first = 0; first < 16000; first += 100) {
        produce(node, (struct load){.first = first, .count = 100, .content_bytes = KIB});
        for (uint32_t taken = 0; taken < 100;)
            taken += consume_some(node, node->queue, 100);
    }
    node_restart(node);
    assert_queue_holds(node, node->queue, "held?");
}

Test(backlog, its_space_is_given_back_once_it_is_consumed) {
    struct node *node = start_alone(on_small_disk(32 * MIB));
    produce(node, (struct load){.count = 16000, .content_bytes = KIB});
    cr_assert_gt(small_disk_used_bytes(disk), 15 * MIB);
    assert_exactly_once(16000);
    EVENTUALLY(small_disk_used_bytes(disk) < 2 * MIB);
}

Test(backlog, descriptors_do_not_grow_with_it) {
    struct node *node = start_alone(SETTINGS({"segment-bytes", "64K"}, {"durability", "buffered"}));
    size_t descriptors_max = entry_count("/proc/self/fd") + 40;
    for (uint32_t first = 0; first < 10000; first += 50)
        produce(node, (struct load){.first = first, .count = 50, .content_bytes = KIB});
    cr_assert_gt(entry_count(node->data_dir), 80);
    cr_assert_leq(entry_count("/proc/self/fd"), descriptors_max);

    node_restart(node);
    while (consume_some(node, node->queue, 500) > 0)
        cr_assert_leq(entry_count("/proc/self/fd"), descriptors_max);
    assert_exactly_once(10000);
}

Test(backlog, of_many_queues_is_read_back_once_although_they_take_turns) {
    enum { QUEUE_COUNT = 24, BATCH_COUNT = 6 };
    struct flowring_queue *queues[QUEUE_COUNT];
    struct node *node = start_alone(SETTINGS({"durability", "buffered"}));
    for (int restarts = 0; restarts < 2; restarts++) {
        if (restarts > 0)
            node_restart(node);
        for (uint32_t i = 0; i < QUEUE_COUNT; i++) {
            queues[i] = node_queue(node, scratch_text("queue-%u", i), NULL);
            if (restarts == 0)
                produce(node, (struct load){i * BATCH_COUNT, BATCH_COUNT, 500 * KIB, 1, queues[i]});
        }
    }
    for (uint32_t i = 0; i < QUEUE_COUNT * BATCH_COUNT; i++) {
        take_one(node->session, queues[i % QUEUE_COUNT]);
        commit(node->session);
    }
    cr_assert_eq(node_counter(node, "batches_loaded"), QUEUE_COUNT * BATCH_COUNT);
}
