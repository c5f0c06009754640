/* One put or transfer into several queues. */
#include "tests/library/traffic.h"

TestSuite(fan_out, .fini = cluster_stop);

static struct flowring_queue *fan_out_of(struct flowring_queue *first, struct flowring_queue *second) {
    struct flowring_queue *fan_out = NULL;
    MUST(flowring_fan_out_create((struct flowring_queue *[]){first, second}, 2, &fan_out, NULL));
    return fan_out;
}

static const size_t SIZES[] = {0, 5000, 64 * KIB + 1, 0, MIB, 3 * MIB + 7, 100};

enum { ROUND_COUNT = 3, COUNT = ROUND_COUNT * COUNT_OF(SIZES) };

static void put_every_size(struct node *node, struct flowring_queue *queue, uint32_t first) {
    for (uint32_t number = first; number < first + COUNT; number++)
        MUST(put_number(node->session, queue, number, SIZES[number % COUNT_OF(SIZES)], PATIENCE_MS));
    commit(node->session);
}

static void reaches_both_queues(const char *durability) {
    every_node_has("durability", durability);
    every_queue_has("strategy", "hash:key");
    struct node *node = start_hosted("a", NULL);
    start_hosted("b", NULL);
    cluster_form();
    struct flowring_queue *input = local_queue(node, "input");
    struct flowring_queue *archive = local_queue(node, "archive");
    struct flowring_queue *fan_out = fan_out_of(archive, node->queue);
    put_every_size(node, fan_out, 0);
    put_every_size(node, input, COUNT);
    transfer_count(node, input, fan_out, COUNT, NULL);
    flowring_fan_out_destroy(fan_out);
    if (strcmp(durability, "memory") != 0)
        node_restart(node);

    assert_exactly_once(2 * COUNT);
    arrivals_forget();
    consume(node, local_queue(node, "archive"));
    assert_exactly_once(2 * COUNT);
    for (uint32_t number = 0; number < 2 * COUNT; number++)
        cr_assert_eq(arrival_of(number)->order, number);
}

Test(fan_out, gives_each_queue_every_flowfile_that_is_put_or_transferred) {
    reaches_both_queues("sync");
}

Test(fan_out, does_so_in_memory_too) {
    reaches_both_queues("memory");
}

Test(fan_out, takes_reserved_and_streamed_content_among_puts_into_one_of_its_queues) {
    struct node *node = start_alone(NULL);
    struct flowring_session *session = node->session;
    struct flowring_queue *other = local_queue(node, "other");
    struct flowring_queue *fan_out = fan_out_of(node->queue, other);
    const struct flowring_attribute own = {flowring_text("own"), flowring_text("1")};
    const struct flowring_attribute common = {flowring_text("common"), flowring_text("2")};
    void *room;
    MUST(flowring_set_common_attributes(session, &common, 1));
    MUST(flowring_put_reserve(session, fan_out, &own, 1, 100, &room, PATIENCE_MS));
    memcpy(room, "reserved", 9);
    MUST(flowring_put_filled(session, 8));
    put_text(session, node->queue, "first-only");
    MUST(flowring_put_reserve(session, fan_out, NULL, 0, 100, &room, PATIENCE_MS)); /* It is given up. */
    put_text(session, other, "second-only");
    MUST(flowring_put_begin(session, fan_out, NULL, 0, PATIENCE_MS));
    MUST(flowring_put_write(session, flowring_text("streamed"), PATIENCE_MS));
    MUST(flowring_put_end(session));
    put_text(session, fan_out, "whole");
    commit(session);
    flowring_fan_out_destroy(fan_out);

    const struct flowring_flowfile *flowfile = take_one(session, other);
    cr_assert_str_eq(attribute_text(flowfile, "own"), "1");
    cr_assert_str_eq(attribute_text(flowfile, "common"), "2");
    flowring_rollback(session);
    assert_queue_holds(node, node->queue, "reserved first-only streamed whole");
    assert_queue_holds(node, other, "reserved? second-only streamed whole");
}

Test(fan_out, gives_none_a_flowfile_while_one_has_no_room) {
    struct node *node = start_alone(NULL);
    struct flowring_queue *narrow = node_queue(node, "narrow", SETTINGS({"max-count", "1"}));
    struct flowring_queue *input = local_queue(node, "input");
    struct flowring_queue *fan_out = fan_out_of(node->queue, narrow);
    struct flowring_flowfile *kept;
    put_text(node->session, narrow, "filler");
    put_text(node->session, input, "waiting");
    commit(node->session);

    ANSWERS(FLOWRING_FULL, flowring_put(node->session, fan_out, NULL, 0, flowring_text("refused"), 0));
    take_one(node->session, input);
    ANSWERS(FLOWRING_FULL, flowring_transfer(node->session, fan_out, NULL, 0, 0));
    MUST(flowring_keep(node->session, &kept));
    flowring_release(kept);
    commit(node->session);
    cr_assert_eq(queue_status(fan_out).queued_count, 1);
    ANSWERS(FLOWRING_INVALID, flowring_take(node->session, fan_out, 1, 0));
    flowring_fan_out_destroy(fan_out);

    assert_queue_holds(node, node->queue, "");
    assert_queue_holds(node, narrow, "filler");
    assert_queue_holds(node, input, "waiting");
    ANSWERS(FLOWRING_INVALID,
            flowring_fan_out_create((struct flowring_queue *[]){narrow, narrow}, 2, &fan_out, NULL));
}

Test(fan_out, a_flush_amid_a_large_flowfile_puts_nothing_between_its_pieces) {
    static char content[2 * MIB];
    struct node *node = start_alone(NULL);
    struct flowring_queue *other = local_queue(node, "other");
    put_text(node->session, other, "small");
    MUST(flowring_put_begin(node->session, node->queue, NULL, 0, PATIENCE_MS));
    for (int half = 0; half < 2; half++) {
        MUST(
            flowring_put_write(node->session, (struct flowring_slice){content, sizeof content}, PATIENCE_MS));
        MUST(flowring_put_flush(node->session, PATIENCE_MS));
    }
    MUST(flowring_put_end(node->session));
    commit(node->session);
    cr_assert_eq(take_one(node->session, node->queue)->size, 2 * sizeof content);
    assert_queue_holds(node, other, "small");
}
