#include "tests/sources/site.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOURCE "type: directory, path: in, settle: 50ms"

static struct member a;
static struct member b;

static void set_up(void) {
    directory_create(scratch_path("in"));
    flow_write(SOURCE, "files");
}

static void tear_down(void) {
    member_free(&a);
    if (b.id != NULL)
        member_free(&b);
}

TestSuite(directory, .init = set_up, .fini = tear_down);

/* A new file that sorts last shows that a whole scan has passed, and has given no more than `count` files. */
static void expect_only(size_t count) {
    static size_t marker_count;
    const char *name = scratch_text("zz/marker-%zu", marker_count++);

    put(scratch_text("in/%s", name), "marker");
    await_output("a", name, "marker");
    cr_assert_eq(output_file_count(), count + marker_count);
}

static bool has_open(const struct member *member, const char *name) {
    struct stat wanted;
    glob_t found = {0};
    bool is_open = false;

    cr_assert_eq(stat(scratch_path("%s", name), &wanted), 0);
    cr_assert_eq(glob(scratch_text("/proc/%d/fd/*", member->process.pid), 0, NULL, &found), 0);
    for (size_t index = 0; index < found.gl_pathc; index++) {
        struct stat status;
        is_open |= stat(found.gl_pathv[index], &status) == 0 && status.st_dev == wanted.st_dev &&
                   status.st_ino == wanted.st_ino;
    }
    globfree(&found);
    return is_open;
}

Test(directory, delivers_a_tree_byte_for_byte_and_once) {
    const char *large = numbered(0, 300000);
    const char *odd = "a b/-\xff\n%s*.txt";

    put("in/top", "no line ending");
    put("in/empty", "");
    put("in/a/b/large", large);
    put(scratch_text("in/%s", odd), "odd\r\n");
    site_start(&a, "a");
    await_output("a", "top", "no line ending");
    await_output("a", "a/b/large", large);
    await_output("a", odd, "odd\r\n");
    expect_only(4);
    member_kill(&a);
    member_restart(&a);
    expect_only(4);
    cr_assert(exists("in/top") && exists("out/a/empty"));
}

Test(directory, waits_for_a_missing_directory) {
    tree_remove(scratch_path("in"));
    site_start(&a, "a");
    member_await_log(&a, "cannot read in: ");
    expect_only(0);
    cr_assert_eq(occurrences(member_log(&a), "cannot read in: "), 1);
}

Test(directory, takes_a_dot_file_only_once_it_is_renamed) {
    put("in/.part", "half");
    put("in/.staging/file", "staged");
    site_start(&a, "a");
    expect_only(0);
    append("in/.part", " and whole");
    move("in/.part", "in/whole");
    await_output("a", "whole", "half and whole");
    expect_only(1);
}

Test(directory, leaves_a_file_alone_until_it_has_settled) {
    flow_write("type: directory, path: in, settle: 1 hour", "files");
    put("in/growing", "half");
    set_age("in/growing", 7200);
    cr_assert_eq(mkdir(scratch_path("in/zz"), 0777), 0);
    cr_assert_eq(mkfifo(scratch_path("in/zz/pipe"), 0666), 0);
    site_start(&a, "a");
    member_await_log(&a, "skipping in/zz/pipe");
    cr_assert_eq(mkfifo(scratch_path("in/zz/second"), 0666), 0);
    member_await_log(&a, "skipping in/zz/second");

    append("in/growing", " and whole");
    flow_write(SOURCE, "files");
    cr_assert_eq(member_command(&a, ARGV("flow", "apply", scratch_path("flow.yaml"))), 0);
    await_output("a", "growing", "half and whole");
    expect_only(1);
}

Test(directory, finds_old_files_and_folders_that_are_moved_in) {
    put("old", "file");
    set_age("old", 100000);
    put("first/deep/one", "one");
    put("second/deep/two", "two");
    site_start(&a, "a");
    expect_only(0);
    move("old", "in/old");
    move("first", "in/batch");
    await_output("a", "old", "file");
    await_output("a", "batch/deep/one", "one");
    expect_only(2);

    member_stop(&a);
    move("in/batch", "first");
    move("second", "in/batch");
    member_restart(&a);
    await_output("a", "batch/deep/two", "two");
    expect_only(3);
}

Test(directory, delivers_a_file_again_when_it_is_rewritten) {
    flow_write(SOURCE ", split: lines", "lines");
    put("in/report", "one\r\ntwo");
    site_start(&a, "a");
    await_output("a", "report", "one\ntwo\n");
    put("in/report", "three\n");
    await_output("a", "report", "one\ntwo\nthree\n");
}

Test(directory, follows_links_to_files_and_skips_the_rest) {
    flow_write(SOURCE ", after: delete, links: follow", "files");
    put("target", "linked");
    cr_assert_eq(symlink("../target", scratch_path("in/link")), 0);
    cr_assert_eq(symlink(".", scratch_path("in/loop")), 0);
    cr_assert_eq(symlink("nowhere", scratch_path("in/broken")), 0);
    cr_assert_eq(mkfifo(scratch_path("in/pipe"), 0666), 0);
    site_start(&a, "a");
    await_output("a", "link", "linked");
    EVENTUALLY(entry_count(scratch_path("in")) == 3);
    expect_only(1);
    cr_assert(exists("target"));
    cr_assert_eq(occurrences(member_log(&a), "skipping in/"), 3);
}

Test(directory, comes_back_to_what_it_could_not_read) {
    flow_write(SOURCE ", links: follow", "files");
    make_permissions_bind();
    put("in/locked", "file");
    put("in/closed/inner", "inner");
    put("hidden/target", "target");
    cr_assert_eq(symlink("../hidden/target", scratch_path("in/link")), 0);
    set_mode("in/locked", 0);
    set_mode("in/closed", 0);
    set_mode("hidden", 0);
    put("in/open", "open");
    site_start(&a, "a");
    await_output("a", "open", "open");
    expect_only(1);
    EVENTUALLY(occurrences(member_log(&a), "Permission denied") == 2);

    member_kill(&a);
    set_mode("in/locked", 0600);
    set_mode("in/closed", 0700);
    set_mode("hidden", 0700);
    member_restart(&a);
    await_output("a", "locked", "file");
    await_output("a", "closed/inner", "inner");
    await_output("a", "link", "target");
    expect_only(4);
}

Test(directory, remembers_its_files_while_the_storage_is_away) {
    put("in/top", "top");
    put("in/sub/inner", "inner");
    site_start(&a, "a");
    expect_only(2);
    member_stop(&a);
    move("in", "away");
    member_restart(&a);
    member_await_log(&a, "cannot read in: ");
    move("away", "in");
    expect_only(2);
}

Test(directory, deletes_after_a_restart_what_was_delivered_before_it) {
    make_permissions_bind();
    flow_write(SOURCE ", after: delete", "files");
    put("in/stuck/same", "same");
    put("in/stuck/changed", "before");
    set_mode("in/stuck", 0500);
    site_start(&a, "a");
    member_await_log(&a, "cannot delete in/stuck/same");
    expect_only(2);
    member_kill(&a);

    set_mode("in/stuck", 0700);
    put("in/stuck/changed", "after");
    member_restart(&a);
    await_output("a", "stuck/changed.2", "after");
    EVENTUALLY(entry_count(scratch_path("in/stuck")) == 0);
    expect_only(3);
}

Test(directory, neither_delivers_nor_deletes_a_file_that_changes_while_it_is_read) {
    const char *start = numbered(0, 300000);

    put("flow.yaml", "queues: {q: {strategy: local, max-count: 1}}\n"
                     "processors: [{name: source, to: q, " SOURCE ", after: delete}]\n");
    put("in/first", "fills the queue");
    site_start(&a, "a");
    EVENTUALLY(!exists("in/first"));
    put("in/large", start);
    EVENTUALLY(has_open(&a, "in/large"));
    append("in/large", "the rest\n");

    flow_write(SOURCE ", after: delete", "files");
    cr_assert_eq(member_command(&a, ARGV("flow", "apply", scratch_path("flow.yaml"))), 0);
    await_output("a", "large", scratch_text("%sthe rest\n", start));
    EVENTUALLY(!exists("in/large"));
    expect_only(2);
}

Test(directory, reads_a_tree_of_many_folders) {
    enum { FOLDERS = 14100 };

    for (size_t number = 0; number < FOLDERS; number++)
        cr_assert_eq(mkdir(scratch_path("in/%05zu", number), 0777), 0);
    put("in/00000/first", "one");
    put("in/14099/last", "two");
    site_start(&a, "a");
    await_output("a", "14099/last", "two");
    member_kill(&a);
    put("in/14099/later", "three");
    member_restart(&a);
    expect_only(3);
}

Test(directory, delivers_each_name_of_a_hard_linked_file_once) {
    flow_write(SOURCE ", after: delete", "files");
    put("in/one", "both");
    cr_assert_eq(link(scratch_path("in/one"), scratch_path("in/two")), 0);
    site_start(&a, "a");
    EVENTUALLY(entry_count(scratch_path("in")) == 0);
    expect_only(2);
}

Test(directory, goes_on_within_a_large_file_after_a_kill) {
    enum { LINES = 1500000 };

    flow_write(SOURCE ", split: lines, after: delete", "lines");
    put("in/large", numbered(0, LINES));
    site_start(&a, "a");
    EVENTUALLY(exists("out/a/large"));
    member_kill(&a);
    member_restart(&a);
    EVENTUALLY(!exists("in/large"));
    await_each_line_once(LINES);
}

/* Their paths add up to several times what a state's value holds, and they share a few change times. */
static void hand_over_many_files(const char *after) {
    enum { FOLDERS = 40, FILES = 5000 };

    flow_write(scratch_text(SOURCE ", split: lines, after: %s", after), "lines");
    for (size_t number = 0; number < FILES; number++)
        put(scratch_text("in/%0200zu/%0200zu", number % FOLDERS, number / FOLDERS),
            numbered(number, number + 1));
    site_start(&a, "a");
    EVENTUALLY(exists("out/a") && entry_count(scratch_path("out/a")) > 0);
    member_kill(&a);
    site_start(&b, "b");
    member_restart(&a);
    await_each_line_once(FILES);
    member_kill(&b);
    member_restart(&b);
    put("in/zz/last", numbered(FILES, FILES + 1));
    EVENTUALLY(*output("a", "last") != '\0' || *output("b", "last") != '\0');
    await_each_line_once(FILES + 1);
}

Test(directory, hands_many_kept_files_over_to_the_next_primary) {
    hand_over_many_files("keep");
}

Test(directory, hands_many_deleted_files_over_to_the_next_primary) {
    hand_over_many_files("delete");
    EVENTUALLY(entry_count(scratch_path("in/%0200d", 0)) == 0 && !exists("in/zz/last"));
}

Test(directory, keeps_its_progress_on_each_node_when_it_runs_on_all) {
    flow_write(SOURCE ", run-on: all", "files");
    put("in/shared", "both");
    site_start(&a, "a");
    site_start(&b, "b");
    await_output("a", "shared", "both");
    await_output("b", "shared", "both");
}
