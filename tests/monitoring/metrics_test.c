#include "tests/admin/cluster.h"
#include "tests/admin/http.h"
#include "tests/support/zookeeper.h"

#include <stdio.h>
#include <stdlib.h>

#define PROMTOOL "/usr/bin/promtool"

/* As YAML spells it, and then as a label does. */
#define AWKWARD_NAME "'a \"b\" \\n {é}, #1'"
#define AWKWARD_LABEL "\"a \\\"b\\\" \\\\n {é}, #1\""

TestSuite(metrics, .init = home_isolate, .fini = cluster_free);

static const char *scrape(const struct member *member) {
    struct answer answer = http_ask(member, "GET /metrics", "", NULL);

    cr_assert_eq(answer.status, 200, "%s", answer.body);
    expect_text(answer.head, "text/plain; version=0.0.4");
    return answer.body;
}

/* From a fresh scrape, or -1 if it has no such series. */
static double value(const struct member *member, const char *series) {
    const char *start = scratch_text("\nflowring_%s ", series);
    const char *found = strstr(scrape(member), start);

    return found != NULL ? strtod(found + strlen(start), NULL) : -1;
}

#define expect_value(member, series, expected)                                        \
    do {                                                                              \
        double found = value(member, series);                                         \
        cr_expect(found == (expected), "%s is %g, not %s", series, found, #expected); \
    } while (0)

static void apply(const char *flow) {
    command(&a, 0, ARGV("flow", "apply", flow_file(flow)));
}

/* It has every metric that there is, and an id that is not even UTF-8. */
static const char *scrape_awkward_node(void) {
    static struct zookeeper zookeeper;

    zookeeper_start(&zookeeper, 1);
    data_dir_forge("\"\\\xff");
    member_start(&a, "\"\\\xff",
                 ARGV("--zookeeper", zookeeper.address, "--flow",
                      flow_file("queues:\n  " AWKWARD_NAME ": {max-count: 50}\n  idle: {}\nprocessors:\n"
                                "  - {name: load, type: exec, from: idle, command: [cat]}\n"
                                "  - {name: " AWKWARD_NAME
                                ", type: generate, size: 10, count: 7, to: " AWKWARD_NAME "}\n")));
    EVENTUALLY(value(&a, "queue_queued_flowfiles{queue=" AWKWARD_LABEL "}") == 7 &&
               strstr(scrape(&a), "flowring_processor_running{") != NULL &&
               value(&a, "queue_stalled_seconds{queue=\"idle\"}") == 0 &&
               value(&a, "queue_failed_flowfiles{queue=\"load.failed\"}") == 0 &&
               value(&a, "zookeeper_voters_serving") == 1 &&
               strstr(scrape(&a), "flowring_member_heartbeat_age_seconds{") != NULL);
    return scrape(&a);
}

static void expect_promtool_to_pass(const char *script) {
    struct process promtool;

    process_start(&promtool, ARGV("sh", "-c", script), &(struct process_options){.directory = scratch_dir()});
    finish(&promtool, 0);
}

/* The block of YAML in the manual that begins with those words. */
static const char *manual_block(const char *beginning) {
    const char *fence = strstr(file_read(MANUAL, NULL), scratch_text("```yaml\n%s", beginning));

    cr_assert_not_null(fence);
    const char *block = strchr(fence, '\n') + 1;
    return scratch_text("%.*s", (int)strcspn(block, "`"), block);
}

Test(metrics, promtool_accepts_them_whatever_the_names) {
    require_ci_package(PROMTOOL);
    const char *text = scrape_awkward_node();

    expect_text(text, "flowring_node_info{node=\"\\\"\\\\\\\\xff\",");
    file_write_text(scratch_path("scraped"), text);
    expect_promtool_to_pass(PROMTOOL " check metrics <scraped");
}

Test(metrics, promtool_accepts_the_configuration_and_the_alerts_of_the_manual) {
    require_ci_package(PROMTOOL);
    file_write_text(scratch_path("prometheus.yml"), manual_block("rule_files:"));
    file_write_text(scratch_path("flowring.rules.yml"), manual_block("groups:"));
    expect_promtool_to_pass(PROMTOOL " check config prometheus.yml");
}

/* For 20 minutes: a goes from missing to filling, b is being taken over, c is whole, and d is alone. */
static const char COPY_ALERT_TEST[] =
    "rule_files: [flowring.rules.yml]\n"
    "tests:\n"
    "  - interval: 1m\n"
    "    input_series:\n"
    "      - {series: 'flowring_member_copy_state{job=\"j\",member=\"a\",state=\"missing\"}', values: 1x3 "
    "0x16}\n"
    "      - {series: 'flowring_member_copy_state{job=\"j\",member=\"a\",state=\"filling\"}', values: 0x3 "
    "1x16}\n"
    "      - {series: 'flowring_member_copy_state{job=\"j\",member=\"b\",state=\"taking-over\"}', values: "
    "1x20}\n"
    "      - {series: 'flowring_member_copy_state{job=\"j\",member=\"c\",state=\"whole\"}', values: 1x20}\n"
    "      - {series: 'flowring_member_copy_state{job=\"j\",member=\"c\",state=\"missing\"}', values: 0x20}\n"
    "      - {series: 'flowring_member_copy_state{job=\"k\",member=\"d\",state=\"missing\"}', values: 1x20}\n"
    "    promql_expr_test:\n"
    "      - {eval_time: 4m, expr: 'ALERTS{alertstate=\"firing\"}', exp_samples: []}\n"
    "      - eval_time: 6m\n"
    "        expr: count by (alertname, member) (ALERTS{alertstate=\"firing\"})\n"
    "        exp_samples:\n"
    "          - {labels: '{alertname=\"FlowringOneCopy\",member=\"a\"}', value: 1}\n"
    "          - {labels: '{alertname=\"FlowringOneCopy\",member=\"b\"}', value: 1}\n"
    "      - eval_time: 16m\n"
    "        expr: count by (member) (ALERTS{alertstate=\"firing\",alertname=\"FlowringTakeoverStuck\"})\n"
    "        exp_samples: [{labels: '{member=\"b\"}', value: 1}]\n";

Test(metrics, one_copy_and_a_long_takeover_raise_alerts_but_a_lone_node_does_not) {
    require_ci_package(PROMTOOL);
    file_write_text(scratch_path("flowring.rules.yml"), manual_block("groups:"));
    file_write_text(scratch_path("test.yml"), COPY_ALERT_TEST);
    expect_promtool_to_pass(PROMTOOL " test rules test.yml");
}

/* Both queues have held a flowfile for two hours. */
static const char QUEUE_ALERT_TEST[] =
    "rule_files: [flowring.rules.yml]\n"
    "tests:\n"
    "  - interval: 1m\n"
    "    input_series:\n"
    "      - {series: 'flowring_queue_oldest_age_seconds{queue=\"events\"}', values: 7200+60x10}\n"
    "      - {series: 'flowring_queue_oldest_age_seconds{queue=\"load.failed\"}', values: 7200+60x10}\n"
    "      - {series: 'flowring_queue_failed_flowfiles{queue=\"load.failed\"}', values: 1x10}\n"
    "    promql_expr_test:\n"
    "      - eval_time: 6m\n"
    "        expr: count by (alertname, queue) (ALERTS{alertstate=\"firing\"})\n"
    "        exp_samples:\n"
    "          - {labels: '{alertname=\"FlowringOldFlowfiles\",queue=\"events\"}', value: 1}\n"
    "          - {labels: '{alertname=\"FlowringFailedFlowfiles\",queue=\"load.failed\"}', value: 1}\n";

Test(metrics, an_old_flowfile_and_a_failed_one_raise_one_alert_each) {
    require_ci_package(PROMTOOL);
    file_write_text(scratch_path("flowring.rules.yml"), manual_block("groups:"));
    file_write_text(scratch_path("test.yml"), QUEUE_ALERT_TEST);
    expect_promtool_to_pass(PROMTOOL " test rules test.yml");
}

/* scripts/write-reference holds the page to the tables, and this holds it to what a node serves. */
Test(metrics, the_reference_lists_each_and_the_manual_names_no_other) {
    const char *reference = file_read(REFERENCE, NULL);
    const char *text = scrape_awkward_node();
    char name[128], type[16];

    for (const char *at = text; (at = strstr(at, "# TYPE ")) != NULL; at++) {
        cr_assert_eq(sscanf(at, "# TYPE %127s %15s", name, type), 2);
        expect_text(reference, scratch_text("\n| `%s` | %s |", name, type));
    }
    const char *pages = scratch_text("%s%s", reference, file_read(MANUAL, NULL));
    for (const char *at = pages; (at = strstr(at, "flowring_")) != NULL; at++) {
        cr_assert_eq(sscanf(at, "%127[a-z0-9_]", name), 1);
        cr_expect(strstr(text, scratch_text("# HELP %s ", name)) != NULL, "there is no metric %s", name);
    }
}

Test(metrics, values_follow_flowfiles_from_the_source_to_the_sink) {
    cluster_start(2, PATIENT);
    cluster_fill("max-bytes: 1 MB");
    EVENTUALLY(value(&a, "queue_outbound_flowfiles{queue=\"events\"}") == 0);
    double share = value(&b, "queue_queued_flowfiles{queue=\"events\"}");

    cr_expect_gt(share, 0);
    expect_value(&a, "queue_queued_flowfiles{queue=\"events\"}", LINE_COUNT - share);
    expect_value(&a, "flowfiles_put_total", LINE_COUNT);
    expect_value(&b, "flowfiles_put_total", 0);
    expect_value(&b, "flowfiles_acked_total", 0);
    expect_value(&b, "queue_limit_bytes{queue=\"events\"}", 1024 * 1024);
    expect_value(&b, "queue_limit_flowfiles{queue=\"events\"}", -1);
    expect_value(&b, "queue_back_pressure{queue=\"events\"}", 0);
    cr_expect_geq(value(&b, "queue_queued_bytes{queue=\"events\"}"), 7 * share);
    cr_expect_geq(value(&b, "link_received_bytes_total"), 7 * share);
    expect_value(&a, "node_role{role=\"primary\"}", 1);
    expect_value(&b, "node_role{role=\"primary\"}", 0);
    expect_value(&b, "role_filled{role=\"primary\"}", 1);
    expect_value(&b, "flow_version", 1);
    expect_value(&a, "processor_running{processor=\"read\",type=\"tail\"}", 1);
    expect_value(&b, "processor_running{processor=\"read\",type=\"tail\"}", 0);

    apply(IDLE_FLOW "processors:\n  - {name: drop, type: discard, from: events}\n");
    EVENTUALLY(value(&b, "flowfiles_acked_total") == share &&
               value(&a, "flowfiles_acked_total") == LINE_COUNT - share);
    EVENTUALLY(value(&b, "queue_queued_flowfiles{queue=\"events\"}") == 0);
    EVENTUALLY(value(&a, "processor_running{processor=\"read\",type=\"tail\"}") == -1);
}

Test(metrics, a_full_queue_and_a_failing_processor_show) {
    cluster_start(1, PATIENT);
    apply("queues:\n  events: {max-count: 10}\nprocessors:\n"
          "  - {name: make, type: generate, size: 10, count: 10, to: events}\n"
          "  - {name: load, type: exec, command: ['false'], from: events}\n");
    EVENTUALLY(value(&a, "processor_failures_total{processor=\"load\",type=\"exec\"}") >= 2);
    EVENTUALLY(value(&a, "queue_back_pressure{queue=\"events\"}") == 1);
    expect_value(&a, "queue_fullness_ratio{queue=\"events\"}", 1);
    expect_value(&a, "queue_limit_flowfiles{queue=\"events\"}", 10);
    expect_value(&a, "processor_failures_total{processor=\"make\",type=\"generate\"}", 0);
}

Test(metrics, what_a_lost_member_never_acknowledged_is_in_doubt) {
    cluster_start(2, PATIENT);
    cluster_fill("");
    EVENTUALLY(value(&a, "queue_outbound_flowfiles{queue=\"events\"}") == 0);
    member_freeze(&b);
    FILE *input = fopen(scratch_path("in.log"), "a");
    cr_assert(input != NULL && fputs("1\n2\n3\n4\n", input) >= 0 && fclose(input) == 0);
    EVENTUALLY(value(&a, "flowfiles_put_total") == LINE_COUNT + 4 &&
               value(&a, "queue_outbound_flowfiles{queue=\"events\"}") == 2);
    expect_value(&a, "queue_in_doubt_flowfiles{queue=\"events\"}", 0);
    expect_value(&a, "member_reachable{member=\"b\"}", 1);

    member_kill(&b);
    EVENTUALLY(value(&a, "queue_in_doubt_flowfiles{queue=\"events\"}") == 2);
    EVENTUALLY(value(&a, "member_reachable{member=\"b\"}") == 0);
    expect_value(&a, "links_lost_total", 1);
    command(&a, 0, ARGV("nodes", "disconnect", "b"));
    EVENTUALLY(value(&a, "member_state{member=\"b\",state=\"disconnected\"}") == 1);
    expect_value(&a, "member_state{member=\"b\",state=\"connected\"}", 0);
    expect_value(&a, "member_held_flowfiles{member=\"b\"}", LINE_COUNT / 2.0);
}

Test(metrics, second_copies_show_from_whole_to_taken_over) {
    cluster_start(2, MIRRORED("20"));
    cluster_fill("");
    await_whole_copies();
    expect_value(&a, "member_copies{member=\"a\"}", 2);
    expect_value(&a, "member_copy_state{member=\"b\",state=\"whole\"}", 1);
    expect_value(&a, "member_one_copy_flowfiles{member=\"a\"}", 0);
    expect_value(&a, "member_one_copy_bytes{member=\"a\"}", 0);
    expect_value(&a, "node_mirrors", 1);
    cr_expect_gt(value(&a, "mirror_sent_bytes_total"), 0);

    member_kill(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    command(&a, 0, ARGV("nodes", "offload", "b"));
    EVENTUALLY(value(&a, "member_copy_state{member=\"a\",state=\"missing\"}") == 1);
    expect_value(&a, "member_copy_state{member=\"a\",state=\"whole\"}", 0);
    expect_value(&a, "member_copy_state{member=\"b\",state=\"taken-over\"}", 1);
    expect_value(&a, "member_copies{member=\"a\"}", 1);
    expect_value(&a, "member_one_copy_flowfiles{member=\"a\"}", LINE_COUNT);
    cr_expect_geq(value(&a, "member_one_copy_bytes{member=\"a\"}"), 7 * LINE_COUNT);
    cr_expect_geq(value(&a, "buddies_lost_total"), 1);
    expect_value(&a, "takeovers_finished_total", 1);
    expect_value(&a, "batches_mended_total", 0);
    expect_value(&a, "journals_restored_total", 0);
}

Test(metrics, a_full_disk_shows) {
    const char *disk = small_disk_create("disk", 1024 * 1024);

    member_start(&a, "a", ARGV("--data-dir", disk, "--segment-bytes", "64K"));
    EVENTUALLY(value(&a, "node_state{state=\"connected\"}") == 1);
    expect_value(&a, "node_disk_full", 0);
    apply("queues:\n  events: {compress: none}\nprocessors:\n  - {name: make, type: generate, size: 1K, "
          "rate: 5000, to: events}\n");
    EVENTUALLY(value(&a, "node_disk_full") == 1);
    member_await_log(&a, "Z error: bulletin: the disk under ");
}
