#include "tests/program/run_support.h"

#include <stdio.h>

TestSuite(balance, .init = enter_scratch_dir);

static void expect_equal_shares(size_t line_count, size_t node_count) {
    FILE *file = fopen("in.log", "we");
    size_t sum = 0;

    cr_assert_not_null(file);
    for (size_t line = 0; line < line_count; line++)
        fputs_unlocked("x\n", file);
    cr_assert(!ferror(file) && fclose(file) == 0);
    run_to_success(ARGV("in.log", "--nodes", scratch_text("%zu", node_count), "--out", "out"));

    cr_assert_eq(entry_count("out"), node_count);
    for (size_t node = 1; node <= node_count; node++) {
        size_t share = size_of_matches(scratch_text("out/node-%zu/in.log", node)) / strlen("x\n");
        cr_expect(share == line_count / node_count || share == line_count / node_count + 1,
                  "node-%zu has %zu lines", node, share);
        sum += share;
    }
    cr_expect_eq(sum, line_count);
}

Test(balance, round_robin_shares_ten_lines_equally) {
    expect_equal_shares(10, 3);
}

Test(balance, round_robin_shares_ten_million_lines_equally) {
    expect_equal_shares(10 * 1000 * 1000, 3);
}

Test(balance, round_robin_shares_equally_among_eight_nodes) {
    expect_equal_shares(1001, 8);
}

Test(balance, round_robin_goes_on_from_one_file_to_the_next) {
    for (int index = 0; index < 30; index++)
        file_write_text(scratch_text("in/%d.log", index), "line\n");
    run_to_success(ARGV("in", "--out", "out"));
    for (int node = 1; node <= 3; node++)
        cr_expect_eq(entry_count(scratch_text("out/node-%d", node)), 10);
}

Test(balance, hash_keeps_each_key_on_one_node_and_in_order) {
    write_numbered("in.log", 200000);
    run_to_success(ARGV("in.log", "--extract", "key=^(\\S+)", "--strategy", "hash:key", "--out", "out"));
    expect_numbered_once("out/*/in.log", 200000);
    expect_keys_together_and_in_order("out/*/in.log");
    cr_expect_eq(count_matches("out/*/in.log"), 3);
}

Test(balance, lines_without_the_key_stay_together) {
    file_write_text("in.log", "one\ntwo\n\nthree\nfour\n");
    run_to_success(
        ARGV("in.log", "--extract", "user=user=(\\w+)", "--strategy", "hash:user", "--out", "out"));
    cr_expect_eq(count_matches("out/*/in.log"), 1);
    cr_expect_str_eq(read_matches("out/*/in.log", NULL), "one\ntwo\n\nthree\nfour\n");
}

Test(balance, line_endings_and_a_byte_order_mark_are_no_part_of_a_key) {
    file_write_text("in.log", "\xef\xbb\xbfweb\r\nweb\nweb\r\nweb");
    run_to_success(ARGV("in.log", "--extract", "filename=^(.*)$", "--out", "out"));
    expect_text_lines("out/*/web", "web\nweb\nweb\nweb\n");
}

Test(balance, hashing_the_filename_keeps_each_file_whole) {
    for (int index = 0; index < 12; index++)
        file_write_text(scratch_text("in/%d.log", index), "one\ntwo\nthree\n");
    run_to_success(ARGV("in", "--strategy", "hash:filename", "--out", "out"));
    cr_expect_eq(count_matches("out/*/*.log"), 12);
    cr_expect_eq(size_of_matches("out/*/*.log"), size_of_matches("in/*"));
}

Test(balance, single_node_and_local_send_everything_to_one_node_in_order) {
    write_numbered("in.log", 20000);
    for (const char *const *strategy = ARGV("single-node", "local"); *strategy != NULL; strategy++) {
        run_to_success(ARGV("in.log", "--strategy", *strategy, "--out", *strategy));
        const char *outputs = path_join(*strategy, "*/in.log");
        cr_expect_eq(count_matches(outputs), 1);
        cr_expect(strcmp(read_matches(outputs, NULL), file_read("in.log", NULL)) == 0);
    }
}

Test(balance, least_loaded_spreads_everything) {
    write_numbered("in.log", 200000);
    run_to_success(ARGV("in.log", "--strategy", "least-loaded", "--out", "out"));
    expect_numbered_once("out/*/in.log", 200000);
    cr_expect_gt(count_matches("out/*/in.log"), 1);
}

Test(balance, a_stuck_node_holds_few_files_under_max_count) {
    enum { FILES = 200 };
    const char *command = "while [ $FLOWRING_NODE = node-2 ] && [ ! -e go ]; do sleep 0.02; done;"
                          "cat >>got/$FLOWRING_FILENAME";
    struct process run;

    write_tree("in", FILES, 1000);
    directory_create("got");
    run_start(&run, ARGV("in", "--split", "files", "--max-count", "5", "--exec", command), NULL);
    EVENTUALLY(entry_count("got") > FILES / 4 * 3);
    file_write_text("go", "");
    run_finish(&run, 0);
    cr_expect_eq(entry_count("got"), FILES);
    cr_expect_eq(size_of_matches("got/*"), size_of_matches("in/*/*"));
}

Test(balance, a_stuck_node_is_passed_over_once_its_queue_is_full) {
    enum { LINES = 600000 };
    const char *command = "while [ $FLOWRING_NODE = node-2 ] && [ ! -e go ]; do sleep 0.02; done;"
                          "cat >>$FLOWRING_NODE.txt";
    struct process run;

    write_numbered("in.log", LINES);
    run_start(&run, ARGV("in.log", "--max-bytes", "1M", "--durability", "buffered", "--exec", command), NULL);
    EVENTUALLY(size_of_matches("node-[13].txt") > LINES * NUMBERED_LINE_BYTES / 4 * 3);
    file_write_text("go", "");
    run_finish(&run, 0);
    expect_numbered_once("node-*.txt", LINES);
}
