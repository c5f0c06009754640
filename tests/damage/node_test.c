/* What one node makes of damage: as it starts, and while it runs. */
#include "tests/damage/harm.h"

#include <unistd.h>

enum { CONTENT_BYTES = 700 };

static struct node *node;
static struct survey survey;

static void start(void) {
    every_queue_has("compress", "none");
    node = start_alone(SETTINGS({"segment-bytes", "64K"}));
}

TestSuite(node, .init = start, .fini = cluster_stop);

/* Ten to a batch, and each batch synced before the next. */
static void store_numbers(uint32_t first, uint32_t count) {
    for (uint32_t number = first; number < first + count; number += 10)
        produce(node, (struct load){number, 10, CONTENT_BYTES, .queue = NULL});
}

static void stop_and_survey(void) {
    node_stop(node);
    survey_take(&survey, node->data_dir);
}

static const struct found_record *home_of(uint32_t number) {
    return record_of(&survey, number, CONTENT_BYTES);
}

/* Unlike consume(), it allows for flowfiles that turn out to be lost. */
static void drain(void) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    while (queue_status(node->queue).outbound_count + queue_status(node->queue).queued_count > 0) {
        CHECK(monotonic_ms() < deadline_ms, "the queue has stalled");
        if (flowring_take(node->session, node->queue, 1, 1) == FLOWRING_OK) {
            flowring_rollback(node->session);
            consume_some(node, node->queue, 1000);
        }
    }
}

static void assert_all_but(uint32_t count, uint32_t first_lost, uint32_t lost_count) {
    drain();
    for (uint32_t number = 0; number < count; number++) {
        uint32_t expected = number - first_lost >= lost_count;
        CHECK(arrival_of(number)->times == expected && arrival_of(number)->unmarked_times == expected,
              "number %u came %u times", number, arrival_of(number)->times);
    }
    cr_assert_eq(node_counter(node, "flowfiles_lost"), lost_count);
}

Test(node, a_damaged_batch_is_set_aside_and_reported_once) {
    store_numbers(0, 40);
    stop_and_survey();
    spoil_batch(home_of(10));
    struct span batch = home_of(10)->batch;
    const char *bytes = span_bytes(batch);

    node_start(node);
    const char *bulletin = await_bulletin_about(node, batch.path);
    assert_mentions(bulletin,
                    scratch_text("at byte %zu; 10 flowfiles of the queue \"events\"", batch.offset));
    cr_assert(path_exists(path_join(node->data_dir, strstr(bulletin, "damaged-segment"))));
    cr_assert(is_kept(node->data_dir, bytes, batch.size));
    cr_assert_eq(node_counter(node, "journal_damage_found"), 1);
    cr_assert_eq(node_counter(node, "flowfiles_lost"), 10);

    assert_restart_is_quiet(node);
    store_numbers(40, 10);
    cr_assert_eq(consume(node, node->queue), 40);
    cr_assert_eq(arrival_of(10)->times, 0);
}

Test(node, damage_to_a_batch_also_loses_what_was_transferred_from_it_and_nothing_else) {
    struct flowring_queue *input = local_queue(node, "input");
    for (uint32_t number = 0; number < 40; number += 10)
        produce(node, (struct load){number, 10, CONTENT_BYTES, .queue = input});
    transfer_count(node, input, node->queue, 40, NULL);
    stop_and_survey();
    spoil_batch(home_of(10));
    node_start(node);
    assert_all_but(40, 10, 10);
}

Test(node, after_a_clean_stop_in_buffered_mode_damage_is_not_taken_for_a_torn_tail) {
    node_set(node, "durability", "buffered");
    node_restart(node);
    store_numbers(0, 40);
    stop_and_survey();
    spoil_batch(home_of(10));
    node_start(node);
    assert_all_but(40, 10, 10);
}

Test(node, soon_after_its_last_commit_a_crashed_node_can_tell_damage_to_that_from_a_torn_tail) {
    store_numbers(0, 20);
    EVENTUALLY((survey_take(&survey, node->data_dir),
                survey.records[survey.record_count - 1].whole.size == RECORD_HEADER_BYTES));
    node_stop(node);
    survey_restore(&survey);
    spoil_batch(home_of(10));
    node_start(node);
    assert_all_but(20, 10, 10);
}

Test(node, a_hole_in_what_was_never_synced_is_a_torn_tail_and_nothing_after_it_counts) {
    store_numbers(0, 10);
    node_set(node, "durability", "buffered");
    node_restart(node);
    store_numbers(10, 30);
    survey_take(&survey, node->data_dir);
    node_stop(node);
    survey_restore(&survey);
    scramble(home_of(20)->whole);

    node_start(node);
    cr_assert_eq(node_counter(node, "journal_damage_found"), 0);
    cr_assert_eq(keepsake_count(node->data_dir), 0);
    assert_exactly_once(20);
}

Test(node, losing_the_only_segment_is_reported) {
    store_numbers(0, 10);
    node_stop(node);
    tree_remove(segment_path(node->data_dir, 1));
    node_start(node);
    await_bulletin_about(node, "segment-0000000001 is missing");
    assert_restart_is_quiet(node);
    store_numbers(0, 10);
    assert_exactly_once(10);
}

Test(node, batches_find_their_queue_when_the_records_that_made_it_are_lost) {
    store_numbers(0, 40);
    stop_and_survey();
    scramble((struct span){home_of(0)->whole.path, 0, home_of(0)->whole.offset});
    node_start(node);
    drain();
    for (uint32_t number = 0; number < 40; number++)
        cr_assert(arrival_of(number)->times == 1 && arrival_of(number)->unmarked_times == 0);
}

Test(node, what_was_rolled_back_stays_unseen_although_an_earlier_record_is_lost) {
    store_numbers(0, 20);
    for (uint32_t number = 20; number < 50; number++)
        MUST(put_number(node->session, node->queue, number, CONTENT_BYTES, PATIENCE_MS));
    flowring_rollback(node->session);
    stop_and_survey();
    cr_assert_gt(home_of(20)->batch.size, 0);
    scramble(home_of(0)->whole);
    node_start(node);
    drain();
    cr_assert_eq(arrival_count(), 10);
}

Test(node, a_key_whose_later_value_may_be_lost_is_stale_until_it_is_set) {
    state_set_number(node->session, FLOWRING_LOCAL_STATE, "early", 1);
    store_numbers(0, 30);
    state_set_number(node->session, FLOWRING_LOCAL_STATE, "late", 2);
    store_numbers(30, 10);
    stop_and_survey();
    scramble(home_of(10)->whole);

    node_start(node);
    assert_restart_is_quiet(node);
    cr_assert_eq(state_number(node->session, FLOWRING_LOCAL_STATE, "early"), 1);
    cr_assert(flowring_state_is_stale(node->session, "early"));
    cr_assert_not(flowring_state_is_stale(node->session, "late"));
    state_set_number(node->session, FLOWRING_LOCAL_STATE, "early", 3);
    commit(node->session);
    cr_assert_not(flowring_state_is_stale(node->session, "early"));
}

Test(node, a_source_on_the_primary_goes_on_from_its_position_after_records_are_lost) {
    node_stop(node);
    node = start_local("primary", NULL);
    await_leader(FLOWRING_PRIMARY);
    for (int i = 0; i < 3; i++)
        source_advance(node, 10);
    stop_and_survey();
    scramble(record_of(&survey, 10, 8)[1].whole); /* It releases the second commit. */

    node_start(node);
    await_leader(FLOWRING_PRIMARY);
    source_advance(node, 10);
    drain();
    for (uint32_t number = 0; number < 40; number++)
        CHECK(arrival_of(number)->times == 1 && arrival_of(number)->unmarked_times == (number >= 30),
              "number %u came %u times", number, arrival_of(number)->times);
}

/* ---- While it runs. A start leaves the backlog on disk. ---- */

static void start_on_backlog(uint32_t count) {
    store_numbers(0, count);
    stop_and_survey();
    node_start(node);
}

Test(node, a_batch_damaged_under_a_running_node_is_set_aside_and_the_rest_flows) {
    start_on_backlog(40);
    spoil_batch(home_of(20));
    const char *bytes = span_bytes(home_of(20)->batch);
    assert_all_but(40, 20, 10);
    assert_mentions(await_bulletin_about(node, "segment-0000000001"), "10 flowfiles");
    cr_assert(is_kept(node->data_dir, bytes, home_of(20)->batch.size));
    assert_restart_is_quiet(node);
}

static uint32_t count_in(const char *path, uint32_t count) {
    uint32_t found_count = 0;
    for (uint32_t number = 0; number < count; number++)
        found_count += strcmp(home_of(number)->whole.path, path) == 0;
    return found_count;
}

Test(node, a_segment_removed_under_a_running_node_is_reported_once_and_the_rest_flows) {
    start_on_backlog(200);
    const char *path = segment_path(node->data_dir, 2);
    tree_remove(path);
    assert_all_but(200, count_in(segment_path(node->data_dir, 1), 200), count_in(path, 200));
    cr_assert_eq(node_counter(node, "journal_damage_found"), 1);

    store_numbers(200, 300); /* The free segments are reused. */
    cr_assert_eq(consume(node, node->queue), 300);
    assert_restart_is_quiet(node);
}

Test(node, a_segment_cut_short_under_a_running_node_costs_only_its_end) {
    start_on_backlog(200);
    uint32_t count = count_in(segment_path(node->data_dir, 1), 200);
    struct span last = home_of(count - 1)->batch;
    cr_assert_eq(truncate(last.path, (off_t)last.offset), 0);
    drain();
    cr_assert_eq(arrival_of(count - 1)->times, 0);
    cr_assert_geq(arrival_count(), 190);
    cr_assert_eq(arrival_count() + node_counter(node, "flowfiles_lost"), 200);
}

/* ---- Large flowfiles ---- */

#define LARGE_BYTES (3 * MIB + 100)

Test(node, a_large_flowfile_that_lacks_any_piece_is_never_offered) {
    produce(node, (struct load){.first = 0, .count = 1, .content_bytes = LARGE_BYTES});
    produce(node, (struct load){.first = 1, .count = 1, .content_bytes = CONTENT_BYTES});
    stop_and_survey();
    for (uint32_t index = 0; index < 4; index++) {
        survey_restore(&survey);
        spoil_batch(piece_of(record_of(&survey, 0, LARGE_BYTES), index));
        node_start(node);
        drain();
        cr_assert(arrival_of(0)->times == 0 && arrival_of(1)->times == index + 1);
        cr_assert_eq(node_counter(node, "flowfiles_lost"), 1);
        node_stop(node);
    }
}

Test(node, a_large_flowfile_whose_piece_went_with_its_record_is_never_offered) {
    node_set(node, "segment-bytes", "4M");
    node_restart(node);
    produce(node, (struct load){.first = 0, .count = 1, .content_bytes = LARGE_BYTES});
    produce(node, (struct load){.first = 1, .count = 1, .content_bytes = CONTENT_BYTES});
    produce(node, (struct load){.first = 2, .count = 1, .content_bytes = CONTENT_BYTES});
    stop_and_survey();
    for (uint32_t index = 0; index < 4; index++) {
        struct span record = piece_of(record_of(&survey, 0, LARGE_BYTES), index)->whole;
        survey_restore(&survey);
        scramble((struct span){record.path, record.offset, RECORD_HEADER_BYTES});
        node_start(node);
        drain();
        cr_assert(arrival_of(0)->times == 0 && arrival_of(1)->times == index + 1);
        cr_assert_eq(node_counter(node, "flowfiles_lost"), 1);
        node_stop(node);
    }
}

Test(node, a_consumer_that_meets_a_damaged_piece_cannot_commit_what_it_has_read) {
    node_set(node, "segment-bytes", "16M");
    node_set(node, "durability", "buffered");
    node_restart(node);
    produce(node, (struct load){.first = 0, .count = 1, .content_bytes = LARGE_BYTES});
    survey_take(&survey, node->data_dir);
    /* So much more leaves the first only on disk. */
    produce(node, (struct load){1, 1, 33 * MIB,
                                .queue = node_queue(node, "other", SETTINGS({"compress", "none"}))});
    spoil_batch(piece_of(record_of(&survey, 0, LARGE_BYTES), 3));

    const struct flowring_flowfile *flowfile = take_one(node->session, node->queue);
    struct flowring_slice piece;
    enum flowring_status status;
    while ((status = flowring_read(node->session, flowfile, &piece, PATIENCE_MS)) == FLOWRING_OK)
        continue;
    ANSWERS(FLOWRING_DAMAGED, status);
    ANSWERS(FLOWRING_DAMAGED, flowring_commit(node->session, PATIENCE_MS));
    flowring_rollback(node->session);
    EVENTUALLY(node_counter(node, "flowfiles_lost") == 1);
    cr_assert_eq(queue_status(node->queue).queued_count, 0);
}

/* As a power loss leaves it in buffered mode, if a file's rename is undone and what followed it is not. */
Test(node, records_in_a_file_that_lost_its_new_name_do_not_return_with_that_name) {
    node_set(node, "durability", "buffered");
    node_restart(node);
    store_numbers(0, 200);
    drain();
    stop_and_survey();
    const char *spare = survey.files[survey.file_count - 2].path;

    node_start(node);
    store_numbers(1000, 150);
    node_stop(node);
    size_t size;
    const char *bytes = file_read(spare, &size);
    survey_restore(&survey);
    file_write(survey.files[0].path, bytes, size);

    node_start(node);
    store_numbers(200, 10);
    assert_restart_is_quiet(node);
    assert_all_but(210, 0, 0);
}
