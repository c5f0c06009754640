/* What members tell each other for operators: pauses, processors, ages, debts and bulletins. */
#include "tests/library/child.h"
#include "tests/library/managing.h"
#include "tests/support/zookeeper.h"

#include <signal.h>
#include <sys/wait.h>

static struct zookeeper zookeeper;

static void stop_all(void) {
    cluster_stop();
    zookeeper_stop(&zookeeper);
}

TestSuite(operating, .fini = stop_all);

static void set_paused(struct node *via, const char *name, bool is_paused) {
    struct flowring_error outcome;
    enum flowring_status status;
    EVENTUALLY((status = flowring_pause(via->handle, name, is_paused, PATIENCE_MS, &outcome)) !=
               FLOWRING_AGAIN);
    CHECK(status == FLOWRING_OK, "%s", outcome.message);
}

static bool only_load_is_paused(const struct node *node) {
    char name[FLOWRING_NAME_BYTES_MAX + 1];
    return flowring_is_paused(node->handle, "load") && flowring_paused_at(node->handle, 0, name) &&
           strcmp(name, "load") == 0 && !flowring_paused_at(node->handle, 1, name);
}

Test(operating, a_pause_outlasts_absence_the_coordinator_and_the_election_data) {
    struct node *first = start_local("first", NULL);
    await_leader(FLOWRING_COORDINATOR);
    struct node *second = start_local("second", NULL);
    struct node *absent = start_local("absent", NULL);
    cluster_form();
    set_paused(absent, "read", true);
    node_stop(absent);
    set_paused(second, "load", true);
    set_paused(second, "read", false);
    cr_assert(only_load_is_paused(second));

    node_stop(first);
    node_start(absent);
    cluster_form();
    cr_assert(only_load_is_paused(absent));

    node_stop(absent);
    node_stop(second);
    tree_remove(scratch_path("cluster"));
    for (size_t i = 0; cluster_node(i) != NULL; i++)
        node_start(cluster_node(i));
    cluster_form();
    for (size_t i = 0; cluster_node(i) != NULL; i++)
        EVENTUALLY(only_load_is_paused(cluster_node(i)));
}

Test(operating, members_see_each_others_processors_and_what_waits_for_whom) {
    every_queue_has("strategy", "hash:key");
    struct node *a = start_local("a", NULL);
    await_leader(FLOWRING_COORDINATOR);
    struct node *b = start_local("b", NULL);
    struct node *c = start_local("c", NULL);
    cluster_form();
    const struct flowring_processor_status told[] = {
        {sizeof *told, "read", FLOWRING_PROCESSOR_RUNNING, .count = 7, .rate = 2.5},
        {sizeof *told, "load", FLOWRING_PROCESSOR_FAILING, 3, .failure_count = 2,
         .last_error = "it refused"}};
    struct flowring_processor_status seen = {.size = sizeof seen};
    MUST(flowring_set_processors(b->handle, told, COUNT_OF(told), NULL));
    EVENTUALLY(flowring_processor_status_at(c->handle, "b", 1, &seen));
    cr_assert(seen.state == FLOWRING_PROCESSOR_FAILING && seen.trouble_s == 3 && seen.failure_count == 2);
    cr_assert_str_eq(seen.last_error, "it refused");
    EVENTUALLY(flowring_processor_status_at(c->handle, "b", 0, &seen));
    cr_assert(strcmp(seen.name, "read") == 0 && seen.count == 7 && seen.rate == 2.5);
    cr_assert_not(flowring_processor_status_at(c->handle, "b", 2, &seen));

    node_stop(b);
    EVENTUALLY(!view_of(c, b).in_touch && view_of(a, b).state == FLOWRING_DISCONNECTED);
    produce(a, (struct load){0, KEYS});
    EVENTUALLY(view_of(c, b).in_doubt_count + view_of(c, b).awaiting_count ==
               KEYS - queue_status(a->queue).queued_count - queue_status(c->queue).queued_count);
    cr_assert_gt(view_of(c, b).in_doubt_count + view_of(c, b).awaiting_count, 0);
}

Test(operating, an_age_grows_without_heartbeats_and_outlasts_a_restart) {
    every_node_has("heartbeat-interval", "60s");
    every_node_has("link-timeout", "120s");
    every_queue_has("strategy", "local");
    struct node *watcher = start_local("watcher", NULL);
    await_leader(FLOWRING_COORDINATOR);
    struct node *node = start_local("a", NULL);
    cluster_form();
    uint64_t since_ms = monotonic_ms();
    commit_words(node, "old");
    EVENTUALLY(view_of(watcher, node).heartbeat_age_ms > 2000 &&
               share_of(watcher, node, "events").oldest_age_s >= 2);
    EVENTUALLY(share_of(node, node, "events").oldest_age_s >= 2);
    commit_words(node, "young");

    node_restart(node);
    cluster_form();
    uint64_t age_s = share_of(node, node, "events").oldest_age_s;
    cr_assert(age_s >= 2 && age_s <= (monotonic_ms() - since_ms) / 1000 + 1);
    assert_queue_holds(node, node->queue, "old young");
    cr_assert_eq(share_of(node, node, "events").oldest_age_s, 0);
}

/* It is frozen while the coordinator restarts, so that it cannot take the role. */
static void witness(struct node *node) {
    await_bulletin(node, "remember this");
    raise(SIGSTOP);
    flowring_bulletin_post(node->handle, scratch_text("%s is awake", node->id));
    for (;;)
        pause_before(UINT64_MAX);
}

Test(operating, bulletins_reach_a_coordinator_that_has_just_started_and_are_not_repeated) {
    struct node *witnesses[] = {node_define("one", LOCAL, NULL), node_define("other", LOCAL, NULL)};
    pid_t children[] = {child_start_later(witnesses[0], witness), child_start_later(witnesses[1], witness)};
    struct node *coordinator = start_local("coordinator", NULL);
    await_leader(FLOWRING_COORDINATOR);
    flowring_bulletin_post(coordinator->handle, "remember this");
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        cr_assert_eq(kill(children[i], SIGCONT), 0);
        cr_assert_eq(waitpid(children[i], NULL, WUNTRACED), children[i]);
    }

    node_restart(coordinator);
    EVENTUALLY(node_status(coordinator).coordinator);
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        cr_assert_eq(kill(children[i], SIGCONT), 0);
        await_bulletin(coordinator, scratch_text("%s is awake", witnesses[i]->id));
    }
    await_bulletin(coordinator, "remember this");
    cr_assert_eq(bulletin_count(coordinator, "remember this"), 1);
    for (size_t i = 0; i < COUNT_OF(children); i++)
        child_kill(children[i]);
}

static void assert_start_is_quiet(enum membership membership) {
    every_node_has("heartbeat-misses", "100");
    start_three_members(membership);
    for (size_t i = 0; cluster_node(i) != NULL; i++) {
        const struct node *node = cluster_node(i);
        if (membership == REMOTE)
            EVENTUALLY(view_of(node, node).copy_state == FLOWRING_COPY_WHOLE);
    }
    for (size_t i = 0; cluster_node(i) != NULL; i++) {
        struct flowring_event event = {.size = sizeof event};
        while (flowring_event_next(cluster_node(i)->handle, &event, 0) == FLOWRING_OK)
            cr_assert(event.kind != FLOWRING_EVENT_BULLETIN || event.severity == FLOWRING_SEVERITY_INFO, "%s",
                      event.message);
    }
}

Test(operating, a_healthy_start_in_a_directory_warns_of_nothing) {
    assert_start_is_quiet(LOCAL);
}

Test(operating, a_healthy_start_under_zookeeper_warns_of_nothing) {
    zookeeper_start(&zookeeper, 1);
    every_node_has("zookeeper", zookeeper.address);
    assert_start_is_quiet(REMOTE);
}

Test(operating, an_id_that_is_not_utf8_is_refused) {
    const char *const refused[] = {"caf\xe9",          "\x80",    "\xc0\xaf", "\xed\xa0\x80",
                                   "\xf4\x90\x80\x80", "\xe2\x82"};
    struct node *node = node_define("a", ALONE, NULL);
    struct flowring_error error;
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        node_set(node, "id", refused[i]);
        ANSWERS(FLOWRING_INVALID, node_try_open(node, &error));
        assert_mentions(error.message, "not valid UTF-8");
    }
    node_set(node, "id", "caf\xc3\xa9-\xe2\x82\xac-\xf0\x9f\x98\x80");
    node_start(node);
}
