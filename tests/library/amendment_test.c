/* A transfer journals where the content already lies, and that must read back in every circumstance. */
#include "tests/library/traffic.h"

TestSuite(amendment, .fini = cluster_stop);

static const struct flowring_attribute CHANGE = {{"stage", 5}, {"done", 4}};

Test(amendment, writes_no_content_again) {
    const struct load loads[] = {{0, 1, 5 * MIB}, {1, 64, 64 * KIB}, {65, 20000, 100, 5000}};
    struct node *node = start_alone(NULL);
    struct flowring_queue *next = local_queue(node, "next");
    for (const struct load *load = loads; load < loads + COUNT_OF(loads); load++) {
        produce(node, *load);
        uint64_t before_bytes = node_counter(node, "journal_bytes_written");
        transfer_count(node, node->queue, next, load->count, &CHANGE);
        uint64_t bytes = node_counter(node, "journal_bytes_written") - before_bytes;
        cr_assert_lt(bytes, load->count * load->content_bytes / 20, "%zu bytes for those of %zu",
                     (size_t)bytes, load->content_bytes);
    }
    node_restart(node);
    consume(node, local_queue(node, "next"));
    assert_exactly_once(20065);
}

/* ---- A model. Each flowfile has a tag that transfers set or remove, and goes from queue to queue. ---- */

enum { MODEL_COUNT = 1500, STAGE_COUNT = 4, NO_TAG = 3 };

static struct modelled {
    struct flowring_id id;
    unsigned tag;
    unsigned stage;
} model[MODEL_COUNT];

static const char *const TAGS[] = {"", "red", "a rather longer tag", "(unset)"};

static struct flowring_queue *stage_queue(struct node *node, unsigned stage) {
    return node_queue(node, scratch_text("stage-%u", stage),
                      SETTINGS({"strategy", "local"}, {"compress", stage % 2 ? "lz4" : "none"}));
}

static struct modelled *checked(const struct flowring_flowfile *flowfile, uint32_t number) {
    struct modelled *modelled = &model[number];
    if (modelled->id.high == 0)
        *modelled = (struct modelled){flowfile->id, NO_TAG, 0};
    cr_assert(modelled->id.high == flowfile->id.high && modelled->id.low == flowfile->id.low);
    cr_assert_str_eq(attribute_text(flowfile, "tag"), TAGS[modelled->tag]);
    cr_assert_str_eq(attribute_text(flowfile, "key"), scratch_text("%u", number % KEYS));
    cr_assert_str_eq(attribute_text(flowfile, "lot"), scratch_text("%0200u", number / 7 % 2));
    return modelled;
}

static void put_the_model(struct node *node, struct generator *generator) {
    struct flowring_queue *queue = stage_queue(node, 0);
    for (uint32_t number = 0; number < MODEL_COUNT; number++) {
        struct flowring_attribute lot = {flowring_text("lot"),
                                         flowring_text(scratch_text("%0200u", number / 7 % 2))};
        size_t bytes =
            number % 700 == 350 ? MIB + 5000 : generator_below(generator, number % 50 ? 900 : 20000);
        MUST(flowring_set_common_attributes(node->session, &lot, 1));
        MUST(put_number(node->session, queue, number, bytes, PATIENCE_MS));
    }
    commit(node->session);
}

/* Small takes open a batch more than once, and two destinations each miss some of the changes. */
static void shuffle_stage(struct node *node, unsigned stage, struct generator *generator) {
    struct flowring_queue *from = stage_queue(node, stage);
    struct flowring_queue *to[] = {stage_queue(node, stage + 1), stage_queue(node, STAGE_COUNT)};
    unsigned tag = 0;
    for (uint64_t left = queue_status(from).queued_count; left > 0;) {
        MUST(flowring_take(node->session, from, 1 + generator_below(generator, 150), PATIENCE_MS));
        for (const struct flowring_flowfile *flowfile; (flowfile = flowring_next(node->session)); left--) {
            struct modelled *modelled = checked(flowfile, read_number(node->session, flowfile));
            cr_assert_eq(modelled->stage, stage);
            tag = generator_below(generator, 4) == 0 ? (unsigned)generator_below(generator, NO_TAG + 2) : tag;
            struct flowring_attribute change = {flowring_text("tag"), {NULL, 0}};
            if (tag < NO_TAG)
                change.value = flowring_text(TAGS[tag]);
            bool is_last = generator_below(generator, 4) == 0;
            MUST(flowring_transfer(node->session, to[is_last], &change, tag <= NO_TAG, PATIENCE_MS));
            modelled->tag = tag <= NO_TAG ? tag : modelled->tag;
            modelled->stage = is_last ? STAGE_COUNT : stage + 1;
        }
        if (generator_below(generator, 3) == 0)
            MUST(flowring_commit_async(node->session, NULL, PATIENCE_MS));
    }
    commit(node->session);
}

static enum flowring_status check_stored(void *count, const struct flowring_flowfile *flowfile,
                                         struct flowring_slice piece, uint64_t offset) {
    uint32_t number;
    if (offset == 0) {
        memcpy(&number, piece.data, sizeof number);
        checked(flowfile, number);
        ++*(uint32_t *)count;
    }
    return FLOWRING_OK;
}

static bool want_queue(void *context, const struct flowring_journal_queue *queue) {
    (void)context;
    cr_assert_eq(queue->lost_count, 0);
    return true;
}

Test(amendment, reads_back_as_it_was_made_after_any_chain_of_transfers) {
    struct node *node = start_alone(SETTINGS({"segment-bytes", "2M"}));
    struct generator generator = {.state = 17};
    put_the_model(node, &generator);
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
        shuffle_stage(node, stage, &generator);
        node_stop(node);
        uint32_t count = 0;
        struct flowring_journal_visitor visitor = {sizeof visitor, &count, NULL, want_queue, check_stored};
        MUST(flowring_journal_read(node->data_dir, &visitor, NULL));
        cr_assert_eq(count, MODEL_COUNT);
        node_start(node);
    }
    consume(node, stage_queue(node, STAGE_COUNT));
    assert_exactly_once(MODEL_COUNT);
}

Test(amendment, reads_back_for_another_node_once_it_has_left_the_cache) {
    enum { COUNT = 700 };
    every_queue_has("strategy", "hash:key");
    struct node *node = start_hosted("a", NULL);
    struct node *receiver = start_hosted("b", NULL);
    struct flowring_queue *input = local_queue(node, "input");
    cluster_form();
    produce(node, (struct load){0, COUNT, 64 * KIB, .queue = input});
    node_stop(receiver);
    transfer_count(node, input, node->queue, COUNT, &CHANGE);
    node_start(receiver);
    assert_exactly_once_in_key_order(COUNT);
    cr_assert_gt(arrival_count_at(receiver), 0);
}

Test(amendment, pins_no_more_of_the_disk_than_is_left_of_its_original) {
    enum { COUNT = 2000, SET_ASIDE_EVERY = 20 };
    struct node *node = start_alone(SETTINGS({"segment-bytes", "512K"}, {"durability", "buffered"}));
    struct flowring_queue *aside = local_queue(node, "aside");
    produce(node, (struct load){0, COUNT, 8 * KIB});
    for (uint32_t number = 0; number < COUNT; number++) {
        take_one(node->session, node->queue);
        if (number % SET_ASIDE_EVERY == 0)
            MUST(flowring_transfer(node->session, aside, &CHANGE, 1, PATIENCE_MS));
    }
    commit(node->session);
    EVENTUALLY(bytes_under(node->data_dir) < COUNT * 8 * KIB / 2);
    cr_assert_gt(node_counter(node, "batches_relocated"), 0);

    node_restart(node);
    aside = local_queue(node, "aside");
    for (uint32_t number = 0; number < COUNT; number += SET_ASIDE_EVERY) {
        const struct flowring_flowfile *flowfile = take_one(node->session, aside);
        cr_assert_eq(read_number(node->session, flowfile), number);
        cr_assert_str_eq(attribute_text(flowfile, "stage"), "done");
    }
}

static bool has_format(const struct node *node, int format) {
    return strstr(file_read(path_join(node->data_dir, "store"), NULL), scratch_text("format %d\n", format));
}

Test(amendment, raises_the_format_only_once_there_is_one) {
    struct node *node = start_alone(NULL);
    struct flowring_queue *next = local_queue(node, "next");
    produce(node, (struct load){0, 10});
    transfer_count(node, node->queue, next, 10, NULL);
    cr_assert(has_format(node, 1));
    produce(node, (struct load){10, 1, 64 * KIB});
    transfer_count(node, node->queue, next, 1, NULL);
    cr_assert(has_format(node, 3));
}
