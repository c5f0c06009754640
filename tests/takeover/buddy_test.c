/* The buddy's own troubles, and how it is chosen. These run on a cluster directory. */
#include "tests/takeover/pairs.h"

TestSuite(a_buddy, .fini = pairs_end);

/* A frozen node would keep its roles in a cluster directory, so neither of these is a, which has both. */
static struct member *owner, *buddy;

static void start_with_a_pair_apart_from_a(const char *flow) {
    log_lines(0);
    pair_join(&a, "a", NEVER, ARGV("--zone", "east"));
    await_primary(&a, "a");
    pair_join(&b, "b", NEVER, ARGV("--zone", "east"));
    pair_join(&c, "c", NEVER, ARGV("--zone", "west"));
    apply_flow(&a, flow);
    owner = &b;
    buddy = &c;
    EVENTUALLY(buddy_of(&a) == &c && buddy_of(owner) == buddy);
    await_pairs();
}

Test(a_buddy, that_is_killed_amid_a_takeover_goes_on_with_it_after_a_restart) {
    struct process offload;
    start_with_a_pair_apart_from_a(BACKLOG_FLOW);
    backlog_add(3000);
    long long held_count = queued_on(&a, "b");
    destroy(owner);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));

    /* There is room for only some of them, so the takeover stays half done. */
    force_flow(&a, scratch_text("queues: {events: {max-count: %lld}}\nprocessors:\n" SOURCE,
                                (3000 - held_count / 2) / 2));
    launch(&offload, &a, ARGV("nodes", "offload", "b"));
    EVENTUALLY(member_sees(&a, "b", "offloading") && queued_on(&a, "b") < held_count);
    member_kill(buddy);
    EVENTUALLY(strstr(note_of("b"), "c was taking it over, and is out of touch") != NULL);

    member_restart(buddy);
    force_flow(&a, WHOLE_FLOW);
    await_takeover(&a, owner);
    process_free(&offload);
    assert_each_line_once_and_unmarked();
}

/* Only a, which is away, remembers the takeover. */
Test(a_buddy, that_is_lost_with_the_list_of_members_has_what_it_may_have_taken_over_marked) {
    start_with_a_pair_apart_from_a(BACKLOG_FLOW);
    backlog_add(3000);
    member_kill(owner);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    act_on(&a, "offload", "b");
    apply_flow(&a, WHOLE_FLOW);
    await_every_line();
    await_drained(buddy);

    member_kill(&a);
    destroy(buddy);
    tree_remove(scratch_path("cluster"));
    member_restart(owner);
    member_await_log(owner, "the list of members has vanished");
    member_restart(buddy);
    member_await_log(owner, "flowfiles that it holds go on as possible duplicates");
    member_restart(&a);
    EVENTUALLY(audit_output().repeats > 0);
    await_every_line();
}

/* The loss of the owner at the end shows that its new copy is whole. */
static void expect_another_buddy_after(void (*strike)(struct member *), void (*heal)(struct member *)) {
    start_with_a_pair_apart_from_a(WHOLE_FLOW);
    load_start();
    await_fresh_output(owner);
    strike(buddy);
    member_await_log(owner, "this node has one copy until another buddy is filled, as it has lost c");
    await_fresh_output(owner);
    EVENTUALLY(buddy_of(owner) == &a && buddy_of(&a) == owner);

    destroy(owner);
    heal(buddy);
    EVENTUALLY(member_sees(&a, "b", "disconnected") && member_sees(&a, "c", "connected"));
    act_on(&a, "offload", "b");
    assert_each_line_once_and_unmarked();
}

Test(a_buddy, that_is_killed_is_replaced_while_commits_go_on) {
    expect_another_buddy_after(member_kill, member_restart);
}

Test(a_buddy, that_is_frozen_is_replaced_while_commits_go_on) {
    expect_another_buddy_after(member_freeze, member_thaw);
}

Test(a_buddy, is_waited_for_under_min_copies) {
    log_lines(300);
    file_write_text(scratch_path("seed.yaml"), WHOLE_FLOW);
    member_start(&a, "a", ARGV(BRISK, "--copies", "2", "--min-copies", "2", "--flow", "seed.yaml"));
    EVENTUALLY(strstr(trouble_of(&a), "commits wait for a whole second copy") != NULL);
    cr_assert_eq(audit_output().missing, 300);
    pair_join(&b, "b", NEVER, ARGV("--min-copies", "2"));
    await_every_line();

    member_kill(&b);
    log_lines(300);
    EVENTUALLY(member_sees(&a, "b", "disconnected") &&
               has_trouble(&a, "commits wait for a whole second copy"));
    cr_assert_eq(audit_output().missing, 300);
    member_restart(&b);
    assert_each_line_once_and_unmarked();
}

/* The first two can only choose each other at first, and must move once the other zone comes. */
Test(a_buddy, is_in_another_zone_and_no_node_keeps_two_copies_more_than_another) {
    enum { COUNT = 6, ZONE_SIZE = COUNT / 2 };
    struct member members[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        pair_join(&members[i], scratch_text("%zu", i), NEVER,
                  ARGV("--zone", i == 0          ? "East"
                                 : i < ZONE_SIZE ? "east"
                                                 : "west"));

    for (uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;;) {
        size_t kept_counts[COUNT] = {0}, abroad_count = 0, least = COUNT, most = 0;
        for (size_t i = 0; i < COUNT; i++) {
            size_t keeper = (size_t)(*buddy_id_of(&members[i]) - '0');
            if (keeper < COUNT && keeper / ZONE_SIZE != i / ZONE_SIZE) {
                kept_counts[keeper]++;
                abroad_count++;
            }
        }
        for (size_t i = 0; i < COUNT; i++) {
            least = kept_counts[i] < least ? kept_counts[i] : least;
            most = kept_counts[i] > most ? kept_counts[i] : most;
        }
        if (abroad_count == COUNT && most < least + 2)
            break;
        cr_assert(pause_before(deadline_ms), "%zu copies are in another zone, and nodes keep from %zu to %zu",
                  abroad_count, least, most);
    }
    for (size_t i = 0; i < COUNT; i++)
        member_free(&members[i]);
}
