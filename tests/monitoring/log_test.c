#include "node/program/base/throttle.h"
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"
#include "tests/node/node_support.h"
#include "tests/support/zookeeper.h"

#include <regex.h>
#include <signal.h>
#include <stdlib.h>

#define TIMED_LINE "^[-0-9]{10}T[:.0-9]{12}Z (error|warning|info|debug): [^[:cntrl:]]+$"

TestSuite(log, .init = home_isolate, .fini = cluster_free);

static size_t count_in(const char *text, const char *part) {
    size_t count = 0;

    for (; (text = strstr(text, part)) != NULL; text++)
        count++;
    return count;
}

static void expect_every_line(const char *log, const char *pattern) {
    char *rest = scratch_text("%s", log);
    regex_t form;

    cr_assert_eq(regcomp(&form, pattern, REG_EXTENDED | REG_NOSUB), 0);
    for (const char *line; (line = strsep(&rest, "\n")) != NULL && rest != NULL;)
        cr_expect_eq(regexec(&form, line, 0, NULL, 0), 0, "\"%s\" is no proper line", line);
    regfree(&form);
}

static const char *log_after_stop(struct member *member) {
    member_stop(member);
    expect_every_line(member_log(member), TIMED_LINE);
    return member_log(member);
}

Test(log, a_level_leaves_out_what_matters_less) {
    cluster_start(1, NULL);
    put("conf/flowring.properties", "log-level = warning\n");
    member_launch(&b, "b", ARGV("--conf", "conf", "--cluster-dir", "cluster"));
    EVENTUALLY(json_is_true(json_object_get(member_row(&b, "a"), "reachable")));
    member_kill(&a);
    member_await_log(&b, "Z warning: lost the link to a ");
    ASSERT_CONTAINS(member_log(&a), "Z info: this node is connected");
    ASSERT_LACKS(log_after_stop(&b), "info:");
    ASSERT_CONTAINS(node_run(ARGV("--log-level", "loud")).err, "error|warning|info|debug");
}

Test(log, what_a_command_says_is_put_into_lines_and_a_flood_of_it_is_counted) {
    /* More than a pipe holds, so that the command would hang if nobody read. */
    member_start(
        &a, "a",
        ARGV("--flow",
             flow_file(IDLE_FLOW "processors:\n"
                                 "  - {name: load, type: exec, every: 1 hour, to: events, command: [sh, -c,\n"
                                 "     'printf \"\\033[2J\\n\" >&2; seq -f \"row %g is bad\" 9998 >&2; "
                                 "printf unended >&2; echo done']}\n")));
    EVENTUALLY(queued_on(&a, "a") == 1);
    const char *log = log_after_stop(&a);

    ASSERT_CONTAINS(log, "Z warning: the command of \"load\" says: \\x1b[2J\n");
    cr_expect_eq(count_in(log, "Z warning: the command of"), THROTTLE_LINES_MAX);
    ASSERT_CONTAINS(log,
                    "Z warning: held back 9,980 lines like this: the command of \"load\" says: unended\n");
}

static void send_bad_requests(const struct member *member) {
    for (int count = 0; count < 50; count++)
        cr_assert_eq(http_ask(member, "GET /healthz", "Content-Length: many\r\n", NULL).status, 400);
}

Test(log, what_the_web_server_reports_is_for_debugging_and_does_not_flood) {
    member_start(&a, "a", NULL);
    member_start(&b, "b", ARGV("--log-level", "debug"));
    send_bad_requests(&a);
    send_bad_requests(&b);
    ASSERT_LACKS(log_after_stop(&a), "administration: ");
    const char *log = log_after_stop(&b);
    ASSERT_CONTAINS(log, "Z debug: held back 47 lines like this: administration: ");
    cr_expect_leq(count_in(log, "administration: "), THROTTLE_LINES_MAX);
}

Test(log, zookeeper_out_of_reach_is_told_in_the_nodes_own_lines) {
    member_start(&a, "a",
                 ARGV("--log-level", "debug", "--session-timeout", "200ms", "--zookeeper",
                      scratch_text("127.0.0.1:%u", port_reserve())));
    member_await_log(&a, "Z warning: bulletin: ZooKeeper at ");
    cr_expect_eq(count_in(log_after_stop(&a), "bulletin: ZooKeeper at "), 1);
}

/* systemd names the stream by its device and inode. */
static void start_as_a_service(struct process *node, const char *stream, const char *const *words) {
    process_start(
        node,
        ARGV("sh", "-c",
             "JOURNAL_STREAM=$(stat -Lc %d:%i \"/proc/$$/fd/$0\") exec \"$@\" --balance-port 0 --web-port 0",
             stream, (FLOWRING_PROGRAM), "node", words[0], words[1]),
        &(struct process_options){.directory = scratch_dir()});
}

Test(log, the_journal_gets_each_level_as_a_priority) {
    struct process node;

    start_as_a_service(&node, "2", ARGV("--flow", flow_file(tail_flow("strategy: local"))));
    process_await_output(&node, "<6>this node is connected\n");
    cr_assert_eq(kill(node.pid, SIGTERM), 0);
    const char *log = finish(&node, 0).err;
    expect_every_line(log, "^<[46]>[a-zA-Z]");
    ASSERT_CONTAINS(log, "<4>flow.yaml:");

    start_as_a_service(&node, "2", ARGV("--flow", "absent.yaml"));
    ASSERT_CONTAINS(finish(&node, 1).err, "<3>cannot read absent.yaml");
    start_as_a_service(&node, "2", ARGV("--conf", "absent"));
    ASSERT_CONTAINS(finish(&node, 1).err, "<3>flowring: cannot read absent");
    start_as_a_service(&node, "1", ARGV("--flow", "absent.yaml"));
    ASSERT_CONTAINS(finish(&node, 1).err, "Z error: cannot read absent.yaml");
}
