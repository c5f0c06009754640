/* Puts whose content the host writes straight into the batch. */
#include "tests/library/traffic.h"

TestSuite(reserve, .fini = cluster_stop);

static void *reserve(struct node *node, size_t size_max) {
    void *room = NULL;
    MUST(flowring_put_reserve(node->session, node->queue, NULL, 0, size_max, &room, PATIENCE_MS));
    return room;
}

static void put_in_place(struct node *node, const char *text, size_t size_max) {
    memcpy(reserve(node, size_max), text, strlen(text));
    MUST(flowring_put_filled(node->session, strlen(text)));
}

Test(reserve, puts_as_much_as_was_filled_in_order_with_other_puts) {
    struct node *node = start_alone(NULL);
    put_in_place(node, "one", 3);
    put_text(node->session, node->queue, "two");
    put_in_place(node, "three", FLOWRING_WHOLE_BYTES_MAX);
    put_in_place(node, "four", 100);
    put_text(node->session, node->queue, "five");
    commit(node->session);
    node_restart(node);
    assert_queue_holds(node, node->queue, "one two three four five");
}

Test(reserve, room_that_is_not_filled_puts_nothing) {
    struct node *node = start_alone(NULL);
    memset(reserve(node, 100), 'x', 100);
    commit(node->session);
    put_text(node->session, node->queue, "one");
    memset(reserve(node, 100), 'x', 100);
    put_text(node->session, node->queue, "two");
    ANSWERS(FLOWRING_INVALID, flowring_put_filled(node->session, 1));
    memset(reserve(node, 100), 'x', 100);
    put_in_place(node, "three", 100);
    ANSWERS(FLOWRING_INVALID, flowring_put_filled(node->session, 1));
    MUST(flowring_set_common_attributes(node->session, NULL, 0));
    memset(reserve(node, 100), 'x', 100);
    commit(node->session);
    ANSWERS(FLOWRING_INVALID, flowring_put_filled(node->session, 1));
    reserve(node, 100);
    flowring_rollback(node->session);
    ANSWERS(FLOWRING_INVALID, flowring_put_filled(node->session, 1));
    assert_mentions(flowring_session_error(node->session), "no room is reserved");
    assert_queue_holds(node, node->queue, "one two three");
}

Test(reserve, refuses_more_than_a_piece_and_more_than_was_reserved) {
    struct node *node = start_alone(NULL);
    void *room;
    ANSWERS(FLOWRING_TOO_LARGE, flowring_put_reserve(node->session, node->queue, NULL, 0,
                                                     FLOWRING_WHOLE_BYTES_MAX + 1, &room, 0));
    assert_mentions(flowring_session_error(node->session), "flowring_put_reserve_more()");
    ANSWERS(FLOWRING_INVALID, flowring_put_reserve_more(node->session, &(size_t){1}, &room, 0));
    memcpy(reserve(node, 3), "one", 3);
    ANSWERS(FLOWRING_INVALID, flowring_put_filled(node->session, 4));
    MUST(flowring_put_filled(node->session, 3));
    commit(node->session);
    assert_queue_holds(node, node->queue, "one");
}

Test(reserve, follows_the_strategy_and_keeps_attributes_and_distinct_ids) {
    every_queue_has("strategy", "hash:key");
    struct node *sender = start_sender("sender", SETTINGS({"min-nodes", "3"}));
    start_hosted("a", NULL);
    start_hosted("b", NULL);
    cluster_form();
    produce(sender, (struct load){.count = KEYS});
    for (uint32_t number = KEYS; number < 2 * KEYS; number++) {
        struct flowring_attribute key = {flowring_text("key"),
                                         flowring_text(scratch_text("%u", number % KEYS))};
        uint64_t label = (uint64_t)sizeof label << 32 | number;
        void *room;
        MUST(flowring_put_reserve(sender->session, sender->queue, &key, 1, 10 * KIB, &room, PATIENCE_MS));
        memcpy(room, &label, sizeof label);
        MUST(flowring_put_filled(sender->session, sizeof label));
    }
    commit(sender->session);
    assert_exactly_once_in_key_order(2 * KEYS);
    for (uint32_t number = 0; number < 2 * KEYS; number++)
        for (uint32_t other = 0; other < number; other++)
            cr_assert(arrival_of(number)->id.low != arrival_of(other)->id.low);
}

Test(reserve, streams_content_of_any_length_between_ordinary_writes) {
    static uint8_t content[3 * MIB + 5];
    struct generator generator = {5};
    struct node *node = start_alone(NULL);
    generator_fill(&generator, content, sizeof content);
    MUST(flowring_put_begin(node->session, node->queue, NULL, 0, PATIENCE_MS));
    for (size_t at = 0, size; at < sizeof content; at += size) {
        size_t size_max = 1 + generator_below(&generator, 2 * MIB);
        void *room;
        MUST(flowring_put_reserve_more(node->session, &size_max, &room, PATIENCE_MS));
        cr_assert_gt(size_max, 0);
        size = generator_below(&generator,
                               1 + (size_max < sizeof content - at ? size_max : sizeof content - at));
        memcpy(room, content + at, size);
        if (generator_below(&generator, 4) > 0)
            MUST(flowring_put_filled(node->session, size));
        else
            MUST(flowring_put_write(node->session, (struct flowring_slice){content + at, size}, PATIENCE_MS));
    }
    MUST(flowring_put_end(node->session));
    commit(node->session);

    const struct flowring_flowfile *flowfile = take_one(node->session, node->queue);
    cr_assert_eq(flowfile->size, sizeof content);
    size_t at = 0;
    for (struct flowring_slice piece;
         flowring_read(node->session, flowfile, &piece, PATIENCE_MS) == FLOWRING_OK; at += piece.size)
        cr_assert_arr_eq(piece.data, content + at, piece.size);
    cr_assert_eq(at, sizeof content);
}

Test(reserve, room_left_empty_at_the_end_of_a_stream_is_no_piece_of_it) {
    struct node *node = start_alone(NULL);
    struct flowring_slice piece;
    void *room;
    MUST(flowring_put_begin(node->session, node->queue, NULL, 0, PATIENCE_MS));
    for (int i = 0; i < 3; i++) {
        MUST(flowring_put_reserve_more(node->session, &(size_t){MIB}, &room, PATIENCE_MS));
        memset(room, 'x', MIB);
        MUST(flowring_put_filled(node->session, i < 2 ? MIB : 0));
    }
    MUST(flowring_put_end(node->session));
    commit(node->session);
    const struct flowring_flowfile *flowfile = take_one(node->session, node->queue);
    for (int i = 0; i < 2; i++)
        MUST(flowring_read(node->session, flowfile, &piece, PATIENCE_MS));
    ANSWERS(FLOWRING_END, flowring_read(node->session, flowfile, &piece, PATIENCE_MS));
}
