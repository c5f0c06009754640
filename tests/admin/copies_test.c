/* Second copies, as the status and the commands on nodes show them. */
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"

#include <signal.h>

TestSuite(copies, .init = home_isolate, .fini = cluster_free);

static const char *first_line(void) {
    const char *text = command(&a, 0, ARGV("status")).out;
    return scratch_text("%.*s", (int)strcspn(text, "\n"), text);
}

static bool copy_is(const char *id, const char *state) {
    return strcmp(text_of(id, "copy_state"), state) == 0;
}

/* Half of the flowfiles are on b, which is dead, and a has its copy. */
static void lose_b(const char *queue_settings) {
    cluster_start(2, MIRRORED("20"));
    cluster_fill(queue_settings);
    await_whole_copies();
    member_kill(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
}

#define TIGHT_QUEUE "strategy: round-robin, max-count: 460"

static void make_room(void) {
    command(&a, 0, ARGV("flow", "apply", "--force", flow_file(tail_flow("strategy: round-robin"))));
}

Test(copies, a_cluster_without_them_does_not_speak_of_them) {
    cluster_start(2, PATIENT);
    const char *text = command(&a, 0, ARGV("status")).out;

    cr_expect_str_eq(first_line(), "As a sees it, with no flow yet:");
    cr_expect(strstr(text, "COPY") == NULL && strstr(text, "BUDDY") == NULL && strstr(text, "copy") == NULL,
              "%s", text);
    cr_expect(copy_is("b", "off"));
    cr_expect_eq(count_of("b", "copies"), 1);
    expect_field(a.command.out, "one_copy", "null");
}

Test(copies, the_status_says_which_data_has_one_copy_until_none_has) {
    cluster_start(1, MIRRORED("20"));
    cr_expect_str_eq(first_line(), "A cluster of one node keeps one copy: 0 flowfiles (0 B) on a");
    member_start(&b, "b", MIRRORED("20"));
    EVENTUALLY(copy_is("a", "whole") && copy_is("b", "whole"));
    cluster_fill("");
    await_whole_copies();

    cr_expect_str_eq(first_line(), "As a sees it, with flow version 1:");
    const char *text = command(&a, 0, ARGV("status")).out;
    expect_text(text, "BYTES  COPY     BUDDY  ZONE      ADDRESS");
    expect_text(text, "  whole    b      rack <1>  ");
    cr_expect_eq(count_of("b", "copies"), 2);
    cr_expect_str_eq(text_of("b", "buddy"), "a");
    cr_expect_str_eq(text_of("b", "zone"), "rack <1>");

    member_kill(&b);
    EVENTUALLY(copy_is("a", "missing") && member_sees(&a, "b", "disconnected"));
    json_int_t held = count_of("a", "queued");
    expect_text(first_line(), "Trouble: b is out of touch; ");
    expect_text(command(&a, 0, ARGV("status")).out,
                scratch_text("\nThe data of a has only one copy: %lld flowfiles (", held));
    cr_expect_eq(count_of("a", "copies"), 1);
    expect_field(field(a.command.out, "one_copy"), "nodes", "[\"a\"]");
    expect_field(field(a.command.out, "one_copy"), "queued", scratch_text("%lld", held));
    expect_text(text_of("a", "copy_note"), "no other member");
    text = command(&a, 0, ARGV("status")).out;
    expect_text(text, "\nThe second copy of a is missing: no other member");
    expect_text(text, "stranded on b until it returns or a takes its second copy over\n");
}

Test(copies, offloading_a_dead_node_follows_its_takeover_which_outlasts_ctrl_c) {
    struct process offload;

    lose_b(TIGHT_QUEUE);
    launch(&offload, &a, ARGV("nodes", "offload", "b"));
    process_await_output(&offload, "a is taking it over");
    cr_assert_eq(kill(offload.pid, SIGINT), 0);
    const char *complaint = finish(&offload, 1).err;
    expect_text(complaint, "the takeover goes on");
    cr_expect_null(strstr(complaint, "disconnect"), "nothing interrupts a takeover");
    EVENTUALLY(strstr(command(&a, 0, ARGV("status")).out,
                      "The data of a and b has only one copy: 900 flowfiles") != NULL);
    cr_expect(copy_is("b", "taking-over"));

    make_room();
    expect_text(command(&a, 0, ARGV("nodes", "offload", "b")).out,
                "b is offloaded, as it was taken over by a");
    cr_expect(copy_is("b", "taken-over"));
    cr_expect_eq(count_of("a", "queued"), LINE_COUNT);
    expect_field(command(&a, 0, ARGV("nodes", "remove", "b", "--json")).out, "stranded", "0");
}

static bool is_ring(const char *second, const char *third) {
    return strcmp(text_of("a", "buddy"), second) == 0 && strcmp(text_of(second, "buddy"), third) == 0 &&
           strcmp(text_of(third, "buddy"), "a") == 0 && copy_is("b", "whole") && copy_is("c", "whole");
}

Test(copies, one_counts_again_once_its_buddy_is_back_though_that_is_being_taken_over) {
    cluster_start(3, MIRRORED("20"));
    cluster_fill("strategy: round-robin, max-count: 310");
    await_whole_copies();
    EVENTUALLY(is_ring("b", "c") || is_ring("c", "b"));
    bool is_b_owner = is_ring("b", "c");
    const char *owner_id = is_b_owner ? "b" : "c", *buddy_id = is_b_owner ? "c" : "b";
    member_kill(is_b_owner ? &b : &c);
    member_kill(is_b_owner ? &c : &b);
    EVENTUALLY(member_sees(&a, "b", "disconnected") && member_sees(&a, "c", "disconnected"));
    cr_assert_eq(api(&a, scratch_text("POST /api/nodes/%s/offload", buddy_id), NULL).status, 200);
    EVENTUALLY(copy_is(buddy_id, "taking-over") && copy_is(owner_id, "missing"));
    expect_text(text_of(owner_id, "copy_note"), "is gone too");

    member_restart(is_b_owner ? &c : &b);
    EVENTUALLY(copy_is(owner_id, "whole") && copy_is(buddy_id, "taking-over"));
    cr_assert_eq(api(&a, scratch_text("POST /api/nodes/%s/offload", owner_id), NULL).status, 200);
    make_room();
    EVENTUALLY(copy_is(owner_id, "taken-over") && total_queued() == LINE_COUNT);
}

Test(copies, a_forced_removal_waits_for_the_takeover_and_strands_nothing) {
    struct process removal;

    lose_b(TIGHT_QUEUE);
    launch(&removal, &a, ARGV("nodes", "remove", "b", "--force", "--json"));
    process_await_output(&removal, "b is offloading: ");
    expect_text(removal.err, "b is being taken over by a, and is removed once that is done");
    make_room();
    const char *reply = finish(&removal, 0).out;
    expect_field(reply, "state", "removed");
    expect_field(reply, "stranded", "0");
    cr_expect_null(member_row(&a, "b"));
    cr_expect_eq(count_of("a", "queued"), LINE_COUNT);
}

Test(copies, a_forced_removal_goes_on_without_the_command) {
    struct process removal;

    lose_b(TIGHT_QUEUE);
    const char *reply = api(&a, "POST /api/nodes/b/remove?force=true", NULL).body;
    expect_field(reply, "state", "offloading");
    expect_field(reply, "stranded", "0");
    expect_field(reply, "stranded_bytes", "0");

    launch(&removal, &a, ARGV("nodes", "remove", "b", "--force"));
    process_await_output(&removal, "b is offloading: ");
    cr_assert_eq(kill(removal.pid, SIGINT), 0);
    expect_text(finish(&removal, 1).err, "the takeover goes on, and b is removed once it is done");
    make_room();
    EVENTUALLY(count_of("a", "queued") == LINE_COUNT && member_row(&a, "b") == NULL);
}

Test(copies, a_forced_removal_fails_if_it_is_called_off) {
    struct process removal;

    lose_b(TIGHT_QUEUE);
    launch(&removal, &a, ARGV("nodes", "remove", "b", "--force"));
    process_await_output(&removal, "b is offloading: ");
    command(&a, 0, ARGV("nodes", "connect", "b"));
    make_room();
    expect_text(finish(&removal, 1).err, "the removal of b was called off, and it is offloaded");
}

Test(copies, a_forced_removal_does_not_claim_success_for_a_takeover_that_was_given_up) {
    struct process removal;

    cluster_start(2, MIRRORED("20"));
    member_start(
        &c, "c",
        ARGV("--copies", "2", "--segment-bytes", "256K", "--heartbeat-interval", "100ms", "--zone", "other"));
    EVENTUALLY(copy_is("b", "whole") && strcmp(text_of("b", "buddy"), "c") == 0);
    cluster_fill("strategy: round-robin, max-count: 310");
    member_kill(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    launch(&removal, &a, ARGV("nodes", "remove", "b", "--force"));
    process_await_output(&removal, "c is taking it over");
    member_kill(&c);
    process_await_output(&removal, "is out of touch");

    const char *reply = command(&a, 0, ARGV("nodes", "remove", "b", "--force", "--json")).out;
    cr_expect_str_neq(field(reply, "stranded"), "0");
    expect_text(finish(&removal, 1).err, "b was removed before its takeover was seen to end");
}
