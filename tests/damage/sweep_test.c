/*
 * One real journal, damaged in many places in turn. A node starts on each, and all that it gives is audited.
 */
#include "tests/damage/harm.h"

#include <stdlib.h>

enum { NUMBER_COUNT = 240, CONTENT_BYTES = 900 };

static struct node *node;
static struct flowring_queue *queues[2];
static struct survey survey;
static const struct found_record *homes[NUMBER_COUNT];
static bool was_consumed[NUMBER_COUNT];
static struct generator generator = {.state = 19};

/* What one start delivered. */
static struct outcome {
    uint32_t times[NUMBER_COUNT];
    uint32_t marks[NUMBER_COUNT];
    uint64_t damage_count;
    uint64_t lost_count;
} outcome;

static size_t queue_of(uint32_t number) {
    return number / 3 % 2;
}

static void open_queues(void) {
    queues[0] = node->queue;
    queues[1] = node_queue(node, "other", SETTINGS({"compress", "none"}));
}

/*
 * Two queues over several segments, not all with a checkpoint. Some batches are consumed, and some in part.
 */
static void make_history(void) {
    every_queue_has("compress", "none");
    node = start_alone(SETTINGS({"segment-bytes", "64K"}));
    open_queues();
    for (uint32_t first = 0; first < NUMBER_COUNT; first += 3) {
        produce(node, (struct load){first, 3, CONTENT_BYTES, .queue = queues[queue_of(first)]});
        if (first % 18 == 0)
            consume_some(node, queues[0], 2);
        if (first == NUMBER_COUNT / 2) {
            node_restart(node);
            open_queues();
        }
    }
    node_stop(node);
    node_set(node, "durability", "buffered");
    survey_take(&survey, node->data_dir);
    for (uint32_t number = 0; number < NUMBER_COUNT; number++) {
        homes[number] = record_of(&survey, number, CONTENT_BYTES);
        was_consumed[number] = arrival_of(number)->times > 0;
    }
}

TestSuite(sweep, .init = make_history, .fini = cluster_stop);

static bool holds_any(struct flowring_queue *queue) {
    return queue_status(queue).outbound_count + queue_status(queue).queued_count > 0;
}

static void deliver_all(void) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    outcome = (struct outcome){0};
    node_start(node);
    open_queues();
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        while (holds_any(queues[i])) {
            CHECK(monotonic_ms() < deadline_ms, "the queue has stalled");
            if (flowring_take(node->session, queues[i], NUMBER_COUNT, 1) != FLOWRING_OK)
                continue;
            for (const struct flowring_flowfile *flowfile; (flowfile = flowring_next(node->session));) {
                uint32_t number = read_number(node->session, flowfile);
                CHECK(number < NUMBER_COUNT && queue_of(number) == i, "number %u is out of place", number);
                outcome.times[number]++;
                outcome.marks[number] = flowfile->marks;
            }
            commit(node->session);
        }
    }
    outcome.damage_count = node_counter(node, "journal_damage_found");
    outcome.lost_count = node_counter(node, "flowfiles_lost");
    if (outcome.damage_count > 0)
        await_bulletin_about(node, node->data_dir);
    assert_restart_is_quiet(node);
    cr_assert_not(holds_any(node->queue));
    node_stop(node);
}

/* FLOWRING_SWEEP_SCALE=100 makes a sweep a hundred times as long. */
static size_t scaled(size_t round_count) {
    const char *scale = getenv("FLOWRING_SWEEP_SCALE");
    return round_count * (scale != NULL ? strtoul(scale, NULL, 10) : 1);
}

/* Most bytes are content, so half of the spots are in a header or among operations. */
static struct span pick_spot(void) {
    const struct found_record *record = &survey.records[generator_below(&generator, survey.record_count - 1)];
    bool avoids_batch = generator_below(&generator, 2);
    if (generator_below(&generator, 4) == 0)
        while (record->whole.offset > 0)
            record--;
    size_t offset = generator_below(&generator, record->whole.size - (avoids_batch ? record->batch.size : 0));
    if (avoids_batch && offset >= RECORD_HEADER_BYTES)
        offset += record->batch.size;
    return (struct span){record->whole.path, record->whole.offset + offset, 1};
}

Test(sweep, a_flipped_bit_costs_at_most_its_batch_and_repeats_nothing) {
    size_t restored_count = 0;
    size_t costly_count = 0;
    for (size_t round = 0; round < scaled(60); round++) {
        struct span spot = pick_spot();
        survey_restore(&survey);
        flip_bit(spot.path, spot.offset, (unsigned)generator_below(&generator, 8));
        deliver_all();

        uint64_t missing_count = 0;
        for (uint32_t number = 0; number < NUMBER_COUNT; number++) {
            bool is_missing = !was_consumed[number] && outcome.times[number] == 0;
            missing_count += is_missing;
            CHECK(is_missing ? spans_overlap(spot, homes[number]->batch)
                             : outcome.times[number] == !was_consumed[number],
                  "with a flip at %zu of %s, number %u came %u times", spot.offset, spot.path, number,
                  outcome.times[number]);
            cr_assert_eq(outcome.marks[number], 0);
        }
        cr_assert_eq(outcome.lost_count, missing_count);
        cr_assert(outcome.damage_count == 1 || missing_count == 0);
        cr_assert_eq(keepsake_count(node->data_dir), outcome.damage_count);
        costly_count += missing_count > 0;
        restored_count += missing_count == 0 && outcome.damage_count > 0;
    }
    cr_assert(restored_count > 0 && costly_count > 0);
}

/* Returns how many were repeated. */
static size_t audit_after(struct span harm) {
    size_t repeated_count = 0;
    deliver_all();
    for (uint32_t number = 0; number < NUMBER_COUNT; number++) {
        bool is_repeat = was_consumed[number] && outcome.times[number] > 0;
        bool is_owed = !was_consumed[number] && !spans_overlap(harm, homes[number]->whole);
        CHECK(outcome.times[number] <= 1 && outcome.times[number] >= is_owed &&
                  (!is_repeat || outcome.marks[number] & FLOWRING_POSSIBLE_DUPLICATE),
              "without %zu bytes at %zu of %s, number %u came %u times, with marks %u", harm.size,
              harm.offset, harm.path, number, outcome.times[number], outcome.marks[number]);
        CHECK(outcome.damage_count > 0 || outcome.times[number] == !was_consumed[number],
              "without %zu bytes at %zu of %s, nothing was reported", harm.size, harm.offset, harm.path);
        repeated_count += is_repeat;
    }
    return repeated_count;
}

/* Only the very last record says that those before it were synced. */
static size_t harmable_bytes(const char *path) {
    const struct found_record *last = &survey.records[survey.record_count - 1];
    const struct found_record *record = last;
    while (strcmp(record->whole.path, path) != 0)
        record--;
    return record->whole.offset + (record == last ? 0 : record->whole.size);
}

Test(sweep, a_scrambled_stretch_costs_at_most_its_records_and_repeats_are_marked) {
    size_t repeated_count = 0;
    for (size_t round = 0; round < scaled(60); round++) {
        struct span harm = pick_spot();
        size_t room = harmable_bytes(harm.path) - harm.offset;
        harm.size = 2 + generator_below(&generator, round % 2 ? 30 : 8000);
        harm.size = harm.size < room ? harm.size : room;
        survey_restore(&survey);
        scramble(harm);
        repeated_count += audit_after(harm);
    }
    cr_assert_gt(repeated_count, 0);
}

Test(sweep, any_missing_segment_costs_only_its_records_and_repeats_are_marked) {
    size_t reported_count = 0;
    for (const struct found_file *file = survey.files; file < survey.files + survey.file_count; file++) {
        survey_restore(&survey);
        tree_remove(file->path);
        audit_after((struct span){file->path, 0, file->size});
        reported_count += outcome.damage_count > 0;
    }
    cr_assert_geq(survey.file_count, 6);
    cr_assert_eq(reported_count, survey.file_count - 1, "only the spare may go unnoticed");
}

Test(sweep, a_flipped_bit_in_the_identity_file_costs_nothing) {
    const struct found_file *file = &survey.files[survey.file_count - 1];
    const size_t format_offset = strlen("flowring store\nformat ");
    for (size_t round = 0; round < scaled(12); round++) {
        survey_restore(&survey);
        if (round == 0) /* Format 1 then reads as 3. */
            flip_bit(file->path, format_offset, 1);
        else
            flip_bit(file->path, generator_below(&generator, file->size), (unsigned)round % 8);
        const char *flipped = file_read(file->path, NULL);

        cr_assert_eq(audit_after((struct span){file->path, 0, 0}), 0);
        cr_assert_eq(outcome.damage_count, 1);
        cr_assert_str_eq(file_read(file->path, NULL), file->bytes);
        cr_assert(is_kept(node->data_dir, flipped, file->size));
    }
}

/*
 * Each round works on what the last one left, so segments are reused, and batches merged and copied forward.
 */
Test(sweep, damage_upon_damage_never_stops_a_node_nor_repeats_unmarked) {
    static uint8_t unmarked_times[1 << 20];
    uint32_t next = NUMBER_COUNT;
    uint64_t damage_count = 0;
    for (size_t round = 0; round < scaled(20); round++) {
        node_start(node);
        uint32_t count = (uint32_t)generator_below(&generator, 300);
        produce(node,
                (struct load){next, count, 8 + generator_below(&generator, CONTENT_BYTES), .per_commit = 1});
        next += count;
        cr_assert_lt(next, sizeof unmarked_times);

        for (uint64_t takes = generator_below(&generator, 16); takes > 0; takes--) {
            if (flowring_take(node->session, node->queue, 30, 5) != FLOWRING_OK)
                continue;
            for (const struct flowring_flowfile *flowfile; (flowfile = flowring_next(node->session));) {
                uint32_t number = read_number(node->session, flowfile);
                unmarked_times[number] += !(flowfile->marks & FLOWRING_POSSIBLE_DUPLICATE);
                CHECK(unmarked_times[number] <= 1, "number %u came again unmarked", number);
            }
            commit(node->session);
        }
        damage_count += node_counter(node, "journal_damage_found");
        node_stop(node);

        survey_take(&survey, node->data_dir);
        for (uint64_t harms = generator_below(&generator, 4); harms > 0; harms--) {
            struct span spot = pick_spot();
            if (spot.offset + 2 * RECORD_HEADER_BYTES < harmable_bytes(spot.path))
                scramble((struct span){spot.path, spot.offset, 1 + generator_below(&generator, 8)});
        }
        if (generator_below(&generator, 4) == 0)
            tree_remove(survey.files[generator_below(&generator, survey.file_count - 1)].path);
    }
    cr_assert_gt(damage_count, 0);
}
