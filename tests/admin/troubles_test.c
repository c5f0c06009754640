/* The first line of the status names the cause. */
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(troubles, .init = home_isolate, .fini = cluster_free);

static bool first_line_has(const char *part) {
    const char *text = command(&a, 0, ARGV("status")).out;
    const char *found = strstr(text, part);

    return found != NULL && found < strchr(text, '\n');
}

static json_t *troubles(void) {
    return json_object_get(member_status(&a), "troubles");
}

static bool is_calm(void) {
    return json_array_size(troubles()) == 0 && a.status != NULL;
}

Test(troubles, a_frozen_receiver_is_named_with_what_waits_for_it) {
    cluster_start(2, IMPATIENT);
    cluster_fill("strategy: 'hash:uuid'");
    EVENTUALLY(is_calm());
    member_freeze(&b);
    file_write_text(scratch_path("in.log"), scratch_text("%s%s", file_read(scratch_path("in.log"), NULL),
                                                         file_read(scratch_path("in.log"), NULL)));

    EVENTUALLY(first_line_has("Trouble: b is out of touch; ") && first_line_has(" for it") &&
               count_of("b", "in_doubt") + count_of("b", "awaiting") > 0);
    member_thaw(&b);
    EVENTUALLY(is_calm());
}

Test(troubles, a_node_that_is_killed_amid_its_offload_is_gone_before_its_state_says_so) {
    cluster_start(2, PATIENT);
    cluster_fill("strategy: round-robin, max-count: 500");
    cr_assert_eq(api(&a, "POST /api/nodes/b/offload", NULL).status, 200);
    EVENTUALLY(member_sees(&a, "b", "offloading"));
    member_kill(&b);

    EVENTUALLY(first_line_has("Trouble: b is out of touch, so its offload has stopped; "));
    const char *text = command(&a, 0, ARGV("status")).out;
    expect_text(text, "\nb     out of touch  ");
    cr_expect_null(strstr(text, "is offloading"), "%s", text);
    cr_expect(member_sees(&a, "b", "offloading"));
    cr_expect_str_eq(json_string_value(json_object_get(json_array_get(troubles(), 0), "node")), "b");
}

/* ---- Processors ---- */

/* Its sink hangs or fails on a node while there is a file such as hang-b, and refuses the line "bad". */
static void apply_load(const char *failure_settings) {
    const char *flow = scratch_text(
        "%s  - {name: load, type: exec, from: events, retries: 0, failure: rejects, command: [sh, -c, "
        "'cd \"$0\"; while [ -e hang-$1 ]; do sleep 0.2; done; [ ! -e fail-$1 ] && ! grep -q bad', '%s', "
        "'${node}']}\n",
        tail_flow(scratch_text("strategy: 'hash:uuid', max-count: 60}\n  rejects: {strategy: local, %s",
                               failure_settings)),
        scratch_dir());

    command(&a, 0, ARGV("flow", "apply", flow_file(flow)));
}

static void append_lines(const char *line, size_t count) {
    FILE *log = fopen(scratch_path("in.log"), "ae");

    cr_assert_not_null(log);
    while (count-- > 0)
        cr_assert_geq(fprintf(log, "%s\n", line), 0);
    cr_assert_eq(fclose(log), 0);
}

/* As JSON, or empty while the flow lacks it. */
static const char *load_field(const char *name) {
    json_t *load = json_array_get(json_object_get(member_status(&a), "processors"), 1);
    char *dumped = json_dumps(json_object_get(load, name), JSON_ENCODE_ANY);
    const char *value = scratch_text("%s", dumped != NULL ? dumped : "");

    free(dumped);
    return value;
}

static bool has_metric(const char *sample) {
    const char *line = scratch_text("\nflowring_%s\n", sample);
    return strstr(http_ask(&a, "GET /metrics", "", NULL).body, line) != NULL;
}

static size_t count_blaming(const char *id) {
    json_t *all = troubles();
    size_t count = 0;

    for (size_t index = 0; index < json_array_size(all); index++) {
        const char *node = json_string_value(json_object_get(json_array_get(all, index), "node"));
        count += node != NULL && strcmp(node, id) == 0;
    }
    return count;
}

Test(troubles, a_sink_that_fails_and_then_hangs_on_one_node_is_named_and_its_sender_is_not) {
    cluster_start(2, PATIENT);
    file_write_text(scratch_path("fail-b"), "");
    append_lines("good", 1000);
    EVENTUALLY(json_is_true(json_object_get(member_row(&a, "b"), "reachable")));
    apply_load("max-count: 100");
    EVENTUALLY(first_line_has("Trouble: the processor load has been failing on b for "));

    file_write_text(scratch_path("hang-b"), "");
    EVENTUALLY(first_line_has("Trouble: the processor load has hung on b for ") && count_blaming("a") == 0);
    expect_text(command(&a, 0, ARGV("processors")).out, "b     hung for ");

    tree_remove(scratch_path("fail-b"));
    tree_remove(scratch_path("hang-b"));
    EVENTUALLY(strcmp(load_field("count"), "1000") == 0 && is_calm());
}

Test(troubles, a_sink_that_finishes_nothing_is_named_before_it_counts_as_hung) {
    cluster_start(1, PATIENT);
    append_lines("good", 10);
    const char *flow =
        scratch_text("%s  - {name: load, type: exec, from: events, command: [sh, -c, "
                     "'cd \"$0\"; touch begun; while [ ! -e go ]; do sleep 0.2; done; cat', '%s']}\n",
                     tail_flow("stall-timeout: 100ms"), scratch_dir());
    command(&a, 0, ARGV("flow", "apply", flow_file(flow)));
    EVENTUALLY(path_exists(scratch_path("begun")));
    append_lines("waits", 10);
    EVENTUALLY(first_line_has("the processor load has finished nothing on a for "));

    file_write_text(scratch_path("go"), "");
    EVENTUALLY(strcmp(load_field("count"), "20") == 0 && is_calm());
}

/* Each run waits for a file named "outcome", uses it up, and exits with the status in it. */
Test(troubles, a_poll_that_hangs_and_then_fails_slowly_is_named_until_a_run_succeeds) {
    cluster_start(1, PATIENT);
    const char *flow =
        scratch_text("queues: {events: {}}\nprocessors:\n  - {name: poll, type: exec, every: 1s, to: events, "
                     "command: [sh, -c, "
                     "'cd \"$0\"; while [ ! -s outcome ]; do sleep 0.2; done; status=$(cat outcome); "
                     "[ $status = 0 ] || rm outcome; echo row; exit $status', '%s']}\n",
                     scratch_dir());
    command(&a, 0, ARGV("flow", "apply", flow_file(flow)));
    EVENTUALLY(first_line_has("Trouble: the processor poll has hung on a for "));

    file_write_text(scratch_path("outcome"), "1");
    EVENTUALLY(first_line_has("Trouble: the processor poll has been failing on a for "));
    /* A source that fails at once counts as well again after 5 s. */
    for (uint64_t end_ms = monotonic_ms() + 6000; pause_before(end_ms); usleep(200000))
        cr_assert_not(is_calm(), "a run that is merely under way was taken for a recovery");

    file_write_text(scratch_path("outcome"), "0");
    EVENTUALLY(is_calm());
    member_await_log(&a, "the processor \"poll\" works again");
}

Test(troubles, failures_are_named_until_they_are_moved_back_and_so_is_a_pause_that_fills_a_queue) {
    cluster_start(1, PATIENT);
    append_lines("good", 2);
    append_lines("bad", 1);
    append_lines("good", 2);
    apply_load("max-count: 100");
    EVENTUALLY(first_line_has("Trouble: 1 flowfile is in the failure queue rejects; ") &&
               has_metric("processor_set_aside_total{processor=\"load\",type=\"exec\"} 1"));
    cr_expect(first_line_has("flowring queues move rejects events"));
    cr_expect(has_metric("queue_failed_flowfiles{queue=\"rejects\"} 1"));
    expect_text(command(&a, 0, ARGV("queues", "list", "rejects")).out, "failure.processor=load");
    apply_load("max-count: 1");
    EVENTUALLY(first_line_has("Trouble: the failure queue rejects is full on a, so load can"));

    expect_field(command(&a, 0, ARGV("processors", "pause", "load", "--json")).out, "paused", "true");
    EVENTUALLY(strcmp(load_field("state"), "\"paused\"") == 0 &&
               has_metric("processor_state{processor=\"load\",type=\"exec\",state=\"paused\"} 1"));
    expect_text(command(&a, 0, ARGV("queues", "move", "rejects", "events")).out,
                "moved 1 flowfile from rejects");
    const char *list = command(&a, 0, ARGV("queues", "list", "events")).out;
    cr_expect(strstr(list, "filename=in.log") != NULL && strstr(list, "failure.") == NULL, "%s", list);
    EVENTUALLY(is_calm());
    append_lines("good", 100);
    EVENTUALLY(first_line_has("Trouble: the processor load is paused, and its queue events is full; "));

    /* A full queue that nothing takes from is no trouble, and a pause does not outlive its processor. */
    command(&a, 0, ARGV("flow", "apply", flow_file(tail_flow("max-count: 60"))));
    EVENTUALLY(is_calm());
    apply_load("max-count: 100");
    EVENTUALLY(strcmp(load_field("paused"), "false") == 0);
}

Test(troubles, a_shared_failure_queue_is_not_to_be_moved_to_one_origin_and_a_disconnected_node_is_named) {
    cluster_start(1, PATIENT);
    append_lines("bad", 1);
    const char *flow =
        scratch_text("%s  - {name: load, type: exec, from: events, retries: 0, failure: rejects, command: "
                     "[sh, -c, exit 65]}\n"
                     "  - {name: other, type: exec, from: more, failure: rejects, command: [cat]}\n",
                     tail_flow("}\n  more: {}\n  rejects: {strategy: local"));
    command(&a, 0, ARGV("flow", "apply", flow_file(flow)));
    EVENTUALLY(first_line_has("route each back by its failure.processor"));

    command(&a, 0, ARGV("nodes", "disconnect", "a"));
    EVENTUALLY(first_line_has("no node is connected, so nothing flows; run flowring nodes connect a"));
    expect_text(command(&a, 1, ARGV("queues", "move", "rejects", "events")).out,
                "that node is not connected");
}
