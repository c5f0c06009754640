#include "tests/admin/cluster.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define OTHER_FLOW "queues:\n  others: {strategy: round-robin}\n"
#define BROKEN_FLOW "queues:\n  events:\n    stratgy: round-robin\n"

TestSuite(flow, .init = home_isolate, .fini = cluster_free);

Test(flow, check_needs_no_node_or_secret_and_names_the_line) {
    expect_text(run(0, ARGV("flow", "check", flow_file(IDLE_FLOW))).out, "valid");
    expect_field(run(0, ARGV("flow", "check", "flow.yaml", "--json")).out, "queues", "[\"events\"]");

    struct printed printed = run(1, ARGV("flow", "check", flow_file(BROKEN_FLOW)));
    cr_expect_str_empty(printed.out);
    expect_text(printed.err, "flow.yaml:3:");
    expect_text(printed.err, "strategy");
    expect_text(field(run(1, ARGV("flow", "check", "flow.yaml", "--json")).out, "error"), "flow.yaml:3:");
    expect_text(run(1, ARGV("flow", "check", "absent.yaml")).err, "absent.yaml: No such file");
    expect_text(run(1, ARGV("flow", "check", ".")).err, "Is a directory");
    expect_text(run(1, ARGV("flow", "check", "-")).err, "/dev/stdin:");
}

Test(flow, check_warns_of_a_primary_source_that_is_not_balanced) {
    struct printed printed = run(0, ARGV("flow", "check", "--json", flow_file(tail_flow("strategy: local"))));

    expect_text(printed.err, "warning: flow.yaml:");
    expect_text(field(printed.out, "warnings"), "events");
}

Test(flow, one_applied_at_any_node_is_shown_exactly_by_all) {
    static const char flow[] =
        "\xef\xbb\xbf# caf\xc3\xa9\t\r\nqueues:\r\n  events: {strategy: round-robin}  ";

    cluster_start(2, PATIENT);
    expect_text(command(&a, 1, ARGV("flow", "show")).err, "has no flow");
    expect_text(command(&b, 0, ARGV("flow", "apply", flow_file(flow))).out, "now at version 1");
    expect_field(command(&a, 0, ARGV("flow", "apply", "flow.yaml", "--json")).out, "flow_version", "1");
    expect_text(command(&a, 1, ARGV("flow", "apply", flow_file(BROKEN_FLOW))).err, "flow.yaml:3:");

    const char *shown = command(&a, 0, ARGV("flow", "show")).out;
    cr_expect_str_eq(shown, flow);
    shown = command(&b, 0, ARGV("flow", "show", "--json")).out;
    expect_field(shown, "flow", flow);
    expect_field(shown, "flow_version", "1");
}

Test(flow, apply_is_refused_while_a_member_is_disconnected_unless_forced) {
    cluster_start(2, PATIENT);
    command(&a, 0, ARGV("flow", "apply", flow_file(IDLE_FLOW)));
    member_stop(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));

    expect_text(command(&a, 1, ARGV("flow", "apply", flow_file(OTHER_FLOW))).err, "b is disconnected");
    expect_field(command(&a, 0, ARGV("flow", "show", "--json")).out, "flow", IDLE_FLOW);
    expect_field(command(&a, 0, ARGV("flow", "apply", "flow.yaml", "--force", "--json")).out, "flow_version",
                 "2");

    member_restart(&b);
    EVENTUALLY(member_sees(&b, "b", "connected"));
    expect_field(command(&b, 0, ARGV("flow", "show", "--json")).out, "flow", OTHER_FLOW);
}

Test(flow, not_even_force_drops_a_queue_that_holds_flowfiles) {
    cluster_start(2, PATIENT);
    cluster_fill("strategy: round-robin");
    expect_text(command(&b, 1, ARGV("flow", "apply", flow_file(OTHER_FLOW))).err,
                "\"events\" holds flowfiles");
    expect_text(command(&b, 1, ARGV("flow", "apply", "flow.yaml", "--force")).err,
                "\"events\" holds flowfiles");
    expect_field(command(&a, 0, ARGV("status", "--json")).out, "flow_version", "1");
    EVENTUALLY(total_queued() == LINE_COUNT);
}

#define SOURCES(entries) IDLE_FLOW "processors:\n" entries
#define TAIL(name, keys) "  - {name: " name ", type: tail, to: events, " keys "}\n"
#define RUNNING SOURCES(TAIL("read", "path: a.log") TAIL("other", "path: b.log"))

static const char *compared(const char *flow) {
    return command(&a, 0, ARGV("flow", "check", flow_file(flow))).err;
}

Test(flow, check_with_a_node_warns_of_each_way_to_lose_a_position) {
    cluster_start(1, PATIENT);
    cr_expect_str_empty(compared(RUNNING));
    command(&a, 0, ARGV("flow", "apply", "flow.yaml"));

    expect_text(compared(SOURCES(TAIL("new", "path: ./a.log"))),
                "read everything again; to keep the position, keep the name \"read\"");
    expect_text(compared(SOURCES(TAIL("new", "path: c.log") TAIL("other", "path: b.log"))),
                "keep the name \"read\"");
    expect_text(compared(SOURCES(TAIL("other", "path: a.log") TAIL("read", "path: b.log"))),
                "keep the name \"other\"");
    expect_text(compared(SOURCES(TAIL("read", "path: a.log, run-on: all"))), "keep run-on: primary");
    expect_text(compared(SOURCES("  - {name: read, type: directory, path: ., to: events}\n")),
                "keep type: tail");
    cr_expect_str_empty(compared(RUNNING TAIL("copy", "path: a.log")));
    cr_expect_str_empty(compared(SOURCES(TAIL("read", "path: a.log, run-on: primary"))));

    member_stop(&a);
    expect_text(compared(RUNNING), "not compared with the running one");
    cr_expect_str_empty(run(0, ARGV("flow", "check", "flow.yaml")).err);
}

Test(flow, a_script_may_rename_a_source_and_is_warned) {
    cluster_start(1, PATIENT);
    command(&a, 0, ARGV("flow", "apply", flow_file(RUNNING)));

    struct printed printed =
        command(&a, 0, ARGV("flow", "apply", "--json", flow_file(SOURCES(TAIL("new", "path: a.log")))));
    expect_text(printed.err, "warning: flow.yaml:4: \"new\" takes the place of the running source \"read\"");
    expect_text(field(printed.out, "warnings"), "read everything again");
    expect_field(printed.out, "flow_version", "2");
}

static bool has_shown(int terminal, const char *text) {
    static char shown[4096];
    size_t size = strlen(shown);

    return read(terminal, shown + size, sizeof shown - size - 1) > 0 && strstr(shown, text) != NULL;
}

Test(flow, at_a_terminal_a_rename_can_be_called_off_after_the_warning) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    struct process apply;

    cr_assert(terminal >= 0 && unlockpt(terminal) == 0);
    cluster_start(1, PATIENT);
    command(&a, 0, ARGV("flow", "apply", flow_file(RUNNING)));
    process_start(&apply,
                  ARGV((FLOWRING_PROGRAM), "flow", "apply", flow_file(SOURCES(TAIL("new", "path: a.log"))),
                       "--url", a.url, "--secret-file", member_secret_path()),
                  &(struct process_options){.directory = scratch_dir(), .terminal = ptsname(terminal)});
    EVENTUALLY(has_shown(terminal, "press Ctrl-C"));
    cr_assert_eq(kill(apply.pid, SIGINT), 0);
    cr_expect_eq(process_wait(&apply), 128 + SIGINT);
    expect_field(command(&a, 0, ARGV("flow", "show", "--json")).out, "flow", RUNNING);
    process_free(&apply);
    close(terminal);
}

Test(flow, apply_reads_a_secret_from_a_pipe) {
    struct process shell;

    cluster_start(1, PATIENT);
    cr_expect_eq(
        process_run(&shell,
                    ARGV("sh", "-c",
                         "cat \"$1\" | \"$0\" flow apply \"$2\" --url \"$3\" --secret-file /dev/stdin",
                         (FLOWRING_PROGRAM), member_secret_path(), flow_file(IDLE_FLOW), a.url),
                    &(struct process_options){.directory = scratch_dir()}),
        0, "%s", shell.err);
    process_free(&shell);
}

Test(flow, a_mistake_is_refused_by_apply_but_runs_as_a_seed_and_once_stored) {
    file_write_text(scratch_path("in.log"), "line\n");
    member_start(
        &a, "a",
        ARGV("--flow",
             flow_file(SOURCES(
                 TAIL("read",
                      "path: in.log") "  - {name: store, type: write, from: events, directory: $node}\n"))));
    member_await_log(&a, "warning: flow.yaml:5: \"$node\" is not replaced");
    member_await_log(&a, "the flow runs, but has a mistake: flow:5:");
    EVENTUALLY(access(scratch_path("$node/in.log"), F_OK) == 0);
    expect_text(command(&a, 1, ARGV("flow", "apply", "flow.yaml", "--force")).err, "flow.yaml:5: \"$node\"");
}
