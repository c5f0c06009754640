/* What a sink may cut off after a crash, and what it must keep. */
#include "tests/flow/mishap.h"

#include <string.h>

#define LOG "out/a/log"
#define JSONL "out/a/flowfiles.jsonl"
#define PACKAGE "out/a/flowfiles.flowfile"

static struct member a;

static void free_node(void) {
    if (a.id != NULL)
        member_free(&a);
}

TestSuite(ownership, .fini = free_node);

static void deliver_ten(const char *write_keys) {
    start_node(&a, "a", feeding_flow(write_keys));
    feed(&a, 1, 10);
    await_delivered_once(&a, 10);
}

static void copy_running_node(void) {
    member_freeze(&a);
    shell("cp -a data-a copy");
    member_thaw(&a);
}

/*
 * The cluster's directory goes too, or the coordinator might tell the node of its age before the sink looks.
 * The source reads again what the copy does not know of, so only what was there before is compared.
 */
static void expect_nothing_cut_by_the_copy(const char *file) {
    for (int turn = 0; turn < 2; turn++) {
        member_stop(&a);
        shell(scratch_text("cp %s before; rm -r data-a in-a cluster; cp -a copy data-a", file));
        member_restart(&a);
        member_await_log(&a, "bytes past its committed length are kept");
        member_kill(&a);
        member_restart(&a);
        feed(&a, 21 + turn, 21 + turn);
        await_delivered_once(&a, 21 + turn);
        shell(scratch_text("cmp -n $(wc -c <before) before %s", file));
    }
}

static void put_an_old_directory_back(const char *write_keys, const char *file) {
    deliver_ten(write_keys);
    copy_running_node();
    feed(&a, 11, 20);
    await_delivered_once(&a, 20);
    expect_nothing_cut_by_the_copy(file);
}

Test(ownership, an_old_data_directory_cuts_no_lines) {
    put_an_old_directory_back("format: lines", LOG);
}

Test(ownership, an_old_data_directory_cuts_no_package_without_extended_attributes) {
    forbid_extended_attributes();
    put_an_old_directory_back("format: flowfile-v3", PACKAGE);
}

Test(ownership, a_directory_copied_in_the_middle_of_a_write_cuts_nothing_later_and_marks_its_backlog) {
    forbid_extended_attributes();
    deliver_ten("format: jsonl");
    crash_while_writing(&a, JSONL, 11, 20);
    shell("cp -a data-a copy");
    member_restart(&a);
    feed(&a, 21, 30);
    await_delivered_once(&a, 30);
    member_stop(&a);
    shell("rm -r data-a in-a; mv copy data-a");
    member_restart(&a);
    EVENTUALLY(count_delivered() == 40);
    cr_assert_eq(count_distinct(), 30);
    cr_assert_str_eq(shell("grep -c possible_duplicate " JSONL), "10\n");
}

Test(ownership, its_own_tail_is_cut_without_extended_attributes_even_if_torn_and_copied) {
    forbid_extended_attributes();
    deliver_ten("format: lines");
    crash_while_writing(&a, LOG, 11, 2000);
    shell("truncate -s 8192 " LOG "; dd if=/dev/zero of=" LOG " bs=4096 seek=1 count=1 conv=notrunc;"
          "cp -r out backup; rm -r out; mv backup out");
    member_restart(&a);
    await_delivered_once(&a, 2000);
    shell("cmp in-a/log " LOG);
    cr_assert_null(strstr(member_log(&a), "duplicate"), "%s", member_log(&a));
}

Test(ownership, a_record_that_is_written_in_parts_is_cut_whole) {
    deliver_ten("format: lines");
    member_stop(&a);
    restart_trapped(&a, LOG, "fdatasync", "KILL");
    shell("head -c 20000000 /dev/zero | tr '\\0' x >long; echo '<11>' >>long; cat long >>in-a/log");
    process_wait(&a.process);
    member_restart(&a);
    await_delivered_once(&a, 11);
    shell("cmp in-a/log " LOG);
}

Test(ownership, another_writers_bytes_are_kept_and_their_line_is_ended) {
    deliver_ten("format: lines");
    member_kill(&a);
    append_text(LOG, "theirs\nhalf a li");
    member_restart(&a);
    feed(&a, 11, 11);
    await_delivered_once(&a, 11);
    cr_assert_not_null(strstr(read_files(LOG), "<10>\ntheirs\nhalf a li\n<11>\n"));
}

Test(ownership, lines_that_repeat_behind_another_writers_bytes_are_told_of) {
    deliver_ten("format: lines");
    crash_while_writing(&a, LOG, 11, 20);
    append_text(LOG, "theirs\n");
    member_restart(&a);
    member_await_log(&a, "store: 10 flowfiles that it delivers are possible duplicates");
    EVENTUALLY(count_delivered() == 30);
    cr_assert_not_null(strstr(read_files(LOG), "<20>\ntheirs\n<11>\n"));
}

Test(ownership, a_command_is_told_of_a_possible_duplicate) {
    deliver_ten("format: lines");
    crash_while_writing(&a, LOG, 11, 20);
    shell("rm -r out/a; touch out/a");
    member_restart(&a);
    EVENTUALLY(member_sees(&a, "a", "connected"));
    apply_flow(&a, "queues: {q: {strategy: local}}\nprocessors:\n- {name: load, type: exec, from: q,"
                   " command: [sh, -c, 'echo $FLOWRING_POSSIBLE_DUPLICATE >told']}\n");
    EVENTUALLY(strcmp(read_files("told"), "true\n") == 0);
}

Test(ownership, a_package_that_another_writer_tore_is_kept_aside) {
    deliver_ten("format: flowfile-v3");
    member_kill(&a);
    append_text(PACKAGE, "theirs");
    shell("cp " PACKAGE " before");
    member_restart(&a);
    feed(&a, 11, 11);
    await_delivered_once(&a, 11);
    shell("cmp before out/a/torn-*");
}

Test(ownership, an_empty_data_directory_cuts_nothing) {
    deliver_ten("format: lines");
    crash_while_writing(&a, LOG, 11, 20);
    shell("rm -r data-a in-a cluster; truncate -s -1 " LOG);
    member_restart(&a);
    feed(&a, 21, 21);
    await_delivered_once(&a, 21);
    cr_assert_not_null(strstr(read_files(LOG), "<20>\n<21>\n"));
}

Test(ownership, an_output_from_a_backup_is_reported_and_added_to) {
    deliver_ten("format: lines");
    shell("cp -a out backup");
    feed(&a, 11, 20);
    await_delivered_once(&a, 20);
    member_kill(&a);
    shell("mv out out.new; mv backup out; rm -r out.new");
    member_restart(&a);
    member_await_log(&a, LOG " was shortened after 91 bytes");
    feed(&a, 21, 21);
    await_delivered_once(&a, 11);
}

Test(ownership, whole_files_that_a_later_journal_committed_are_not_removed) {
    deliver_ten("format: files");
    member_stop(&a);
    shell("cp -a data-a copy");
    restart_trapped(&a, "out/a", "renameat2", "KILL");
    feed(&a, 11, 11);
    process_wait(&a.process);
    shell("rm -r data-a in-a; mv copy data-a");
    member_restart(&a);
    member_await_log(&a, "held what this journal cannot account for");
    cr_assert_str_eq(read_files("out/a/.flowring-partial.*/*"), "<11>");
}
