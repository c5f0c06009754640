/* An ensemble that is cut in two, taken back to a backup, or given all the state that it may hold. */
#include "tests/library/managing.h"
#include "tests/support/member.h"
#include "tests/support/zookeeper.h"

enum { SERVER_COUNT = 3 };

static struct zookeeper zookeeper;
static struct detour {
    size_t from;
    struct proxy *proxy;
} detours[SERVER_COUNT * (SERVER_COUNT - 1)];
static size_t detour_count;

static void stop_all(void) {
    cluster_stop();
    zookeeper_stop(&zookeeper);
    while (detour_count > 0)
        proxy_destroy(detours[--detour_count].proxy);
}

TestSuite(zookeeper_accident, .fini = stop_all);

static unsigned add_detour(size_t index, unsigned quorum_port) {
    struct proxy *proxy = proxy_create();
    proxy_lead_to(proxy, (uint16_t)quorum_port);
    detours[detour_count++] = (struct detour){index, proxy};
    return proxy_port(proxy);
}

static size_t server_in_mode(const char *mode) {
    size_t index = 0;
    EVENTUALLY(strstr(zookeeper_ask(&zookeeper, index = (index + 1) % SERVER_COUNT, "srvr"), mode) != NULL);
    return index;
}

static struct node *start_at(const char *id, size_t server) {
    struct node *node = node_define(
        id, REMOTE, SETTINGS({"zookeeper", scratch_text("127.0.0.1:%u", zookeeper.ports[server])}));
    node_start(node);
    return node;
}

Test(zookeeper_accident, a_follower_that_is_cut_off_from_its_leader_renews_no_lease) {
    zookeeper_start_with(&zookeeper, SERVER_COUNT, (struct zookeeper_options){.detour = add_detour});
    every_node_has("session-timeout", "3s");
    size_t follower = server_in_mode("Mode: follower");
    struct node *cut_off = start_at("cut-off", follower);
    await_leader(FLOWRING_PRIMARY);
    struct node *heir = start_at("heir", server_in_mode("Mode: leader"));
    cluster_form();

    for (size_t i = 0; i < detour_count; i++) {
        if (detours[i].from == follower) {
            proxy_hold_after(detours[i].proxy, INBOUND, 0);
            proxy_hold_after(detours[i].proxy, RETURNING, 0);
        }
    }
    EVENTUALLY(node_status(heir).primary);
    cr_assert_not(node_status(cut_off).primary);
    cr_assert_not(node_status(cut_off).coordinator);
}

static void run(const char *script) {
    struct process shell;
    process_start(&shell, ARGV("sh", "-c", script), &(struct process_options){.directory = scratch_dir()});
    cr_assert_eq(process_wait(&shell), 0);
    process_free(&shell);
}

/* The backup has the node's session, and the server refuses a client that has seen more than it has. */
Test(zookeeper_accident, a_running_node_returns_to_a_server_that_was_restored_from_a_backup) {
    zookeeper_start(&zookeeper, 1);
    every_node_has("session-timeout", "2s");
    struct node *node = start_at("a", 0);
    await_leader(FLOWRING_PRIMARY);
    run("cp -r zookeeper-0/data backup");
    for (int count = 0; count < 20; count++)
        source_advance(await_leader(FLOWRING_PRIMARY), 1);

    zookeeper_kill(&zookeeper, 0);
    EVENTUALLY(!node_status(node).coordinator);
    run("rm -r zookeeper-0/data && mv backup zookeeper-0/data");
    zookeeper_revive(&zookeeper, 0);
    cr_assert_eq(await_leader(FLOWRING_COORDINATOR), node);
}

Test(zookeeper_accident, an_embedded_server_takes_the_largest_state_for_ever_in_bounded_space) {
    static const char value[FLOWRING_STATE_BYTES_MAX];
    const char *address = scratch_text("127.0.0.1:%u", port_reserve());
    struct member host;
    member_start(&host, "host",
                 ARGV("--zookeeper", "embedded", "--zookeeper-servers", address, "--session-timeout", "60s"));
    struct node *node = node_define(
        "writer", REMOTE,
        SETTINGS({"zookeeper", address}, {"zookeeper-root", "/writer"}, {"session-timeout", "60s"}));
    node_start(node);
    await_leader(FLOWRING_PRIMARY);

    for (int count = 0; count < 560; count++) {
        struct flowring_slice last;
        MUST(flowring_state_get(node->session, FLOWRING_CLUSTER_STATE, "large", &last, PATIENCE_MS));
        MUST(flowring_state_set(node->session, FLOWRING_CLUSTER_STATE, "large",
                                (struct flowring_slice){value, sizeof value}));
        MUST(flowring_commit(node->session, PATIENCE_MS));
    }
    cr_assert_null(strstr(member_log(&host), "starting it again"), "%s", member_log(&host));
    EVENTUALLY(bytes_under(path_join(host.data_dir, "zookeeper/version-2")) < 160 * MIB);
    node_stop(node);
    member_free(&host);
}
