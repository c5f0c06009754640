/* Many at once, reading again, attributes with one name, and a host's small mistakes. */
#include "tests/library/traffic.h"

#include <stdio.h>
#include <stdlib.h>

#define ATTRIBUTE(name, value) \
    { flowring_text(name), flowring_text(value) }

TestSuite(calls, .fini = cluster_stop);

Test(calls, many_are_put_and_taken_in_one_call_each) {
    const struct flowring_attribute own[] = {ATTRIBUTE("own", "1"), ATTRIBUTE("both", "own")};
    const struct flowring_attribute common[] = {ATTRIBUTE("both", "common"), ATTRIBUTE("shared", "2")};
    const struct flowring_item items[] = {{own, 2, flowring_text("a")},
                                          {NULL, 0, flowring_text("b")},
                                          {NULL, 0, flowring_text("c")},
                                          {own, FLOWRING_ATTRIBUTE_COUNT_MAX + 1, flowring_text("refused")}};
    const struct flowring_flowfile *taken[2];
    struct flowring_attribute all[4] = {0};
    struct flowring_slice piece;
    struct node *node = start_alone(NULL);
    size_t count;
    MUST(flowring_set_common_attributes(node->session, common, 2));
    MUST(flowring_put_many(node->session, node->queue, items, 1, &count, PATIENCE_MS));
    MUST(flowring_set_common_attributes(node->session, NULL, 0));
    struct flowring_item rest[] = {items[1], items[2], items[3]};
    rest[2].attributes = calloc(rest[2].attribute_count, sizeof *own);
    ANSWERS(FLOWRING_TOO_LARGE, flowring_put_many(node->session, node->queue, rest, 3, &count, PATIENCE_MS));
    free((void *)rest[2].attributes);
    cr_assert_eq(count, 2);
    commit(node->session);

    MUST(flowring_take_many(node->session, node->queue, taken, 2, &count, PATIENCE_MS));
    cr_assert(count == 2 && slice_is(taken[0]->content, "a") && slice_is(taken[1]->content, "b"));
    cr_assert(flowring_attributes_get(taken[0], all, 2) == 3 && all[2].name.data == NULL);
    cr_assert_eq(flowring_attributes_get(taken[0], all, 4), 3);
    cr_assert(slice_is(all[1].value, "own") && slice_is(all[2].name, "shared"));
    cr_assert_eq(flowring_attributes_get(taken[1], NULL, 0), 0);
    cr_assert_str_neq(attribute_text(taken[0], "uuid"), attribute_text(taken[1], "uuid"));
    ANSWERS(FLOWRING_INVALID, flowring_keep(node->session, &(struct flowring_flowfile *){NULL}));
    MUST(flowring_read(node->session, taken[0], &piece, 0));
    commit(node->session);
    ANSWERS(FLOWRING_INVALID, flowring_read(node->session, taken[1], &piece, 0));
    assert_queue_holds(node, node->queue, "c");
    cr_assert_not(flowring_has_next(node->session));
    ANSWERS(FLOWRING_AGAIN, flowring_take_many(node->session, node->queue, taken, 2, &count, 0));
    cr_assert_eq(count, 0);
}

enum { MIXED_COUNT = 5000 };

/* Most have only common attributes, which change now and then, as the commits do. */
static void put_mixed(struct node *node, struct generator *generator) {
    static const char text[] = "The content of each is some beginning of this.";
    const struct flowring_attribute own = ATTRIBUTE("kind", "own");
    const struct flowring_attribute common[] = {ATTRIBUTE("kind", "one"), ATTRIBUTE("kind", "other")};
    for (size_t i = 0; i < MIXED_COUNT; i++) {
        if (i == 0 || generator_below(generator, 50) == 0)
            MUST(flowring_set_common_attributes(node->session, &common[generator_below(generator, 2)], 1));
        MUST(flowring_put(node->session, node->queue, &own, generator_below(generator, 30) == 0,
                          (struct flowring_slice){text, generator_below(generator, sizeof text)},
                          PATIENCE_MS));
        if (generator_below(generator, 300) == 0)
            commit(node->session);
    }
    commit(node->session);
}

Test(calls, a_walk_over_alike_flowfiles_gives_what_one_by_one_would) {
    static struct {
        struct flowring_id id;
        size_t size;
        char kind[8];
    } expected[MIXED_COUNT];
    struct generator generator = {.state = 3};
    struct node *node = start_alone(NULL);
    struct flowring_slice contents[40];
    const struct flowring_flowfile *flowfile;
    put_mixed(node, &generator);
    for (size_t i = 0; i < MIXED_COUNT; i++) {
        flowfile = take_one(node->session, node->queue);
        expected[i].id = flowfile->id;
        expected[i].size = flowfile->size;
        cr_assert_gt(
            snprintf(expected[i].kind, sizeof expected[i].kind, "%s", attribute_text(flowfile, "kind")), 0);
    }
    flowring_rollback(node->session);

    size_t alike_count = 0;
    for (size_t i = 0; i < MIXED_COUNT; commit(node->session)) {
        MUST(flowring_take(node->session, node->queue, 1 + generator_below(&generator, 200), PATIENCE_MS));
        cr_assert_eq(flowring_next_alike(node->session, contents, 1, SIZE_MAX), 0);
        while (generator_below(&generator, 10) > 0 && (flowfile = flowring_next(node->session)) != NULL) {
            size_t first = i++, bytes_left = generator_below(&generator, 1000);
            size_t count_max = generator_below(&generator, COUNT_OF(contents) + 1);
            size_t count = flowring_next_alike(node->session, contents, count_max, bytes_left);
            cr_assert_leq(count, count_max);
            for (const struct flowring_slice *content = contents; content < contents + count;
                 content++, i++) {
                cr_assert(content->size == expected[i].size && content->size <= bytes_left);
                cr_assert_eq(expected[i].id.low, expected[first].id.low + (i - first));
                cr_assert_str_eq(expected[i].kind, expected[first].kind);
                bytes_left -= content->size;
            }
            cr_assert(flowfile->id.low == expected[i - 1].id.low && flowfile->size == expected[i - 1].size);
            cr_assert_str_eq(attribute_text(flowfile, "kind"), expected[i - 1].kind);
            alike_count += count;
        }
    }
    cr_assert_gt(alike_count, MIXED_COUNT / 2);
    ANSWERS(FLOWRING_AGAIN, flowring_take(node->session, node->queue, 1, 0));
}

Test(calls, a_walk_over_alike_flowfiles_ends_where_the_marks_change_and_its_last_can_be_kept) {
    struct node *node = start_alone(NULL);
    struct flowring_slice contents[4];
    struct flowring_flowfile *kept;
    for (const char *letter = "abcde"; *letter != '\0'; letter++)
        MUST(flowring_put(node->session, node->queue, NULL, 0, (struct flowring_slice){letter, 1},
                          PATIENCE_MS));
    commit(node->session);
    take_one(node->session, node->queue);
    take_one(node->session, node->queue);
    flowring_rollback(node->session);

    MUST(flowring_take(node->session, node->queue, 5, PATIENCE_MS));
    cr_assert_eq(flowring_next(node->session)->marks, FLOWRING_POSSIBLY_SEEN);
    cr_assert(flowring_next_alike(node->session, contents, 4, SIZE_MAX) == 1 && slice_is(contents[0], "b"));
    cr_assert_eq(flowring_next(node->session)->marks, 0);
    cr_assert(flowring_next_alike(node->session, contents, 1, SIZE_MAX) == 1 && slice_is(contents[0], "d"));
    MUST(flowring_keep(node->session, &kept));
    commit(node->session);
    flowring_release(kept);
    assert_queue_holds(node, node->queue, "d e");
}

Test(calls, content_can_be_read_again_from_any_offset) {
    const size_t sizes[] = {0, 10, MIB, MIB + 1, 2 * MIB, 3 * MIB + 7};
    struct generator generator = {.state = 9};
    static uint8_t content[3 * MIB + 7];
    struct node *node = start_alone(NULL);
    generator_fill(&generator, content, sizeof content);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        MUST(flowring_put(node->session, node->queue, NULL, 0, (struct flowring_slice){content, sizes[i]},
                          PATIENCE_MS));
    commit(node->session);
    node_restart(node);

    for (const size_t *size = sizes; size < sizes + COUNT_OF(sizes); size++) {
        const struct flowring_flowfile *flowfile = take_one(node->session, node->queue);
        const uint64_t edges[] = {*size, *size - 1, MIB, 0, MIB - 1, UINT64_MAX};
        struct flowring_slice piece;
        for (size_t i = 0; i < 30; i++) {
            uint64_t offset = i < COUNT_OF(edges) ? edges[i] : generator_below(&generator, *size + 1);
            ANSWERS(offset < *size ? FLOWRING_OK : FLOWRING_END,
                    flowring_read_at(node->session, flowfile, offset, &piece, PATIENCE_MS));
            if (offset < *size)
                cr_assert(piece.size > 0 && piece.size <= *size - offset &&
                          memcmp(piece.data, content + offset, piece.size) == 0);
        }
        MUST(flowring_read(node->session, flowfile, &piece, PATIENCE_MS));
        cr_assert_eq(piece.data, flowfile->content.data);
    }
}

static void assert_only_last_counts(struct node *node, struct flowring_queue *queue, size_t attribute_count) {
    const struct flowring_flowfile *flowfile = take_one(node->session, queue);
    cr_assert_str_eq(attribute_text(flowfile, "k"), "last");
    cr_assert_eq(flowring_attributes_get(flowfile, NULL, 0), attribute_count);
}

Test(calls, of_attributes_with_one_name_the_last_wins_however_they_are_given) {
    const struct flowring_attribute twice[] = {ATTRIBUTE("k", "first"), ATTRIBUTE("x", ""),
                                               ATTRIBUTE("k", "last")};
    struct flowring_attribute many[100];
    struct node *node = start_alone(NULL);
    struct flowring_session *session = node->session;
    void *room;
    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = i % 50 == 49 ? twice[i / 50 * 2]
                               : (struct flowring_attribute)ATTRIBUTE(scratch_text("%zu", i), "");
    for (int i = 0; i < 2; i++) /* The second would take the usual way. */
        MUST(flowring_put(session, node->queue, twice, 3, flowring_text(""), PATIENCE_MS));
    MUST(flowring_put_begin(session, node->queue, twice, 3, PATIENCE_MS));
    MUST(flowring_put_end(session));
    MUST(flowring_put_reserve(session, node->queue, twice, 3, 1, &room, PATIENCE_MS));
    MUST(flowring_put_filled(session, 0));
    MUST(flowring_set_common_attributes(session, twice, 3));
    put_text(session, node->queue, "");
    MUST(flowring_set_common_attributes(session, NULL, 0));
    MUST(flowring_put(session, node->queue, many, COUNT_OF(many), flowring_text(""), PATIENCE_MS));
    commit(session);
    for (int i = 0; i < 5; i++)
        assert_only_last_counts(node, node->queue, 2);
    assert_only_last_counts(node, node->queue, COUNT_OF(many) - 1);

    struct flowring_queue *moved = local_queue(node, "moved");
    MUST(flowring_transfer(session, moved, twice, 3, PATIENCE_MS));
    commit(session);
    assert_only_last_counts(node, moved, COUNT_OF(many));
    flowring_rollback(session);
    struct flowring_queue_change change = {.size = sizeof change};
    MUST(flowring_queue_move(node->handle, NULL, "moved", "events", twice, 3, &change, PATIENCE_MS, NULL));
    assert_only_last_counts(node, node->queue, COUNT_OF(many));
}

Test(calls, a_hash_goes_by_the_attribute_that_wins) {
    every_queue_has("strategy", "hash:key");
    struct node *a = start_hosted("a", NULL);
    struct node *b = start_hosted("b", NULL);
    cluster_form();
    for (int i = 0; i < 50; i++) {
        const struct flowring_attribute keys[] = {ATTRIBUTE("key", scratch_text("%d", i)),
                                                  ATTRIBUTE("key", "one")};
        MUST(flowring_put(a->session, a->queue, keys, 2, flowring_text(""), PATIENCE_MS));
    }
    commit(a->session);
    await_delivery(a);
    cr_assert(queue_status(a->queue).queued_count == 50 || queue_status(b->queue).queued_count == 50);
}

Test(calls, a_struct_without_its_size_is_refused_and_loses_no_event) {
    struct node *node = start_alone(NULL);
    struct flowring_node *handle = node->handle;
    struct flowring_error error;
    commit_words(node, "stays");
    ANSWERS(FLOWRING_INVALID, flowring_node_status_get(handle, &(struct flowring_node_status){0}, &error));
    assert_mentions(error.message, "struct flowring_node_status has no size");
    ANSWERS(FLOWRING_INVALID, flowring_io_choose(NULL, &(struct flowring_io_choice){0}, NULL));
    ANSWERS(FLOWRING_INVALID,
            flowring_queue_purge(handle, NULL, "events", &(struct flowring_queue_change){0}, 0, NULL));
    cr_assert_not(flowring_member_status_at(handle, 0, &(struct flowring_member_status){0}));
    cr_assert_not(flowring_share_status_at(handle, node->id, 0, &(struct flowring_share_status){0}));
    cr_assert_not(flowring_counter_at(handle, 0, &(struct flowring_counter){0}));
    ANSWERS(FLOWRING_INVALID, flowring_queue_status_get(node->queue, &(struct flowring_queue_status){0}));
    ANSWERS(FLOWRING_INVALID, flowring_copy_report_get(handle, &(struct flowring_copy_report){0}));
    for (int i = 0; i < 10; i++)
        ANSWERS(FLOWRING_INVALID, flowring_event_next(handle, &(struct flowring_event){0}, 0));
    assert_mentions(await_event(node, FLOWRING_EVENT_BULLETIN), "struct flowring_member_status has no size");
    assert_queue_holds(node, node->queue, "stays");
}

Test(calls, a_new_id_is_utf_8_as_json_takes_it) {
    const char *wrong[] = {"\xff",     "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80",
                           "a\xe2\x82"};
    struct flowring_error error;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        ANSWERS(FLOWRING_INVALID,
                flowring_open(SETTINGS({"id", wrong[i]}, {"data-dir", scratch_path("data")}),
                              &(struct flowring_node *){NULL}, &error));
        assert_mentions(error.message, "not valid UTF-8");
    }
    start_alone(SETTINGS({"id", "\xc3\xab\xe2\x82\xac\xf4\x8f\xbf\xbf"}));
}

Test(calls, the_version_macros_agree_with_each_other_and_with_the_library) {
    cr_assert_str_eq(flowring_version(), FLOWRING_VERSION);
    cr_assert_str_eq(FLOWRING_VERSION, scratch_text("%d.%d.%d", FLOWRING_VERSION_MAJOR,
                                                    FLOWRING_VERSION_MINOR, FLOWRING_VERSION_PATCH));
}
