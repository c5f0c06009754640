/* The settings of second copies. */
#include "tests/copies/pairs.h"

TestSuite(copy_settings, .fini = cluster_stop);

static void assert_refused(enum membership membership, const struct flowring_setting *settings,
                           const char *cause, const char *remedy) {
    struct flowring_error error;
    struct node *node = node_define("node", membership, settings);
    ANSWERS(FLOWRING_INVALID, node_try_open(node, &error));
    assert_mentions(error.message, cause);
    assert_mentions(error.message, remedy);
    cluster_stop();
}

Test(copy_settings, that_are_at_odds_are_refused_with_cause_and_remedy) {
    assert_refused(ALONE, SETTINGS({"copies", "2"}), "needs another node", "set cluster-dir or zookeeper");
    assert_refused(LOCAL, SETTINGS({"copies", "2"}, {"durability", "memory"}), "durability memory has none",
                   "set copies to 1");
    assert_refused(LOCAL, SETTINGS({"min-copies", "2"}), "keeps one copy", "set copies to 2");
    assert_refused(HOSTED, SETTINGS({"min-copies", "2"}, {"copies", "1"}), "keeps one copy",
                   "set copies to 2");
}

Test(copy_settings, that_are_out_of_range_are_refused_with_what_they_take) {
    assert_refused(LOCAL, SETTINGS({"copies", "3"}), "copies", "auto|1|2");
    assert_refused(LOCAL, SETTINGS({"min-copies", "0"}), "min-copies", "1 or 2");
    assert_refused(LOCAL, SETTINGS({"takeover-after", "soon"}), "takeover-after", "soon");
    assert_refused(LOCAL, SETTINGS({"zone", "east\twing"}), "zone", "no control characters");
}

Test(copy_settings, a_host_without_its_size_is_refused) {
    struct flowring_node *handle;
    struct flowring_error error;
    const struct node *node = node_define("node", ALONE, NULL);
    ANSWERS(FLOWRING_INVALID,
            flowring_open_with(node->settings, &(struct flowring_host){0}, &handle, &error));
    assert_mentions(error.message, "sizeof(struct flowring_host)");
}

Test(copy_settings, keep_one_copy_by_default_on_one_machine) {
    struct node *node = start_local("a", NULL);
    start_local("b", NULL);
    cluster_form();
    cr_assert_eq(node_status(node).copy_state, FLOWRING_COPY_OFF);
}

static bool awaits_copy(const struct node *node) {
    return strstr(node_status(node).trouble, "wait for a whole second copy") != NULL;
}

Test(copy_settings, min_copies_holds_commits_back_until_there_is_a_buddy) {
    use_copies();
    every_node_has("min-copies", "2");
    struct node *node = start_local("a", NULL);
    EVENTUALLY(awaits_copy(node));
    state_set_number(node->session, FLOWRING_LOCAL_STATE, "length", 4096);
    ANSWERS(FLOWRING_AGAIN, flowring_commit(node->session, 100));

    start_local("b", NULL);
    commit(node->session);
    cr_assert_eq(node_status(node).copy_state, FLOWRING_COPY_WHOLE);
}

/* With min-copies, its commit then waits. */
static void put_without_buddy(struct node *node, struct node *buddy) {
    await_copy_on(node, "b");
    cluster_form();
    node_stop(buddy);
    put_text(node->session, node->queue, "waiting");
}

Test(copy_settings, a_flowfile_that_waits_for_its_copy_is_not_held_against_the_consumers) {
    use_copies();
    every_node_has("min-copies", "2");
    every_queue_has("stall-timeout", "50ms");
    every_queue_has("strategy", "local");
    struct node *node = start_local("a", NULL);
    struct node *buddy = start_local("b", NULL);
    put_without_buddy(node, buddy);
    ANSWERS(FLOWRING_AGAIN, flowring_commit(node->session, 1500));
    cr_assert_eq(queue_status(node->queue).queued_count, 1);
    cr_assert_eq(share_of(node, node, "events").stalled_s, 0);

    node_start(buddy);
    commit(node->session);
    EVENTUALLY(share_of(node, node, "events").stalled_s > 0);
}

Test(copy_settings, min_copies_does_not_keep_a_node_from_closing) {
    use_copies();
    every_node_has("min-copies", "2");
    struct node *node = start_local("a", NULL);
    struct node *buddy = start_local("b", NULL);
    put_without_buddy(node, buddy);
    ANSWERS(FLOWRING_AGAIN, flowring_commit(node->session, 100));
    EVENTUALLY(awaits_copy(node));
    node_stop(node);
}
