/* What an engine does with flowfiles that it keeps: later, again, or within a commit. */
#include "tests/library/child.h"
#include "tests/library/traffic.h"

#include <stdlib.h>
#include <unistd.h>

enum { AN_HOUR_MS = 3600 * 1000 };

TestSuite(settling, .fini = cluster_stop);

static struct flowring_flowfile *keep_one(struct node *node) {
    struct flowring_flowfile *kept;
    take_one(node->session, node->queue);
    MUST(flowring_keep(node->session, &kept));
    return kept;
}

static void nack_one_later(struct node *node, uint32_t delay_ms) {
    struct flowring_flowfile *kept = keep_one(node);
    flowring_nack_later(&kept, 1, delay_ms);
}

/* ---- Delays and counts ---- */

Test(settling, a_delayed_flowfile_lets_the_rest_pass_and_wakes_a_consumer_when_it_is_due) {
    struct node *node = start_alone(NULL);
    commit_words(node, "never soon rest");
    nack_one_later(node, AN_HOUR_MS);
    struct flowring_flowfile *soon = keep_one(node);
    cr_assert(slice_is(take_one(node->session, node->queue)->content, "rest"));
    uint64_t nacked_ms = monotonic_ms();
    flowring_nack_later(&soon, 1, 200);
    const struct flowring_flowfile *again = take_one(node->session, node->queue);
    cr_assert_geq(monotonic_ms() - nacked_ms, 200);
    cr_assert(slice_is(again->content, "soon") && again->delivery_count == 2 &&
              again->marks == FLOWRING_POSSIBLY_SEEN);
    commit(node->session);
    ANSWERS(FLOWRING_AGAIN, flowring_take(node->session, node->queue, 1, 0));

    node_restart(node);
    assert_queue_holds(node, node->queue, "never?");
}

Test(settling, no_delay_ends_early_whatever_their_order) {
    enum { COUNT = 200 };
    struct generator generator = {.state = 18};
    struct flowring_flowfile *kept[COUNT];
    uint64_t due_ms[COUNT];
    struct node *node = start_alone(NULL);
    produce(node, (struct load){0, COUNT});
    for (size_t i = 0; i < COUNT; i++)
        kept[i] = keep_one(node);
    for (size_t i = 0; i < COUNT; i++) {
        uint32_t delay_ms = i % 2 == 0 ? AN_HOUR_MS : (uint32_t)generator_below(&generator, 300);
        due_ms[i] = monotonic_ms() + delay_ms;
        flowring_nack_later(&kept[i], 1, delay_ms);
    }
    for (size_t i = 0; i < COUNT / 2; i++) {
        uint32_t number = read_number(node->session, take_one(node->session, node->queue));
        cr_assert_geq(monotonic_ms(), due_ms[number]);
    }
}

Test(settling, neither_an_offload_nor_a_purge_waits_for_a_delay) {
    struct flowring_queue_change change = {.size = sizeof change};
    every_queue_has("strategy", "local");
    struct node *a = start_hosted("a", NULL);
    struct node *b = start_hosted("b", NULL);
    cluster_form();
    commit_words(a, "purged");
    nack_one_later(a, AN_HOUR_MS);
    MUST(flowring_queue_purge(a->handle, NULL, "events", &change, PATIENCE_MS, NULL));
    cr_assert(change.done_count == 1 && change.taken_count == 0);

    commit_words(a, "moved");
    nack_one_later(a, AN_HOUR_MS);
    a->state = FLOWRING_OFFLOADING;
    cluster_announce();
    EVENTUALLY(node_status(a).state == FLOWRING_OFFLOADED);
    assert_queue_holds(b, b->queue, "moved?");
}

Test(settling, each_flowfile_counts_its_own_nacks_and_rollbacks_but_no_release) {
    enum { COUNT = 150 };
    struct generator generator = {.state = 4};
    uint32_t expected[COUNT] = {0};
    struct node *node = start_alone(SETTINGS({"durability", "memory"}));
    produce(node, (struct load){0, COUNT});
    for (int round = 0; round < 1000; round++) {
        struct flowring_flowfile *kept[COUNT];
        size_t kept_count = 0;
        bool nacks = generator_below(&generator, 2);
        uint64_t keep_one_in = 1 + generator_below(&generator, 20);
        MUST(flowring_take(node->session, node->queue, 1 + generator_below(&generator, COUNT), PATIENCE_MS));
        for (const struct flowring_flowfile *flowfile; (flowfile = flowring_next(node->session)) != NULL;) {
            uint32_t number = read_number(node->session, flowfile);
            CHECK(flowfile->delivery_count == expected[number] + 1, "round %d, number %u", round, number);
            bool keeps = generator_below(&generator, keep_one_in) == 0;
            if (keeps)
                MUST(flowring_keep(node->session, &kept[kept_count++]));
            expected[number] += !keeps || nacks;
        }
        flowring_rollback(node->session);
        flowring_nack_many(kept, nacks ? kept_count : 0);
        for (size_t i = 0; !nacks && i < kept_count; i++)
            flowring_release(kept[i]);
    }
}

/* ---- Adopting ---- */

static void merge_two(struct node *node) {
    struct flowring_flowfile *first = keep_one(node);
    struct flowring_flowfile *second = keep_one(node);
    struct flowring_session *merger = node_session(node);
    MUST(flowring_adopt(merger, second));
    MUST(flowring_adopt(merger, first));
    put_text(merger, local_queue(node, "merged"), "ab");
    if (!running_as_child())
        commit(merger);
}

static void merge_two_and_commit(struct node *node) {
    merge_two(node);
    commit(node->sessions[1]);
}

Test(settling, adopted_flowfiles_are_acknowledged_with_the_commit_or_not_at_all) {
    struct node *node = start_alone(NULL);
    commit_words(node, "a b c");
    node_stop(node);
    live_and_be_killed(node, merge_two);
    node_start(node);
    cr_assert(queue_status(node->queue).queued_count == 3);
    assert_queue_holds(node, local_queue(node, "merged"), "");
    node_stop(node);
    live_and_be_killed(node, merge_two_and_commit);
    node_start(node);
    assert_queue_holds(node, node->queue, "c?");
    assert_queue_holds(node, local_queue(node, "merged"), "ab?");
}

Test(settling, adopting_amid_a_walk_disturbs_nothing_and_a_rollback_gives_all_back) {
    struct node *node = start_alone(NULL);
    commit_words(node, "a b c d");
    for (int commits = 0; commits <= 1; commits++) {
        struct flowring_flowfile *a = keep_one(node);
        struct flowring_flowfile *b;
        MUST(flowring_take(node->session, node->queue, 3, PATIENCE_MS));
        const struct flowring_flowfile *walked = flowring_next(node->session);
        MUST(flowring_adopt(node->session, a));
        ANSWERS(FLOWRING_INVALID, flowring_adopt(node->session, a));
        cr_assert(slice_is(walked->content, "b") && walked->delivery_count == 1U + commits);
        MUST(flowring_keep(node->session, &b));
        cr_assert(slice_is(flowring_next(node->session)->content, "c"));
        flowring_nack(b);
        (commits ? commit : flowring_rollback)(node->session);
    }
    assert_queue_holds(node, node->queue, "b? d");
}

Test(settling, a_commit_inherits_the_mark_of_what_it_adopts_and_only_its_own_node_can_adopt) {
    struct node *node = start_alone(NULL);
    struct node *other = start_alone(NULL);
    flowring_mark_commit(node->session);
    commit_words(node, "doubtful");
    struct flowring_flowfile *kept = keep_one(node);
    struct flowring_session *session = node_session(node);
    ANSWERS(FLOWRING_INVALID, flowring_adopt(other->session, kept));
    MUST(flowring_adopt(session, kept));
    put_text(session, node->queue, "made");
    commit(session);
    cr_assert_eq(take_one(session, node->queue)->marks, FLOWRING_POSSIBLE_DUPLICATE);
}

Test(settling, adopted_flowfiles_can_be_transferred_in_any_order_and_keep_their_ids_across_a_restart) {
    enum { COUNT = 41 };
    struct flowring_flowfile *kept[COUNT];
    struct flowring_id ids[COUNT];
    struct node *node = start_alone(NULL);
    struct flowring_queue *done = local_queue(node, "done");
    produce(node, (struct load){0, COUNT - 1, .content_bytes = KIB});
    produce(node, (struct load){COUNT - 1, 1, .content_bytes = 3 * MIB});
    for (size_t i = 0; i < COUNT; i++)
        ids[i] = (kept[i] = keep_one(node))->id;
    ANSWERS(FLOWRING_INVALID, flowring_transfer_adopted(node->session, kept[0], done, NULL, 0, 0));
    for (size_t i = 0; i < COUNT; i++) {
        struct flowring_flowfile *next = kept[i < 20 ? i : 20 + COUNT - 1 - i];
        MUST(flowring_adopt(node->session, next));
        MUST(flowring_transfer_adopted(node->session, next, done, NULL, 0, PATIENCE_MS));
    }
    commit(node->session);
    node_restart(node);
    cr_assert_eq(consume(node, local_queue(node, "done")), COUNT);
    assert_exactly_once(COUNT);
    for (uint32_t number = 0; number < COUNT; number++)
        cr_assert_arr_eq(&arrival_of(number)->id, &ids[number], sizeof *ids);
}

/* ---- Memory ---- */

static size_t resident_bytes(void) {
    return strtoul(strchr(file_read("/proc/self/statm", NULL), ' '), NULL, 10) *
           (size_t)sysconf(_SC_PAGESIZE);
}

/* On disk, compressed batches are the harder case, since each is opened into more memory to be taken. */
static void keep_one_in_200(const char *durability) {
    enum { PER_ROUND = 4000, ROUND_COUNT = 50, KEPT_COUNT = PER_ROUND * ROUND_COUNT / 200 };
    every_queue_has("max-bytes", "16M");
    every_queue_has("compress", strcmp(durability, "memory") == 0 ? "none" : "lz4");
    struct node *node = start_alone(SETTINGS({"durability", durability}));
    struct flowring_flowfile *kept[KEPT_COUNT];
    size_t kept_count = 0;
    size_t before_bytes = resident_bytes();
    for (uint32_t number = 0; number < PER_ROUND * ROUND_COUNT;) {
        produce(node, (struct load){number, PER_ROUND, .content_bytes = KIB, .per_commit = PER_ROUND});
        for (uint32_t end = number + PER_ROUND; number < end; commit(node->session)) {
            MUST(flowring_take(node->session, node->queue, 300, PATIENCE_MS));
            while (flowring_next(node->session) != NULL)
                if (number++ % 200 == 0)
                    MUST(flowring_keep(node->session, &kept[kept_count++]));
        }
    }
#ifdef __SANITIZE_ADDRESS__ /* It holds on to what is freed. */
    before_bytes = resident_bytes();
#endif
    cr_assert_lt(resident_bytes(), before_bytes + 48 * MIB, "%zu MiB", resident_bytes() / MIB);

    for (uint32_t i = 0; i < KEPT_COUNT; i++)
        cr_assert_eq(read_number(node->session, kept[i]), 200 * i);
    struct flowring_id last_id = kept[KEPT_COUNT - 1]->id;
    flowring_nack_many(kept, KEPT_COUNT);
    consume_until(KEPT_COUNT);
    for (uint32_t i = 0; i < KEPT_COUNT; i++)
        cr_assert_eq(arrival_of(200 * i)->times, 1);
    cr_assert_arr_eq(&arrival_of(200 * (KEPT_COUNT - 1))->id, &last_id, sizeof last_id);
}

Test(settling, a_few_kept_flowfiles_pin_no_batches_in_memory_mode_and_come_back_whole) {
    keep_one_in_200("memory");
}

Test(settling, nor_do_they_on_disk) {
    keep_one_in_200("buffered");
}

Test(settling, kept_flowfiles_have_their_own_common_attributes_after_their_batch_is_thinned) {
    enum { COMMIT_COUNT = 20 };
    static const char content[200];
    struct flowring_flowfile *kept[COMMIT_COUNT];
    struct node *node = start_alone(SETTINGS({"durability", "memory"}));
    for (int round = 0; round < COMMIT_COUNT; round++) {
        for (int i = 0; i < 10; i++) {
            const struct flowring_attribute tag = {flowring_text("tag"),
                                                   flowring_text(scratch_text("%d.%d", round, i))};
            MUST(flowring_set_common_attributes(node->session, &tag, 1));
            MUST(flowring_put(node->session, node->queue, NULL, 0,
                              (struct flowring_slice){content, sizeof content}, 0));
        }
        commit(node->session);
        for (int i = 0; i < 10; i++) {
            take_one(node->session, node->queue);
            if (i == round % 10)
                MUST(flowring_keep(node->session, &kept[round]));
        }
        commit(node->session);
    }
    for (int round = 0; round < COMMIT_COUNT; round++) {
        const char *tag = scratch_text("%d.%d", round, round % 10);
        cr_assert_str_eq(attribute_text(kept[round], "tag"), tag);
        flowring_release(kept[round]);
        cr_assert_str_eq(attribute_text(take_one(node->session, node->queue), "tag"), tag);
    }
}

Test(settling, what_is_left_of_a_batch_weighs_its_own_size) {
    static const char large[50 * KIB];
    struct node *node = start_alone(NULL);
    struct flowring_flowfile *kept[100];
    for (int is_all_kept = 0; is_all_kept < 2; is_all_kept++) {
        for (size_t i = 0; i < COUNT_OF(kept); i++)
            MUST(flowring_put(node->session, node->queue, NULL, 0,
                              (struct flowring_slice){large, i == 40 ? sizeof large : 10}, PATIENCE_MS));
        MUST(flowring_commit(node->session, PATIENCE_MS));
        MUST(flowring_take(node->session, node->queue, COUNT_OF(kept), PATIENCE_MS));
        for (size_t i = 0; i < COUNT_OF(kept); i++) {
            cr_assert_not_null(flowring_next(node->session));
            if (i == 40 || is_all_kept)
                MUST(flowring_keep(node->session, &kept[i]));
            if (i != 40 && is_all_kept)
                flowring_ack(kept[i]);
        }
        MUST(flowring_commit(node->session, PATIENCE_MS));
        uint64_t bytes = queue_status(node->queue).queued_bytes;
        cr_assert(bytes >= sizeof large && bytes < sizeof large + 200, "%zu", (size_t)bytes);
        flowring_ack(kept[40]);
        cr_assert_eq(queue_status(node->queue).queued_bytes, 0);
    }
}

Test(settling, walked_content_lasts_until_the_commit_even_if_it_is_kept) {
    enum { COUNT = 3000, PER_COMMIT = 100 };
    static struct flowring_flowfile *kept[COUNT];
    static struct flowring_slice contents[COUNT];
    struct node *node = start_alone(NULL);
    struct flowring_session *taker = node_session(node);
    for (uint32_t i = 0; i < COUNT; i++) {
        if (i % PER_COMMIT == 0)
            produce(node, (struct load){i, PER_COMMIT, .content_bytes = 4 * KIB, .per_commit = PER_COMMIT});
        contents[i] = take_one(taker, node->queue)->content;
        MUST(flowring_keep(taker, &kept[i]));
    }
    for (uint32_t i = 0; i < COUNT; i++)
        cr_assert_eq(memcmp(contents[i].data, kept[i]->content.data, contents[i].size), 0, "%u", i);
    flowring_ack_many(kept, COUNT);
}
