#include "tests/program/run_support.h"

#include <signal.h>
#include <stdlib.h>

TestSuite(exec, .init = enter_scratch_dir);

Test(exec, each_node_gets_its_lines_in_bounded_chunks) {
    write_numbered("in.log", 150000);
    run_to_success(ARGV("in.log", "--exec", "tee -a $FLOWRING_NODE.txt | wc -c >>sizes"));
    expect_numbered_once("node-[123].txt", 150000);
    cr_expect_eq(size_of_matches("node-2.txt"), 50000 * NUMBERED_LINE_BYTES);
    for (char *size = file_read("sizes", NULL); *size != '\0'; size++)
        cr_expect_leq(strtoul(size, &size, 10), MIB);
    cr_expect(!path_exists(".flowring"));
}

Test(exec, hash_keeps_each_keys_order_across_chunks) {
    write_numbered("in.log", 150000);
    run_to_success(ARGV("in.log", "--extract", "key=^(\\S+)", "--strategy", "hash:key", "--exec",
                        "cat >>$FLOWRING_NODE.txt"));
    expect_numbered_once("node-*.txt", 150000);
    expect_keys_together_and_in_order("node-*.txt");
}

Test(exec, a_chunk_holds_the_lines_of_one_file_whose_name_stays_text) {
    file_write_text("in/$(touch owned)", "one\ntwo\n");
    file_write_text("in/b; touch owned", "three\n");
    directory_create("got");
    run_to_success(ARGV("in", "--nodes", "1", "--exec", "cat >>\"got/$FLOWRING_FILENAME\""));
    cr_expect_str_eq(file_read("got/$(touch owned)", NULL), "one\ntwo\n");
    cr_expect_str_eq(file_read("got/b; touch owned", NULL), "three\n");
    cr_expect(!path_exists("owned"));
}

Test(exec, whole_files_come_one_at_a_time) {
    write_tree("in", 20, 3 * MIB);
    run_to_success(
        ARGV("in", "--split", "files", "--exec",
             "to=out/$FLOWRING_NODE/$FLOWRING_PATH; mkdir -p $to && cat >>$to/$FLOWRING_FILENAME"));
    expect_tree_once("in", "out");
}

Test(exec, what_commands_print_is_never_mixed_within_a_line) {
    write_numbered("in.log", 100000);
    const char *printed = run_to_success(ARGV("in.log", "--exec", "cat")).out;
    file_write_text("printed", printed);
    expect_numbered_once("printed", 100000);
}

Test(exec, json_stays_alone_on_standard_output) {
    file_write_text("in.log", "one\n");
    struct printed printed = run_to_success(ARGV("in.log", "--exec", "cat", "--json"));
    json_decref(parse_report(printed.out));
    cr_expect_str_eq(printed.err, "one\n");
}

Test(exec, a_command_need_not_read_its_input) {
    write_numbered("in.log", 50000);
    expect_text(run_to_success(ARGV("in.log", "--exec", "true")).err, "50,000");
}

Test(exec, a_failing_command_stops_the_run_and_a_corrected_one_resumes_it) {
    write_numbered("in.log", 100000);
    run_to_failure(ARGV("in.log", "--nodes", "1", "--exec", "[ -e got ] && exit 3; cat >got"), 1,
                   ARGV("exited with status 3 on lines of in.log", "run the same command again"));
    run_to_failure(ARGV("in.log", "--nodes", "1", "--exec", "./missing.sh"), 1,
                   ARGV("missing.sh", "status 127"));
    run_to_failure(ARGV("in.log", "--nodes", "1", "--exec", "kill -9 $$"), 1, ARGV("killed by signal 9"));
    run_to_success(ARGV("in.log", "--nodes", "1", "--exec", "cat >>got"));
    expect_numbered_once("got", 100000);
}

Test(exec, a_chunk_whose_node_was_killed_comes_again) {
    write_numbered("in.log", 100000);
    const char *said =
        run_to_success(ARGV("in.log", "--exec",
                            "cat >>$FLOWRING_NODE.txt; if mkdir once 2>/dev/null; then kill -9 $PPID; fi"))
            .err;
    expect_text(said, "restarting it");
    expect_numbered_at_least_once("node-*.txt", 100000);
    cr_expect_gt(size_of_matches("node-*.txt"), size_of_matches("in.log"));
}

Test(exec, a_node_that_keeps_dying_ends_the_run) {
    struct process run;

    file_write_text("in.log", "one\n");
    run_start(&run, ARGV("in.log", "--nodes", "1", "--exec", "kill -9 $PPID"), NULL);
    expect_text(run_finish(&run, 1).err, "node-1 keeps dying");
    run_to_success(ARGV("in.log", "--nodes", "1", "--exec", "cat >got"));
    cr_expect_str_eq(file_read("got", NULL), "one\n");
}

Test(exec, ctrl_c_ends_a_stubborn_command_and_what_it_started) {
    struct process run;

    file_write_text("in.log", "one\n");
    run_start(&run, ARGV("in.log", "--exec", "trap '' INT TERM; sleep 600 & echo $! >pid; wait"), NULL);
    EVENTUALLY(size_of_matches("pid") > 0);
    cr_assert_eq(kill(-run.pid, SIGINT), 0);
    run_finish_failing(&run, 1, ARGV("interrupted", "run the same command again"));
    EVENTUALLY(!process_is_alive((pid_t)strtol(file_read("pid", NULL), NULL, 10)));
    run_to_success(ARGV("in.log", "--exec", "cat >got"));
    cr_expect_str_eq(file_read("got", NULL), "one\n");
}

Test(exec, keep_going_sets_failures_aside_lists_them_and_exits_with_1) {
    const char *command =
        "cat >$FLOWRING_NODE.chunk; ! grep -q ^bad $FLOWRING_NODE.chunk && cat $FLOWRING_NODE.chunk";
    struct process run;

    file_write_text("in.log", "1\nbad one\n2\n3\n4\n5\nbad two\n");
    file_write_text("flowring-failed/earlier", "");
    run_start(&run, ARGV("in.log", "--nodes", "1", "--keep-going", "--exec", command), NULL);
    cr_assert_eq(process_wait(&run), 1, "%s", run.err);
    cr_expect_str_eq(run.out, "1\n2\n3\n4\n5\n");
    cr_expect(strstr(run.err, "exited with status 1 on lines of in.log: bad one\n") != NULL &&
                  strstr(run.err, "on lines of in.log: bad two\n") != NULL &&
                  strstr(run.err, "failed on 2 lines, set aside in flowring-failed-2\n") != NULL,
              "%s", run.err);
    cr_expect_str_eq(file_read("flowring-failed-2/node-1/in.log", NULL), "bad one\nbad two\n");
    cr_expect(!path_exists(".flowring"));
    process_free(&run);
}
