/* The provider, against a real server. */
#include "tests/library/child.h"
#include "tests/library/managing.h"
#include "tests/support/zookeeper.h"

#include <stdlib.h>

static struct zookeeper zookeeper;
static struct proxy *proxy;

static void start_server(void) {
    zookeeper_start(&zookeeper, 1);
    every_node_has("zookeeper", zookeeper.address);
    every_node_has("session-timeout", "2s");
    every_node_has("zookeeper-root", "/shared/with/nifi");
}

static void stop_all(void) {
    cluster_stop();
    proxy_destroy(proxy);
    zookeeper_stop(&zookeeper);
}

TestSuite(zookeeper, .init = start_server, .fini = stop_all);

/* A loaded machine may cost a node its session, and then a source starts over like any other. */
static void advance_to(uint32_t position) {
    for (uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;;
         CHECK(pause_before(deadline_ms), "it never got there")) {
        struct node *node = await_leader(FLOWRING_PRIMARY);
        struct flowring_slice value;
        flowring_rollback(node->session);
        if (flowring_state_get(node->session, FLOWRING_CLUSTER_STATE, "position", &value, PATIENCE_MS) !=
            FLOWRING_OK)
            continue;
        uint32_t first =
            value.data != NULL
                ? (uint32_t)strtoul(scratch_text("%.*s", (int)value.size, (const char *)value.data), NULL, 10)
                : 0;
        cr_assert_leq(first, position);
        source_stage(node, first, position - first);
        if (flowring_commit(node->session, PATIENCE_MS) == FLOWRING_OK)
            return;
    }
}

static size_t occurrences(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)) != NULL; text++)
        count++;
    return count;
}

/* The sessions that watch one candidate of the primary's election, at most. */
static size_t most_watchers(void) {
    size_t most = 0;
    for (const char *at = zookeeper_ask(&zookeeper, 0, "wchp");
         (at = strstr(at, "/primary/candidates")) != NULL; at++) {
        const char *sessions = strchr(at, '\n');
        size_t count = occurrences(scratch_text("%.*s", (int)strcspn(sessions, "/"), sessions), "0x");
        most = count > most ? count : most;
    }
    return most;
}

Test(zookeeper, roles_and_the_position_pass_on_and_a_candidate_watches_only_the_one_ahead) {
    start_three_members(REMOTE);
    node_start(node_define("d", REMOTE, NULL));
    EVENTUALLY(occurrences(zookeeper_ask(&zookeeper, 0, "dump"),
                           "/shared/with/nifi/flowring/primary/candidates/") == 4);
    EVENTUALLY(most_watchers() == 2); /* The winner also watches itself. */

    for (uint32_t turn = 1; turn <= 4; turn++) {
        advance_to(100 * turn);
        struct node *primary = await_leader(FLOWRING_PRIMARY);
        uint64_t epoch = node_status(primary).primary_epoch;
        node_stop(primary);
        cr_assert_gt(node_status(await_leader(FLOWRING_PRIMARY)).primary_epoch, epoch);
        node_start(primary);
    }
    cluster_form();
    assert_exactly_once(400);
}

Test(zookeeper, while_it_is_down_nobody_leads_but_queued_flowfiles_move) {
    start_three_members(REMOTE);
    advance_to(100);
    zookeeper_kill(&zookeeper, 0);
    for (size_t i = 0; i < 3; i++) {
        EVENTUALLY(!node_status(cluster_node(i)).primary &&
                   strstr(node_status(cluster_node(i)).trouble, "out of reach"));
        cr_assert_eq(node_status(cluster_node(i)).state, FLOWRING_CONNECTED);
    }
    produce(cluster_node(0), (struct load){.first = 200, .count = 300});
    consume_until(400);

    zookeeper_revive(&zookeeper, 0);
    advance_to(200);
    assert_exactly_once(500);
}

static struct node *start_behind_a_proxy(const char *id) {
    proxy = proxy_create();
    proxy_lead_to(proxy, (uint16_t)zookeeper.ports[0]);
    struct node *node = node_define(id, REMOTE, NULL);
    node_set(node, "zookeeper", scratch_text("127.0.0.1:%u", proxy_port(proxy)));
    node_start(node);
    return node;
}

Test(zookeeper, a_primary_that_is_cut_off_stops_unbidden_and_its_late_commit_is_refused) {
    every_node_has("session-timeout", "4s");
    struct node *cut_off = start_behind_a_proxy("cut-off");
    advance_to(100);
    source_stage(cut_off, 100, 50);
    struct node *heir = node_define("heir", REMOTE, NULL);
    node_start(heir);
    cluster_form();

    proxy_hold_after(proxy, INBOUND, 0);
    proxy_hold_after(proxy, RETURNING, 0);
    EVENTUALLY(!node_status(cut_off).primary && node_status(heir).primary);
    source_advance(heir, 100);
    proxy_cut(proxy);
    await_leader(FLOWRING_PRIMARY);
    ANSWERS(FLOWRING_NOT_PRIMARY, flowring_commit(cut_off->session, PATIENCE_MS));
    flowring_rollback(cut_off->session);
    cluster_form();
    assert_exactly_once(200);
}

Test(zookeeper, a_lone_server_that_never_answers_a_connection_is_dialled_again) {
    every_node_has("session-timeout", "1 hour");
    proxy = proxy_create();
    proxy_lead_to(proxy, (uint16_t)zookeeper.ports[0]);
    proxy_hold_after(proxy, INBOUND, 0);
    struct node *node = node_define("patient", REMOTE, NULL);
    node_set(node, "zookeeper", scratch_text("127.0.0.1:%u", proxy_port(proxy)));
    node_start(node);
    EVENTUALLY(proxy_connection_count(proxy) >= 2);
    proxy_cut(proxy);
    cr_assert_eq(await_leader(FLOWRING_PRIMARY), node);
}

Test(zookeeper, a_write_whose_reply_is_lost_is_settled_by_its_receipt) {
    every_node_has("session-timeout", "60s");
    struct node *node = start_behind_a_proxy("alone");
    advance_to(100);
    source_stage(node, 100, 50);
    proxy_hold_after(proxy, RETURNING, 0);
    uint64_t bytes_before = proxy_passed_bytes(proxy, INBOUND);
    MUST(flowring_commit_async(node->session, NULL, PATIENCE_MS));
    EVENTUALLY(proxy_passed_bytes(proxy, INBOUND) > bytes_before);

    proxy_cut(proxy);
    advance_to(200);
    assert_exactly_once(200);
}

Test(zookeeper, it_is_never_shown_the_flow) {
    struct node *node = start_behind_a_proxy("alone");
    EVENTUALLY(node_status(node).state == FLOWRING_CONNECTED);
    proxy_watch_for(proxy, "a program to run");
    uint64_t bytes_before = proxy_passed_bytes(proxy, INBOUND);
    apply_flow(node, "a program to run", (struct flowring_flow_change){.force = true}, FLOWRING_OK);
    EVENTUALLY(runs_flow(node, "a program to run", 1));
    cr_assert_gt(proxy_passed_bytes(proxy, INBOUND), bytes_before);
    cr_assert_not(proxy_has_seen_text(proxy));
}

Test(zookeeper, a_session_timeout_that_the_server_cuts_short_is_reported) {
    every_node_has("session-timeout", "90s");
    struct node *node = node_define("hopeful", REMOTE, NULL);
    node_start(node);
    await_bulletin(node, "ZooKeeper has made the session-timeout 60000 ms");
}

/* It dials itself as coordinator, and is turned away until it has read the roster. */
Test(zookeeper, a_bulletin_from_before_a_node_has_joined_is_not_lost) {
    struct node *node = node_define("early", REMOTE, NULL);
    for (int start = 0; start < 20; start++) {
        const char *text = scratch_text("news of start %d.", start);
        node_start(node);
        flowring_bulletin_post(node->handle, text);
        await_bulletin(node, text);
        node_stop(node);
    }
}

static void lead(struct node *node) {
    EVENTUALLY(node_status(node).primary);
    source_advance(node, 10);
}

Test(zookeeper, a_node_that_restarts_within_its_old_session_stands_anew_at_once) {
    every_node_has("session-timeout", "60s");
    struct node *node = node_define("phoenix", REMOTE, NULL);
    live_and_be_killed(node, lead);
    node_start(node);
    advance_to(20);
    cr_assert_eq(occurrences(zookeeper_ask(&zookeeper, 0, "dump"), "/candidates/"), 2);
    assert_exactly_once(20);
}

static void await_refusal(struct node *node, enum flowring_status expected, const char *mention) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_error error;
    MUST(node_try_open(node, NULL));
    EVENTUALLY(flowring_node_status_get(node->handle, &status, &error) == expected &&
               strstr(expected == FLOWRING_OK ? status.trouble : error.message, mention) != NULL);
    cr_assert_eq(status.state, FLOWRING_CONNECTING);
    node_stop(node);
}

Test(zookeeper, a_second_node_with_the_id_or_without_the_secret_is_kept_out) {
    node_start(node_define("twin", REMOTE, NULL));
    advance_to(10);
    await_refusal(node_define("twin", REMOTE, SETTINGS({"data-dir", scratch_path("other")})), FLOWRING_IN_USE,
                  "twin");
    await_refusal(node_define("stranger", REMOTE, SETTINGS({"secret-file", scratch_path("other-secret")})),
                  FLOWRING_OK, "denies access to /shared/with/nifi/flowring: the cluster has another secret");
    advance_to(20);
    assert_exactly_once(20);
}

Test(zookeeper, a_node_with_another_secret_does_not_stand_even_where_access_is_open) {
    every_node_has("zookeeper-access", "open");
    struct node *member = node_define("member", REMOTE, NULL);
    node_start(member);
    advance_to(10);
    node_stop(member);
    struct node *stranger =
        node_define("stranger", REMOTE, SETTINGS({"secret-file", scratch_path("other-secret")}));
    MUST(node_try_open(stranger, NULL));
    EVENTUALLY(strstr(node_status(stranger).trouble, "nor stands for election") != NULL);
    cr_assert_eq(occurrences(zookeeper_ask(&zookeeper, 0, "dump"), "/candidates/"), 0);
    node_stop(stranger);
}

Test(zookeeper, a_server_that_lost_its_data_is_reported_and_the_cluster_goes_on) {
    start_three_members(REMOTE);
    advance_to(30);
    struct node *first = await_leader(FLOWRING_PRIMARY);
    apply_flow(first, "flow", (struct flowring_flow_change){.force = true}, FLOWRING_OK);
    EVENTUALLY(runs_flow(cluster_node(0), "flow", 1) && runs_flow(cluster_node(1), "flow", 1) &&
               runs_flow(cluster_node(2), "flow", 1));
    zookeeper_kill(&zookeeper, 0);
    tree_remove(scratch_path("zookeeper-0/data/version-2"));
    zookeeper_revive(&zookeeper, 0);

    await_bulletin(first, "has vanished");
    await_leader(FLOWRING_PRIMARY);
    cluster_form();
    cr_assert(runs_flow(first, "flow", 1));
    assert_exactly_once(30);
}
