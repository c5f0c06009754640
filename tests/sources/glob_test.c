#include "tests/sources/logs.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define GLOB "type: tail, path: 'logs/*.log'"

static struct member a;

static void set_up(void) {
    flow_write(GLOB, "lines");
    directory_create(scratch_path("logs"));
}

static void tear_down(void) {
    if (a.id != NULL)
        member_free(&a);
}

TestSuite(glob, .init = set_up, .fini = tear_down);

Test(glob, follows_logs_that_appear_rotate_and_vanish) {
    put("logs/one.log", "one\n");
    put("logs/notes.txt", "no log\n");
    site_start(&a, "a");
    await_output("a", "one.log", "one\n");
    put("logs/two.log", "two\n");
    await_output("a", "two.log", "two\n");

    move("logs/one.log", "logs/one.log.1");
    put("logs/one.log", "rotated\n");
    tree_remove(scratch_path("logs/two.log"));
    await_output("a", "one.log", "one\nrotated\n");
    put("logs/two.log", "back\n");
    await_only("a", "two.log", "two\nback\n");
    cr_assert_eq(output_line_count(), 4);
}

Test(glob, finds_logs_in_new_folders_and_names_the_folder) {
    flow_write("type: tail, path: 'logs/*/app.log'", "jsonl");
    site_start(&a, "a");
    put("logs/web/app.log", "one\n");
    EVENTUALLY(output_line_count() == 1);

    json_t *records = output_records();
    cr_assert_str_eq(record_attribute(json_array_get(records, 0), "path"), "web/");
    cr_assert_str_eq(record_attribute(json_array_get(records, 0), "filename"), "app.log");
    json_decref(records);
}

Test(glob, reads_each_of_several_logs_with_the_same_content) {
    put("logs/one.log", numbered(0, 1000));
    put("logs/two.log", numbered(0, 1000));
    site_start(&a, "a");
    await_output("a", "one.log", numbered(0, 1000));
    await_output("a", "two.log", numbered(0, 1000));
    put("logs/three.log", numbered(0, 1000));
    await_output("a", "three.log", numbered(0, 1000));
}

Test(glob, does_not_repeat_a_log_that_is_renamed_to_another_match) {
    put("logs/app.log", numbered(0, 10));
    site_start(&a, "a");
    await_each_line_once(10);
    member_kill(&a);
    append("logs/app.log", numbered(10, 20));
    move("logs/app.log", "logs/app-monday.log");
    put("logs/app.log", numbered(20, 30));
    member_restart(&a);
    await_each_line_once(30);
    outwait_doubts();
    await_each_line_once(30);
}

Test(glob, leaves_out_excluded_logs_and_their_parts) {
    flow_write(GLOB ", exclude: ['debug*.log', audit.log]", "lines");
    put("logs/app.log", "one\n");
    put("logs/debug-1.log", "noise\n");
    put("logs/audit.log", "noise\n");
    site_start(&a, "a");
    await_output("a", "app.log", "one\n");
    move("logs/audit.log", "logs/audit.log.1");
    put("logs/audit.log", "more noise\n");
    append("logs/app.log", "two\n");
    await_only("a", "app.log", "one\ntwo\n");
    cr_assert_eq(output_line_count(), 2);
}

Test(glob, starts_at_the_end_only_of_what_the_first_start_finds) {
    flow_write(GLOB ", start: end", "lines");
    put("logs/old.log", "history\nunfini");
    put("logs/old.log.1", "ancient\n");
    put("logs/probe.log", "");
    site_start(&a, "a");
    EVENTUALLY((append("logs/probe.log", "probe\n"), output_line_count() > 0));

    append("logs/old.log", "shed\n");
    await_output("a", "old.log", "unfinished\n");
    put("logs/new.log", "whole\n");
    await_output("a", "new.log", "whole\n");
    member_kill(&a);
    append("logs/old.log", "meanwhile\n");
    put("logs/newer.log", "whole\n");
    member_restart(&a);
    await_output("a", "old.log", "unfinished\nmeanwhile\n");
    await_output("a", "newer.log", "whole\n");
}

/* As the kubelet lays them out, and rotates them. */
Test(glob, follows_a_link_of_the_nodes_user_out_of_the_folder) {
    put("pods/web/0.log", "one\n");
    cr_assert_eq(symlink(scratch_path("pods/web/0.log"), scratch_path("logs/web.log")), 0);
    site_start(&a, "a");
    await_output("a", "web.log", "one\n");
    member_freeze(&a);
    append("pods/web/0.log", "two\n");
    move("pods/web/0.log", "pods/web/0.log.20260105-100000");
    put("pods/web/0.log", "three\n");
    member_thaw(&a);
    await_only("a", "web.log", "one\ntwo\nthree\n");
}

Test(glob, skips_a_link_of_another_user) {
    put("outside/file", "private\n");
    put("logs/app.log", "one\n");
    cr_assert_eq(symlink("../outside/file", scratch_path("logs/planted.log")), 0);
    if (lchown(scratch_path("logs/planted.log"), geteuid() + 1, (gid_t)-1) != 0)
        cr_skip_test("only root can make another user's link");
    site_start(&a, "a");
    member_await_log(&a, "skipping logs/planted.log");
    await_output("a", "app.log", "one\n");
    cr_assert_eq(output_line_count(), 1);
}

Test(glob, follows_more_logs_than_it_may_have_descriptors) {
    enum { LOG_COUNT = 600, DESCRIPTOR_COUNT = 256 };
    size_t count = 0;

    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_COUNT, DESCRIPTOR_COUNT}), 0);
    site_start(&a, "a");
    for (unsigned round = 0; round < 3; round++) {
        for (unsigned log = 0; log < LOG_COUNT; log++, count++) {
            const char *name = scratch_text("logs/app%u.log", log);
            append(name, numbered(count, count + 1));
            if (round == 1)
                move(name, scratch_text("%s.1", name));
        }
        await_each_line_once(count);
    }
    cr_assert_null(strstr(member_log(&a), "Too many open files"), "%s", member_log(&a));
}
