/* Reading cluster state beside its source. */
#include "tests/library/registry.h"
#include "tests/library/traffic.h"
#include "tests/support/zookeeper.h"

#include <poll.h>

TestSuite(peek, .fini = cluster_stop);

static const char *peeked(struct flowring_session *session, const char *key) {
    struct flowring_slice value;
    MUST(flowring_state_peek(session, key, &value, PATIENCE_MS));
    return value.data != NULL ? scratch_text("%.*s", (int)value.size, (const char *)value.data) : "(unset)";
}

static void stage(struct node *source, const char *position) {
    put_text(source->session, source->queue, position);
    MUST(flowring_state_set(source->session, FLOWRING_CLUSTER_STATE, "position", flowring_text(position)));
}

static void peek_beside(struct node *source, struct node *other) {
    struct flowring_session *watchers[] = {node_session(source), node_session(other)};
    const char *before = state_text(source->session, FLOWRING_CLUSTER_STATE, "position");
    cr_assert_str_eq(before, "(unset)");
    for (int i = 0; i < 5; i++) {
        const char *position = scratch_text("%d", i);
        stage(source, position);
        cr_assert_str_eq(peeked(watchers[0], "position"), before);
        cr_assert_str_eq(peeked(watchers[1], "position"), before);
        commit(source->session);
        before = position;
    }
    cr_assert_str_eq(peeked(source->session, "position"), before);
    cr_assert_str_eq(peeked(watchers[1], "another"), "(unset)");
    cr_assert_eq(node_counter(source, "commits_fenced"), 0);
}

Test(peek, any_member_sees_what_is_committed_and_the_source_goes_on) {
    struct node *a = start_local("a", NULL);
    EVENTUALLY(node_status(a).primary);
    struct node *b = start_local("b", NULL);
    cluster_form();
    peek_beside(a, b);
}

Test(peek, so_it_does_under_zookeeper_where_a_node_can_also_leave) {
    struct zookeeper zookeeper;
    zookeeper_start(&zookeeper, 1);
    every_node_has("zookeeper", zookeeper.address);
    every_node_has("session-timeout", "60s"); /* So that no load ends a role. */
    MUST(flowring_secret_create(scratch_path("secret"), NULL));
    struct node *a = node_define("a", REMOTE, NULL);
    struct node *b = node_define("b", REMOTE, NULL);
    node_start(a);
    EVENTUALLY(node_status(a).primary);
    node_start(b);
    cr_assert_str_eq(peeked(b->session, "position"), "(unset)");
    cluster_form();
    peek_beside(a, b);
    MUST(flowring_leave(a->handle, PATIENCE_MS, NULL));
    node_stop(a);
    cr_assert_str_eq(peeked(b->session, "position"), "4");
    cr_assert_eq(queue_status(b->queue).queued_count, 5);
    cluster_stop();
    zookeeper_stop(&zookeeper);
}

Test(peek, so_does_a_node_that_is_alone) {
    struct node *node = start_alone(NULL);
    peek_beside(node, node);
}

Test(peek, a_hosted_node_asks_its_provider_until_that_answers_and_tells_a_loop_when) {
    struct node *a = registry_member("a");
    struct node *b = registry_member("b");
    struct flowring_slice value;
    node_start(a);
    node_start(b);
    cluster_form();
    registry_elect(a);
    peek_beside(a, b);

    struct pollfd bell = {.fd = flowring_session_fd(b->session), .events = POLLIN};
    registry_set_unreadable(true);
    EVENTUALLY(flowring_state_peek(b->session, "position", &value, 0) == FLOWRING_AGAIN &&
               registry_failed_reads() >= 2);
    ANSWERS(FLOWRING_AGAIN, flowring_state_peek(node_session(b), "position", &value, 0)); /* It is left so. */
    registry_set_unreadable(false);
    while (flowring_state_peek(b->session, "position", &value, 0) == FLOWRING_AGAIN)
        cr_assert_eq(poll(&bell, 1, PATIENCE_MS), 1);
    cr_assert(slice_is(value, "4"));

    registry_forget();
    cr_assert_str_eq(peeked(node_session(a), "position"), "4");
}

Test(peek, it_needs_a_provider) {
    struct node *node = start_hosted("a", NULL);
    ANSWERS(FLOWRING_INVALID,
            flowring_state_peek(node->session, "k", &(struct flowring_slice){0}, PATIENCE_MS));
}

Test(peek, a_loop_that_never_waits_gets_the_answers_for_several_keys) {
    struct node *a = start_local("a", NULL);
    struct flowring_slice value;
    unsigned answered = 0;
    EVENTUALLY((answered |= (flowring_state_peek(a->session, "one", &value, 0) == FLOWRING_OK ? 1U : 0),
                answered |= (flowring_state_peek(a->session, "two", &value, 0) == FLOWRING_OK ? 2U : 0)) ==
               3);
}
