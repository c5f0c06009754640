/* Transfers: what a flowfile keeps, what changes, and where it goes. */
#include "tests/library/child.h"
#include "tests/library/traffic.h"

TestSuite(transfer, .fini = cluster_stop);

#define ATTRIBUTE(name, value) ((struct flowring_attribute){flowring_text(name), flowring_text(value)})
#define REMOVAL(name) ((struct flowring_attribute){flowring_text(name), {NULL, 0}})

static void keeps_all_but_the_changes(const char *durability) {
    struct node *node = start_alone(SETTINGS({"durability", durability}));
    struct flowring_queue *next = local_queue(node, "next");
    const struct flowring_attribute common[] = {ATTRIBUTE("shared", "1"), ATTRIBUTE("hidden", "below"),
                                                ATTRIBUTE("replaced", "common")};
    const struct flowring_attribute own[] = {ATTRIBUTE("own", "2"), ATTRIBUTE("hidden", "above"),
                                             ATTRIBUTE("replaced", "own")};
    const struct flowring_attribute changes[] = {REMOVAL("hidden"), REMOVAL("absent"), ATTRIBUTE("empty", ""),
                                                 ATTRIBUTE("replaced", "new")};
    MUST(flowring_set_common_attributes(node->session, common, COUNT_OF(common)));
    MUST(flowring_put(node->session, node->queue, own, COUNT_OF(own), flowring_text("text"), PATIENCE_MS));
    MUST(put_number(node->session, node->queue, 0, 3 * MIB, PATIENCE_MS));
    commit(node->session);

    struct flowring_id id = take_one(node->session, node->queue)->id;
    MUST(flowring_transfer(node->session, next, changes, COUNT_OF(changes), PATIENCE_MS));
    transfer_count(node, node->queue, next, 1, &ATTRIBUTE("size", "large"));
    cr_assert_eq(queue_status(node->queue).queued_count, 0);

    const struct flowring_flowfile *flowfile = take_one(node->session, next);
    cr_assert(flowfile->id.high == id.high && flowfile->id.low == id.low);
    cr_assert(slice_is(flowfile->content, "text"));
    cr_assert_eq(flowfile->marks, 0);
    const char *expected[][2] = {{"shared", "1"}, {"own", "2"},        {"hidden", "(unset)"},
                                 {"empty", ""},   {"replaced", "new"}, {"absent", "(unset)"}};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        cr_assert_str_eq(attribute_text(flowfile, expected[i][0]), expected[i][1], "%s", expected[i][0]);
    flowfile = take_one(node->session, next);
    cr_assert_str_eq(attribute_text(flowfile, "size"), "large");
    cr_assert_eq(read_number(node->session, flowfile), 0);
}

Test(transfer, keeps_the_id_the_content_and_all_attributes_but_the_changes) {
    keeps_all_but_the_changes("sync");
    keeps_all_but_the_changes("memory");
}

Test(transfer, keeps_each_flowfiles_own_marks_unless_the_commit_also_puts) {
    struct node *node = start_alone(NULL);
    struct flowring_queue *next = local_queue(node, "next");
    struct flowring_queue *last = local_queue(node, "last");
    uint64_t marked_count;
    produce(node, (struct load){0, 1});
    MUST(flowring_mark_possible_duplicates(node->handle, "events", &marked_count, NULL));
    produce(node, (struct load){1, 2});
    take_one(node->session, node->queue);
    take_one(node->session, node->queue);
    flowring_rollback(node->session);

    transfer_count(node, node->queue, next, 3, NULL);
    const uint32_t marks[] = {FLOWRING_POSSIBLE_DUPLICATE | FLOWRING_POSSIBLY_SEEN, FLOWRING_POSSIBLY_SEEN,
                              0};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        cr_assert_eq(take_one(node->session, next)->marks, marks[i]);
        MUST(flowring_transfer(node->session, last, NULL, 0, PATIENCE_MS));
    }
    MUST(put_number(node->session, last, 3, 0, PATIENCE_MS));
    commit(node->session);
    cr_assert_eq(consume(node, last), 4);
    for (uint32_t number = 0; number < 4; number++)
        cr_assert_eq(arrival_of(number)->unmarked_times, 0);
}

Test(transfer, is_undone_by_a_rollback_and_refuses_what_it_cannot_do) {
    static char value[FLOWRING_ATTRIBUTE_BYTES_MAX - 100];
    struct node *node = start_alone(NULL);
    struct flowring_queue *next = local_queue(node, "next");
    struct flowring_attribute wide = {flowring_text("wide"), {value, sizeof value}};
    struct flowring_attribute wider = {flowring_text("wider"), {value, 200}};
    struct flowring_flowfile *kept;
    MUST(flowring_set_common_attributes(node->session, &wide, 1));
    commit_words(node, "one two");
    ANSWERS(FLOWRING_INVALID, flowring_transfer(node->session, next, NULL, 0, PATIENCE_MS));

    take_one(node->session, node->queue);
    ANSWERS(FLOWRING_TOO_LARGE, flowring_transfer(node->session, next, &wider, 1, PATIENCE_MS));
    MUST(flowring_transfer(node->session, next, &wide, 1, PATIENCE_MS));
    ANSWERS(FLOWRING_INVALID, flowring_keep(node->session, &kept));
    MUST(flowring_put_flush(node->session, PATIENCE_MS));
    flowring_rollback(node->session);
    node_restart(node);
    assert_queue_holds(node, local_queue(node, "next"), "");
    assert_queue_holds(node, node->queue, "one? two");
}

Test(transfer, keeps_the_order_of_each_key_among_puts_on_the_way_to_other_nodes) {
    enum { COUNT = 3000 };
    every_queue_has("strategy", "hash:key");
    struct node *node = start_hosted("a", NULL);
    struct node *other = start_hosted("b", NULL);
    cluster_form();
    struct flowring_queue *input = local_queue(node, "input");
    produce(node, (struct load){0, COUNT, 700, 500, input});

    for (uint32_t number = 0; number < COUNT; commit(node->session)) {
        MUST(flowring_take(node->session, input, 700, PATIENCE_MS));
        for (; flowring_next(node->session) != NULL; number++)
            MUST(number % 97 < 30 ? put_number(node->session, node->queue, number, 700, PATIENCE_MS)
                                  : flowring_transfer(node->session, node->queue, NULL, 0, PATIENCE_MS));
    }
    assert_exactly_once_in_key_order(COUNT);
    cr_assert_gt(arrival_count_at(other), 0);
}

Test(transfer, hashes_by_the_changed_key) {
    enum { COUNT = 200, GROUPS = 20 };
    every_queue_has("strategy", "hash:key");
    struct node *node = start_hosted("a", NULL);
    start_hosted("b", NULL);
    cluster_form();
    struct flowring_queue *input = local_queue(node, "input");
    produce(node, (struct load){KEYS, GROUPS});
    produce(node, (struct load){0, COUNT, .queue = input});
    for (uint32_t number = 0; number < COUNT; number++) {
        take_one(node->session, input);
        MUST(flowring_transfer(node->session, node->queue,
                               &ATTRIBUTE("key", scratch_text("%u", number % GROUPS)), 1, PATIENCE_MS));
    }
    commit(node->session);
    consume_until(COUNT + GROUPS);
    for (uint32_t number = 0; number < COUNT; number++)
        cr_assert_eq(arrival_of(number)->node, arrival_of(KEYS + (number % GROUPS))->node);
}

static void transfer_half_and_begin_the_rest(struct node *node) {
    struct flowring_queue *next = local_queue(node, "next");
    produce(node, (struct load){0, 100, 5000});
    produce(node, (struct load){100, 1, 2 * MIB});
    transfer_count(node, node->queue, next, 50, NULL);
    for (int i = 0; i < 51; i++) {
        take_one(node->session, node->queue);
        MUST(flowring_transfer(node->session, next, NULL, 0, PATIENCE_MS));
    }
    MUST(flowring_put_flush(node->session, PATIENCE_MS));

    /* This makes the unfinished transfers durable too. */
    node->session = node_session(node);
    produce(node, (struct load){101, 1});
}

Test(transfer, is_one_with_its_take_when_the_node_is_killed) {
    struct node *node = node_define("a", ALONE, NULL);
    live_and_be_killed(node, transfer_half_and_begin_the_rest);
    node_start(node);
    cr_assert_eq(consume(node, local_queue(node, "next")), 50);
    assert_exactly_once(102);
}
