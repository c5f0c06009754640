/* Peers that are killed or frozen, in processes of their own. */
#include "tests/channels/channel.h"
#include "tests/copies/pairs.h"
#include "tests/support/process.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { LIFE_COUNT = 4, PER_COMMIT = 8, HELD_COUNT = 48 };
#define CONTENT_BYTES (20 * KIB)

TestSuite(a_peer, .init = name_channel, .fini = cluster_stop);

static struct generator generator = {.state = 16};

static _Noreturn void idle(struct node *node) {
    (void)node;
    for (;;)
        pause();
}

static void define_pair(void) {
    sender = node_define("sender", LOCAL, SETTINGS({"send-only", "true"}));
    receiver = node_define("receiver", LOCAL, NULL);
}

static void send_signal(pid_t child, int number) {
    cr_assert_eq(kill(child, number), 0);
}

Test(a_peer, that_receives_is_killed_at_any_instant_and_nothing_is_lost_or_repeated) {
    pid_t lives[LIFE_COUNT];
    uint32_t count = 0;
    define_pair();
    for (size_t i = 0; i < LIFE_COUNT; i++)
        lives[i] = child_start_later(receiver, idle);
    node_start(sender);
    await_leader(FLOWRING_COORDINATOR);

    for (size_t i = 0; i < LIFE_COUNT; i++) {
        send_signal(lives[i], SIGCONT);
        EVENTUALLY(node_reaches(sender, receiver));
        uint32_t more = PER_COMMIT * (2 + (uint32_t)generator_below(&generator, 10));
        produce(sender, (struct load){count, more, CONTENT_BYTES, .per_commit = PER_COMMIT});
        count += more;
        child_kill(lives[i]);
        EVENTUALLY(!node_reaches(sender, receiver));
    }
    node_start(receiver);
    assert_exactly_once(count);
}

static _Noreturn void produce_from_position(struct node *node) {
    for (uint32_t next = state_number(node->session, FLOWRING_LOCAL_STATE, "next");; commit(node->session)) {
        for (uint32_t end = next + PER_COMMIT; next < end; next++)
            MUST(put_number(node->session, node->queue, next, CONTENT_BYTES, PATIENCE_MS));
        state_set_number(node->session, FLOWRING_LOCAL_STATE, "next", next);
    }
}

Test(a_peer, that_sends_is_killed_at_any_instant_and_its_batches_stay_whole) {
    pid_t lives[LIFE_COUNT];
    every_queue_has("max-bytes", "2M");
    define_pair();
    for (size_t i = 0; i < LIFE_COUNT; i++)
        lives[i] = child_start_later(sender, produce_from_position);
    node_start(receiver);
    await_leader(FLOWRING_COORDINATOR);

    for (size_t i = 0; i < LIFE_COUNT; i++) {
        send_signal(lives[i], SIGCONT);
        consume_until(arrival_count() + 150);
        EVENTUALLY(queue_status(receiver->queue).queued_count > generator_below(&generator, 60));
        child_kill(lives[i]);
    }
    node_start(sender);
    assert_exactly_once(state_number(sender->session, FLOWRING_LOCAL_STATE, "next"));
    await_link(sender, receiver, channel_under_test());
}

static struct { atomic_bool has_taken, may_read, has_read; } * reader;

/* It has had the batches checked before it freezes, and reads them only afterwards. */
static void take_and_read_later(struct node *node) {
    EVENTUALLY(queue_status(node->queue).queued_count == HELD_COUNT);
    MUST(flowring_take(node->session, node->queue, HELD_COUNT, 0));
    reader->has_taken = true;
    EVENTUALLY(reader->may_read);
    uint32_t count = 0;
    for (const struct flowring_flowfile *flowfile; (flowfile = flowring_next(node->session)) != NULL; count++)
        CHECK(read_number(node->session, flowfile) == count, "flowfile %u has been replaced", count);
    CHECK(count == HELD_COUNT, "it has only %u", count);
    reader->has_read = true;
    idle(node);
}

static pid_t freeze_a_reader(void) {
    every_node_has("durability", "memory");
    every_node_has("link-timeout", "2s");
    reader = shared_memory(sizeof *reader);
    define_pair();
    pid_t child = child_start_later(receiver, take_and_read_later);
    node_start(sender);
    await_leader(FLOWRING_COORDINATOR);
    send_signal(child, SIGCONT);
    EVENTUALLY(node_reaches(sender, receiver));
    produce(sender, (struct load){0, HELD_COUNT, CONTENT_BYTES, .per_commit = PER_COMMIT});
    EVENTUALLY(reader->has_taken);
    await_delivery(sender);
    child_freeze(child);
    return child;
}

static void thaw_and_expect_whole_batches(pid_t child) {
    reader->may_read = true;
    send_signal(child, SIGCONT);
    EVENTUALLY(reader->has_read || !process_is_alive(child));
    cr_assert(reader->has_read);
    child_kill(child);
}

Test(a_peer, that_is_frozen_past_its_link_finds_its_batches_as_they_were) {
    pid_t child = freeze_a_reader();
    EVENTUALLY(node_counter(sender, "links_lost") > 0);
    struct node *other = start_local("other", NULL);
    EVENTUALLY(node_reaches(sender, other));
    produce(sender, (struct load){HELD_COUNT, 4 * HELD_COUNT, CONTENT_BYTES, .per_commit = PER_COMMIT});
    consume_until(4 * HELD_COUNT);
    node_stop(other);
    node_stop(sender);
    thaw_and_expect_whole_batches(child);
}

Test(a_peer, that_is_frozen_does_not_keep_its_sender_from_closing) {
    pid_t child = freeze_a_reader();
    node_stop(sender);
    cr_assert_eq(shared_mapping_count(), 0);
    thaw_and_expect_whole_batches(child);
}

static void commit_some(struct node *node) {
    produce(node, (struct load){0, HELD_COUNT, CONTENT_BYTES, .per_commit = PER_COMMIT});
}

/* Its stand-in has links and an arena of its own, beside the buddy's. */
Test(a_peer, that_is_lost_with_its_disk_is_taken_over) {
    use_copies();
    every_node_has("heartbeat-interval", "500ms");
    every_queue_has("strategy", "local");
    struct trio trio = trio_define(commit_some);
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    trio_await_loss(&trio);
    order_takeover(trio.buddy, trio.doomed);
    await_state(trio.doomed, FLOWRING_OFFLOADED);
    assert_exactly_once(HELD_COUNT);
}
