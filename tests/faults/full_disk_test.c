/* Real nodes that carry a log while ext4 is full to its last block. */
#include "tests/flow/flow_support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FLOW                                                 \
    "queues: {lines: {compress: none}}\n"                    \
    "processors:\n"                                          \
    "- {name: read, type: tail, path: app.log, to: lines}\n" \
    "- {name: store, type: write, from: lines, directory: %s, %s}\n"

enum { LINE_BYTES = 200, FILE_BYTES = 50000 };

static struct member node;
static size_t line_count;
static const char *output; /* A glob. */

static void free_node(void) {
    if (node.id != NULL)
        member_free(&node);
}

TestSuite(full_ext4, .fini = free_node);

/* Its image lies on a tmpfs, and goes with that. */
static const char *ext4_create(const char *name, size_t mib) {
    const char *backing = small_disk_create(name, (mib + 1) << 20);
    const char *image = path_join(backing, "image");
    const char *disk = path_join(backing, "disk");
    struct process tool;

    directory_create(disk);
    cr_assert_eq(
        process_run(&tool, ARGV("/sbin/mkfs.ext4", "-q", "-m0", image, scratch_text("%zum", mib)), NULL), 0,
        "%s", tool.err);
    process_free(&tool);
    int status = process_run(&tool, ARGV("mount", "-o", "loop", image, disk), NULL);
    const char *refusal = scratch_text("%s", tool.err);
    process_free(&tool);
    if (status != 0)
        cr_skip_test("mounting ext4 needs a loop device: %s", refusal);
    return disk;
}

/* As another program would. Blocks that are still to be freed by the filesystem's journal are taken too. */
static void fill(const char *disk) {
    static const char block[1024];
    int fd = open(path_join(disk, "ballast"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    cr_assert_geq(fd, 0);
    for (int pass = 0; pass < 2; pass++) {
        while (write(fd, block, sizeof block) > 0)
            continue;
        cr_assert(errno == ENOSPC && syncfs(fd) == 0);
    }
    cr_assert_eq(close(fd), 0);
}

static void make_room(const char *disk) {
    tree_remove(path_join(disk, "ballast"));
}

static void write_lines(size_t count) {
    FILE *log = fopen(scratch_path("app.log"), "ae");

    cr_assert_not_null(log);
    while (count-- > 0)
        cr_assert_eq(fprintf(log, "%0*zu\n", LINE_BYTES - 1, ++line_count), LINE_BYTES);
    cr_assert_eq(fclose(log), 0);
}

/* Returns once some lines have gone all the way. */
static void start(const char *data_home, const char *cluster_home, const char *out, const char *format) {
    output = scratch_text("%s/*", out);
    file_write_text(scratch_path("flow.yaml"), scratch_text(FLOW, out, format));
    write_lines(10);
    member_start(&node, "a",
                 ARGV("--data-dir", path_join(data_home, "data"), "--cluster-dir",
                      path_join(cluster_home, "cluster"), "--segment-bytes", "256K", "--heartbeat-interval",
                      "100ms", "--flow", "flow.yaml"));
    await_numbers(output, line_count);
    await_drained(&node);
}

static void crash_and_restart(void) {
    member_kill(&node);
    member_restart(&node);
}

static void assert_every_line_once(void) {
    await_numbers(output, line_count);
    await_drained(&node);
    member_stop(&node);
    await_numbers(output, line_count);
}

Test(full_ext4, under_the_journal_stops_the_source_until_there_is_room) {
    const char *disk = ext4_create("small", 8);
    start(disk, ".", "out", "format: lines");
    fill(disk);
    write_lines(20000);
    member_await_log(&node, "is full");
    cr_assert_lt(count_lines(output), line_count);

    make_room(disk);
    assert_every_line_once();
}

Test(full_ext4, under_the_journal_does_not_keep_a_killed_node_from_starting) {
    const char *disk = ext4_create("small", 8);
    start(disk, ".", "out", "format: lines");
    fill(disk);
    write_lines(20000);
    member_await_log(&node, "is full");
    for (int i = 0; i < 5; i++) {
        fill(disk);
        crash_and_restart();
    }

    make_room(disk);
    assert_every_line_once();
}

static void check_sink_keeps_what_it_cannot_write(const char *format, size_t count) {
    const char *disk = ext4_create("small", 8);
    start(".", ".", "small/disk/out", format);
    fill(disk);
    write_lines(count);
    member_await_log(&node, "No space left on device");
    crash_and_restart();
    member_await_log(&node, "No space left on device");
    EVENTUALLY((size_t)queued_on(&node, "a") + count_lines(output) == line_count);

    make_room(disk);
    assert_every_line_once();
}

Test(full_ext4, under_a_sink_leaves_the_lines_queued_across_a_kill) {
    check_sink_keeps_what_it_cannot_write("format: lines", 10000);
}

Test(full_ext4, under_a_rolling_sink_leaves_the_lines_queued_across_a_kill) {
    check_sink_keeps_what_it_cannot_write("roll-bytes: 100K", 10000);
}

Test(full_ext4, under_a_sink_backs_up_into_the_journal_and_both_recover_after_a_kill) {
    const char *journal_disk = ext4_create("journal", 10);
    const char *sink_disk = ext4_create("sink", 20);
    start(journal_disk, ".", "sink/disk/out", "roll-bytes: 1M");
    fill(sink_disk);
    write_lines(50000);
    member_await_log(&node, "is full");
    crash_and_restart();
    member_await_log(&node, "No space left on device");

    make_room(sink_disk);
    assert_every_line_once();
}

Test(full_ext4, under_both_journal_and_sink_is_survived_across_a_kill) {
    const char *disk = ext4_create("small", 8);
    start(disk, disk, "small/disk/out", "format: lines");
    fill(disk);
    write_lines(10000);
    member_await_log(&node, "space");
    crash_and_restart();
    member_await_log(&node, "space");

    make_room(disk);
    assert_every_line_once();
}

Test(full_ext4, under_a_sink_of_whole_files_shows_no_part_of_one) {
    const char *disk = ext4_create("small", 8);

    directory_create(scratch_path("in"));
    start_node(&node, "a",
               "queues: {files: {}}\nprocessors:\n- {name: read, type: directory, path: in, settle: 50ms, "
               "to: files}\n"
               "- {name: store, type: write, from: files, format: files, directory: small/disk/out}\n");
    EVENTUALLY(path_exists(path_join(disk, "out")));
    file_write_text(path_join(disk, "gap"), scratch_text("%*s", 5 * FILE_BYTES / 2, ""));
    fill(disk);
    tree_remove(path_join(disk, "gap"));
    for (int number = 1; number <= 20; number++)
        file_write_text(scratch_path("new/%d", number), scratch_text("%0*d\n", FILE_BYTES, number));
    cr_assert_eq(rename(scratch_path("new"), scratch_path("in/new")), 0);
    member_await_log(&node, "No space left on device");
    crash_and_restart();
    member_await_log(&node, "No space left on device");
    cr_assert_eq(count_lines("small/disk/out/new/*"), count_files("small/disk/out/new/*"));

    make_room(disk);
    output = "small/disk/out/new/*";
    line_count = 20;
    assert_every_line_once();
}

/* The last line is too long to be held in memory, as is what the command prints of it. */
Test(full_ext4, under_the_journal_does_not_keep_a_command_from_draining_it) {
    enum { LONG_BYTES = 20 << 20 };
    const char *disk = ext4_create("small", 40);

    write_lines(10000);
    append_text("app.log", scratch_text("%0*zu\n", LONG_BYTES - 1, ++line_count));
    file_write_text(
        scratch_path("flow.yaml"),
        "queues: {lines: {}}\nprocessors:\n- {name: read, type: tail, path: app.log, to: lines}\n"
        "- {name: load, type: exec, from: lines, command: [sh, -c, 'until test -e go; do sleep 0.02; "
        "done; tee -a got']}\n");
    member_start(
        &node, "a",
        ARGV("--data-dir", path_join(disk, "data"), "--segment-bytes", "256K", "--flow", "flow.yaml"));
    EVENTUALLY(queued_on(&node, "a") == (long long)line_count);
    member_stop(&node);
    fill(disk);
    file_write_text(scratch_path("go"), "");
    member_restart(&node);
    await_numbers("got", line_count);
    await_drained(&node);
    cr_assert_null(strstr(member_log(&node), "failed"), "%s", member_log(&node));
    cr_assert(strcmp(node.process.out, read_files("app.log")) == 0);
}
