/* flowring journal, and flowring node, on data directories that the library has left. */
#include "tests/damage/harm.h"
#include "tests/support/member.h"

#include <unistd.h>

enum { CONTENT_BYTES = 1000 };

static const char PROGRAM[] = FLOWRING_PROGRAM;

static struct node *node;
static struct survey survey;
static struct process command;

static void start(void) {
    every_queue_has("compress", "none");
    node = start_alone(SETTINGS({"segment-bytes", "64K"}));
}

static void stop(void) {
    if (command.pid != 0)
        process_free(&command);
    cluster_stop();
}

TestSuite(command, .init = start, .fini = stop);

static int run(const char *const *argv) {
    if (command.pid != 0)
        process_free(&command);
    return process_run(&command, argv, NULL);
}

#define JOURNAL(...) run(ARGV(PROGRAM, "journal", __VA_ARGS__))

static const char *const VERBS[] = {"check", "repair", "export"};

/* The first is in a segment that a start does not replay, and the second in one that it does. */
static void leave_two_damaged_batches(void) {
    for (uint32_t first = 0; first < 200; first += 5)
        produce(node, (struct load){first, 5, CONTENT_BYTES, .queue = NULL});
    node_stop(node);
    survey_take(&survey, node->data_dir);
    spoil_batch(record_of(&survey, 5, CONTENT_BYTES));
    spoil_batch(record_of(&survey, 195, CONTENT_BYTES));
}

static size_t line_count(const char *text) {
    size_t count = 0;
    for (; (text = strchr(text, '\n')) != NULL; text++)
        count++;
    return count;
}

Test(command, an_intact_directory_passes_and_no_verb_changes_it) {
    commit_words(node, "a b c");
    node_stop(node);
    const char *before = fingerprint_of(node->data_dir);
    for (size_t i = 0; i < COUNT_OF(VERBS); i++)
        cr_assert_eq(JOURNAL(VERBS[i], node->data_dir), 0, "%s", command.err);
    cr_assert_eq(JOURNAL("check", node->data_dir), 0);
    assert_mentions(command.out, "queue \"events\": 3 flowfiles intact");
    cr_assert_str_eq(fingerprint_of(node->data_dir), before);
}

Test(command, check_names_the_file_the_offset_and_the_loss_and_changes_nothing) {
    leave_two_damaged_batches();
    struct span batch = record_of(&survey, 5, CONTENT_BYTES)->batch;
    const char *before = fingerprint_of(node->data_dir);
    cr_assert_eq(JOURNAL("check", node->data_dir), 1);
    assert_mentions(command.out,
                    scratch_text("%s has a damaged batch at byte %zu; 5 flowfiles of the queue \"events\"",
                                 batch.path, batch.offset));
    assert_mentions(command.out, "190 flowfiles are intact and 10 lost");

    cr_assert_eq(JOURNAL("check", "--json", node->data_dir), 1);
    json_t *report = json_loads(command.out, 0, NULL);
    const char *file;
    int is_damaged, lost_count, offset;
    cr_assert_eq(json_unpack(report, "{sb si s[{}{ss si}!]}", "damaged", &is_damaged, "lost_flowfiles",
                             &lost_count, "damage", "file", &file, "offset", &offset),
                 0, "%s", command.out);
    cr_assert(is_damaged && lost_count == 10 && offset == (int)batch.offset);
    cr_assert_str_eq(file, "segment-0000000001");
    json_decref(report);
    cr_assert_str_eq(fingerprint_of(node->data_dir), before);
}

Test(command, repair_keeps_the_damaged_bytes_and_leaves_nothing_to_report) {
    leave_two_damaged_batches();
    struct span batch = record_of(&survey, 5, CONTENT_BYTES)->batch;
    const char *bytes = span_bytes(batch);
    cr_assert_eq(JOURNAL("repair", node->data_dir), 0, "%s", command.err);
    assert_mentions(command.out, "the bytes are kept in damaged-segment-0000000001");
    cr_assert(is_kept(node->data_dir, bytes, batch.size));
    cr_assert_eq(keepsake_count(node->data_dir), 2);
    cr_assert_eq(JOURNAL("check", node->data_dir), 0, "%s", command.out);

    node_start(node);
    cr_assert_eq(consume(node, node->queue), 190);
    cr_assert_eq(arrival_of(0)->marks, 0);
    cr_assert_eq(node_counter(node, "journal_damage_found"), 0);
}

Test(command, repair_gets_past_a_lost_identity_and_lost_records_together) {
    leave_two_damaged_batches();
    scramble(record_of(&survey, 190, CONTENT_BYTES)->whole);
    tree_remove(path_join(node->data_dir, "store"));
    cr_assert_eq(JOURNAL("repair", node->data_dir), 0, "%s", command.err);
    assert_mentions(command.out, "possible duplicates");
    cr_assert_eq(JOURNAL("check", node->data_dir), 0, "%s", command.out);
    node_start(node);
    await_delivery(node);
    cr_assert_eq(consume(node, node->queue), 185);
    cr_assert_eq(arrival_of(0)->unmarked_times, 0);
}

Test(command, repair_is_refused_to_another_user_than_the_nodes) {
    leave_two_damaged_batches();
    if (chown(path_join(node->data_dir, "store"), geteuid() + 1, (gid_t)-1) != 0)
        cr_skip_test("giving a file away takes privilege");
    cr_assert_eq(JOURNAL("repair", node->data_dir), 1);
    assert_mentions(command.err, "as that user");
    cr_assert_eq(keepsake_count(node->data_dir), 0);
}

Test(command, export_writes_what_is_still_queued_with_its_attributes) {
    const struct flowring_attribute colour = {flowring_text("colour"), flowring_text("red")};
    commit_words(node, "gone stays");
    take_one(node->session, node->queue);
    MUST(flowring_put(node->session, node_queue(node, "other", NULL), &colour, 1, flowring_text("\xff"), 0));
    commit(node->session);
    node_stop(node);

    cr_assert_eq(JOURNAL("export", node->data_dir), 0, "%s", command.err);
    cr_assert_eq(line_count(command.out), 2);
    assert_mentions(command.out, "\"},\"content\":\"stays\"}\n");
    cr_assert_eq(JOURNAL("export", "--format", "jsonl", "--queue", "other", node->data_dir), 0);
    cr_assert_eq(line_count(command.out), 1);
    assert_mentions(command.out, "{\"attributes\":{\"colour\":\"red\",\"uuid\":\"");
    assert_mentions(command.out, "\"content_base64\":\"/w==\"}\n");
    cr_assert_eq(JOURNAL("export", "--queue", "none", node->data_dir), 1);
    assert_mentions(command.err, "no queue \"none\"");
}

Test(command, export_streams_a_large_flowfile_whole) {
    static char content[3 * MIB + 1];
    generator_fill(&(struct generator){.state = 5}, content, sizeof content);
    file_write(scratch_path("content"), content, sizeof content);
    MUST(flowring_put(node->session, node->queue, NULL, 0, (struct flowring_slice){content, sizeof content},
                      PATIENCE_MS));
    commit(node->session);
    node_stop(node);
    cr_assert_eq(
        run(ARGV("sh", "-c", "\"$0\" journal export \"$1\" | cut -d '\"' -f 10 | base64 -d | cmp - \"$2\"",
                 PROGRAM, node->data_dir, scratch_path("content"))),
        0, "%s%s", command.out, command.err);
}

Test(command, export_of_a_damaged_directory_writes_the_intact_and_exits_with_1) {
    leave_two_damaged_batches();
    const char *before = fingerprint_of(node->data_dir);
    cr_assert_eq(JOURNAL("export", node->data_dir), 1);
    cr_assert_eq(line_count(command.out), 190);
    cr_assert_eq(line_count(command.err), 2);
    cr_assert_str_eq(fingerprint_of(node->data_dir), before);
}

Test(command, a_directory_in_use_is_refused) {
    cr_assert_eq(JOURNAL("repair", "--json", node->data_dir), 1);
    assert_mentions(command.err, "stop it first");
    assert_mentions(command.out, "{\"error\":");
}

Test(command, a_path_without_a_journal_is_refused_and_left_as_it_was) {
    directory_create(scratch_path("empty"));
    for (size_t i = 0; i < COUNT_OF(VERBS); i++) {
        cr_assert_eq(JOURNAL(VERBS[i], scratch_path("empty")), 1);
        assert_mentions(command.err, "holds no journal");
        cr_assert_eq(JOURNAL(VERBS[i], scratch_path("empty/absent")), 1);
    }
    cr_assert_eq(entry_count(scratch_path("empty")), 0);
    cr_assert_eq(JOURNAL("check"), 2);
    cr_assert_eq(JOURNAL("check", "--queue", "events", node->data_dir), 2);
    cr_assert_eq(JOURNAL("--help"), 0);
    assert_mentions(command.out, "--queue");
}

Test(command, a_newer_format_is_refused_by_all_and_left_byte_for_byte) {
    const char *path = path_join(node->data_dir, "store");
    leave_two_damaged_batches();
    char *identity = file_read(path, NULL);
    strstr(identity, "format 1")[strlen("format ")] = '4'; /* A 3 would be one flipped bit. */
    file_write_text(path, identity);
    const char *before = fingerprint_of(node->data_dir);

    for (size_t i = 0; i < COUNT_OF(VERBS); i++) {
        cr_assert_eq(JOURNAL(VERBS[i], node->data_dir), 1);
        assert_mentions(command.err, "use a newer flowring");
    }
    home_isolate();
    for (size_t i = 0; i < 2; i++) {
        cr_assert_eq(run(ARGV(PROGRAM, "node", "--id", node->id, "--data-dir", node->data_dir,
                              "--balance-port", "0", "--web-port", "0", "--durability", i ? "memory" : "sync",
                              "--cluster-dir", path_join(node->data_dir, "cluster"))),
                     1);
        assert_mentions(command.err, "use a newer flowring");
    }
    cr_assert_str_eq(fingerprint_of(node->data_dir), before);
}

/* ---- A sink ---- */

#define FLOW                                                       \
    "queues: {q: {strategy: local}}\nprocessors:\n"                \
    "- {name: make, type: generate, to: q, size: 99, rate: 200}\n" \
    "- {name: store, type: write, from: q, directory: out, format: lines}\n"

static size_t written_bytes(void) {
    size_t size = 0;
    if (path_exists(scratch_path("out/make")))
        file_read(scratch_path("out/make"), &size);
    return size;
}

Test(command, a_sink_whose_later_lengths_are_lost_cuts_nothing_off_its_file) {
    struct member member;
    file_write_text(scratch_path("flow.yaml"), FLOW);
    member_start(&member, "a", ARGV("--flow", scratch_path("flow.yaml"), "--segment-bytes", "1M"));
    EVENTUALLY(written_bytes() > 0);
    survey_take(&survey, member.data_dir);
    size_t early_count = survey.record_count;
    size_t early_bytes = written_bytes();
    EVENTUALLY(written_bytes() > early_bytes + 4000);
    member_stop(&member);

    const char *written = file_read(scratch_path("out/make"), NULL);
    survey_take(&survey, member.data_dir);
    struct span first = survey.records[early_count].whole;
    scramble((struct span){first.path, first.offset,
                           survey.records[survey.record_count - 1].whole.offset - first.offset});
    /* A flowfile's line is the same each time, so only a mark of our own shows whether the file was cut. */
    written = scratch_text("%smark\n", written);
    file_write_text(scratch_path("out/make"), written);

    member_restart(&member);
    member_await_log(&member, "bulletin: ");
    EVENTUALLY(written_bytes() > strlen(written));
    member_stop(&member);
    cr_assert_eq(strncmp(file_read(scratch_path("out/make"), NULL), written, strlen(written)), 0);
    member_free(&member);
}

Test(command, a_run_that_could_repeat_flowfiles_fails_instead) {
    const char *input = scratch_path("input");
    const char *work = scratch_path("work");
    file_write_text(input, "one\ntwo\n");
    cr_assert_eq(run(ARGV(PROGRAM, "run", input, "--nodes", "1", "--work-dir", work, "--exec", "false")), 1);
    scramble((struct span){segment_path(path_join(work, "flowring-run/node-1"), 1), 0, RECORD_HEADER_BYTES});

    cr_assert_eq(run(ARGV(PROGRAM, "run", input, "--nodes", "1", "--work-dir", work, "--exec", "cat")), 1);
    assert_mentions(command.err, "cannot be resumed, because a journal was lost or damaged");
    cr_assert_str_eq(command.out, "");
}
