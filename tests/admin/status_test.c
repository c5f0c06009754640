#include "tests/admin/cluster.h"
#include "tests/support/zookeeper.h"

#include <signal.h>

TestSuite(status, .init = home_isolate, .fini = cluster_free);

Test(status, any_node_describes_every_member) {
    cluster_start(2, PATIENT);
    const char *version = run(0, ARGV("--version")).out;
    json_t *row = member_row(&b, "a");
    const char *state, *row_version, *address;
    int is_primary, is_coordinator, is_send_only, queued, stranded;

    cr_assert_eq(json_unpack(row, "{ss ss sb sb si si sb ss sn}", "state", &state, "version", &row_version,
                             "primary", &is_primary, "coordinator", &is_coordinator, "queued", &queued,
                             "stranded", &stranded, "send_only", &is_send_only, "address", &address, "note"),
                 0, "%s", b.command.out);
    cr_expect_str_eq(state, "connected");
    cr_expect_str_eq(scratch_text("flowring %s\n", row_version), version);
    cr_expect_str_eq(address, scratch_text("127.0.0.1:%u", a.balance_port));
    cr_expect(is_primary && is_coordinator && !is_send_only && queued == 0 && stranded == 0);
    expect_field(b.command.out, "node", "b");
    expect_field(b.command.out, "flow_version", "0");
    expect_field(b.command.out, "trouble", "null");
    expect_field(b.command.out, "troubles", "[]");
    EVENTUALLY(strcmp(text_of("b", "url"), b.url) == 0);

    const char *table = command(&b, 0, ARGV("status")).out;
    expect_text(table, "\na     connected     primary, coordinator ");
    expect_text(table, "\nb     connected     - ");
}

static json_t *queue_seen_by(struct member *member) {
    return json_array_get(json_object_get(member_status(member), "queues"), 0);
}

static json_int_t number(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

static json_t *share_seen_by(struct member *member, size_t index) {
    return json_array_get(json_object_get(queue_seen_by(member), "nodes"), index);
}

Test(status, any_node_describes_each_queue_on_every_member) {
    const char *name, *strategy;
    int max_bytes, has_back_pressure;

    cluster_start(3, ARGV("--heartbeat-interval", "5s"));
    cluster_fill("strategy: round-robin, max-bytes: 1M");
    EVENTUALLY(number(queue_seen_by(&c), "queued") == LINE_COUNT &&
               number(share_seen_by(&c, 0), "outbound") == 0 &&
               number(share_seen_by(&c, 1), "queued") == LINE_COUNT / 3);
    cr_assert_eq(json_unpack(queue_seen_by(&c), "{ss ss sn si sb}", "name", &name, "strategy", &strategy,
                             "max_count", "max_bytes", &max_bytes, "back_pressure", &has_back_pressure),
                 0, "%s", c.command.out);
    cr_expect_str_eq(name, "events");
    cr_expect_str_eq(strategy, "round-robin");
    cr_expect(max_bytes == 1024 * 1024 && !has_back_pressure);
    EVENTUALLY(number(member_row(&c, "a"), "put") == LINE_COUNT);
    cr_expect_geq(number(member_row(&c, "a"), "put_bytes"), 7 * LINE_COUNT);
    cr_expect_gt(number(member_row(&c, "a"), "uptime_ms"), 0);
}

Test(status, a_full_queue_shows_back_pressure_where_it_is_full) {
    cluster_start(2, PATIENT);
    command(&a, 0,
            ARGV("flow", "apply",
                 flow_file("queues:\n  events: {strategy: \"hash:host\", max-count: 50}\nprocessors:\n"
                           "  - {name: make, type: generate, run-on: primary, rate: 500, to: events}\n")));
    EVENTUALLY(number(share_seen_by(&b, 0), "outbound") >= 50);
    cr_expect(json_is_true(json_object_get(share_seen_by(&b, 0), "back_pressure")));
    cr_expect(json_is_true(json_object_get(queue_seen_by(&b), "back_pressure")));
    cr_expect_eq(number(queue_seen_by(&b), "max_count"), 50);
    cr_expect_str_eq(json_string_value(json_object_get(queue_seen_by(&b), "strategy")), "hash:host");
}

Test(status, a_dead_members_share_outlasts_a_change_of_coordinator) {
    cluster_start(3, IMPATIENT);
    cluster_fill("");
    EVENTUALLY(number(share_seen_by(&b, 0), "queued") > 0 && number(share_seen_by(&c, 0), "queued") > 0);
    member_kill(&a);
    EVENTUALLY(member_sees(&b, "a", "disconnected"));
    json_int_t stranded = number(member_row(&b, "a"), "stranded");
    cr_expect(stranded > 0 && number(share_seen_by(&b, 0), "queued") == stranded, "%s", b.command.out);
    cr_expect_str_eq(json_string_value(json_object_get(share_seen_by(&b, 0), "id")), "a");
}

Test(status, a_queue_that_has_left_the_flow_is_not_listed) {
    cluster_start(2, PATIENT);
    command(&a, 0, ARGV("flow", "apply", flow_file(IDLE_FLOW)));
    EVENTUALLY(number(member_row(&a, "b"), "open_queues") == 1);
    member_stop(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    command(&a, 0, ARGV("flow", "apply", "--force", flow_file("queues:\n  later: {}\n")));
    EVENTUALLY(queue_seen_by(&a) != NULL &&
               strcmp(json_string_value(json_object_get(queue_seen_by(&a), "name")), "later") == 0);
    cr_expect_eq(json_array_size(json_object_get(member_status(&a), "queues")), 1);
    cr_expect_eq(number(member_row(&a, "b"), "open_queues"), 1);
}

Test(status, watch_follows_changes_and_outlasts_a_restart_of_its_node) {
    struct process watch;

    cluster_start(1, PATIENT);
    launch(&watch, &a, ARGV("status", "--watch", "--json"));
    process_await_output(&watch, "\"flow_version\":0");
    member_stop(&a);
    process_await_output(&watch, "no answer from");
    member_restart(&a);
    EVENTUALLY(member_sees(&a, "a", "connected"));
    command(&a, 0, ARGV("flow", "apply", flow_file(IDLE_FLOW)));
    process_await_output(&watch, "\"flow_version\":1");
    cr_assert_eq(kill(watch.pid, SIGINT), 0);
    finish(&watch, 0);
}

Test(status, says_why_sources_pause_while_zookeeper_is_out_of_reach) {
    member_start(&a, "a", ARGV("--zookeeper", scratch_text("127.0.0.1:%u", port_reserve())));
    EVENTUALLY(strstr(field(command(&a, 0, ARGV("status", "--json")).out, "trouble"), "ZooKeeper") != NULL);
    expect_text(command(&a, 0, ARGV("status")).out, "is out of reach, so primary-only sources are paused\n");
}

Test(status, says_why_sources_pause_while_no_node_can_be_primary) {
    cluster_start(1, PATIENT);
    command(&a, 0, ARGV("nodes", "disconnect", "a"));
    EVENTUALLY(strstr(command(&a, 0, ARGV("status")).out, "Trouble: no node is connected, so") != NULL);
}
