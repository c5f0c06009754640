#include "tests/accidents/scene.h"

#include <flowring/flowring.h>

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

static int fuse = -1;
static const char *hung_path;
static struct flowring_node *engine;

static void end_hang(void) {
    if (fuse < 0)
        return;
    cr_assert_eq(umount2(hung_path, MNT_DETACH), 0);
    cr_assert_eq(close(fuse), 0);
    fuse = -1;
}

static void end(void) {
    end_hang();
    flowring_close(engine);
    scene_end();
}

TestSuite(the_primary_role, .fini = end);

/* Mounts a filesystem whose server never answers. It needs the namespace that a small disk makes. */
static void hang_at(const char *path) {
    hung_path = path;
    if ((fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC)) < 0)
        cr_skip_test("this machine has no FUSE");
    cr_assert_eq(
        mount("hung", path, "fuse", 0, scratch_text("fd=%d,rootmode=40000,user_id=0,group_id=0", fuse)), 0);
}

static void expect_hand_over(const char *cause) {
    EVENTUALLY(strcmp(member_leader(&b, "primary"), "a") != 0 && member_leader(&b, "primary")[0] != '\0');
    EVENTUALLY(strstr(trouble_of(&b), cause) != NULL && strstr(trouble_of(&c), cause) != NULL);
    cr_assert(strncmp(trouble_of(&b), "a: ", 3) == 0, "%s", trouble_of(&b));
    cr_assert_eq(health_of(&a), 503);
    cr_assert(health_of(&b) == 200 && health_of(&c) == 200);
}

static void expect_end_on_sigterm(void) {
    cr_assert_eq(kill(a.process.pid, SIGTERM), 0);
    cr_assert_eq(process_wait(&a.process), 1);
    cr_assert_not_null(strstr(a.process.err, "cannot stop cleanly"), "%s", a.process.err);
}

Test(the_primary_role, leaves_a_node_whose_disk_is_full_until_it_has_room) {
    const char *disk = small_disk_create("disk", 3 << 20);
    log_lines(0);
    join(&a, "a", ARGV("--data-dir", "disk/a", "--segment-bytes", "256K"));
    await_primary(&a, "a");
    join(&b, "b", NULL);
    join(&c, "c", NULL);
    apply_flow(&a,
               "queues: {events: {}, filler: {strategy: local, compress: none}}\nprocessors:\n" SOURCE SINK
               "  - {name: fill, type: generate, size: 10K, count: 400, to: filler}\n");

    expect_hand_over("disk of its data directory is full");
    log_lines(900);
    EVENTUALLY(audit_output().missing == 0);
    small_disk_resize(disk, 64 << 20);
    EVENTUALLY(health_of(&a) == 200 && trouble_of(&b)[0] == '\0');
    cr_assert_eq(await_every_line().marked, 0);
}

Test(the_primary_role, stays_with_a_node_that_is_unfit_while_no_other_is_better) {
    small_disk_create("disk", 3 << 20);
    join(&a, "a", ARGV("--data-dir", "disk/a", "--segment-bytes", "256K"));
    apply_flow(&a, "queues: {filler: {compress: none}}\nprocessors:\n"
                   "  - {name: fill, type: generate, size: 10K, to: filler, run-on: primary}\n");
    EVENTUALLY(health_of(&a) == 503);
    join(&b, "b", ARGV("--start-disconnected=false"));
    await_primary(&b, "b");
    member_stop(&b);
    await_primary(&a, "a");
}

Test(the_primary_role, leaves_a_node_whose_journal_hangs_and_that_still_ends_on_sigterm) {
    small_disk_create("unused", 1 << 20);
    start_three(WHOLE_FLOW);
    log_lines(300);
    await_every_line();
    hang_at(a.data_dir);
    log_lines(300);

    expect_hand_over("a write to its data directory has hung");
    expect_end_on_sigterm();
    end_hang();
    member_restart(&a);
    cr_assert_eq(await_every_line().marked, 0);
}

#define FLOW_BY_MOUNT \
    QUEUE "processors:\n  - {name: read, type: tail, path: 'mounts/${node}/app.log', to: events}\n" SINK

Test(the_primary_role, leaves_a_node_whose_source_hangs_at_its_mount_and_that_still_ends_on_sigterm) {
    small_disk_create("unused", 1 << 20);
    directory_create(scratch_path("mounts/a"));
    cr_assert(symlink("..", scratch_path("mounts/b")) == 0 && symlink("..", scratch_path("mounts/c")) == 0);
    hang_at(scratch_path("mounts/a"));
    start_three(FLOW_BY_MOUNT);

    expect_hand_over("the processor \"read\" has hung");
    log_lines(300);
    cr_assert_eq(await_every_line().marked, 0);
    expect_end_on_sigterm();
}

Test(the_primary_role, leaves_a_node_that_cannot_use_the_flow) {
    log_lines(300);
    join(&a, "a", NULL);
    await_primary(&a, "a");
    join(&b, "b", NULL);
    /* Only on a do the two sinks share a directory. */
    apply_flow(&b, "queues: {events: {}, idle: {}}\nprocessors:\n" SOURCE SINK
                   "  - {name: other, type: write, from: idle, directory: out/a, format: jsonl}\n");

    await_primary(&b, "b");
    EVENTUALLY(strstr(trouble_of(&b), "cannot use flow version 1") != NULL);
    cr_assert(health_of(&a) == 503 && health_of(&b) == 200);
    await_every_line();
    apply_flow(&b, WHOLE_FLOW);
    EVENTUALLY(health_of(&a) == 200);
}

static void expect_engine_to_give_way(const char *send_only) {
    const struct flowring_setting settings[] = {{"id", "engine"},
                                                {"data-dir", scratch_path("data-engine")},
                                                {"cluster-dir", scratch_path("cluster")},
                                                {"secret-file", member_secret_path()},
                                                {"balance-port", "0"},
                                                {"send-only", send_only},
                                                {NULL, NULL}};
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_error error;
    cr_assert_eq(flowring_open(settings, &engine, &error), FLOWRING_OK, "%s", error.message);
    EVENTUALLY(flowring_node_status_get(engine, &status, NULL) == FLOWRING_OK && status.primary);

    log_lines(300);
    join(&a, "a", NULL);
    apply_flow(&a, WHOLE_FLOW);
    await_primary(&a, "a");
    cr_assert_eq(await_every_line().marked, 0);
}

Test(the_primary_role, leaves_a_send_only_member_for_one_that_runs_the_flow) {
    expect_engine_to_give_way("true");
}

Test(the_primary_role, leaves_any_member_of_the_library_for_one_that_runs_the_flow) {
    expect_engine_to_give_way("false");
}
