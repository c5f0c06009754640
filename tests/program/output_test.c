#include "tests/program/run_support.h"

#include <sys/stat.h>
#include <unistd.h>

static void set_up(void) {
    enter_scratch_dir();
    file_write_text("in.log", "one\ntwo\nthree\n");
}

TestSuite(output, .init = set_up);

Test(output, success_leaves_only_the_nodes_folders) {
    cr_expect_str_empty(run_to_success(ARGV("in.log", "--out", "new/deep/out")).err);
    cr_expect_eq(count_matches("new/deep/out/node-[123]/in.log"), 3);
    cr_expect_eq(entry_count("new/deep/out"), 3);
    cr_expect_eq(count_matches("new/deep/out/.f*") + count_matches(".f*"), 0);
}

Test(output, the_same_command_after_success_adds_to_the_output_and_says_so) {
    run_to_success(ARGV("in.log", "--out", "out"));
    expect_text(run_to_success(ARGV("in.log", "--out", "out")).err, "holds earlier output");
    expect_text_lines("out/*/in.log", "one\ntwo\nthree\none\ntwo\nthree\n");
}

Test(output, lines_start_after_what_a_file_already_held) {
    file_write_text("out/node-1/in.log", "mine, without a newline");
    run_to_success(ARGV("in.log", "--nodes", "1", "--out", "out"));
    cr_expect_str_eq(file_read("out/node-1/in.log", NULL), "mine, without a newline\none\ntwo\nthree\n");
}

Test(output, a_whole_file_never_replaces_another) {
    file_write_text("out/node-1/in.log", "mine");
    run_to_success(ARGV("in.log", "--nodes", "1", "--split", "files", "--out", "out"));
    cr_expect_str_eq(file_read("out/node-1/in.log", NULL), "mine");
    cr_expect_str_eq(file_read("out/node-1/in.2.log", NULL), "one\ntwo\nthree\n");
}

Test(output, a_whole_file_may_be_taken_away_once_it_is_there) {
    struct process run;

    run_start(&run, ARGV("in.log", "-", "--nodes", "1", "--split", "files", "--out", "out"),
              &(struct process_options){.piped_input = true});
    EVENTUALLY(path_exists("out/node-1/in.log"));
    tree_remove("out/node-1/in.log");
    feed(&run, "last");
    run_finish(&run, 0);
    cr_expect_str_eq(read_matches("out/node-1/*", NULL), "last");
}

Test(output, the_work_directory_keeps_the_users_files) {
    const char *const *mine = ARGV("work/notes.txt", "work/plan", "work/node-1/data", "work/cluster/data");

    for (const char *const *path = mine; *path != NULL; path++)
        file_write_text(*path, "mine");
    run_to_success(ARGV("in.log", "--out", "out", "--work-dir", "work"));
    for (const char *const *path = mine; *path != NULL; path++)
        cr_expect_str_eq(file_read(*path, NULL), "mine");
    cr_expect_eq(entry_count("work"), 4);

    file_write_text("work/flowring-run/notes.txt", "mine");
    run_to_failure(ARGV("in.log", "--out", "out", "--work-dir", "work"), 1, ARGV("give another --work-dir"));
    cr_expect_str_eq(file_read("work/flowring-run/notes.txt", NULL), "mine");
}

Test(output, a_second_run_at_once_is_refused_and_the_first_is_unharmed) {
    struct process first;

    run_start(&first, ARGV("-", "--out", "out", "--work-dir", "work"),
              &(struct process_options){.piped_input = true});
    feed(&first, "before\n");
    EVENTUALLY(size_of_matches("out/*/stdin") > 0);
    cr_expect(path_exists("work/flowring-run/node-1") && !path_exists("out/.flowring"));

    run_to_failure(ARGV("in.log", "--out", "other", "--work-dir", "work"), 1,
                   ARGV("another run is using work"));
    run_to_failure(ARGV("in.log", "--out", "out"), 1, ARGV("an unfinished run writes to out"));
    feed(&first, "after\n");
    run_finish(&first, 0);
    expect_text_lines("out/*/*", "before\nafter\n");
    cr_expect_eq(count_matches("work") + count_matches("out/.f*"), 0);
}

Test(output, no_filename_leads_a_line_out_of_the_directory) {
    const char *lines =
        scratch_text("../escaped\n../../../escaped\n%s\n..\n.\n\na/b\n%0300d\n", scratch_path("escaped"), 1);

    file_write_text("in.log", lines);
    run_to_success(ARGV("in.log", "--extract", "filename=(.*)", "--nodes", "1", "--out", "a/b/out"));
    cr_expect_eq(size_of_matches("a/b/out/node-1/*") + size_of_matches("a/b/out/node-1/.*[_d]"),
                 strlen(lines));
    cr_expect_eq(
        count_matches("*") + count_matches("a/*") + count_matches("a/b/*") + count_matches("a/b/out/*"), 5);
}

Test(output, no_path_leads_a_file_out_of_the_directory) {
    const char *const *contents = ARGV("../../.. x", "a/../../.. x", scratch_text("%s x", scratch_dir()),
                                       "link x", ". ../x", ". ..", ".flowring-partial 0");
    struct process shell;
    size_t count = 0;

    for (; contents[count] != NULL; count++)
        file_write_text(scratch_text("in/%zu", count), contents[count]);
    directory_create("a/out/node-1");
    cr_assert_eq(symlink(scratch_dir(), "a/out/node-1/link"), 0);
    run_to_success(ARGV("in", "--split", "files", "--extract", "path=^(.+) ", "--extract", "filename=(\\S+)$",
                        "--nodes", "1", "--out", "a/out"));
    shell_start(&shell, "find a/out/node-1 -type f | wc -l; find . -type f ! -path './in*' | wc -l");
    cr_expect_str_eq(run_finish(&shell, 0).out, scratch_text("%zu\n%zu\n", count, count));
}

Test(output, lines_pass_over_links_and_whatever_else_is_no_file_of_their_own) {
    file_write_text("precious", "mine\n");
    directory_create("out/node-1");
    cr_assert_eq(symlink("../../precious", "out/node-1/in.log"), 0);
    directory_create("out/node-1/in.2.log");
    cr_assert_eq(link("precious", "out/node-1/in.3.log"), 0);
    cr_assert_eq(mkfifo("out/node-1/in.4.log", 0666), 0);
    run_to_success(ARGV("in.log", "--nodes", "1", "--out", "out"));
    cr_expect_str_eq(file_read("precious", NULL), "mine\n");
    expect_text_lines("out/node-1/in.5.log", "one\ntwo\nthree\n");
}

Test(output, an_unwritable_output_is_refused_at_once) {
    const struct process_options unprivileged = {.unprivileged = true};
    struct process run;

    directory_create("locked");
    cr_assert(chmod(".", 0777) == 0 && chmod("locked", 0555) == 0);
    run_start(&run, ARGV("in.log", "--out", "locked"), &unprivileged);
    run_finish_failing(&run, 1, ARGV("cannot write to locked: Permission denied; check the permissions"));
    run_start(&run, ARGV("in.log", "--out", "locked/out"), &unprivileged);
    run_finish_failing(&run, 1, ARGV("cannot create locked/out: Permission denied"));
    run_to_failure(ARGV("in.log", "--out", "in.log"), 1, ARGV("Not a directory; move what is in the way"));

    run_start(&run, ARGV("in.log", "--out", "out"), &unprivileged);
    run_finish(&run, 0);
    expect_text_lines("out/*/in.log", "one\ntwo\nthree\n");
}

/* The disk is the small one at "disk". */
static void expect_full_disk_then_success(const char *const *words, const char *disk) {
    run_to_failure(words, 1, ARGV("space", "free some", "run the same command again"));
    small_disk_resize(disk, 256 * MIB);
    run_to_success(words);
}

Test(output, a_full_output_disk_loses_no_line) {
    write_numbered("in.log", 200000);
    expect_full_disk_then_success(ARGV("in.log", "--out", "disk/out", "--work-dir", "work"),
                                  small_disk_create("disk", 5 * MIB));
    expect_numbered_once("disk/out/*/in.log", 200000);
}

Test(output, a_full_output_disk_loses_no_file) {
    write_tree("in", 60, MIB);
    expect_full_disk_then_success(ARGV("in", "--split", "files", "--out", "disk/out", "--work-dir", "work"),
                                  small_disk_create("disk", 2 * MIB));
    expect_tree_once("in", "disk/out");
}

/* Whether the nodes can drain so small a disk depends on which of them gets its last segments. */
Test(output, a_full_journal_disk_loses_no_line) {
    const char *const *words = ARGV("in.log", "--compress", "none", "--segment-bytes", "64K", "--out", "out",
                                    "--work-dir", "disk/work");
    const char *disk = small_disk_create("disk", MIB);
    struct process run;

    write_numbered("in.log", 200000);
    run_start(&run, words, NULL);
    process_wait(&run);
    if (run.status == 0) {
        cr_expect_not_null(strstr(run_finish(&run, 0).err, " is full; "));
    } else {
        run_finish_failing(&run, 1, ARGV("space", "free some", "run the same command again"));
        small_disk_resize(disk, 256 * MIB);
        run_to_success(words);
    }
    expect_numbered_once("out/*/in.log", 200000);
}

Test(output, a_disk_too_small_for_the_journals_stops_the_run_before_it_reads) {
    const char *const *words = ARGV("in.log", "--out", "out", "--work-dir", "disk/work");
    const char *disk = small_disk_create("disk", MIB);

    run_to_failure(words, 1, ARGV("No space left on device", "free some space"));
    cr_expect_eq(count_matches("disk/*") + count_matches("out/*/*") + count_matches("out/.f*"), 0);
    small_disk_resize(disk, 256 * MIB);
    run_to_success(words);
    expect_text_lines("out/*/in.log", "one\ntwo\nthree\n");
}

Test(output, a_full_disk_that_holds_both_loses_no_line) {
    write_numbered("in.log", 400000);
    expect_full_disk_then_success(ARGV("in.log", "--segment-bytes", "1M", "--out", "disk/out"),
                                  small_disk_create("disk", 20 * MIB));
    expect_numbered_once("disk/out/*/in.log", 400000);
}
