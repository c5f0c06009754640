#include "tests/admin/cluster.h"
#include "tests/admin/http.h"

#include <signal.h>

TestSuite(nodes, .init = home_isolate, .fini = cluster_free);

Test(nodes, an_operators_disconnect_outlasts_a_restart_of_everything) {
    cluster_start(2, PATIENT);
    expect_text(command(&a, 0, ARGV("nodes", "disconnect", "b")).out, "b is disconnected");
    member_stop(&b);
    member_stop(&a);
    member_restart(&a);
    member_restart(&b);

    /* Once b has heard from the coordinator, the coordinator has heard b and passed it over. */
    EVENTUALLY(member_sees(&b, "a", "connected") && strcmp(field(b.command.out, "trouble"), "null") == 0);
    cr_expect(member_sees(&b, "b", "disconnected"));
    expect_text(command(&a, 0, ARGV("status")).out, "b is disconnected: an operator disconnected it");

    command(&b, 0, ARGV("nodes", "connect", "b"));
    EVENTUALLY(member_sees(&a, "b", "connected"));
}

Test(nodes, an_offloaded_node_can_be_removed) {
    cluster_start(3, PATIENT);
    cluster_fill("strategy: round-robin");
    expect_text(command(&a, 1, ARGV("nodes", "remove", "b")).err, "offload it first\n");

    expect_text(command(&c, 0, ARGV("nodes", "offload", "b")).out, "b is offloaded");
    cr_expect(member_sees(&c, "b", "offloaded"));
    EVENTUALLY(count_of("b", "queued") == 0 && total_queued() == LINE_COUNT);

    const char *reply = command(&a, 0, ARGV("nodes", "remove", "b", "--json")).out;
    expect_field(reply, "state", "removed");
    expect_field(reply, "stranded", "0");
    cr_expect_null(member_row(&a, "b"));
    expect_text(command(&a, 1, ARGV("nodes", "connect", "b")).err, "there is no member \"b\"");
}

Test(nodes, an_offloaded_node_can_rejoin_and_take_flowfiles_again) {
    cluster_start(2, PATIENT);
    cluster_fill("strategy: round-robin");
    expect_field(command(&b, 0, ARGV("nodes", "offload", "b", "--json")).out, "state", "offloaded");
    expect_text(command(&a, 1, ARGV("nodes", "offload", "a")).err, "connect one first");

    command(&a, 0, ARGV("nodes", "connect", "b"));
    EVENTUALLY(member_sees(&a, "b", "connected"));
    command(&a, 0, ARGV("nodes", "offload", "a"));
    EVENTUALLY(count_of("b", "queued") == LINE_COUNT);
}

/* The only other node has no room, so the offload of b cannot end. */
static void start_stuck_offload(struct process *offload) {
    cluster_start(2, PATIENT);
    cluster_fill("strategy: round-robin, max-count: 400");
    EVENTUALLY(count_of("a", "queued") >= 400 && count_of("b", "queued") >= 400);
    launch(offload, &a, ARGV("nodes", "offload", "b"));
    process_await_output(offload, "waiting for room");
}

Test(nodes, an_offload_says_what_it_waits_for_and_outlasts_ctrl_c) {
    struct process offload;

    start_stuck_offload(&offload);
    expect_text(offload.err, "events");
    expect_text(note_of("b"), "events");
    cr_assert_eq(kill(offload.pid, SIGINT), 0);
    struct printed printed = finish(&offload, 1);
    cr_expect_str_empty(printed.out);
    expect_text(printed.err, "the offload goes on");
    expect_text(printed.err, "flowring nodes disconnect b");
    cr_expect(member_sees(&a, "b", "offloading"));

    command(&a, 0, ARGV("flow", "apply", "--force", flow_file(tail_flow("strategy: round-robin"))));
    command(&a, 0, ARGV("nodes", "offload", "b"));
    EVENTUALLY(count_of("a", "queued") == LINE_COUNT);
}

Test(nodes, an_offload_fails_when_the_node_drops_out_of_it) {
    struct process offload;

    start_stuck_offload(&offload);
    command(&a, 0, ARGV("nodes", "disconnect", "b"));
    const char *complaint = finish(&offload, 1).err;
    expect_text(complaint, "b dropped out of the offload");
    expect_text(complaint, "an operator disconnected it");
    EVENTUALLY(total_queued() == LINE_COUNT);
}

Test(nodes, an_offload_that_never_reaches_its_node_leaves_it_disconnected_and_can_be_repeated) {
    cluster_start(2, ARGV("--heartbeat-interval", "100ms", "--heartbeat-misses", "30"));
    cluster_fill("strategy: round-robin");
    member_freeze(&b);
    command(&a, 1, ARGV("nodes", "offload", "b"));
    cr_expect(member_sees(&a, "b", "disconnected"));

    member_thaw(&b);
    EVENTUALLY(member_command(&a, ARGV("nodes", "offload", "b")) == 0);
    EVENTUALLY(count_of("a", "queued") == LINE_COUNT);
}

Test(nodes, losing_the_node_that_is_asked_is_not_taken_for_the_end_of_an_offload) {
    struct process offload;

    start_stuck_offload(&offload);
    member_kill(&a);
    expect_text(finish(&offload, 1).err, "The offload may go on");
}

Test(nodes, what_a_lost_node_held_shows_as_stranded_until_it_is_given_up) {
    cluster_start(2, IMPATIENT);
    cluster_fill("strategy: round-robin");
    member_kill(&b);
    EVENTUALLY(strstr(note_of("b"), "missed 20 heartbeats") != NULL);

    json_int_t stranded = count_of("b", "stranded");
    cr_expect_gt(stranded, 0);
    cr_expect_eq(stranded, count_of("b", "queued"));
    cr_expect_gt(count_of("b", "stranded_bytes"), stranded);
    cr_expect_gt(count_of("b", "heartbeat_age_ms"), 0);
    const char *status = command(&a, 0, ARGV("status")).out;
    expect_text(status, scratch_text("\n%lld flowfiles", stranded));
    expect_text(status, "are stranded on b");
    EVENTUALLY(strstr(command(&a, 0, ARGV("status")).out, "a: b is disconnected") != NULL); /* A bulletin. */

    expect_text(command(&a, 1, ARGV("nodes", "offload", "b")).err,
                "flowring node --offload --id b --data-dir DIR");
    expect_text(command(&a, 1, ARGV("nodes", "remove", "b")).err, "force the removal");
    const char *reply = command(&a, 0, ARGV("nodes", "remove", "b", "--force", "--json")).out;
    expect_field(reply, "stranded", scratch_text("%lld", stranded));
    expect_text(field(reply, "message"), scratch_text("strands the %lld flowfiles", stranded));
    cr_expect_null(member_row(&a, "b"));
}

Test(nodes, an_awkward_id_stays_text_in_a_url_in_json_and_on_a_terminal) {
    static const char id[] = "it's ?#%41\"\xff\xc2\x9b";

    cluster_start(1, PATIENT);
    data_dir_forge(id);
    member_start(&b, id, PATIENT);
    EVENTUALLY(json_array_size(json_object_get(member_status(&a), "nodes")) == 2);
    expect_text(command(&a, 0, ARGV("nodes", "disconnect", id)).out,
                "it's ?#%41\"\\xff\\xc2\\x9b is disconnected");
    cr_expect(member_sees(&a, "it's ?#%41\"\\xff\\xc2\\x9b", "disconnected"));
    expect_text(command(&a, 0, ARGV("nodes", "disconnect", "it's ?#%41\"\\xff\\xc2\\x9b")).out,
                "is disconnected");

    member_stop(&b);
    EVENTUALLY(member_command(&a, ARGV("nodes", "offload", id)) == 1 &&
               strstr(a.command.err, "--id") != NULL);
    expect_text(a.command.err, "--id 'it'\\''s ?#");
    expect_text(command(&a, 1, ARGV("nodes", "remove", "..")).err, "there is no member");
}

Test(nodes, a_forced_removal_is_refused_if_it_would_strand_more_than_was_agreed) {
    cluster_start(2, PATIENT);
    cluster_fill("strategy: round-robin");
    member_stop(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    json_int_t held = count_of("b", "queued");

    struct answer refusal =
        api(&a, scratch_text("POST /api/nodes/b/remove?force=true&strand=%lld", held - 1), NULL);
    expect_error(refusal, 409, "would now strand");
    expect_field(refusal.body, "stranded", scratch_text("%lld", held));
    expect_error(api(&a, "POST /api/nodes/b/remove?force=true&strand=few", NULL), 400, "a number");
    cr_expect_not_null(member_row(&a, "b"));
    expect_field(api(&a, scratch_text("POST /api/nodes/b/remove?force=true&strand=%lld", held), NULL).body,
                 "state", "removed");
}
