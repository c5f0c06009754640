/* A lone node whose disk is full to its last block takes a flow with a consumer, and drains. */
#include "tests/flow/flow_support.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define BACKLOG                       \
    "queues: {q: {compress: none}}\n" \
    "processors:\n"                   \
    "- {name: make, type: generate, count: 3000, size: 1000, to: q}\n"

static struct member node;

static void free_node(void) {
    if (node.id != NULL)
        member_free(&node);
}

TestSuite(draining, .fini = free_node);

static bool succeeds(const char *const *argv) {
    struct process tool;
    int status = process_run(&tool, argv, NULL);
    process_free(&tool);
    return status == 0;
}

/* Its image lies on a tmpfs, and goes with that. */
static const char *btrfs_create(void) {
    const char *backing = small_disk_create("backing", 129 << 20);
    const char *image = path_join(backing, "image");
    const char *disk = path_join(backing, "disk");

    directory_create(disk);
    cr_assert(succeeds(ARGV("truncate", "-s", "128M", image)) &&
              succeeds(ARGV("/sbin/mkfs.btrfs", "-q", image)));
    if (!succeeds(ARGV("mount", "-o", "loop", image, disk)))
        cr_skip_test("mounting btrfs needs a loop device, and a kernel that has it");
    return disk;
}

static void fill(const char *disk) {
    static const char bytes[64 * 1024];
    int fd = open(path_join(disk, "ballast"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    cr_assert_geq(fd, 0);
    for (size_t size = sizeof bytes; size >= 1024; size /= 4) {
        while (write(fd, bytes, size) > 0)
            continue;
        cr_assert(errno == ENOSPC && syncfs(fd) == 0);
    }
    cr_assert_eq(close(fd), 0);
}

static void assert_drains(const char *disk, bool restarts) {
    file_write_text(scratch_path("flow.yaml"), BACKLOG);
    member_start(&node, "a",
                 ARGV("--data-dir", path_join(disk, "data"), "--cluster-dir", path_join(disk, "cluster"),
                      "--segment-bytes", "1M", "--flow", "flow.yaml"));
    EVENTUALLY(queued_on(&node, "a") == 3000);
    if (restarts)
        member_stop(&node);
    fill(disk);
    if (restarts) {
        member_restart(&node);
        EVENTUALLY(queued_on(&node, "a") == 3000);
    }
    apply_flow(&node, BACKLOG "- {name: store, type: write, from: q, directory: out, format: lines}\n");
    await_numbers("out/*", 3000);
    await_drained(&node);
    member_stop(&node);
}

Test(draining, works_on_a_disk_that_overwrites_in_place) {
    assert_drains(small_disk_create("disk", 16 << 20), false);
}

Test(draining, works_on_a_disk_that_copies_on_write) {
    assert_drains(btrfs_create(), false);
}

Test(draining, works_after_a_start_on_a_disk_that_copies_on_write) {
    assert_drains(btrfs_create(), true);
}
