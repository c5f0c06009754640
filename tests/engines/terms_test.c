/* Members that open a queue in different ways, or not at all. */
#include "tests/library/managing.h"

#include <unistd.h>

#define BY_KEY \
    { "strategy", "hash:key" }
#define SOON \
    { "stall-timeout", "100ms" }

TestSuite(terms, .fini = cluster_stop);

static bool troubled_by(const struct node *node, const char *text) {
    return strstr(node_status(node).trouble, text) != NULL;
}

static bool is_untroubled(const struct node *node) {
    return node_status(node).trouble[0] == '\0';
}

static struct node *start_abstainer(const char *id, const char *strategy) {
    struct node *node = start_hosted(id, NULL);
    node_queue(node, "events", SETTINGS({"strategy", strategy}, {"consume", "false"}));
    return node;
}

static uint32_t consume_on(struct node *first, struct node *second) {
    consume(first, first->queue);
    consume(second, second->queue);
    return arrival_count();
}

static void assert_once_each(uint32_t count) {
    for (uint32_t number = 0; number < count; number++)
        cr_assert(arrival_of(number)->times == 1 && arrival_of(number)->unmarked_times == 1, "%u", number);
}

Test(terms, a_node_that_does_not_consume_can_put_and_is_no_destination_under_any_strategy) {
    const char *strategies[] = {"hash:key", "single-node", "round-robin", "least-loaded"};
    struct node *a = start_hosted("a", NULL);
    struct node *b = start_hosted("b", NULL);
    struct node *c = start_abstainer("c", strategies[0]);
    cluster_form();
    for (uint32_t i = 0; i < COUNT_OF(strategies); i++) {
        node_queue(a, "events", SETTINGS({"strategy", strategies[i]}));
        node_queue(b, "events", SETTINGS({"strategy", strategies[i]}));
        node_queue(c, "events", SETTINGS({"strategy", strategies[i]}, {"consume", "false"}));
        produce(a, (struct load){2 * i * KEYS, KEYS});
        produce(c, (struct load){(2 * i + 1) * KEYS, KEYS});
        EVENTUALLY(consume_on(a, b) == (2 * i + 2) * KEYS);
    }
    assert_once_each(8 * KEYS);
    for (uint32_t key = 0; key < KEYS; key++)
        cr_assert_eq(arrival_of(key)->node, arrival_of(KEYS + key)->node, "the senders split key %u", key);
    cr_assert_eq(node_counter(c, "flowfiles_queued"), 0);
    ANSWERS(FLOWRING_INVALID, flowring_take(c->session, c->queue, 1, FLOWRING_FOREVER));
    assert_mentions(flowring_session_error(c->session), "does not consume");
}

static bool owns_a_key(struct node *asked, const struct node *owner) {
    char id[FLOWRING_NAME_BYTES_MAX + 1];
    for (uint32_t key = 0; key < KEYS; key++) {
        MUST(flowring_key_owner(asked->queue, (struct flowring_slice){&key, sizeof key}, id, NULL));
        if (strcmp(id, owner->id) == 0)
            return true;
    }
    return false;
}

Test(terms, no_key_waits_for_such_a_node_while_it_is_down_even_after_the_sender_restarts) {
    every_queue_has("strategy", "hash:key");
    struct node *a = start_hosted("a", NULL);
    struct node *script = start_abstainer("script", "hash:key");
    cluster_form();
    EVENTUALLY(!owns_a_key(a, script));
    node_stop(script);
    node_restart(a);
    produce(a, (struct load){0, KEYS});
    assert_exactly_once(KEYS);

    node_start(script); /* This time it consumes. */
    EVENTUALLY(owns_a_key(a, script));
}

Test(terms, that_is_forgotten_with_a_queue_that_was_closed_for_long) {
    every_queue_has("strategy", "hash:key");
    every_node_has("link-timeout", "1s");
    struct node *a = start_hosted("a", NULL);
    struct node *script = start_abstainer("script", "hash:key");
    cluster_form();
    EVENTUALLY(!owns_a_key(a, script));
    node_stop(script);
    for (useconds_t pause_us = 0; !owns_a_key(a, script); pause_us += 1500000) {
        CHECK(pause_us < 10000000, "it is never forgotten");
        flowring_queue_close(a->queue);
        usleep(pause_us);
        node_queue(a, "events", SETTINGS(BY_KEY));
    }
}

Test(terms, keys_keep_their_order_when_a_member_says_so_only_after_they_have_waited_for_it) {
    enum { BACKLOG = 100 * KEYS };
    every_queue_has("strategy", "hash:key");
    struct node *a = start_hosted("a", NULL);
    start_hosted("b", NULL);
    struct node *late = start_hosted("late", NULL);
    flowring_queue_close(late->queue);
    cluster_form();
    produce(a, (struct load){0, BACKLOG, .content_bytes = KIB / 2, .per_commit = KEYS});
    node_queue(late, "events", SETTINGS(BY_KEY, {"consume", "false"}));
    EVENTUALLY(!owns_a_key(a, late));
    produce(a, (struct load){BACKLOG, 10 * KEYS});
    node_stop(late);
    assert_exactly_once_in_key_order(BACKLOG + 10 * KEYS);
}

Test(terms, what_a_node_holds_moves_on_when_it_stops_consuming) {
    every_queue_has("strategy", "hash:key");
    struct node *a = start_hosted("a", NULL);
    struct node *b = start_hosted("b", NULL);
    cluster_form();
    produce(a, (struct load){0, KEYS});
    await_delivery(a);
    cr_assert_gt(queue_status(b->queue).queued_count, 0);
    node_queue(b, "events", SETTINGS(BY_KEY, {"consume", "false"}));
    EVENTUALLY(consume_on(a, a) == KEYS);
    assert_once_each(KEYS);
}

Test(terms, a_local_queue_must_be_consumed) {
    struct flowring_error error;
    ANSWERS(FLOWRING_INVALID,
            flowring_settings_check(FLOWRING_QUEUE_OPTIONS,
                                    SETTINGS({"strategy", "local"}, {"consume", "no"}), &error));
    assert_mentions(error.message, "another strategy");
}

Test(terms, a_wait_for_a_member_that_has_not_opened_the_queue_names_it_to_the_whole_cluster) {
    struct node *a = start_local("a", NULL);
    struct node *b = start_local("b", NULL);
    cluster_form();
    struct flowring_queue *keyed = node_queue(a, "keyed", SETTINGS(BY_KEY, SOON));
    produce(a, (struct load){0, KEYS, .queue = keyed});
    const char *cause = "wait for b, which has not opened it";
    await_bulletin(b, cause);
    EVENTUALLY(troubled_by(a, cause) && troubled_by(b, cause));
    assert_mentions(queue_status(keyed).note, cause);

    node_queue(b, "keyed", SETTINGS(BY_KEY, {"consume", "false"}));
    EVENTUALLY(queue_status(keyed).queued_count == KEYS && is_untroubled(a) && is_untroubled(b));
    cr_assert_str_empty(queue_status(keyed).note);
    cr_assert_eq(bulletin_count(b, cause), 1);
}

Test(terms, with_reroute_keys_pass_over_a_member_that_leaves_the_queue_unopened) {
    struct node *a = start_hosted("a", NULL);
    start_hosted("b", NULL);
    cluster_form();
    for (int i = 0; i < 8; i++) { /* Under single-node, b would get some of these. */
        struct flowring_queue *queue = node_queue(
            a, scratch_text("q%d", i),
            SETTINGS({"strategy", i == 0 ? "hash:key" : "single-node"}, {"when-down", "reroute"}, SOON));
        produce(a, (struct load){0, KEYS, .queue = queue});
        EVENTUALLY(queue_status(queue).queued_count == KEYS);
    }
}

Test(terms, the_status_of_a_queue_names_a_member_that_is_down_or_full_and_says_if_nobody_consumes) {
    every_queue_has("strategy", "hash:key");
    struct node *a = start_hosted("a", NULL);
    struct node *b = start_hosted("b", NULL);
    node_queue(b, "events", SETTINGS(BY_KEY, {"max-count", "1"}));
    cluster_form();
    produce(a, (struct load){0, 3 * KEYS});
    EVENTUALLY(strstr(queue_status(a->queue).note, "wait for b, which has no room") != NULL);
    node_stop(b);
    EVENTUALLY(strstr(queue_status(a->queue).note, "wait for b, which is not connected") != NULL);

    struct node *alone = start_alone(NULL);
    node_queue(alone, "events", SETTINGS({"consume", "false"}));
    commit_words(alone, "x y");
    assert_mentions(queue_status(alone->queue).note, "2 flowfiles wait for a member that consumes it");
}

Test(terms, strategies_that_differ_are_reported_for_as_long_as_they_do) {
    struct node *a = start_hosted("a", NULL);
    struct node *b = start_hosted("b", NULL);
    cluster_form();
    node_queue(a, "events", SETTINGS(BY_KEY, SOON));
    assert_mentions(await_event(a, FLOWRING_EVENT_BULLETIN), "strategy hash:key, but b with round-robin");
    node_queue(b, "events", SETTINGS({"strategy", "hash:Key"}, SOON));
    EVENTUALLY(troubled_by(a, "b with hash by another attribute") &&
               troubled_by(b, "hash:Key, but a with hash"));
    node_queue(b, "events", SETTINGS({"strategy", " HASH : key "}, SOON));
    EVENTUALLY(is_untroubled(a) && is_untroubled(b));
}

Test(terms, a_member_that_comes_with_another_strategy_is_reported_however_soon_it_goes) {
    every_queue_has("strategy", "hash:key");
    struct node *a = start_local("a", NULL);
    struct node *script = node_define("script", LOCAL, NULL);
    struct flowring_queue *keyed = node_queue(a, "keyed", SETTINGS(BY_KEY));
    node_start(script);
    cluster_form();
    produce(script,
            (struct load){0, KEYS, .queue = node_queue(script, "keyed", SETTINGS({"consume", "false"}))});
    EVENTUALLY(queue_status(keyed).queued_count == KEYS);
    node_stop(script);
    await_bulletin(a, "give every node the same");
}

Test(terms, a_wait_for_enough_members_names_the_one_that_has_not_opened_the_queue) {
    struct node *a = node_define("a", LOCAL, SETTINGS({"min-nodes", "2"}));
    struct node *b = node_define("b", LOCAL, SETTINGS({"min-nodes", "2"}));
    node_start(b);
    flowring_queue_close(b->queue);
    node_start(a);
    struct flowring_queue *keyed = node_queue(a, "keyed", SETTINGS(BY_KEY, SOON));
    flowring_queue_close(a->queue);
    const char *cause = "puts wait until 2 members are ready, and b has not opened it";
    EVENTUALLY(troubled_by(a, cause));
    assert_mentions(queue_status(keyed).note, cause);
    node_queue(b, "keyed", SETTINGS(BY_KEY));
    produce(a, (struct load){0, KEYS, .queue = keyed});
    EVENTUALLY(is_untroubled(a));
}

Test(terms, flowfiles_that_nobody_consumes_are_a_trouble) {
    struct node *a = start_local("a", NULL);
    node_queue(a, "events", SETTINGS({"consume", "false"}, SOON));
    commit_words(a, "x y");
    await_bulletin(a, "2 flowfiles wait for a member that consumes it");
    node_queue(a, "events", NULL);
    EVENTUALLY(is_untroubled(a));
}
