/* Files that go: what is said of them, whether that advice works, and when they are forgotten. */
#include "tests/sources/site.h"

#include <string.h>

static struct member a;

static void tear_down(void) {
    member_free(&a);
}

TestSuite(absence, .fini = tear_down);

static void start(const char *source) {
    flow_write(source, "lines");
    site_start(&a, "a");
}

Test(absence, of_unread_bytes_is_told_and_putting_the_file_back_delivers_them) {
    put("logs/other.log", "other\n");
    put("logs/app.log", "one\ntw");
    start("type: tail, path: 'logs/*.log'");
    await_output("a", "app.log", "one\n");
    member_stop(&a);
    move("logs/app.log", "aside");
    member_restart(&a);
    member_await_log(&a, "logs/app.log has gone with at least 2 bytes unread; put it back");
    append("aside", "o\n");
    move("aside", "logs/app.log");
    await_output("a", "app.log", "one\ntwo\n");
}

Test(absence, of_a_part_is_told_and_setting_rotated_delivers_its_rest) {
    put("old/app.log.2", "from before its time\n");
    set_age("old/app.log.2", 1000);
    put("app.log", "one\n");
    start("type: tail, path: app.log");
    await_output("a", "app.log", "one\n");
    member_stop(&a);
    append("app.log", "two\n");
    move("app.log", "old/app.log.1");
    put("app.log", "three\n");
    member_restart(&a);
    member_await_log(&a, "set `rotated`");
    await_output("a", "app.log", "one\nthree\n");

    flow_write("type: tail, path: app.log, rotated: 'old/app.log.*'", "lines");
    cr_assert_eq(member_command(&a, ARGV("flow", "apply", scratch_path("flow.yaml"))), 0);
    await_output("a", "app.log", "one\nthree\ntwo\n");
    append("app.log", "four\n");
    await_output("a", "app.log", "one\nthree\ntwo\nfour\n");
}

/* Each new file takes a scan, and more time than `forget-after`. */
static void pass_scans(const char *prefix) {
    for (int count = 0; count < 3; count++) {
        const char *name = scratch_text("%s-%d", prefix, count);
        put(scratch_text("in/%s", name), scratch_text("%s\n", name));
        await_output("a", name, scratch_text("%s\n", name));
    }
}

#define FORGETFUL "type: directory, path: in, split: lines, settle: 50ms, forget-after: 10ms"

Test(absence, makes_a_file_new_after_forget_after) {
    put("in/file", "line\n");
    start(FORGETFUL);
    await_output("a", "file", "line\n");
    move("in/file", "file");
    pass_scans("meanwhile");
    move("file", "in/file");
    await_output("a", "file", "line\nline\n");
}

Test(absence, of_the_whole_share_forgets_nothing) {
    put("in/file", "line\n");
    start(FORGETFUL);
    await_output("a", "file", "line\n");
    move("in", "away");
    member_await_log(&a, "cannot read in: ");
    directory_create(scratch_path("in")); /* A bare mount point, for some scans. */
    for (uint64_t until_ms = monotonic_ms() + 1000; pause_before(until_ms);)
        continue;
    move("away", "in");
    pass_scans("later");
    cr_assert_str_eq(output("a", "file"), "line\n");
}
