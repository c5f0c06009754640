#include "tests/program/run_support.h"

#include <sys/stat.h>
#include <unistd.h>

TestSuite(inputs, .init = enter_scratch_dir);

Test(inputs, a_directory_is_read_to_any_depth_in_the_order_of_names) {
    file_write_text("in/b/deep/er/x.log", "2\n");
    file_write_text("in/a/x.log", "1\n");
    file_write_text("in/x.log", "3\n");
    directory_create("in/empty");
    run_to_success(ARGV("in/", "--nodes", "1", "--out", "lines"));
    cr_expect_str_eq(file_read("lines/node-1/x.log", NULL), "1\n2\n3\n");
    run_to_success(ARGV("in/", "--nodes", "1", "--out", "files", "--split", "files"));
    cr_expect_str_eq(file_read("files/node-1/b/deep/er/x.log", NULL), "2\n");
    cr_expect_str_eq(file_read("files/node-1/x.log", NULL), "3\n");
}

Test(inputs, an_empty_directory_succeeds_and_says_so) {
    directory_create("in");
    expect_text(run_to_success(ARGV("in", "--out", "out")).err, "holds no files");
    cr_expect_eq(count_matches("out/*/*"), 0);
}

Test(inputs, links_to_files_are_followed_and_whatever_is_skipped_is_named) {
    file_write_text("elsewhere/target.log", "linked\n");
    directory_create("in");
    cr_assert(symlink("../elsewhere/target.log", "in/file.log") == 0 && symlink(".", "in/loop") == 0 &&
              symlink("nowhere", "in/broken") == 0 && mkfifo("in/fifo", 0600) == 0 &&
              symlink("in", "alias") == 0);

    const char *said = run_to_success(ARGV("alias", "--out", "out")).err;
    expect_text(said, "in/loop, which is a link to a directory");
    expect_text(said, "in/broken, which is a broken link");
    expect_text(said, "in/fifo, which is not a plain file");
    cr_expect_eq(count_matches("out/*/*"), 1);
    expect_text_lines("out/*/file.log", "linked\n");
}

Test(inputs, a_missing_input_stops_the_run_before_it_starts) {
    file_write_text("here.log", "one\n");
    run_to_failure(ARGV("here.log", "gone\033[2J.log", "--out", "out"), 1,
                   ARGV("gone\\x1b[2J.log: No such file or directory; check the name"));
    cr_expect(!path_exists("out"));
}

Test(inputs, an_unreadable_file_or_folder_stops_the_run_before_it_starts) {
    struct process run;

    file_write_text("in/open.log", "one\n");
    file_write_text("in/private/secret.log", "two\n");
    cr_assert_eq(chmod(".", 0777), 0);
    for (const char *const *path = ARGV("in/private/secret.log", "in/private"); *path != NULL; path++) {
        cr_assert_eq(chmod(*path, 0), 0);
        run_start(&run, ARGV("in", "--out", "out"), &(struct process_options){.unprivileged = true});
        run_finish_failing(&run, 1,
                           ARGV(scratch_text("%s: Permission denied; check the permissions", *path)));
        cr_assert_eq(chmod(*path, 0755), 0);
    }
    cr_expect(!path_exists("out"));
}

Test(inputs, many_small_files_all_arrive) {
    enum { FILES = 1000 };

    write_tree("in", FILES, 2000);
    run_to_success(ARGV("in", "--split", "files", "--out", "files"));
    expect_tree_once("in", "files");

    for (int index = 0; index < FILES; index++)
        file_write_text(scratch_text("logs/%d.log", index), scratch_text("%d\n%d\n", index, index));
    run_to_success(ARGV("logs", "--nodes", "2", "--out", "lines"));
    for (int index = 0; index < FILES; index++)
        expect_text_lines(scratch_text("lines/*/%d.log", index), scratch_text("%d\n%d\n", index, index));
}

Test(inputs, standard_input_is_read_to_its_end) {
    struct process shell;

    write_numbered("in.log", 100000);
    shell_start(&shell,
                "cat in.log | \"$0\" run - --out piped && \"$0\" run - --split files --out whole <in.log");
    run_finish(&shell, 0);
    expect_numbered_once("piped/*/stdin", 100000);
    cr_expect(strcmp(read_matches("whole/*/stdin", NULL), file_read("in.log", NULL)) == 0);
}

Test(inputs, a_slow_pipe_has_its_lines_delivered_as_they_come) {
    struct process run;

    run_start(&run, ARGV("-", "--out", "out"), &(struct process_options){.piped_input = true});
    feed(&run, "one\ntw");
    EVENTUALLY(size_of_matches("out/*/stdin") == strlen("one\n"));
    feed(&run, "o\r");
    feed(&run, "\nthree");
    EVENTUALLY(size_of_matches("out/*/stdin") == strlen("one\ntwo\n"));
    run_finish(&run, 0);
    expect_text_lines("out/*/stdin", "one\ntwo\nthree\n");
}

Test(inputs, pipes_that_are_named_as_inputs_are_read) {
    struct process shell;

    shell_start(&shell,
                "mkfifo fifo && { echo one >fifo & \"$0\" run fifo <(echo two) /dev/null --out out; }");
    run_finish(&shell, 0);
    expect_text_lines("out/*/*", "one\ntwo\n");
}

Test(inputs, a_run_never_reads_its_own_output) {
    struct process shell;

    file_write_text("in/app.log", "one\ntwo\nthree\n");
    run_to_success(ARGV("in", "--out", "in/out"));
    shell_start(&shell, "\"$0\" run in --out in/out >in/report.txt");
    expect_text(run_finish(&shell, 0).err, "in/out/node-1, which is where this run writes");
    expect_text_lines("in/out/*/*", "one\ntwo\nthree\none\ntwo\nthree\n");

    run_to_failure(ARGV("in/out/node-1/app.log", "--out", "in/out"), 1,
                   ARGV("both an input and where this run writes"));
}
