/* Choosing a flowfile's node, and asking who owns a key. */
#include "tests/library/traffic.h"

TestSuite(addressing, .fini = cluster_stop);

static enum flowring_status put_for(struct node *node, const char *id) {
    const struct flowring_attribute to = {flowring_text("to"), flowring_text(id)};
    return flowring_put(node->session, node->queue, &to, 1, flowring_text(id), PATIENCE_MS);
}

static const char *owner_of(struct node *node, const char *key) {
    char id[FLOWRING_NAME_BYTES_MAX + 1];
    MUST(flowring_key_owner(node->queue, flowring_text(key), id, NULL));
    return scratch_text("%s", id);
}

static void start_three(const char *strategy) {
    every_queue_has("strategy", strategy);
    start_hosted("a", NULL);
    start_hosted("ab", NULL);
    start_hosted("c", NULL);
    cluster_form();
}

Test(addressing, a_flowfile_goes_to_the_node_that_it_names_and_waits_while_that_is_down) {
    every_node_has("links-per-peer", "2");
    start_three("node:to");
    struct node *a = cluster_node(0);
    node_stop(cluster_node(2));
    for (size_t i = 0; i < 6; i++)
        MUST(put_for(a, cluster_node(i % 3)->id));
    commit(a->session);
    node_start(cluster_node(2));
    await_delivery(a);
    assert_queue_holds(a, a->queue, "a a");
    assert_queue_holds(cluster_node(1), cluster_node(1)->queue, "ab ab");
    assert_queue_holds(cluster_node(2), cluster_node(2)->queue, "c c");
    cr_assert_str_eq(owner_of(a, "ab"), "ab");
}

Test(addressing, one_that_names_no_member_is_refused_and_the_commit_goes_on) {
    every_queue_has("strategy", "node:to");
    struct node *node = start_alone(SETTINGS({"id", "a"}));
    const char *strangers[] = {"b", "", "A", "a "};
    MUST(put_for(node, "a"));
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        ANSWERS(FLOWRING_INVALID, put_for(node, strangers[i]));
    ANSWERS(FLOWRING_INVALID, flowring_put(node->session, node->queue, NULL, 0, flowring_text("x"), 0));
    ANSWERS(FLOWRING_INVALID, flowring_put_begin(node->session, node->queue, NULL, 0, 0));
    assert_mentions(flowring_session_error(node->session), "\"to\" names no member");
    commit(node->session);

    const struct flowring_attribute elsewhere = {flowring_text("to"), flowring_text("b")};
    take_one(node->session, node->queue);
    ANSWERS(FLOWRING_INVALID, flowring_transfer(node->session, node->queue, &elsewhere, 1, PATIENCE_MS));
    MUST(flowring_transfer(node->session, node->queue, NULL, 0, PATIENCE_MS));
    commit(node->session);
    await_delivery(node);
    assert_queue_holds(node, node->queue, "a");
}

Test(addressing, what_names_a_node_that_is_offloaded_goes_to_one_other) {
    start_three("node:to");
    struct node *a = cluster_node(0);
    struct node *c = cluster_node(2);
    MUST(put_for(a, "c"));
    commit(a->session);
    await_delivery(a);
    c->state = FLOWRING_OFFLOADING;
    cluster_announce();
    MUST(put_for(a, "c"));
    commit(a->session);
    struct node *heir = cluster_node(strcmp(owner_of(a, "c"), "a") == 0 ? 0 : 1);
    EVENTUALLY(queue_status(heir->queue).queued_count == 2);
    assert_queue_holds(heir, heir->queue, "c c");
}

Test(addressing, every_node_names_as_a_keys_owner_the_one_that_its_flowfiles_reach) {
    start_three("hash:to");
    for (int key = 0; key < 100; key++)
        MUST(put_for(cluster_node(0), scratch_text("%d", key)));
    commit(cluster_node(0)->session);
    await_delivery(cluster_node(0));
    int count = 0;
    for (size_t i = 0; i < 3; i++) {
        struct node *node = cluster_node(i);
        for (uint64_t left = queue_status(node->queue).queued_count; left > 0; left--, count++)
            cr_assert_str_eq(owner_of(cluster_node((size_t)count % 3),
                                      attribute_text(take_one(node->session, node->queue), "to")),
                             node->id);
    }
    cr_assert_eq(count, 100);
}

Test(addressing, a_key_has_no_owner_under_round_robin_or_before_the_members_are_known) {
    char id[FLOWRING_NAME_BYTES_MAX + 1];
    struct node *node = start_hosted("a", NULL);
    struct flowring_queue *single = node_queue(node, "single", SETTINGS({"strategy", "single-node"}));
    ANSWERS(FLOWRING_INVALID, flowring_key_owner(node->queue, flowring_text("k"), id, NULL));
    ANSWERS(FLOWRING_AGAIN, flowring_key_owner(single, flowring_text("k"), id, NULL));
    cluster_form();
    MUST(flowring_key_owner(single, flowring_text("k"), id, NULL));
    cr_assert_str_eq(id, "a");
}
