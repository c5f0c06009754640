/* What someone gains who can write to a directory that a source reads. */
#include "tests/sources/site.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECTORY "type: directory, path: in, settle: 50ms"
#define TAIL "type: tail, path: in/app.log, rotated: 'in/app.log.*'"

static struct member a;

static void set_up(void) {
    directory_create(scratch_path("in"));
    put("outside/file", "private\n");
}

static void tear_down(void) {
    member_free(&a);
}

TestSuite(links, .init = set_up, .fini = tear_down);

static void plant(const char *target, const char *name) {
    cr_assert_eq(symlink(target, scratch_path("%s", name)), 0);
}

static size_t times_skipped(const char *name) {
    return occurrences(member_log(&a), scratch_text("skipping %s,", name));
}

/* A file that sorts last shows that a whole scan has passed. */
static void await_scan(const char *name) {
    put(scratch_text("in/zz/%s", name), "marker");
    await_output("a", scratch_text("zz/%s", name), "marker");
}

Test(links, lead_only_to_files_inside_by_default) {
    const char *const skipped[] = {"relative", "absolute", "chain",  "through", "folder", "sibling",
                                   "secret",   "proc",     "device", "pipe",    "loop",   "hard"};

    flow_write(DIRECTORY, "files");
    put("in/.store/file", "inside");
    put("inner/file", "private\n");
    site_start(&a, "a");
    plant(".store/file", "in/good-relative");
    plant(scratch_path("in/.store/file"), "in/good-absolute");
    plant("../in/good-absolute", "in/good-chain");
    plant("../outside/file", "in/relative");
    plant(scratch_path("outside/file"), "in/absolute");
    plant("relative", "in/chain");
    plant("../outside", "in/folder");
    plant("folder/file", "in/through");
    plant("../inner/file", "in/sibling");
    plant(member_secret_path(), "in/secret");
    plant("/proc/self/environ", "in/proc");
    plant("/dev/zero", "in/device");
    plant("loop", "in/loop");
    cr_assert_eq(mkfifo(scratch_path("in/pipe"), 0666), 0);
    cr_assert_eq(link(member_secret_path(), scratch_path("in/hard")), 0);
    await_scan("first");
    await_scan("second");

    await_output("a", "good-relative", "inside");
    await_output("a", "good-absolute", "inside");
    await_output("a", "good-chain", "inside");
    cr_assert_eq(output_file_count(), 5);
    for (size_t index = 0; index < sizeof skipped / sizeof *skipped; index++)
        cr_assert_eq(times_skipped(scratch_text("in/%s", skipped[index])), 1, "%s", member_log(&a));
}

Test(links, that_were_skipped_are_delivered_once_they_are_followed) {
    flow_write(DIRECTORY, "files");
    plant("../outside/file", "in/link");
    put("in/newer", "newer");
    site_start(&a, "a");
    plant(member_secret_path(), "in/secret");
    plant(scratch_text("%s/store", a.data_dir), "in/store");
    await_scan("first");

    flow_write(DIRECTORY ", links: follow", "files");
    cr_assert_eq(member_command(&a, ARGV("flow", "apply", scratch_path("flow.yaml"))), 0);
    await_output("a", "link", "private\n");
    await_scan("second");
    cr_assert_eq(output_file_count(), 4);
}

Test(links, are_deleted_with_their_target_only_inside) {
    flow_write(DIRECTORY ", after: delete", "files");
    put("in/file", "inside");
    plant("file", "in/link");
    plant("../outside/file", "in/out");
    plant("../outside", "in/folder");
    site_start(&a, "a");
    await_output("a", "link", "inside");
    EVENTUALLY(entry_count(scratch_path("in")) == 2);
    cr_assert(exists("outside/file"));
    cr_assert_eq(output_file_count(), 2);
}

Test(links, the_nodes_own_files_stay_out_of_a_tree_that_holds_them) {
    flow_write(DIRECTORY ", after: delete", "files");
    plant("data/store", "in/link");
    member_start(&a, "a",
                 ARGV("--flow", scratch_path("flow.yaml"), "--data-dir", scratch_path("in/data"),
                      "--cluster-dir", scratch_path("in/cluster"), "--secret-file", scratch_path("in/key")));
    await_scan("first");
    await_scan("second");
    cr_assert_eq(output_file_count(), 2);
    cr_assert(exists("in/key") && exists("in/data/store"));
    cr_assert_eq(times_skipped("in/data"), 1);
}

static void exchange(const char *one, const char *other) {
    cr_assert_eq(renameat2(AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE), 0);
}

Test(links, swapped_in_during_a_scan_lead_nowhere) {
    const char *folder = scratch_path("in/folder");
    const char *link = scratch_path("in/.link");

    flow_write(DIRECTORY, "files");
    put("in/folder/deep/file", "inside");
    put("outside/deep/private", "private");
    plant("../outside", "in/.link");
    plant("folder/deep/private", "in/through");
    site_start(&a, "a");
    for (unsigned round = 0; round < 100000; round++)
        exchange(folder, link);
    await_scan("first");
    await_output("a", "folder/deep/file", "inside");
    cr_assert(!exists("out/a/through") && !exists("out/a/folder/deep/private"));
}

Test(links, planted_as_rotated_parts_are_not_read) {
    flow_write(TAIL, "lines");
    put("in/app.log", "one\n");
    site_start(&a, "a");
    await_output("a", "app.log", "one\n");
    put("outside/file", "private\n");
    put("in/old/part", "two\n");
    plant("../outside/file", "in/app.log.1");
    cr_assert_eq(link(member_secret_path(), scratch_path("in/app.log.2")), 0);
    plant("old/part", "in/app.log.3");
    await_output("a", "app.log", "one\ntwo\n");
    move("in/app.log", "in/app.log.4");
    put("in/app.log", "three\n");
    await_output("a", "app.log", "one\ntwo\nthree\n");
    cr_assert_eq(times_skipped("in/app.log.1"), 1);
    cr_assert_eq(times_skipped("in/app.log.2"), 1);
}

Test(links, in_place_of_the_live_file_lead_anywhere_but_to_the_secret) {
    flow_write(TAIL, "lines");
    plant(member_secret_path(), "in/app.log");
    site_start(&a, "a");
    EVENTUALLY(times_skipped("in/app.log") == 1);
    plant("../outside/file", "in/next");
    move("in/next", "in/app.log");
    await_output("a", "app.log", "private\n");
}

Test(links, in_place_of_the_live_file_lend_another_user_no_rights) {
    flow_write(TAIL, "lines");
    plant("../outside/file", "in/app.log");
    if (lchown(scratch_path("in/app.log"), geteuid() + 1, (gid_t)-1) != 0)
        cr_skip_test("only root can make another user's link");
    site_start(&a, "a");
    EVENTUALLY(times_skipped("in/app.log") == 1);
    cr_assert_eq(output_line_count(), 0);
}
