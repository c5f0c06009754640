/* A data directory that is deleted, moved or shared while its node runs. */
#include "tests/damage/harm.h"
#include "tests/support/member.h"

#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <unistd.h>

#define ON_BOTH(name)                             \
    static void name(void);                       \
    Test(custody, name) {                         \
        name();                                   \
    }                                             \
    Test(custody_on_epoll, name) {                \
        every_node_has("io", "epoll");            \
        every_node_has("durability", "buffered"); \
        name();                                   \
    }                                             \
    static void name(void)

static struct node *node;

TestSuite(custody, .fini = cluster_stop);
TestSuite(custody_on_epoll, .fini = cluster_stop);

static void start(void) {
    node = start_alone(SETTINGS({"segment-bytes", "64K"}));
    commit_words(node, "a b");
}

static void run(const char *const *argv) {
    struct process command;
    cr_assert_eq(process_run(&command, argv, NULL), 0, "%s%s", command.out, command.err);
    process_free(&command);
}

/* Returns the node's last words. */
static const char *assert_commit_is_refused(const char *cause) {
    enum flowring_status status =
        flowring_put(node->session, node->queue, NULL, 0, flowring_text("c"), PATIENCE_MS);
    ANSWERS(FLOWRING_SYSTEM, status == FLOWRING_OK ? flowring_commit(node->session, PATIENCE_MS) : status);
    const char *message = await_event(node, FLOWRING_EVENT_FAILED);
    assert_mentions(message, cause);
    node_stop(node);
    return message;
}

static void assert_nothing_is_lost(void) {
    node_start(node);
    cr_assert_eq(node_counter(node, "journal_damage_found"), 0);
    await_delivery(node);
    cr_assert_eq(queue_status(node->queue).queued_count, 2);
}

ON_BOTH(a_deleted_directory_stops_the_node_which_saves_its_segment) {
    start();
    tree_remove(node->data_dir);
    const char *message = assert_commit_is_refused("was deleted or replaced while in use");
    cr_assert_not(path_exists(node->data_dir));
    cr_assert_eq(rename(strrchr(message, ' ') + 1, node->data_dir), 0, "%s", message);
    assert_nothing_is_lost();
}

Test(custody, a_node_that_is_closed_right_after_the_deletion_still_saves_its_segment) {
    glob_t saved;
    start();
    tree_remove(node->data_dir);
    node_stop(node);
    cr_assert_eq(glob(scratch_text("%s.rescued-*", node->data_dir), 0, NULL, &saved), 0);
    cr_assert_eq(rename(saved.gl_pathv[0], node->data_dir), 0);
    globfree(&saved);
    assert_nothing_is_lost();
}

ON_BOTH(an_emptied_directory_gets_its_segment_back) {
    start();
    run(ARGV("find", node->data_dir, "-type", "f", "-delete"));
    assert_commit_is_refused("the node has put it back");
    assert_nothing_is_lost();
}

Test(custody, a_segment_replaced_by_an_older_copy_is_put_back) {
    node = start_alone(NULL);
    run(ARGV("cp", segment_path(node->data_dir, 1), scratch_path("older")));
    commit_words(node, "a b");
    cr_assert_eq(rename(scratch_path("older"), segment_path(node->data_dir, 1)), 0);
    assert_commit_is_refused("segment-0000000001 was deleted or replaced");
    assert_nothing_is_lost();
}

Test(custody, nothing_is_acknowledged_into_a_deleted_spare) {
    every_queue_has("compress", "none");
    node = start_alone(SETTINGS({"segment-bytes", "64K"}));
    tree_remove(segment_path(node->data_dir, 2));
    uint32_t count = 0;
    while (put_number(node->session, node->queue, count, 5000, PATIENCE_MS) == FLOWRING_OK &&
           flowring_commit(node->session, PATIENCE_MS) == FLOWRING_OK)
        cr_assert_lt(++count, 64 * KIB / 5000 + 1);
    assert_mentions(await_event(node, FLOWRING_EVENT_FAILED), "segment-0000000002 was deleted");
    assert_restart_is_quiet(node);
    assert_exactly_once(count);
}

ON_BOTH(a_directory_swapped_for_its_copy_stops_the_node) {
    start();
    cr_assert_eq(rename(node->data_dir, scratch_path("original")), 0);
    run(ARGV("cp", "-a", scratch_path("original"), node->data_dir));
    assert_commit_is_refused("was moved, replaced or mounted over");
    assert_nothing_is_lost();
}

static void have_own_mounts(void) {
    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) != 0)
        cr_skip_test("this needs CAP_SYS_ADMIN");
}

Test(custody, a_mount_over_the_directory_stops_the_node) {
    have_own_mounts();
    start();
    cr_assert_eq(mount("none", node->data_dir, "tmpfs", 0, NULL), 0);
    assert_commit_is_refused("was moved, replaced or mounted over");
    cr_assert_eq(umount2(node->data_dir, MNT_DETACH), 0);
    assert_nothing_is_lost();
}

Test(custody, a_host_may_change_its_working_directory) {
    cr_assert_eq(chdir(scratch_dir()), 0);
    node = node_define("a", ALONE, NULL);
    node_set(node, "data-dir", "relative");
    node_start(node);
    cr_assert(path_exists("relative/store"));
    cr_assert_eq(chdir("/"), 0);
    commit_words(node, "a b");
}

Test(custody, an_idle_program_notices_and_exits_with_the_cause) {
    struct member member;
    member_start(&member, "a", NULL);
    EVENTUALLY(member_sees(&member, "a", "connected"));
    cr_assert_eq(rename(member.data_dir, scratch_path("moved")), 0);
    cr_assert_eq(process_wait(&member.process), 1);
    assert_mentions(member.process.err, "was moved, replaced or mounted over");
    member_free(&member);
}

/* Under NFS the lock on this file is all that a node on another machine sees. */
Test(custody, the_lock_is_on_a_regular_file_too) {
    struct flowring_error error;
    start();
    int fd = open(path_join(node->data_dir, "lock"), O_RDWR | O_CLOEXEC);
    cr_assert(fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0);
    node_stop(node);
    cr_assert_eq(flock(fd, LOCK_EX), 0);
    ANSWERS(FLOWRING_IN_USE, node_try_open(node, &error));
    ANSWERS(FLOWRING_IN_USE, flowring_journal_read(node->data_dir, NULL, &error));
    cr_assert_eq(close(fd), 0);
}

Test(custody, a_read_only_directory_can_be_checked) {
    have_own_mounts();
    start();
    node_stop(node);
    cr_assert(mount(node->data_dir, node->data_dir, "none", MS_BIND, NULL) == 0 &&
              mount("none", node->data_dir, "none", MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) == 0);
    run(ARGV((FLOWRING_PROGRAM), "journal", "check", node->data_dir));
    cr_assert_eq(umount2(node->data_dir, MNT_DETACH), 0);
}
