#include "tests/library/child.h"
#include "tests/library/managing.h"

#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define ANY_FLOW ((struct flowring_flow_change){.replaces_version = FLOWRING_ANY_VERSION})
#define FORCED_FLOW ((struct flowring_flow_change){.replaces_version = FLOWRING_ANY_VERSION, .force = true})

static struct node *a, *b, *c;

static void start_three(void) {
    start_three_members(LOCAL);
    a = cluster_node(0);
    b = cluster_node(1);
    c = cluster_node(2);
}

TestSuite(membership, .fini = cluster_stop);
TestSuite(flows, .init = start_three, .fini = cluster_stop);

Test(membership, a_node_that_stops_is_disconnected_with_what_it_holds_and_rejoins_unaided) {
    start_three();
    produce(a, (struct load){.count = 300});
    await_delivery(a);
    node_stop(c);
    await_state(c, FLOWRING_DISCONNECTED);
    cr_assert_eq(view_of(a, c).held_count, 100);

    node_start(c);
    await_state(c, FLOWRING_CONNECTED);
    assert_exactly_once(300);
}

Test(membership, what_a_host_publishes_of_its_member_reaches_the_others) {
    char text[FLOWRING_METADATA_SIZE + 1] = "";

    start_three();
    memset(text, 'm', FLOWRING_METADATA_SIZE);
    cr_assert_eq(flowring_set_metadata(c->handle, text, NULL), FLOWRING_TOO_LARGE);
    cr_assert_eq(flowring_set_metadata(c->handle, text + 1, NULL), FLOWRING_OK);
    EVENTUALLY(strcmp(view_of(b, c).metadata, text + 1) == 0);
    cr_assert_eq(flowring_set_metadata(c->handle, "", NULL), FLOWRING_OK);
    EVENTUALLY(view_of(b, c).metadata[0] == '\0');
}

static atomic_bool *child_has_joined;

static void join_and_idle(struct node *node) {
    EVENTUALLY(node_status(node).state == FLOWRING_CONNECTED);
    *child_has_joined = true;
    EVENTUALLY(runs_flow(node, "changed meanwhile", 1) && node_status(node).state == FLOWRING_CONNECTED);
    *child_has_joined = false;
    for (;;)
        pause();
}

/* `a` coordinates, and `b` is a child that is frozen once it has joined. */
static pid_t start_and_freeze(void (*life)(struct node *node), const char *flow) {
    every_node_has("heartbeat-interval", "100ms");
    child_has_joined = shared_memory(sizeof *child_has_joined);
    b = node_define("frozen", LOCAL, NULL);
    a = node_define("first", LOCAL, NULL);
    pid_t child = child_start_later(b, life);
    node_start(a);
    await_leader(FLOWRING_COORDINATOR);
    if (flow != NULL)
        apply_flow(a, flow, ANY_FLOW, FLOWRING_OK);
    cr_assert_eq(kill(child, SIGCONT), 0);
    EVENTUALLY(*child_has_joined);
    child_freeze(child);
    return child;
}

Test(membership, a_silent_node_is_disconnected_with_a_bulletin_and_rejoined_when_it_resumes) {
    pid_t child = start_and_freeze(join_and_idle, NULL);
    await_state(b, FLOWRING_DISCONNECTED);
    await_bulletin(a, "frozen is disconnected: it missed 8 heartbeats");
    apply_flow(a, "changed meanwhile", FORCED_FLOW, FLOWRING_OK);
    cr_assert_eq(kill(child, SIGCONT), 0);
    await_state(b, FLOWRING_CONNECTED);
    EVENTUALLY(!*child_has_joined);
    child_kill(child);
}

static void join_and_await_removal(struct node *node) {
    EVENTUALLY(node_status(node).state == FLOWRING_CONNECTED);
    *child_has_joined = true;
    EVENTUALLY(node_status(node).state == FLOWRING_REMOVED);
}

Test(membership, a_node_that_was_removed_while_out_of_touch_stays_removed_when_it_dials_again) {
    pid_t child = start_and_freeze(join_and_await_removal, NULL);
    await_state(b, FLOWRING_DISCONNECTED);
    act(a, b, FLOWRING_ACTION_FORCE_REMOVE, FLOWRING_OK);
    EVENTUALLY(!node_reaches(a, b));
    cr_assert_eq(usleep(1200 * 1000), 0); /* Until its link to the coordinator has timed out too. */
    cr_assert_eq(kill(child, SIGCONT), 0);
    child_await_death(child);
    cr_assert_str_empty(view_of(a, b).id);
}

Test(membership, the_last_member_hears_of_its_own_removal) {
    a = start_local("a", NULL);
    await_state(a, FLOWRING_CONNECTED);
    act(a, a, FLOWRING_ACTION_DISCONNECT, FLOWRING_OK);
    act(a, a, FLOWRING_ACTION_FORCE_REMOVE, FLOWRING_OK);
    EVENTUALLY(node_status(a).state == FLOWRING_REMOVED);
}

Test(membership, a_roster_that_vanished_is_restored_from_a_member_even_if_the_coordinator_is_new) {
    pid_t child = start_and_freeze(join_and_await_removal, "running");
    node_stop(a);
    glob_t rosters;
    cr_assert_eq(glob(scratch_path("*/cluster-*"), 0, NULL, &rosters), 0);
    for (size_t i = 0; i < rosters.gl_pathc; i++)
        cr_assert_eq(unlink(rosters.gl_pathv[i]), 0);
    globfree(&rosters);
    tree_remove(a->data_dir);
    node_start(a);
    apply_flow(a, "seeded", (struct flowring_flow_change){.replaces_version = 0}, FLOWRING_OK);

    cr_assert_eq(kill(child, SIGCONT), 0);
    await_bulletin(a, "restored from what frozen last heard");
    EVENTUALLY(runs_flow(a, "running", 2));
    await_state(b, FLOWRING_CONNECTED);
    child_kill(child);
}

Test(membership, the_minimum_of_nodes_holds_back_only_a_cluster_that_is_starting) {
    every_node_has("min-nodes", "3");
    a = start_local("a", NULL);
    b = start_local("b", NULL);
    EVENTUALLY(strstr(node_status(b).trouble, "min-nodes") != NULL);
    ANSWERS(FLOWRING_FULL, put_number(b->session, b->queue, 0, 0, 0));

    c = start_local("c", NULL);
    EVENTUALLY(node_status(a).trouble[0] == '\0' && node_status(b).trouble[0] == '\0');
    node_stop(c);
    produce(b, (struct load){.count = 10});
    node_restart(a);
    produce(a, (struct load){.first = 10, .count = 10});
    node_start(c);
    assert_exactly_once(20);
}

static void coordinate_until_killed(struct node *node) {
    EVENTUALLY(node_status(node).state == FLOWRING_CONNECTED);
}

Test(membership, a_member_that_a_new_coordinator_never_hears_still_times_out) {
    every_node_has("heartbeat-interval", "100ms");
    struct node *dead = node_define("dead", LOCAL, NULL);
    live_and_be_killed(dead, coordinate_until_killed);
    struct node *heir = start_local("heir", NULL);
    await_state(dead, FLOWRING_DISCONNECTED);
    cr_assert_eq(view_of(heir, dead).heartbeat_age_ms, UINT64_MAX);
    await_state(heir, FLOWRING_CONNECTED);
}

Test(membership, a_disconnected_node_gets_nothing_and_stays_out_across_a_restart_of_everything) {
    start_three();
    act(b, c, FLOWRING_ACTION_DISCONNECT, FLOWRING_OK);
    await_state(c, FLOWRING_DISCONNECTED);
    ANSWERS(FLOWRING_FULL, put_number(c->session, c->queue, 0, 0, 0));
    for (size_t i = 0; i < 3; i++)
        node_stop(cluster_node(i));
    for (size_t i = 3; i-- > 0;)
        node_start(cluster_node(i));
    await_state(a, FLOWRING_CONNECTED);
    await_state(c, FLOWRING_DISCONNECTED);

    produce(a, (struct load){.count = 300});
    assert_exactly_once(300);
    cr_assert_eq(arrival_count_at(c), 0);
    act(c, c, FLOWRING_ACTION_CONNECT, FLOWRING_OK);
    await_state(c, FLOWRING_CONNECTED);
}

Test(membership, the_keys_of_a_disconnected_node_wait_for_it_in_order) {
    every_queue_has("strategy", "hash:key");
    start_three();
    produce(a, (struct load){.count = 3 * KEYS});
    act(a, c, FLOWRING_ACTION_DISCONNECT, FLOWRING_OK);
    produce(a, (struct load){.first = 3 * KEYS, .count = KEYS});
    cr_assert_gt(queue_status(a->queue).outbound_count, 0);
    act(a, c, FLOWRING_ACTION_CONNECT, FLOWRING_OK);
    assert_exactly_once_in_key_order(4 * KEYS);
}

Test(membership, the_primary_role_leaves_each_disconnected_node_and_returns_when_one_connects) {
    start_three();
    for (size_t i = 0; i < 3; i++) {
        struct node *primary = await_leader(FLOWRING_PRIMARY);
        source_advance(primary, 10);
        act(a, primary, FLOWRING_ACTION_DISCONNECT, FLOWRING_OK);
        EVENTUALLY(!node_status(primary).primary);
    }
    for (size_t i = 0; i < 3; i++)
        act(a, cluster_node(i), FLOWRING_ACTION_CONNECT, FLOWRING_OK);
    source_advance(await_leader(FLOWRING_PRIMARY), 10);
    assert_exactly_once(40);
}

Test(membership, a_hosts_bulletin_reaches_every_node_and_outlasts_the_coordinator) {
    start_three();
    flowring_bulletin_post(c->handle, "mind the gap");
    await_bulletin(a, "mind the gap");
    await_bulletin(b, "mind the gap");
    await_bulletin(c, "mind the gap");
    struct node *coordinator = await_leader(FLOWRING_COORDINATOR);
    node_stop(coordinator);
    await_leader(FLOWRING_COORDINATOR);
    node_start(coordinator);
    await_bulletin(coordinator, "mind the gap");
}

Test(membership, a_node_with_another_secret_does_not_join_and_says_why) {
    start_three();
    struct node *stranger = start_local("stranger", SETTINGS({"secret-file", scratch_path("other")}));
    EVENTUALLY(strstr(node_status(stranger).trouble, "another secret") != NULL);
    await_bulletin(a, "refused a link from stranger");
    cr_assert_str_empty(view_of(a, stranger).id);
    cr_assert_eq(node_status(stranger).state, FLOWRING_CONNECTING);
}

Test(membership, an_unknown_member_and_a_node_without_a_coordinator_are_refused) {
    start_three();
    assert_mentions(act(a, &(struct node){.id = "nobody"}, FLOWRING_ACTION_CONNECT, FLOWRING_INVALID),
                    "nobody");
    assert_mentions(act(start_alone(NULL), a, FLOWRING_ACTION_CONNECT, FLOWRING_INVALID), "no coordinator");
}

Test(flows, reach_every_node_and_one_that_joins_later_before_it_is_connected) {
    apply_flow(b, "first", ANY_FLOW, FLOWRING_OK);
    cr_assert(runs_flow(b, "first", 1));
    EVENTUALLY(runs_flow(a, "first", 1) && runs_flow(c, "first", 1));

    struct node *late = start_local("late", NULL);
    EVENTUALLY(node_status(late).state == FLOWRING_CONNECTED);
    cr_assert(runs_flow(late, "first", 1));
}

Test(flows, get_a_new_version_only_when_they_change) {
    apply_flow(a, "first", ANY_FLOW, FLOWRING_OK);
    assert_mentions(apply_flow(a, "first", ANY_FLOW, FLOWRING_OK), "unchanged");
    apply_flow(a, "second", ANY_FLOW, FLOWRING_OK);
    apply_flow(a, "first", ANY_FLOW, FLOWRING_OK);
    EVENTUALLY(runs_flow(c, "first", 3));
}

Test(flows, are_seeded_only_where_there_is_none) {
    apply_flow(a, "first", (struct flowring_flow_change){.replaces_version = 0}, FLOWRING_OK);
    apply_flow(b, "rival", (struct flowring_flow_change){.replaces_version = 0}, FLOWRING_INVALID);
    EVENTUALLY(runs_flow(b, "first", 1));
}

Test(flows, are_refused_while_a_member_is_down_unless_forced_and_then_reach_it_even_as_coordinator) {
    apply_flow(a, "first", ANY_FLOW, FLOWRING_OK);
    node_stop(c);
    await_state(c, FLOWRING_DISCONNECTED);
    assert_mentions(apply_flow(a, "second", ANY_FLOW, FLOWRING_INVALID), "c is disconnected");
    apply_flow(a, "second", FORCED_FLOW, FLOWRING_OK);

    node_stop(a);
    node_stop(b);
    node_start(c);
    EVENTUALLY(strstr(view_of(c, c).note, "waiting for version 2") != NULL);
    cr_assert_eq(node_status(c).state, FLOWRING_CONNECTING);
    node_start(a);
    await_state(c, FLOWRING_CONNECTED);
    cr_assert(runs_flow(c, "second", 2));
}

Test(flows, never_drop_a_queue_that_holds_flowfiles_and_a_refusal_leaves_the_old_one_stored) {
    struct flowring_flow_change without_events = FORCED_FLOW;
    without_events.queues = (const char *[]){"zebra", "apple", NULL};
    apply_flow(a, "first", ANY_FLOW, FLOWRING_OK);
    produce(a, (struct load){.count = 1});
    await_delivery(a);
    assert_mentions(apply_flow(b, "second", without_events, FLOWRING_INVALID), "\"events\" holds");
    assert_mentions(apply_flow(b, "third", without_events, FLOWRING_INVALID), "\"events\" holds");

    for (size_t i = 0; i < 3; i++)
        node_stop(cluster_node(i));
    for (size_t i = 0; i < 3; i++)
        node_start(cluster_node(i));
    cluster_form();
    cr_assert(runs_flow(c, "first", 1));
    assert_exactly_once(1);
    apply_flow(b, "second", without_events, FLOWRING_OK);
}

Test(flows, when_forced_say_what_the_absent_members_hold) {
    produce(a, (struct load){.count = 300});
    await_delivery(a);
    node_stop(c);
    await_state(c, FLOWRING_DISCONNECTED);
    assert_mentions(apply_flow(a, "first", FORCED_FLOW, FLOWRING_OK), "hold 100 flowfiles");
}

Test(flows, may_reach_their_limit_but_not_pass_it) {
    const char *largest = scratch_text("%0*d", FLOWRING_FLOW_BYTES_MAX, 0);
    apply_flow(a, scratch_text("%s0", largest), ANY_FLOW, FLOWRING_TOO_LARGE);
    apply_flow(a, largest, ANY_FLOW, FLOWRING_OK);
    EVENTUALLY(runs_flow(c, largest, 1));
}

Test(membership, removing_the_only_member_that_knows_a_wiped_position_marks_what_is_read_again) {
    struct node *writer = start_local("writer", NULL);
    await_leader(FLOWRING_PRIMARY);
    struct node *other = start_local("other", NULL);
    cluster_form();
    node_stop(other);
    source_advance(writer, 10);
    consume_until(10);
    node_stop(writer);
    tree_remove(scratch_path("cluster"));

    node_start(other);
    await_leader(FLOWRING_PRIMARY);
    node_start(writer);
    await_state(writer, FLOWRING_CONNECTED);
    act(other, writer, FLOWRING_ACTION_OFFLOAD, FLOWRING_OK);
    await_state(writer, FLOWRING_OFFLOADED);
    act(other, writer, FLOWRING_ACTION_REMOVE, FLOWRING_OK);
    node_stop(writer);

    source_advance(other, 10);
    consume_until(20);
    for (uint32_t number = 0; number < 20; number++)
        cr_assert_leq(arrival_of(number)->unmarked_times, 1, "number %u", number);
}
