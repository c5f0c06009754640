#include "tests/flow/flow_support.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HEAD "queues: {q: {strategy: local}}\nprocessors:\n"
#define MAKE(keys) "- {name: gen, type: generate, to: q, " keys "}\n"
#define STORE(keys) "- {name: store, type: write, from: q, directory: out, " keys "}\n"
#define LINES STORE("format: lines")

Test(write, files_roll_by_size_without_loss_across_kills) {
    struct member a;

    start_node(&a, "a", HEAD MAKE("size: 99, count: 3000, rate: 4000") STORE("roll-bytes: 1000"));
    for (int turn = 0; turn < 3; turn++) {
        size_t before = count_files("out/gen.*");
        EVENTUALLY(count_files("out/gen.*") > before + 5 || count_files("out/gen.*") == 300);
        member_kill(&a);
        member_restart(&a);
    }
    EVENTUALLY(count_files("out/gen.*Z") == 300);
    await_numbers("out/gen.*", 3000);
    cr_assert_eq(count_files("out/*"), 300);
    cr_assert_null(strstr(member_log(&a), "store"), "%s", member_log(&a));
    member_free(&a);
}

Test(write, an_idle_file_rolls_by_time_and_is_then_safe_to_remove) {
    struct member a;

    start_node(&a, "a", HEAD MAKE("count: 1") STORE("roll-interval: 100ms"));
    await_numbers("out/gen.*Z", 1);
    member_kill(&a);
    tree_remove(scratch_path("out"));
    member_restart(&a);
    EVENTUALLY(member_sees(&a, "a", "connected"));
    apply_flow(&a, HEAD MAKE("count: 2") STORE("roll-interval: 100ms"));
    EVENTUALLY(count_lines("out/gen.*Z") == 1);
    cr_assert_null(strstr(member_log(&a), "out/gen"), "%s", member_log(&a));
    member_stop(&a);
    member_free(&a);
}

Test(write, a_rolling_sink_that_leaves_the_flow_finishes_its_files) {
    struct member a;

    start_node(&a, "a", HEAD MAKE("count: 5") STORE("roll-bytes: 1G"));
    await_numbers("out/gen", 5);
    await_drained(&a);
    apply_flow(&a, HEAD);
    await_numbers("out/gen.*Z", 5);
    member_stop(&a);
    member_free(&a);
}

static void back_up(const char *name) {
    struct process copy;

    cr_assert_eq(
        process_run(&copy, ARGV("cp", "-a", scratch_path("%s", name), scratch_path("%s.backup", name)), NULL),
        0);
    process_free(&copy);
}

static void restore(const char *name) {
    tree_remove(scratch_path("%s", name));
    cr_assert_eq(rename(scratch_path("%s.backup", name), scratch_path("%s", name)), 0);
}

/* Backs the stopped node up after five lines, and restores it after ten. */
static void go_back_in_time(struct member *a, void (*end)(struct member *member), bool with_cluster) {
    start_node(a, "a", HEAD MAKE("count: 5") LINES);
    await_numbers("out/gen", 5);
    await_drained(a);
    end(a);
    back_up("data-a");
    back_up("cluster");
    member_restart(a);
    EVENTUALLY(member_sees(a, "a", "connected"));
    apply_flow(a, HEAD MAKE("count: 10") LINES);
    await_numbers("out/gen", 10);
    await_drained(a);
    member_stop(a);

    restore("data-a");
    if (with_cluster)
        restore("cluster");
    member_restart(a);
}

/* Either the cluster or the file is first to tell, and then the sink says nothing or says so. */
Test(write, a_journal_from_a_backup_does_not_cut_off_what_was_delivered_since) {
    struct member a;

    go_back_in_time(&a, member_kill, false);
    member_await_log(&a, "has come back with an older copy");
    /* Without the cluster's flow it opens no queue, so it is given one, which it opens once it has recovered.
     */
    force_flow(&a, HEAD LINES);
    EVENTUALLY(json_integer_value(json_object_get(member_row(&a, "a"), "open_queues")) > 0);
    cr_assert_not_null(strstr(read_files("out/gen"), "010x"), "%s", read_files("out/gen"));
    member_stop(&a);
    member_free(&a);
}

Test(write, a_file_alone_tells_that_the_whole_machine_is_from_a_backup) {
    struct member a;

    go_back_in_time(&a, member_stop, true);
    member_await_log(&a, "out/gen was added to from a later state");
    await_numbers("out/gen", 10);
    member_stop(&a);
    member_free(&a);
}

Test(write, a_file_that_was_moved_or_shortened_is_reported_and_writing_goes_on) {
    struct member a;

    start_node(&a, "a", HEAD MAKE("count: 5") LINES);
    await_numbers("out/gen", 5);
    await_drained(&a);
    cr_assert_eq(rename(scratch_path("out/gen"), scratch_path("out/old")), 0);
    apply_flow(&a, HEAD MAKE("count: 10") LINES);
    member_await_log(&a, "out/gen was moved after 505 bytes");
    await_numbers("out/*", 10);
    await_drained(&a);

    member_stop(&a);
    cr_assert_eq(truncate(scratch_path("out/gen"), 101), 0);
    member_restart(&a);
    member_await_log(&a, "out/gen was shortened after 505 bytes");
    apply_flow(&a, HEAD MAKE("count: 11") LINES);
    EVENTUALLY(count_lines("out/gen") == 2);
    member_stop(&a);
    member_free(&a);
}

Test(write, a_full_output_disk_costs_nothing) {
    const char *disk = small_disk_create("out", 64 << 10);
    struct member a;

    start_node(&a, "a", HEAD MAKE("count: 5000") LINES);
    member_await_log(&a, "No space left on device");
    small_disk_resize(disk, 8 << 20);
    await_numbers("out/gen", 5000);
    member_stop(&a);
    member_free(&a);
}

Test(write, two_nodes_cannot_share_a_directory) {
    struct member a, b;

    start_node(&a, "a", HEAD MAKE("count: 1") LINES);
    await_numbers("out/gen", 1);
    start_node(&b, "b", NULL);
    member_await_log(&b, "give each node its own, with ${node} in the path");
    member_free(&a);
    member_free(&b);
}

Test(write, whole_files_may_be_taken_as_they_appear) {
    struct member a;

    start_node(&a, "a", HEAD MAKE("count: 3, size: 1") STORE("format: files"));
    EVENTUALLY(count_files("out/*") == 3);
    cr_assert_str_eq(read_files("out/*"), "123");
    await_drained(&a);
    member_kill(&a);
    tree_remove(scratch_path("out"));
    directory_create(scratch_path("out"));
    member_restart(&a);
    EVENTUALLY(member_sees(&a, "a", "connected"));
    apply_flow(&a, HEAD MAKE("count: 4, size: 1") STORE("format: files"));
    EVENTUALLY(count_files("out/*") == 1);
    cr_assert_str_eq(read_files("out/*"), "4");
    member_free(&a);
}

/* Has a command print the bytes as one flowfile, and gives its line of JSON. */
static json_t *as_json(const void *bytes, size_t size) {
    struct member a;

    file_write(scratch_path("input"), bytes, size);
    start_node(
        &a, "a",
        "queues: {q: {}}\nprocessors:\n" STORE("format: jsonl") "- {name: read, type: exec, command: [cat, "
                                                                "input], every: 1 day, split: files, to: q,\n"
                                                                "   extract: {key: '^key=(...)'}}\n");
    EVENTUALLY(count_lines("out/flowfiles.jsonl") == 1);
    member_stop(&a);
    member_free(&a);
    json_t *line = json_loads(read_files("out/flowfiles.jsonl"), JSON_ALLOW_NUL, NULL);
    cr_assert_not_null(line);
    return line;
}

static const char *text_at(const json_t *line, const char *group, const char *name) {
    const char *text =
        json_string_value(json_object_get(group != NULL ? json_object_get(line, group) : line, name));
    cr_assert_not_null(text, "it has no %s", name);
    return text;
}

Test(write, jsonl_keeps_text_and_attributes) {
    static const char content[] = "key=\"\\\t\0 caf\xc3\xa9\r\n";
    json_t *line = as_json(content, sizeof content - 1);

    cr_assert_eq(json_string_length(json_object_get(line, "content")), sizeof content - 1);
    cr_assert_arr_eq(text_at(line, NULL, "content"), content, sizeof content - 1);
    cr_assert_str_eq(text_at(line, "attributes", "key"), "\"\\\t");
    cr_assert_str_eq(text_at(line, "attributes", "filename"), "read");
    cr_assert_eq(strlen(text_at(line, "attributes", "uuid")), 36);
    json_decref(line);
}

Test(write, jsonl_keeps_bytes_that_are_not_text) {
    json_t *line = as_json("key=\xff\xfe\xfd", 7);

    cr_assert_str_eq(text_at(line, NULL, "content_base64"), "a2V5Pf/+/Q==");
    cr_assert_str_eq(text_at(line, "attributes_base64", "a2V5"), "//79");
    json_decref(line);
}

Test(write, jsonl_keeps_content_that_comes_in_pieces) {
    enum { SIZE = 3500002 };
    char *content = scratch_text("%*s", SIZE, "");
    struct process encoder;

    generator_fill(&(struct generator){.state = 7}, content, SIZE);
    json_t *line = as_json(content, SIZE);
    cr_assert_eq(process_run(&encoder, ARGV("base64", "-w0", scratch_path("input")), NULL), 0);
    cr_assert(strcmp(text_at(line, NULL, "content_base64"), encoder.out) == 0);
    process_free(&encoder);
    json_decref(line);
}
