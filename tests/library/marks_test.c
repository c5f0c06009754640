/* What a commit puts inherits the possible-duplicate mark from what it took. */
#include "tests/library/traffic.h"

static struct node *node;
static struct flowring_queue *onward;

static void mark_queued(void) {
    uint64_t count;
    MUST(flowring_mark_possible_duplicates(node->handle, "events", &count, NULL));
}

/* The queue holds a marked flowfile, and then a plain one. */
static void start_with(struct node *started) {
    node = started;
    onward = node_queue(node, "onward", NULL);
    commit_words(node, "marked");
    mark_queued();
    commit_words(node, "plain");
}

static void start_node(void) {
    start_with(start_alone(NULL));
}

TestSuite(inheritance, .init = start_node, .fini = cluster_stop);
TestSuite(prepared_inheritance, .fini = cluster_stop);

static void put(uint32_t number, size_t content_bytes) {
    MUST(put_number(node->session, onward, number, content_bytes, PATIENCE_MS));
}

/* Of `count` numbers, those below `marked_count` are marked. */
static void assert_marked(uint32_t marked_count, uint32_t count) {
    EVENTUALLY((consume(node, onward), arrival_count() == count));
    for (uint32_t number = 0; number < count; number++)
        cr_assert_eq(arrival_of(number)->marks, number < marked_count ? FLOWRING_POSSIBLE_DUPLICATE : 0,
                     "number %u", number);
}

Test(inheritance, covers_every_put_of_the_commit_and_none_of_the_next) {
    put(0, 3 * MIB);
    take_one(node->session, node->queue);
    put(1, 0);
    put(2, 3 * MIB);
    commit(node->session);
    take_one(node->session, node->queue);
    put(3, 0);
    commit(node->session);
    node_restart(node);
    onward = node_queue(node, "onward", NULL);
    assert_marked(3, 4);
}

Test(inheritance, follows_a_flowfile_that_is_kept_or_read_once_kept) {
    struct flowring_flowfile *kept;
    struct flowring_slice piece;
    put(0, 3 * MIB);
    take_one(node->session, node->queue);
    MUST(flowring_keep(node->session, &kept));
    commit(node->session);
    MUST(flowring_read(node->session, kept, &piece, PATIENCE_MS));
    put(1, 0);
    commit(node->session);
    flowring_ack(kept);
    put(2, 0);
    commit(node->session);
    assert_marked(2, 3);
}

Test(inheritance, ends_with_a_rollback_and_leaves_out_what_was_not_walked) {
    take_one(node->session, node->queue);
    flowring_rollback(node->session);
    MUST(flowring_take(node->session, node->queue, 2, PATIENCE_MS));
    put(0, 0);
    commit(node->session);
    assert_marked(0, 1);
}

Test(inheritance, is_also_had_by_asking_for_one_commit_and_ends_with_a_rollback) {
    put(0, 3 * MIB);
    flowring_mark_commit(node->session);
    put(1, 0);
    commit(node->session);
    put(2, 0);
    commit(node->session);
    flowring_mark_commit(node->session);
    flowring_rollback(node->session);
    put(3, 0);
    commit(node->session);
    assert_marked(2, 4);
}

Test(prepared_inheritance, holds_for_a_commit_that_sets_cluster_state) {
    struct node *started = start_local("a", NULL);
    await_leader(FLOWRING_PRIMARY);
    start_with(started);
    state_text(node->session, FLOWRING_CLUSTER_STATE, "position");
    put(0, 3 * MIB);
    take_one(node->session, node->queue);
    state_set_number(node->session, FLOWRING_CLUSTER_STATE, "position", 1);
    commit(node->session);
    assert_marked(1, 1);
}

/* ---- Marking only what a consumer may have acted on ---- */

TestSuite(reach, .fini = cluster_stop);

static void put_three_commits(void) {
    onward = node_queue(node, "onward", (struct flowring_setting[]){{"strategy", "local"}, {NULL, NULL}});
    for (uint32_t first = 0; first < 30; first += 10)
        produce(node, (struct load){.first = first, .count = 10, .queue = onward});
}

static uint64_t reach_of_taking(uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        take_one(node->session, onward);
    uint64_t reach = flowring_take_reach(node->session, onward);
    flowring_rollback(node->session);
    return reach;
}

Test(reach, covers_what_was_taken_and_spares_later_commits_through_a_restart) {
    const struct flowring_setting two_copies[] = {{"copies", "2"}, {NULL, NULL}};
    struct flowring_node_status status = {.size = sizeof status};
    uint64_t count;
    node = start_local("a", two_copies);
    start_local("b", two_copies);
    EVENTUALLY(
        (flowring_node_status_get(node->handle, &status, NULL), status.copy_state == FLOWRING_COPY_WHOLE));
    put_three_commits();
    cr_assert_eq(reach_of_taking(0), 0);
    cr_assert_eq(reach_of_taking(12), 20);
    MUST(flowring_mark_oldest(node->handle, "onward", 20, &count, NULL));
    cr_assert_eq(count, 20);
    node_restart(node);
    onward = node_queue(node, "onward", (struct flowring_setting[]){{"strategy", "local"}, {NULL, NULL}});
    EVENTUALLY((consume(node, onward), arrival_count() == 30));
    for (uint32_t number = 0; number < 30; number++)
        cr_assert_eq(arrival_of(number)->unmarked_times, number >= 20, "number %u", number);
}

Test(reach, is_the_whole_queue_in_a_directory_that_the_first_release_may_open) {
    uint64_t count;
    node = start_alone(NULL);
    put_three_commits();
    MUST(flowring_mark_oldest(node->handle, "onward", 1, &count, NULL));
    cr_assert_eq(count, 30);
    assert_marked(30, 30);
}
