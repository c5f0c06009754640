/* A node comes back without its data, or with data that has been taken over. */
#include "tests/copies/pairs.h"
#include "tests/support/process.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

TestSuite(returning, .init = use_copies, .fini = cluster_stop);

Test(returning, on_an_empty_directory_gets_its_data_back_under_queues_that_are_open) {
    every_queue_has("strategy", "local");
    struct node *owner = start_local("owner", NULL);
    struct node *buddy = start_local("buddy", NULL);
    await_copy_on(owner, "buddy");
    state_set_number(owner->session, FLOWRING_LOCAL_STATE, "length", 4096);
    produce(owner, (struct load){.count = 2000, .content_bytes = KIB});
    consume_some(owner, owner->queue, 500);
    node_stop(owner);
    node_stop(buddy);
    tree_remove(owner->data_dir);

    /* Until the buddy is back, nothing may be made of the empty store. */
    struct flowring_slice value;
    node_start(owner);
    ANSWERS(FLOWRING_AGAIN, flowring_state_get(owner->session, FLOWRING_LOCAL_STATE, "length", &value, 50));
    ANSWERS(FLOWRING_FULL, put_number(owner->session, owner->queue, 2000, 0, 50));
    node_start(buddy);

    cr_assert_eq(state_number(owner->session, FLOWRING_LOCAL_STATE, "length"), 4096);
    cr_assert_not(flowring_state_is_stale(owner->session, "length"));
    cr_assert_eq(node_counter(owner, "journals_restored"), 1);
    await_bulletin(owner, "has got its data back");
    produce(owner, (struct load){.first = 2000, .count = 100});
    assert_exactly_once(2100);
    cr_assert_eq(arrival_count_at(owner), 2100);
}

/* ---- After a freeze ---- */

static struct {
    atomic_bool has_committed;
    atomic_bool has_rejoined;
} * sleeper;

static void outlive_own_takeover(struct node *node) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_error error;
    enum flowring_status failure;
    state_set_number(node->session, FLOWRING_LOCAL_STATE, "length", 4096);
    produce(node, (struct load){.count = 200});
    take_one(node->session, node->queue);
    sleeper->has_committed = true;

    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    while ((failure = flowring_node_status_get(node->handle, &status, &error)) == FLOWRING_OK)
        CHECK(pause_before(deadline_ms), "it never heard of its takeover");
    ANSWERS(FLOWRING_TAKEN_OVER, failure);
    assert_mentions(error.message, "opened again");
    ANSWERS(FLOWRING_TAKEN_OVER, flowring_commit(node->session, PATIENCE_MS));

    node_restart(node);
    CHECK(state_number(node->session, FLOWRING_LOCAL_STATE, "length") == 4096, "its local state is gone");
    await_copy_on(node, "buddy");
    CHECK(queue_status(node->queue).queued_count == 0, "it has kept flowfiles that were taken over");
    sleeper->has_rejoined = true;
}

Test(returning, from_a_freeze_is_told_of_its_takeover_and_rejoins_empty) {
    every_queue_has("strategy", "local");
    sleeper = shared_memory(sizeof *sleeper);
    struct trio trio = trio_define(outlive_own_takeover);
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    EVENTUALLY(sleeper->has_committed);
    child_freeze(trio.child);
    order_takeover(trio.buddy, trio.doomed);
    await_state(trio.doomed, FLOWRING_OFFLOADED);

    trio_resume_doomed(&trio);
    child_await_death(trio.child);
    cr_assert(sleeper->has_rejoined);
    cr_assert_gt(entry_count(path_join(trio.doomed->data_dir, "set-aside")), 0);
    assert_exactly_once(200);
}

static void commit_some(struct node *node) {
    produce(node, (struct load){.count = 200});
}

/* It waits for its buddy's takeover, which must not in turn wait for somewhere to send the flowfiles. */
Test(returning, as_the_only_destination_takes_what_its_lost_buddy_held) {
    struct trio trio = trio_define(commit_some);
    node_set(trio.bystander, "send-only", "true");
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    trio_await_loss(&trio);
    order_takeover(trio.buddy, trio.doomed);
    await_state(trio.doomed, FLOWRING_OFFLOADED);
    await_copy_on(trio.buddy, "bystander");
    node_stop(trio.buddy);

    node_start(trio.doomed);
    order_takeover(trio.bystander, trio.buddy);
    await_state(trio.buddy, FLOWRING_OFFLOADED);
    assert_exactly_once(200);
}

/* ---- Without its cluster ---- */

static uint32_t unmarked_count_when_alone(const char *id) {
    struct node *alone = node_define(id, ALONE, SETTINGS({"copies", "1"}));
    uint32_t count = 0;
    node_start(alone);
    cr_assert_eq(consume(alone, alone->queue), 200);
    for (uint32_t number = 0; number < 200; number++)
        count += arrival_of(number)->unmarked_times;
    return count;
}

Test(returning, alone_after_a_crash_marks_what_may_have_been_taken_over) {
    every_queue_has("strategy", "local");
    struct trio trio = trio_define(commit_some);
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    child_await_death(trio.child);
    assert_mentions(file_read(path_join(trio.doomed->data_dir, "store"), NULL), "format 2");
    cr_assert_eq(unmarked_count_when_alone("doomed"), 0);
}

Test(returning, alone_after_a_clean_stop_marks_nothing) {
    every_queue_has("strategy", "local");
    struct node *owner = start_local("owner", NULL);
    start_local("buddy", NULL);
    await_copy_on(owner, "buddy");
    commit_some(owner);
    node_stop(owner);
    cr_assert_eq(unmarked_count_when_alone("owner"), 200);
}

static void stay(struct node *node) {
    (void)node;
    for (;;)
        pause();
}

Test(returning, alone_after_a_stop_that_the_coordinator_missed_marks_what_may_have_been_taken_over) {
    every_queue_has("strategy", "local");
    struct trio trio = trio_define(stay);
    trio_resume_doomed(&trio);
    EVENTUALLY(path_exists(path_join(trio.doomed->data_dir, "membership"))); /* So it is the coordinator. */
    node_start(trio.buddy);
    node_start(trio.bystander);
    await_copy_on(trio.bystander, "buddy");
    commit_some(trio.bystander);
    child_freeze(trio.child);
    node_stop(trio.bystander);
    cr_assert_eq(unmarked_count_when_alone("bystander"), 0);
    child_kill(trio.child);
}

/* ---- Mirrors that are not what they were ---- */

/* Its backlog lies in a local queue, and it is stopped. */
static struct node *stop_owner_of(uint32_t count, struct node **buddy) {
    every_queue_has("strategy", "local");
    struct node *owner = start_local("owner", NULL);
    *buddy = start_local("buddy", NULL);
    await_copy_on(owner, "buddy");
    produce(owner, (struct load){.count = count, .content_bytes = KIB, .per_commit = 10});
    node_stop(owner);
    return owner;
}

static void assert_all_arrive_once_it_returns(struct node *owner, struct node *buddy, uint32_t count) {
    order_takeover(buddy, owner);
    await_bulletin(buddy, "flowfiles may be missing");
    node_start(owner);
    await_state(owner, FLOWRING_CONNECTED);
    EVENTUALLY(queue_status(owner->queue).queued_count == count);
    consume_everything();
    for (uint32_t number = 0; number < count; number++)
        cr_assert(arrival_of(number)->times >= 1 && arrival_of(number)->unmarked_times <= 1, "%u", number);
}

Test(returning, after_the_takeover_of_an_old_mirror_brings_what_that_lacked) {
    struct node *buddy;
    struct node *owner = stop_owner_of(100, &buddy);
    const char *mirrors = path_join(buddy->data_dir, "mirrors");
    tree_copy(mirrors, scratch_path("backup"));
    node_start(owner);
    produce(owner, (struct load){100, 100});
    await_copy_on(owner, "buddy");
    node_stop(owner);
    node_stop(buddy);
    tree_copy(scratch_path("backup"), mirrors);
    node_start(buddy);
    assert_all_arrive_once_it_returns(owner, buddy, 200);
}

Test(returning, after_the_takeover_of_a_damaged_mirror_brings_what_that_lost) {
    struct node *buddy;
    struct node *owner = stop_owner_of(100, &buddy);
    glob_t segments;
    cr_assert_eq(glob(path_join(buddy->data_dir, "mirrors/owner/segment-*"), 0, NULL, &segments), 0);
    int fd = open(segments.gl_pathv[0], O_WRONLY | O_CLOEXEC);
    cr_assert(pwrite(fd, "rot", 3, 9000) == 3 && close(fd) == 0);
    globfree(&segments);
    assert_all_arrive_once_it_returns(owner, buddy, 100);
}

static void idle(struct node *node) {
    (void)node;
    for (;;)
        pause();
}

static void rot(const char *pattern, const char *word) {
    glob_t files;
    cr_assert_eq(glob(pattern, 0, NULL, &files), 0);
    for (size_t i = 0, size; i < files.gl_pathc; i++) {
        char *bytes = (char *)file_read(files.gl_pathv[i], &size);
        int fd = open(files.gl_pathv[i], O_WRONLY | O_CLOEXEC);
        for (char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), word, strlen(word))) != NULL;
             at++)
            cr_assert_eq(pwrite(fd, "?", 1, at - bytes), 1);
        cr_assert_eq(close(fd), 0);
    }
    globfree(&files);
}

/* Consumes all that is queued, and gives a bit for each victim among it. */
static unsigned find_victims(struct node *node) {
    unsigned found = 0;
    while (flowring_take(node->session, node->queue, 100, 0) == FLOWRING_OK)
        for (const struct flowring_flowfile *flowfile; (flowfile = flowring_next(node->session)) != NULL;)
            for (unsigned i = 0; i < 3; i++)
                found |= slice_is(flowfile->content, scratch_text("victim%u", i)) ? 1U << i : 0;
    commit(node->session);
    return found;
}

/* The stand-in sends the batches after the lost one, so the receiver's position passes over that. */
Test(returning, after_the_takeover_of_a_damaged_mirror_sends_what_was_in_doubt_again) {
    every_node_has("heartbeat-misses", "1000"); /* The frozen receiver is to get its turn of both commits. */
    struct trio trio = trio_define(idle);
    struct node *owner = trio.bystander;
    struct node *receiver = trio.doomed;
    unsigned found = 0;
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    EVENTUALLY(view_of(owner, receiver).copy_state == FLOWRING_COPY_WHOLE);
    EVENTUALLY((commit_words(owner, "x x x"), view_of(owner, receiver).held_count > 0));
    await_delivery(owner);
    child_freeze(trio.child);
    commit_words(owner, "victim0 victim1 victim2");
    commit_words(owner, "later later later");
    EVENTUALLY(queue_status(owner->queue).outbound_count == 2);
    EVENTUALLY((found |= find_victims(owner) | find_victims(trio.buddy),
                queue_status(owner->queue).queued_count == 0));
    /* Only below the mirror's watermark, which later commits raise, is rot not taken for a torn end. */
    for (uint64_t end_ms = monotonic_ms() + 200; pause_before(end_ms);) {
        state_set_number(owner->session, FLOWRING_LOCAL_STATE, "tick", 1);
        commit(owner->session);
    }
    node_stop(owner);
    child_kill(trio.child);
    rot(path_join(trio.buddy->data_dir, "mirrors/bystander/segment-*"), "victim");

    node_start(receiver);
    order_takeover(trio.buddy, owner);
    await_bulletin(trio.buddy, "flowfiles may be missing");
    node_start(owner);
    EVENTUALLY((found |= find_victims(owner) | find_victims(trio.buddy) | find_victims(receiver)) == 7);
}

/* So a crash leaves it, between the fetch of a mirror that may be old and the storing of its marks. */
Test(returning, with_a_doubt_on_its_disk_marks_what_it_holds_then_and_nothing_later) {
    struct node *buddy;
    struct node *owner = stop_owner_of(100, &buddy);
    file_write_text(path_join(owner->data_dir, "doubt"), "sixteen of these");
    node_start(owner);
    produce(owner, (struct load){100, 100});
    node_restart(owner);
    EVENTUALLY((consume_everything(), arrival_of(199)->times == 1));
    for (uint32_t number = 0; number < 200; number++)
        cr_assert(arrival_of(number)->times == 1 && arrival_of(number)->unmarked_times == (number >= 100),
                  "%u", number);
}

Test(returning, after_its_buddy_has_lost_the_mirror_was_not_offered_for_takeover_and_marks_nothing) {
    struct node *buddy;
    struct node *owner = stop_owner_of(100, &buddy);
    node_stop(buddy);
    tree_remove(path_join(buddy->data_dir, "mirrors"));
    node_start(buddy);
    await_bulletin(buddy, "no longer has the second copy of owner");
    act(buddy, owner, FLOWRING_ACTION_OFFLOAD, FLOWRING_INVALID);
    node_start(owner);
    assert_exactly_once(100);
}

Test(returning, a_mirror_that_is_deleted_while_its_owner_is_idle_is_filled_again) {
    struct node *owner = start_local("owner", NULL);
    struct node *buddy = start_local("buddy", NULL);
    await_copy_on(owner, "buddy");
    await_copy_on(buddy, "owner");
    cr_assert_eq(rename(path_join(buddy->data_dir, "mirrors"), scratch_path("gone")), 0);
    EVENTUALLY(path_exists(path_join(buddy->data_dir, "mirrors/owner/mirror")));
}

Test(returning, empty_after_its_takeover_to_a_mirror_that_is_gone_doubts_its_local_state) {
    struct node *buddy;
    struct node *owner = stop_owner_of(10, &buddy);
    struct flowring_slice value;
    order_takeover(buddy, owner);
    await_state(owner, FLOWRING_OFFLOADED);
    node_stop(buddy);
    tree_remove(path_join(buddy->data_dir, "mirrors"));
    tree_remove(owner->data_dir);
    node_start(buddy);
    node_start(owner);
    await_bulletin(owner, "local state is lost");
    MUST(flowring_state_get(owner->session, FLOWRING_LOCAL_STATE, "position", &value, PATIENCE_MS));
    cr_assert(value.data == NULL && flowring_state_is_stale(owner->session, "position"));
    state_set_number(owner->session, FLOWRING_LOCAL_STATE, "position", 1);
    MUST(flowring_commit(owner->session, PATIENCE_MS));
    cr_assert_not(flowring_state_is_stale(owner->session, "position"));
}
