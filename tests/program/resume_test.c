#include "tests/program/run_support.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define WORK "out/.flowring/flowring-run"
#define PLAIN_RUN ARGV("in.log", "--out", "out")
#define ONE_NODE_RUN ARGV("in.log", "--nodes", "1", "--out", "out")

enum { NODES = 3, LINES = 400000 };

/* More than a sink writes between two commits, so one lies before it. */
#define PAST_A_COMMIT (9 * MIB)

static void set_up(void) {
    enter_scratch_dir();
    write_numbered("in.log", LINES);
}

TestSuite(resume, .init = set_up);

static void expect_resumption(const char *const *words) {
    expect_text(run_to_success(words).err, "resuming");
    expect_numbered_once("out/*/in.log", LINES);
    cr_expect_eq(count_matches("out/.f*"), 0);
}

static void expect_refusal(const char *const *words, const char *text) {
    size_t size = size_of_matches("out/*/*");

    run_to_failure(words, 1, ARGV(text, "remove"));
    cr_expect_eq(size_of_matches("out/*/*"), size);
}

static void overwrite(const char *path, long offset, const char *text) {
    FILE *file = fopen(path, "r+e");
    cr_assert(file != NULL && fseek(file, offset, offset < 0 ? SEEK_END : SEEK_SET) == 0 &&
              fputs(text, file) >= 0 && fclose(file) == 0);
}

/* ---- Stopping ----------------------------------------------------------------------------------- */

static void expect_clean_stop(int signal_number, bool whole_group) {
    struct process run;
    pid_t nodes[NODES + 1];

    run_freeze_midway(&run, PLAIN_RUN, MIB);
    cr_assert_eq(process_children(run.pid, nodes, NODES + 1), NODES);
    cr_assert(kill(whole_group ? -run.pid : run.pid, signal_number) == 0 && kill(-run.pid, SIGCONT) == 0);
    run_finish_failing(&run, 1, ARGV("interrupted", "run the same command again to resume"));
    for (size_t index = 0; index < NODES; index++)
        cr_expect(!process_is_alive(nodes[index]));
    expect_resumption(PLAIN_RUN);
}

Test(resume, ctrl_c_leaves_no_child_and_says_how_to_resume) {
    expect_clean_stop(SIGINT, true);
}

Test(resume, so_does_sigterm_to_every_process) {
    expect_clean_stop(SIGTERM, true);
}

Test(resume, so_does_a_hangup) {
    expect_clean_stop(SIGHUP, false);
}

Test(resume, a_run_that_is_suspended_until_its_links_time_out_goes_on) {
    struct process run;

    run_freeze_midway(&run, words_join(PLAIN_RUN, ARGV("--link-timeout", "500ms")), MIB);
    cr_assert(usleep(700 * 1000) == 0 && kill(-run.pid, SIGCONT) == 0);
    run_finish(&run, 0);
    expect_numbered_once("out/*/in.log", LINES);
}

Test(resume, the_nodes_die_with_a_killed_parent) {
    struct process run;
    pid_t nodes[NODES];

    run_freeze_midway(&run, PLAIN_RUN, MIB);
    cr_assert_eq(process_children(run.pid, nodes, NODES), NODES);
    cr_assert_eq(kill(run.pid, SIGKILL), 0);
    run_finish(&run, 128 + SIGKILL);
    for (size_t index = 0; index < NODES; index++)
        EVENTUALLY(!process_is_alive(nodes[index]));
    expect_resumption(PLAIN_RUN);
}

/* ---- What cannot be resumed --------------------------------------------------------------------- */

Test(resume, a_death_in_memory_mode_fails_the_run_for_good) {
    const char *const *words = ARGV("in.log", "--durability", "memory", "--out", "out");
    struct process run;
    pid_t node;

    run_freeze_midway(&run, words, MIB);
    cr_assert(process_children(run.pid, &node, 1) == 1 && kill(node, SIGKILL) == 0 &&
              kill(-run.pid, SIGCONT) == 0);
    expect_text(run_finish(&run, 1).err, "what it held in memory is lost");
    expect_refusal(words, "cannot be resumed, because --durability memory");
}

Test(resume, buffered_mode_does_not_resume_after_a_reboot) {
    const char *const *words = ARGV("in.log", "--durability", "buffered", "--out", "out");
    const char *boot = file_read("/proc/sys/kernel/random/boot_id", NULL);
    size_t size;

    run_kill_midway(words, MIB);
    const char *plan = file_read(WORK "/plan", &size);
    const char *recorded = memmem(plan, size, boot, strlen(boot));
    cr_assert_not_null(recorded);
    overwrite(WORK "/plan", recorded - plan, "earlier");
    expect_refusal(words, "does not survive a reboot");
}

Test(resume, standard_input_cannot_be_resumed) {
    const char *const *words = ARGV("-", "--out", "out");
    struct process run;

    run_start(&run, words, &(struct process_options){.piped_input = true});
    feed(&run, "one\n");
    EVENTUALLY(size_of_matches("out/*/stdin") > 0);
    cr_assert_eq(kill(-run.pid, SIGINT), 0);
    run_finish_failing(&run, 1, ARGV("interrupted", "cannot be resumed, because standard input"));
    expect_refusal(words, "cannot be read again");

    tree_remove("out/.flowring");
    run_to_success(words);
}

Test(resume, the_death_of_the_node_that_reads_standard_input_fails_the_run) {
    struct process run;
    pid_t node;

    run_start(&run, ARGV("-", "--nodes", "1", "--out", "out"),
              &(struct process_options){.piped_input = true});
    feed(&run, "one\nhalf a li");
    EVENTUALLY(size_of_matches("out/*/stdin") > 0);
    cr_assert(process_children(run.pid, &node, 1) == 1 && kill(node, SIGKILL) == 0);
    run_finish_failing(&run, 1, ARGV("what it had read cannot be read again"));
}

Test(resume, other_nodes_strategy_or_inputs_are_refused) {
    run_kill_midway(PLAIN_RUN, MIB);
    file_write_text("other.log", "one\n");
    expect_refusal(words_join(PLAIN_RUN, ARGV("--nodes", "2")),
                   "it had --nodes 3, and this one has --nodes 2");
    expect_refusal(words_join(PLAIN_RUN, ARGV("--strategy", "local")), "it had --strategy round-robin");
    expect_refusal(words_join(PLAIN_RUN, ARGV("--split", "files")), "it had --split lines");
    expect_refusal(words_join(PLAIN_RUN, ARGV("--split", "csv")), "this one has --split csv");
    expect_refusal(words_join(PLAIN_RUN, ARGV("--encoding", "latin1")), "--encoding latin1");
    expect_refusal(words_join(PLAIN_RUN, ARGV("--delimiter", ";")), "--delimiter ;");
    expect_refusal(words_join(PLAIN_RUN, ARGV("--record-start", "^a")), "--record-start ^a");
    expect_refusal(words_join(PLAIN_RUN, ARGV("--durability", "buffered")), "it had --durability sync");
    expect_refusal(words_join(PLAIN_RUN, ARGV("--extract", "a=b")), "it had no --extract");
    expect_refusal(words_join(PLAIN_RUN, ARGV("other.log")), "its inputs did not include");
    expect_refusal(ARGV("other.log", "--out", "out"), "in.log where this one has");
    expect_refusal(ARGV("in.log", "--out", "other", "--work-dir", "out/.flowring"), "it had --out ");
    expect_resumption(ARGV(scratch_path("in.log"), "--out", "./out/", "--nodes", "3", "--compress", "none",
                           "--max-count", "50000", "--segment-bytes", "1M", "--links-per-peer", "2"));
}

Test(resume, another_work_directory_cannot_write_into_an_interrupted_runs_output) {
    const char *const *words = words_join(PLAIN_RUN, ARGV("--work-dir", "work"));

    run_kill_midway(words, MIB);
    expect_refusal(PLAIN_RUN, scratch_text("finish it with --work-dir %s,", scratch_path("work")));
    expect_resumption(words);
}

Test(resume, a_lost_journal_never_ends_in_success) {
    struct process run;

    run_kill_midway(PLAIN_RUN, 20 * MIB);
    tree_remove(WORK "/node-2");
    expect_refusal(PLAIN_RUN, "cannot resume without " WORK "/node-2");
    directory_create(WORK "/node-2");
    run_start(&run, PLAIN_RUN, NULL);
    expect_text(run_finish(&run, 1).err, "to start over");
}

/* ---- Inputs that change ------------------------------------------------------------------------- */

Test(resume, another_file_under_the_inputs_name_is_noticed) {
    run_kill_midway(PLAIN_RUN, MIB);
    overwrite("in.log", 0, "KEY");
    expect_refusal(PLAIN_RUN, "in.log has changed");
    cr_assert_eq(truncate("in.log", MIB), 0);
    expect_refusal(PLAIN_RUN, "in.log has changed");
    write_numbered("in.log", LINES);
    expect_resumption(PLAIN_RUN);
}

Test(resume, a_new_primary_does_not_seek_into_a_rotated_file) {
    const char *command = "[ -e old.log ] && exec cat >>got;"
                          "mv in.log old.log; tr k K <old.log >in.log; kill -9 $PPID";
    const char *const *words = ARGV("in.log", "--nodes", "1", "--max-bytes", "1M", "--exec", command);

    run_to_failure(words, 1, ARGV("in.log is not the file that was read in part; put that one back"));
    cr_assert_eq(rename("old.log", "in.log"), 0);
    run_to_success(ARGV("in.log", "--nodes", "1", "--exec", "cat >>got"));
    expect_numbered_at_least_once("got", LINES);
}

Test(resume, a_log_that_has_grown_is_read_on) {
    run_to_failure(ARGV("in.log", "--max-bytes", "1M", "--exec", "false"), 1, ARGV("status 1"));
    write_numbered("in.log", LINES + 10);
    expect_text(run_to_success(ARGV("in.log", "--exec", "cat >>$FLOWRING_NODE.txt")).err, "in.log has grown");
    expect_numbered_once("node-*.txt", LINES + 10);
}

/* ---- Outputs that change ------------------------------------------------------------------------ */

Test(resume, an_output_that_was_removed_shortened_or_replaced_is_reported_and_left_alone) {
    const char *output = "out/node-1/in.log";

    run_kill_midway(ONE_NODE_RUN, PAST_A_COMMIT);
    cr_assert_eq(rename(output, "kept"), 0);
    run_to_failure(ONE_NODE_RUN, 1, ARGV("out/node-1/in.log was removed", "put it back"));

    file_write_text(output, "mine\n");
    run_to_failure(ONE_NODE_RUN, 1, ARGV("out/node-1/in.log was shortened"));

    cr_assert_eq(truncate(output, 40 * MIB), 0);
    run_to_failure(ONE_NODE_RUN, 1, ARGV("out/node-1/in.log was replaced"));
    cr_expect_eq(size_of_matches(output), 40 * MIB);

    cr_assert_eq(rename("kept", output), 0);
    expect_resumption(ONE_NODE_RUN);
}

Test(resume, an_output_that_was_renamed_in_its_directory_is_cut_there) {
    run_kill_midway(ONE_NODE_RUN, PAST_A_COMMIT);
    cr_assert_eq(rename("out/node-1/in.log", "out/node-1/in.log.1"), 0);
    run_to_success(ONE_NODE_RUN);
    expect_numbered_once("out/node-1/*", LINES);
}

Test(resume, an_old_work_directory_cuts_and_repeats_nothing) {
    struct process shell;

    run_kill_midway(ONE_NODE_RUN, PAST_A_COMMIT);
    shell_start(&shell, "cp -a out/.flowring copy");
    run_finish(&shell, 0);
    expect_resumption(ONE_NODE_RUN);
    cr_assert_eq(rename("copy", "out/.flowring"), 0);
    run_to_failure(ONE_NODE_RUN, 1, ARGV("out/node-1/in.log was added to"));
    expect_numbered_once("out/node-1/in.log", LINES);
}

Test(resume, an_output_that_is_emptied_during_the_run_fails_it) {
    struct process run;

    run_start(&run, ARGV("-", "--nodes", "1", "--out", "out"),
              &(struct process_options){.piped_input = true});
    feed(&run, "one\n");
    EVENTUALLY(size_of_matches("out/*/stdin") > 0);
    cr_assert_eq(truncate("out/node-1/stdin", 0), 0);
    feed(&run, "two\n");
    run_finish_failing(&run, 1, ARGV("out/node-1/stdin was shortened"));
}
