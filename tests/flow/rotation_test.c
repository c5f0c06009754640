/* What operators do to a sink's output: during a write, between a crash and the restart, and at the end. */
#include "tests/flow/mishap.h"

#include <signal.h>
#include <string.h>

#define LOG "out/a/log"

static struct member a, b;

static void free_nodes(void) {
    if (a.id != NULL)
        member_free(&a);
    if (b.id != NULL)
        member_free(&b);
}

TestSuite(rotation, .fini = free_nodes);

static void deliver_ten(const char *write_keys) {
    start_node(&a, "a", feeding_flow(write_keys));
    feed(&a, 1, 10);
    await_delivered_once(&a, 10);
}

static bool has_logged(const char *text) {
    return strstr(member_log(&a), text) != NULL;
}

/* ---- During a write ---- */

/* A sink that is started again is stopped again. */
static bool goes_on_to(int last) {
    cr_assert_eq(kill(a.process.pid, SIGCONT), 0);
    return count_distinct() >= last;
}

/* The trap springs once in each thread, so a restarted sink may stop the node just after its last line. */
static bool goes_on_to_log(const char *text) {
    cr_assert_eq(kill(a.process.pid, SIGCONT), 0);
    return has_logged(text);
}

/* The call lseek follows the write at once, and fdatasync comes when the sink has seen that all is well. */
static void meddle_at(const char *call, const char *meddling) {
    deliver_ten("format: lines");
    member_stop(&a);
    restart_trapped(&a, LOG, call, "STOP");
    feed(&a, 11, 20);
    EVENTUALLY(strstr(read_files("trace"), "stopped by SIGSTOP") != NULL);
    shell(meddling);
    feed(&a, 21, 30);
    EVENTUALLY(goes_on_to(30));
}

static void expect_no_repeat_and_a_new_file(void) {
    cr_assert_eq(count_delivered(), 30, "%s", member_log(&a));
    cr_assert_eq(count_lines(LOG), 10);
    cr_assert(!has_logged("duplicate") && !has_logged("failed"), "%s", member_log(&a));
}

Test(rotation, a_rename_during_a_write_repeats_nothing) {
    meddle_at("lseek", "mv " LOG " out/old; touch " LOG);
    expect_no_repeat_and_a_new_file();
}

Test(rotation, a_directory_that_is_renamed_during_a_write_is_made_again) {
    meddle_at("lseek", "mv out out.old");
    expect_no_repeat_and_a_new_file();
}

Test(rotation, compressing_a_file_during_its_sync_repeats_nothing) {
    meddle_at("fdatasync", "gzip " LOG);
    expect_no_repeat_and_a_new_file();
    EVENTUALLY(goes_on_to_log(LOG " was removed after 91 bytes"));
}

Test(rotation, copying_and_emptying_a_file_during_its_sync_repeats_nothing) {
    meddle_at("fdatasync", "cp " LOG " out/old; truncate -s 0 " LOG);
    expect_no_repeat_and_a_new_file();
    EVENTUALLY(goes_on_to_log(LOG " was shortened after 91 bytes"));
}

Test(rotation, a_chunk_whose_file_is_removed_during_the_write_comes_again_marked) {
    meddle_at("lseek", "head -10 " LOG " >out/old; rm " LOG);
    EVENTUALLY(goes_on_to_log("flowfiles that it delivers are possible duplicates"));
    cr_assert_eq(count_delivered(), 30);
}

Test(rotation, a_file_that_is_emptied_after_its_last_line_is_reported) {
    deliver_ten("format: lines");
    shell("truncate -s 0 " LOG);
    member_await_log(&a, LOG " was shortened after 41 bytes");
}

Test(rotation, renames_under_load_repeat_nothing) {
    start_node(&a, "a", feeding_flow("format: jsonl"));
    feed(&a, 1, 1);
    await_delivered(&a, 1);
    shell("for n in $(seq 1 100); do seq -f '<%.0f>' ${n}001 $((n + 1))000 >>in-a/log; sleep 0.01;"
          "mv out/a/flowfiles.jsonl out/a/old.$n || true; done");
    await_delivered_once(&a, 100001);
    cr_assert(!has_logged("duplicate") && !has_logged("failed"), "%s", member_log(&a));
}

/* ---- Between a crash and the restart ---- */

static void meddle_after_a_crash(const char *meddling) {
    deliver_ten("format: lines");
    crash_while_writing(&a, LOG, 11, 20);
    shell(meddling);
    member_restart(&a);
    feed(&a, 21, 30);
    await_delivered(&a, 30);
}

Test(rotation, a_file_that_was_moved_after_a_crash_is_found_and_cut) {
    meddle_after_a_crash("mkdir out.old; mv " LOG " out.old/log.1; touch " LOG);
    cr_assert(count_delivered() == 30 && !has_logged("duplicate"), "%s", member_log(&a));
}

Test(rotation, so_is_one_whose_directory_was_renamed) {
    meddle_after_a_crash("mv out out.old");
    cr_assert(count_delivered() == 30 && !has_logged("duplicate"), "%s", member_log(&a));
}

Test(rotation, what_was_compressed_after_a_crash_comes_again_marked) {
    meddle_after_a_crash("gzip " LOG);
    member_await_log(&a, "flowfiles that it delivers are possible duplicates");
}

Test(rotation, so_does_what_was_copied_from_a_file_that_had_committed_nothing) {
    start_node(&a, "a", feeding_flow("format: lines"));
    file_write_text(scratch_path(LOG), "");
    crash_while_writing(&a, LOG, 1, 10);
    shell("sleep 0.02; cp " LOG " out/old; truncate -s 0 " LOG);
    member_restart(&a);
    member_await_log(&a, "10 flowfiles that it delivers are possible duplicates");
}

/* ---- Finishing ---- */

static void leave_b_with_an_unfinished_file(void) {
    start_node(&a, "a", feeding_flow("roll-interval: 1 day"));
    start_node(&b, "b", NULL);
    feed(&b, 1, 10);
    await_delivered_once(&b, 10);
}

static void expect_finished(size_t count) {
    cr_assert_eq(count_lines("out/b/log.*Z"), count);
    cr_assert_eq(count_files("out/b/*"), 1);
}

Test(rotation, an_offload_finishes_a_rolling_file) {
    leave_b_with_an_unfinished_file();
    act_on(&a, "offload", "b");
    EVENTUALLY(count_files("out/b/*Z") == 1);
    expect_finished(10);
}

Test(rotation, so_does_a_removal) {
    leave_b_with_an_unfinished_file();
    act_on(&a, "disconnect", "b");
    EVENTUALLY(member_sees(&b, "b", "disconnected"));
    cr_assert_eq(count_files("out/b/*Z"), 0);
    cr_assert_eq(member_command(&a, ARGV("nodes", "remove", "--force", "b")), 0, "%s", a.command.err);
    cr_assert_eq(process_wait(&b.process), 0, "%s", member_log(&b));
    expect_finished(10);
}

Test(rotation, so_does_the_offload_of_a_node_that_died_while_writing) {
    struct member rescuer;

    leave_b_with_an_unfinished_file();
    crash_while_writing(&b, "out/b/log", 11, 20);
    member_launch(&rescuer, "b", ARGV("--offload"));
    cr_assert_eq(process_wait(&rescuer.process), 0, "%s", member_log(&rescuer));
    member_free(&rescuer);
    await_delivered_once(&a, 20);
    cr_assert_eq(count_files("out/b/*"), count_files("out/b/*Z"));
}

Test(rotation, so_does_the_loss_of_the_primary_role) {
    start_node(&b, "b", feeding_flow("roll-interval: 1 day, run-on: primary"));
    feed(&b, 1, 10);
    await_delivered_once(&b, 10);
    start_node(&a, "a", NULL);
    member_kill(&b);
    EVENTUALLY(strcmp(member_leader(&a, "primary"), "a") == 0);
    member_restart(&b);
    EVENTUALLY(count_files("out/b/*Z") == 1);
    expect_finished(10);
}
