/* No load can keep the data path from others for longer than holding its lock does. */
#include "node/library/core/node.h"
#include "tests/support/scratch.h"

static struct flowring_node *join(const char *id) {
    const struct flowring_setting settings[] = {{"id", id},
                                                {"data-dir", scratch_path("%s", id)},
                                                {"cluster-dir", scratch_path("cluster")},
                                                {"balance-port", "0"},
                                                {"heartbeat-interval", "50ms"},
                                                {"heartbeat-misses", "1000"},
                                                {NULL, NULL}};
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_node *node;
    struct flowring_error error;

    cr_assert_eq(flowring_open(settings, &node, &error), FLOWRING_OK, "%s", error.message);
    EVENTUALLY(flowring_node_status_get(node, &status, NULL) == FLOWRING_OK &&
               status.state == FLOWRING_CONNECTED);
    return node;
}

static bool has_heard_since(struct flowring_node *witness, const char *id, uint64_t since_ms) {
    struct flowring_member_status member = {.size = sizeof member};
    uint64_t elapsed_ms = monotonic_ms() - since_ms;

    for (size_t index = 0; flowring_member_status_at(witness, index, &member); index++)
        if (strcmp(member.id, id) == 0)
            return member.heartbeat_age_ms < elapsed_ms;
    return false;
}

static void await_heartbeats(struct flowring_node *witness, const char *id) {
    for (int count = 0; count < 5; count++) {
        uint64_t since_ms = monotonic_ms();
        EVENTUALLY(has_heard_since(witness, id, since_ms));
    }
}

Test(heartbeats, are_sent_and_heard_while_the_data_path_is_locked) {
    struct flowring_node *coordinator = join("coordinator");
    struct flowring_node *sender = join("sender");
    struct flowring_node *witness = join("witness");

    node_lock(coordinator);
    node_lock(sender);
    await_heartbeats(witness, "sender");
    node_unlock(sender);
    node_unlock(coordinator);

    flowring_close(witness);
    flowring_close(sender);
    flowring_close(coordinator);
}
