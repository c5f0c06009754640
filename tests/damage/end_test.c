/* A journal that has lost its end says so, and one that has not says nothing. */
#include "tests/damage/harm.h"
#include "tests/support/process.h"

#include <unistd.h>

enum { NUMBER_COUNT = 200, CONTENT_BYTES = 1000 };

static struct node *node;
static struct survey survey;
static struct process command;

static int run(const char *const *argv) {
    if (command.pid != 0)
        process_free(&command);
    return process_run(&command, argv, NULL);
}

static void start_with(const char *segment_bytes, const char *durability) {
    every_queue_has("compress", "none");
    node = start_alone(SETTINGS({"segment-bytes", segment_bytes}, {"durability", durability}));
    produce(node, (struct load){0, NUMBER_COUNT, CONTENT_BYTES, .per_commit = 10});
}

static void stop_and_survey(void) {
    node_stop(node);
    survey_take(&survey, node->data_dir);
}

static void stop(void) {
    if (command.pid != 0)
        process_free(&command);
    cluster_stop();
}

TestSuite(end, .fini = stop);

static struct span record_with(uint32_t number) {
    return record_of(&survey, number, CONTENT_BYTES)->whole;
}

static struct span last_record(void) {
    return survey.records[survey.record_count - 1].whole;
}

static void cut(const char *path, size_t size) {
    cr_assert_eq(truncate(path, (off_t)size), 0);
}

static void zero_from(const char *path, size_t offset) {
    size_t size;
    file_read(path, &size);
    cut(path, offset);
    cut(path, size);
}

static const char *watermark_path(void) {
    return path_join(node->data_dir, "watermark");
}

static int check(void) {
    return run(ARGV((FLOWRING_PROGRAM), "journal", "check", node->data_dir));
}

/* What is left comes marked, and the node then works as any other. */
static void assert_reported(const char *text, uint32_t left_count) {
    uint32_t before_count = arrival_count();
    cr_assert_eq(check(), 1, "%s%s", command.out, command.err);
    assert_mentions(command.out, text);
    assert_mentions(command.out, "an unknown number");
    node_start(node);
    await_bulletin_about(node, text);
    assert_restart_is_quiet(node);
    consume_everything();
    cr_assert_eq(arrival_count() - before_count, left_count);
    for (uint32_t number = 0; number < NUMBER_COUNT; number++)
        cr_assert_eq(arrival_of(number)->unmarked_times, 0);
    commit_words(node, "more");
    assert_restart_is_quiet(node);
    assert_queue_holds(node, node->queue, "more");
    node_stop(node);
    cr_assert_eq(check(), 0, "%s", command.out);
}

static void lose_each_end(void (*harm)(const char *path, size_t offset), const char *text) {
    struct span middle = record_with(100);
    const struct {
        size_t offset;
        uint32_t left_count;
    } ends[] = {
        {0, 0}, {10, 0}, {middle.offset, 100}, {middle.offset + 10, 100}, {middle.offset + 5000, 100}};
    tree_copy(node->data_dir, scratch_path("whole"));
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        tree_copy(scratch_path("whole"), node->data_dir);
        harm(middle.path, ends[i].offset);
        assert_reported(text, ends[i].left_count);
    }
}

Test(end, cut_anywhere_after_a_clean_stop_is_reported) {
    start_with("1M", "sync");
    stop_and_survey();
    lose_each_end(cut, "segment-0000000001 is cut short");
}

Test(end, zeroed_from_anywhere_after_a_clean_stop_in_buffered_mode_is_reported) {
    start_with("1M", "buffered");
    stop_and_survey();
    lose_each_end(zero_from, "segment-0000000001 is damaged");
}

Test(end, the_newest_segment_is_missed_although_its_spare_is_gone_too) {
    start_with("64K", "sync");
    stop_and_survey();
    const char *newest = last_record().path;
    uint32_t left_count = 0;
    while (left_count < NUMBER_COUNT && strcmp(record_with(left_count).path, newest) != 0)
        left_count++;
    tree_remove(newest);
    tree_remove(survey.files[survey.file_count - 2].path);
    assert_reported(scratch_text("%s is missing", newest), left_count);
}

Test(end, all_segments_are_missed) {
    start_with("1M", "sync");
    node_stop(node);
    tree_remove(segment_path(node->data_dir, 1));
    tree_remove(segment_path(node->data_dir, 2));
    assert_reported("segment-0000000001 is missing", 0);
}

Test(end, a_repair_gets_past_it) {
    start_with("1M", "sync");
    stop_and_survey();
    cut(last_record().path, record_with(100).offset + 100);
    cr_assert_eq(run(ARGV((FLOWRING_PROGRAM), "journal", "repair", node->data_dir)), 0, "%s", command.err);
    cr_assert_eq(check(), 0, "%s", command.out);
    assert_mentions(command.out, "100 flowfiles intact");
}

static bool watermark_has_reached(struct span record) {
    uint64_t fields[2];
    memcpy(fields, file_read(watermark_path(), NULL), sizeof fields);
    return fields[1] >= record.offset + record.size;
}

/* A copy of a node at rest is what a kill would leave. */
Test(end, zeroed_after_a_crash_is_reported) {
    start_with("1M", "buffered");
    survey_take(&survey, node->data_dir);
    EVENTUALLY(watermark_has_reached(record_with(NUMBER_COUNT - 1)));
    tree_copy(node->data_dir, scratch_path("crashed"));
    node_stop(node);
    tree_copy(scratch_path("crashed"), node->data_dir);
    zero_from(last_record().path, record_with(190).offset);
    assert_reported("segment-0000000001 is damaged", 190);
}

/* A power loss takes the watermark back to its last sync. */
Test(end, a_file_that_is_shorter_than_it_was_made_is_reported_whatever_the_watermark) {
    start_with("1M", "sync");
    node_stop(node);
    size_t size;
    const char *early = file_read(watermark_path(), &size);
    node_start(node);
    produce(node, (struct load){NUMBER_COUNT, 20, CONTENT_BYTES, .per_commit = 10});
    stop_and_survey();
    cut(last_record().path, record_with(NUMBER_COUNT + 10).offset + 100);
    tree_copy(node->data_dir, scratch_path("cut"));

    file_write(watermark_path(), early, size);
    assert_reported("is cut short", NUMBER_COUNT + 10);
    tree_copy(scratch_path("cut"), node->data_dir);
    tree_remove(watermark_path());
    assert_reported("is cut short", NUMBER_COUNT + 10);
}

Test(end, cutting_off_what_was_never_used_or_spoiling_the_watermark_costs_nothing) {
    start_with("1M", "sync");
    stop_and_survey();
    cut(last_record().path, last_record().offset + 2 * RECORD_HEADER_BYTES + last_record().size);
    cr_assert_eq(check(), 0, "%s", command.out);
    flip_bit(watermark_path(), 12, 0);
    cr_assert_eq(check(), 0, "%s", command.out);
    node_start(node);
    assert_exactly_once(NUMBER_COUNT);
}
