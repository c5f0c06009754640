/* Which back end the commands choose, and what they say about it. */
#include "tests/support/member.h"
#include "tests/support/scratch.h"
#include "tests/support/seccomp.h"

#include <sched.h>
#include <string.h>
#include <sys/mount.h>

#define SYSCTL "/proc/sys/kernel/io_uring_disabled"
#define FORBIDDEN "io_uring is forbidden by a seccomp profile"

static struct member node;
static struct process command;

static void forbid(void) {
    cr_assert(forbid_io_uring());
}

static void clean_up(void) {
    if (node.id != NULL)
        member_free(&node);
    if (command.pid != 0)
        process_free(&command);
}

TestSuite(with_io_uring, .fini = clean_up);
TestSuite(without_io_uring, .init = forbid, .fini = clean_up);

static void assert_said_once(const char *text, const char *part) {
    const char *first = strstr(text, part);
    cr_assert(first != NULL && strstr(first + 1, part) == NULL, "\"%s\" is not just once in:\n%s", part,
              text);
}

static int run(const char *const *argv) {
    if (command.pid != 0)
        process_free(&command);
    return process_run(&command, argv, &(struct process_options){.directory = scratch_dir()});
}

static size_t ring_count(void) {
    size_t count = 0;
    run(ARGV("ls", "-l",
             scratch_text("/proc/%d/fd", node.process.pid))); /* It fails if one closes meanwhile. */
    cr_assert_not_null(strstr(command.out, "[eventfd]"), "%s", command.err);
    for (const char *at = command.out; (at = strstr(at, "[io_uring]")) != NULL; at++)
        count++;
    return count;
}

static void start_node(const char *const *options) {
    member_start(&node, "node", options);
    EVENTUALLY(member_sees(&node, "node", "connected"));
}

Test(with_io_uring, a_node_uses_it_on_every_thread) {
    REQUIRE_IO_URING();
    start_node(ARGV("--io-threads", "3"));
    assert_said_once(member_log(&node), "using io_uring\n");
    cr_assert_eq(ring_count(), 3 + 1);
}

Test(with_io_uring, a_node_told_to_use_epoll_makes_no_ring_and_no_fuss) {
    start_node(ARGV("--io-threads", "3", "--io", "epoll"));
    assert_said_once(member_log(&node), "using epoll\n");
    cr_assert_eq(ring_count(), 0);
}

Test(with_io_uring, a_node_told_to_use_epoll_names_the_settings_that_it_turns_off) {
    start_node(ARGV("--io", "epoll", "--sqpoll"));
    assert_said_once(member_log(&node), "using epoll, without sqpoll, which only io_uring has");
}

Test(without_io_uring, a_node_says_why_once_and_its_journal_can_be_checked) {
    start_node(ARGV("--io-threads", "3"));
    member_stop(&node);
    assert_said_once(member_log(&node), "using epoll: " FORBIDDEN);
    cr_assert_eq(run(ARGV((FLOWRING_PROGRAM), "journal", "check", node.data_dir)), 0, "%s", command.err);
}

Test(without_io_uring, a_node_that_insists_on_it_fails_with_the_cause_and_both_remedies) {
    member_launch(&node, "node", ARGV("--io", "uring"));
    cr_assert_eq(process_wait(&node.process), 1);
    assert_said_once(node.process.err, FORBIDDEN);
    assert_said_once(node.process.err, "add io_uring_setup, io_uring_enter and io_uring_register");
    assert_said_once(node.process.err, "set io to epoll");
}

Test(without_io_uring, a_whole_run_says_why_once) {
    file_write_text(scratch_path("in"), "a\nb\nc\n");
    cr_assert_eq(run(ARGV((FLOWRING_PROGRAM), "run", "in", "--out", "out", "--io", "uring")), 1);
    assert_said_once(command.err, FORBIDDEN);
    cr_assert_not(path_exists(scratch_path("out")));

    cr_assert_eq(run(ARGV((FLOWRING_PROGRAM), "run", "in", "--out", "out")), 0, "%s", command.err);
    assert_said_once(command.err, FORBIDDEN);
}

Test(without_io_uring, a_whole_bench_says_why_once_and_shows_what_is_in_effect) {
    cr_assert_eq(run(ARGV((FLOWRING_PROGRAM), "bench", "--seconds", "0.02", "--warmup", "0", "--work-dir",
                          ".", "--sqpoll", "--zero-copy")),
                 0, "%s", command.err);
    assert_said_once(command.err, "using epoll");
    assert_said_once(command.err, "without sqpoll and zero-copy: " FORBIDDEN);
    for (const char *const *setting = ARGV("io=epoll", "sqpoll=false", "zero-copy=false"); *setting != NULL;
         setting++)
        assert_said_once(command.out, *setting);
}

/*
 * The sysctl is the whole machine's, so a file covers it for this test alone, and the filter gives its errno.
 */
Test(without_io_uring, the_sysctl_is_named_when_it_is_the_cause) {
    file_write_text(scratch_path("sysctl"), "2\n");
    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount(scratch_path("sysctl"), SYSCTL, "none", MS_BIND, NULL) != 0)
        cr_skip_test("this needs CAP_SYS_ADMIN, and Linux 6.6 or later");
    start_node(NULL);
    assert_said_once(member_log(&node), "the sysctl kernel.io_uring_disabled, which is 2");
    cr_assert_null(strstr(member_log(&node), "seccomp"));
    cr_assert_eq(umount2(SYSCTL, MNT_DETACH), 0);
}
