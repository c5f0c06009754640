#include "tests/cluster/ingest.h"

TestSuite(an_upgrade, .fini = ingest_stop);

static void await_link(struct member *from, const struct member *to, unsigned version) {
    member_await_log(from, scratch_text("linked to %s at 127.0.0.1:%u, with protocol version %u", to->id,
                                        to->balance_port, version));
}

/* The steps of docs/guides/upgrading.md. */
static void upgrade(struct member *member, unsigned version_min, unsigned version_max) {
    member_stop(member);
    await_fresh_line_at(node_other_than(member));
    member_restart_speaking(member, version_min, version_max);
    EVENTUALLY(member_sees(node_other_than(member), member->id, "connected"));
    await_fresh_lines_everywhere();
}

Test(an_upgrade, of_one_node_at_a_time_under_load_delivers_every_line_once) {
    ingest_start(1);
    for (size_t upgraded = 0; upgraded < NODE_COUNT; upgraded++) {
        upgrade(&nodes[upgraded], 2, 3);
        for (size_t other = 0; other < NODE_COUNT; other++)
            if (other != upgraded)
                await_link(&nodes[upgraded], &nodes[other], other < upgraded ? 3 : 2);
    }
    upgrade(&nodes[0], 3, 4); /* Only now may a release drop this one's version. */
    await_link(&nodes[0], &nodes[1], 3);
    assert_every_line_arrives_once();
}

Test(an_upgrade, that_skips_a_release_is_refused_by_name_never_coordinates_and_can_be_undone) {
    ingest_start(1);
    for (size_t i = 0; i < NODE_COUNT; i++)
        member_await_log(&nodes[i], "this node has a whole second copy");
    struct member *coordinator = await_holder("coordinator");
    struct member *hasty = node_other_than(coordinator);
    const char *remedy = scratch_text("upgrade %s, a release at a time", coordinator->id);
    member_stop(hasty);
    member_restart_speaking(hasty, 3, 4);

    member_await_log(coordinator,
                     scratch_text("refused a link from %s at 127.0.0.1: it speaks protocol versions "
                                  "3 to 4, and this node 2 to 2; %s",
                                  hasty->id, remedy));
    member_await_log(hasty,
                     scratch_text("cannot link to the coordinator %s at 127.0.0.1:%u: it speaks protocol "
                                  "versions 2 to 2, and this node 3 to 4; %s",
                                  coordinator->id, coordinator->cluster_port, remedy));
    cr_assert(member_sees(coordinator, hasty->id, "disconnected"));

    /* Candidates follow in the order in which they stood, so this would make it the next coordinator. */
    struct member *third = &nodes[0 + 1 + 2 - (coordinator - nodes) - (hasty - nodes)];
    member_stop(third);
    member_restart(third);
    await_fresh_line_at(third);
    member_stop(coordinator);
    member_await_log(third, scratch_text("%s is the coordinator", third->id));
    member_restart(coordinator);

    member_stop(hasty);
    member_restart(hasty);
    await_fresh_lines_everywhere();
    assert_every_line_arrives_once();
}

/* A node that is killed stays a member for a while, so the others go on dialling its balance port. */
Test(a_member_that_comes_back_with_no_version_in_common, is_refused_by_name_on_the_balance_port) {
    struct member old, new;
    member_start(&old, "old", ARGV("--heartbeat-interval", "1 hour"));
    EVENTUALLY(member_sees(&old, "old", "connected"));
    member_start(&new, "new", ARGV("--heartbeat-interval", "1 hour"));
    await_link(&old, &new, 2);
    member_kill(&new);
    member_restart_speaking(&new, 3, 3);

    member_await_log(&old,
                     scratch_text("cannot link to new at 127.0.0.1:%u: it speaks protocol versions 3 to 3",
                                  new.balance_port));
    member_await_log(&new, "refused a link from old at 127.0.0.1: it speaks protocol versions 1 to 2");
    member_free(&old);
    member_free(&new);
}
