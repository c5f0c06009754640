/* What a client without the secret can do to a cluster's znodes. */
#include "tests/library/managing.h"
#include "tests/support/zookeeper.h"

#include <unistd.h>

static struct zookeeper zookeeper;

static void start_server(const char *settings) {
    zookeeper_start_with(&zookeeper, 1, (struct zookeeper_options){.settings = settings});
    every_node_has("zookeeper", zookeeper.address);
    every_node_has("session-timeout", "2s");
    every_node_has("zookeeper-root", "/shared");
}

static void stop_all(void) {
    cluster_stop();
    zookeeper_stop(&zookeeper);
}

TestSuite(zookeeper_access, .fini = stop_all);

static struct node *start(const char *id, const char *access) {
    struct node *node = node_define(id, REMOTE, SETTINGS({"zookeeper-access", access}));
    node_start(node);
    EVENTUALLY(node_status(node).state == FLOWRING_CONNECTED);
    return node;
}

static bool is_closed(void) {
    const char *said = zookeeper_shell(&zookeeper, "ls /shared/flowring/primary/state");
    return strstr(said, "Insufficient permission") != NULL;
}

static void wipe(void) {
    zookeeper_kill(&zookeeper, 0);
    tree_remove(scratch_path("zookeeper-0/data/version-2"));
    zookeeper_revive(&zookeeper, 0);
}

static void await_candidates(void) {
    EVENTUALLY(strstr(zookeeper_ask(&zookeeper, 0, "dump"), "/coordinator/leader") != NULL);
}

/* Another root is as good as a wipe, and quicker. */
static const char *acl_after_move(struct node *node, const char *root) {
    node_stop(node);
    node_set(node, "zookeeper-root", root);
    node_start(node);
    EVENTUALLY(strstr(zookeeper_ask(&zookeeper, 0, "dump"), scratch_text("%s/flowring/nodes/", root)) !=
               NULL);
    return zookeeper_shell(&zookeeper, scratch_text("getAcl %s/flowring/primary/state", root));
}

Test(zookeeper_access, a_new_cluster_is_closed_whatever_is_done_above_it_or_before_it) {
    start_server("DigestAuthenticationProvider.digestAlg=SHA3-256\n");
    zookeeper_shell(&zookeeper, "create /shared\ncreate /shared/flowring\ncreate /shared/flowring/nodes\n"
                                "create /shared/flowring/primary\ncreate /shared/flowring/primary/state");
    struct node *node = node_define("a", REMOTE, NULL);
    node_start(node);
    source_advance(await_leader(FLOWRING_PRIMARY), 10);
    node_stop(node);

    const char *said = zookeeper_shell(
        &zookeeper,
        "deleteall /shared\ndelete /shared/flowring\ndelete /shared/flowring/nodes\n"
        "create /shared/flowring/primary/candidates/x\nsetAcl /shared/flowring world:anyone:cdrwa\n"
        "setAcl /shared world:anyone:a");
    assert_mentions(said, "Node not empty: /shared/flowring");
    assert_mentions(said, "Insufficient permission : /shared/flowring/nodes");
    assert_mentions(said, "Insufficient permission : /shared/flowring/primary/candidates/x");
    node_start(node);
    cr_assert_eq(source_resume(await_leader(FLOWRING_PRIMARY)), 10);
    assert_mentions(acl_after_move(node, "/elsewhere"), "Insufficient permission");
}

Test(zookeeper_access, an_open_cluster_stays_open_across_a_wipe_until_one_node_closes_it) {
    start_server(NULL);
    struct node *a = start("a", "open");
    node_stop(a);
    cr_assert_eq(unlink(path_join(a->data_dir, "zookeeper-access")), 0); /* As 0.1.0 leaves it. */
    node_set(a, "zookeeper-access", "auto");
    wipe();
    node_start(a);
    await_candidates();
    struct node *b = start("b", "auto");
    await_bulletin(b, "restart one with zookeeper-access creator-only");
    cr_assert_not(is_closed());

    node_stop(b);
    node_set(b, "zookeeper-access", "creator-only");
    node_start(b);
    EVENTUALLY(is_closed());
    source_advance(await_leader(FLOWRING_PRIMARY), 10);
    node_stop(b);
    assert_mentions(acl_after_move(a, "/elsewhere"), "Insufficient permission");
}

Test(zookeeper_access, a_server_with_an_unknown_digest_is_explained_and_locks_nobody_out) {
    start_server("DigestAuthenticationProvider.digestAlg=MD5\n");
    struct node *node = node_define("a", REMOTE, NULL);
    MUST(node_try_open(node, NULL));
    EVENTUALLY(strstr(node_status(node).trouble, "or set zookeeper-access to open") != NULL);
    node_stop(node);
    node_set(node, "zookeeper-access", "open");
    node_start(node);
    source_advance(await_leader(FLOWRING_PRIMARY), 10);
}

Test(zookeeper_access, a_znode_that_a_stranger_keeps_open_is_not_taken_for_closed) {
    start_server(NULL);
    zookeeper_shell(&zookeeper, "create /shared\ncreate /shared/flowring\ncreate /shared/flowring/primary\n"
                                "create /shared/flowring/primary/state x world:anyone:cdrw");
    struct node *node = node_define("a", REMOTE, NULL);
    MUST(node_try_open(node, NULL));
    EVENTUALLY(strstr(node_status(node).trouble, "does not let this node make") != NULL);
    node_stop(node);
}
