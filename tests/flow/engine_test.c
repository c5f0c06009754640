#include "tests/flow/mishap.h"

#include <stdio.h>
#include <string.h>

#define LOCAL "queues: {q: {strategy: local}}\nprocessors:\n"
#define BALANCED "queues: {q: {}}\nprocessors:\n"
#define MAKE(keys) "- {name: gen, type: generate, to: q, size: 30, " keys "}\n"
#define STORE(name, directory) "- {name: " name ", type: write, from: q, directory: '" directory "'}\n"

/* On a it takes what it is fed and never ends. */
#define STUCK_ON_A                                                                                  \
    "- {name: feed, type: exec, from: q, command: [sh, -c, 'test ${node} = a || exec cat >> fed;\n" \
    "   sleep 600 & echo $! > pid; wait']}\n"

Test(engine, a_new_flow_leaves_unchanged_processors_running) {
    struct member a;

    start_node(&a, "a", LOCAL MAKE("count: 1") STUCK_ON_A);
    pid_t command = await_pid("pid");
    apply_flow(&a, "queues: {r: {}, q: {strategy: local}}\nprocessors:\n" STUCK_ON_A
                   "- {name: more, type: generate, to: r, count: 5}\n"
                   "- {name: store, type: write, from: r, directory: out}\n");
    await_numbers("out/more", 5);
    cr_assert(process_is_alive(command));

    apply_flow(&a, "queues: {r: {}, q: {strategy: local}}\nprocessors:\n" STORE("store", "out"));
    await_numbers("out/gen", 1);
    EVENTUALLY(!process_is_alive(command));
    member_stop(&a);
    member_free(&a);
}

/* So a opens its queue, with 100 lines to read, before b can take any. */
static void restart_a_while_b_is_frozen(struct member *a, struct member *b) {
    start_node(a, "a",
               BALANCED "- {name: read, type: tail, path: in, to: q}\n" STORE("store", "out/${node}"));
    start_node(b, "b", NULL);
    member_await_log(b, "the flow is at version 1");
    member_freeze(b);
    member_stop(a);
    for (int number = 1; number <= 100; number++)
        append_text("in", scratch_text("%d\n", number));
    member_restart(a);
}

Test(engine, a_source_waits_for_other_nodes_so_that_its_first_flowfiles_are_balanced) {
    struct member a, b;

    restart_a_while_b_is_frozen(&a, &b);
    EVENTUALLY(strcmp(member_leader(&a, "primary"), "a") == 0);
    member_thaw(&b);
    await_numbers("out/*/in", 100);
    cr_assert_eq(count_lines("out/b/in"), 50);
    member_free(&a);
    member_free(&b);
}

Test(engine, a_source_does_not_wait_for_ever_for_a_frozen_node) {
    struct member a, b;

    restart_a_while_b_is_frozen(&a, &b);
    await_numbers("out/a/in", 100);
    member_free(&a);
    member_free(&b);
}

Test(engine, a_sink_may_be_renamed_and_moved_while_data_flows) {
    static const char *const sinks[] = {STORE("second", "out/1"), STORE("second", "out/2"),
                                        STORE("third", "out/1/")};
    struct member a;

    start_node(&a, "a", LOCAL MAKE("rate: 2000") STORE("first", "out/1"));
    for (size_t index = 0; index < sizeof sinks / sizeof *sinks; index++) {
        const char *file = index == 1 ? "out/2/gen" : "out/1/gen";
        apply_flow(&a, scratch_text(LOCAL MAKE("rate: 2000") "%s", sinks[index]));
        size_t before = count_lines(file);
        EVENTUALLY(count_lines(file) > before + 200);
    }
    apply_flow(&a, LOCAL MAKE("count: 150000") STORE("third", "out/1"));
    await_numbers("out/*/gen", 150000);
    cr_assert_null(strstr(member_log(&a), "failed"), "%s", member_log(&a));
    member_stop(&a);
    member_free(&a);
}

Test(engine, a_sink_may_change_its_format_in_place) {
    struct member a;

    start_node(&a, "a", LOCAL MAKE("count: 3") STORE("store", "out"));
    await_numbers("out/gen", 3);
    await_drained(&a);
    apply_flow(
        &a, LOCAL MAKE("count: 5") "- {name: store, type: write, from: q, directory: out, format: files}\n");
    EVENTUALLY(count_files("out/gen.[23]") == 2);
    await_numbers("out/gen", 3);
    cr_assert_null(strstr(member_log(&a), "failed"), "%s", member_log(&a));
    member_stop(&a);
    member_free(&a);
}

static void kill_b_in_the_middle_of_a_write(struct member *a, struct member *b) {
    start_node(a, "a", feeding_flow("format: lines"));
    start_node(b, "b", NULL);
    feed(b, 1, 10);
    await_delivered_once(b, 10);
    crash_while_writing(b, "out/b/log", 11, 20);
    cr_assert_eq(count_lines("out/b/log"), 20);
    act_on(a, "disconnect", "b");
}

Test(engine, a_node_that_wakes_under_another_flow_recovers_its_old_sink) {
    struct member a, b;

    kill_b_in_the_middle_of_a_write(&a, &b);
    force_flow(&a, LOCAL STORE("other", "out-new/${node}"));
    member_restart(&b);
    act_on(&a, "connect", "b");
    EVENTUALLY(count_lines("out-new/b/log") == 10);
    await_delivered_once(&b, 20);
    member_free(&a);
    member_free(&b);
}

Test(engine, a_disconnected_node_recovers_its_sinks_and_runs_nothing) {
    struct member a, b;

    kill_b_in_the_middle_of_a_write(&a, &b);
    member_restart(&b);
    EVENTUALLY(count_lines("out/b/log") == 10);
    feed(&a, 21, 30);
    await_delivered_once(&a, 20);
    act_on(&a, "connect", "b");
    await_delivered_once(&b, 30);
    member_free(&a);
    member_free(&b);
}

#define JSON_STORE "- {name: store, type: write, from: q, directory: 'out/${node}', format: jsonl}\n"

Test(engine, flowfiles_that_never_reached_an_output_out_of_reach_are_offloaded_unmarked) {
    struct member a, b;

    start_node(&a, "a", LOCAL MAKE("count: 10") JSON_STORE);
    start_node(&b, "b", NULL);
    EVENTUALLY(count_lines("out/*/flowfiles.jsonl") == 20);
    await_drained(&b);
    member_kill(&b);
    cr_assert_eq(rename(scratch_path("out/b"), scratch_path("elsewhere")), 0);
    file_write_text(scratch_path("out/b"), "not a directory");

    /* Its sink cannot start, so what it makes now stays queued. */
    member_restart(&b);
    EVENTUALLY(member_sees(&b, "b", "connected"));
    apply_flow(&a, LOCAL MAKE("count: 15") JSON_STORE);
    EVENTUALLY(queued_on(&b, "b") == 5);
    act_on(&a, "disconnect", "b");
    member_stop(&b);
    member_restart(&b);
    member_await_log(&b, "write: cannot recover or finish");
    act_on(&a, "offload", "b");
    act_on(&a, "connect", "b");
    EVENTUALLY(count_lines("out/a/flowfiles.jsonl") == 20);
    cr_assert_null(strstr(read_files("out/a/*"), "\"possible_duplicate\":true"));
    member_free(&a);
    member_free(&b);
}

Test(engine, an_offload_ends_a_command_and_moves_what_it_held) {
    struct member a, b;

    start_node(&a, "a", BALANCED MAKE("count: 50, run-on: primary") STUCK_ON_A);
    pid_t command = await_pid("pid");
    start_node(&b, "b", NULL);
    act_on(&b, "offload", "a");
    await_numbers("fed", 50);
    EVENTUALLY(!process_is_alive(command));
    member_free(&a);
    member_free(&b);
}

Test(engine, an_offload_in_the_middle_of_writing_repeats_nothing) {
    struct member a, b;

    start_node(&a, "a", BALANCED STORE("store", "out/${node}"));
    start_node(&b, "b", NULL);
    apply_flow(&a,
               BALANCED MAKE("count: 300000, rate: 200000, run-on: primary") STORE("store", "out/${node}"));
    EVENTUALLY(count_files("out/b/gen") == 1);
    act_on(&a, "offload", "b");
    await_numbers("out/*/gen", 300000);
    member_free(&a);
    member_free(&b);
}

Test(engine, a_failing_processor_holds_up_no_other_and_recovers_unaided) {
    struct member a;

    file_write_text(scratch_path("blocked"), "");
    start_node(&a, "a",
               "queues: {q: {}, r: {}}\nprocessors:\n" MAKE("count: 5")
                   STORE("store", "blocked/out") "- {name: more, type: generate, to: r, count: 5}\n"
                                                 "- {name: fine, type: write, from: r, directory: out}\n");
    member_await_log(&a, "the processor \"store\" failed, and will try again: cannot create blocked/out");
    await_numbers("out/more", 5);
    tree_remove(scratch_path("blocked"));
    await_numbers("blocked/out/gen", 5);
    member_stop(&a);
    member_free(&a);
}

Test(engine, a_dropped_queue_that_holds_data_is_reported_and_kept) {
    struct member a, b;

    start_node(&a, "a", LOCAL);
    start_node(&b, "b", NULL);
    file_write_text(scratch_path("log-b"), "1\n2\n3\n");
    apply_flow(&a, LOCAL "- {name: read, type: tail, run-on: all, path: 'log-${node}', to: q}\n");
    EVENTUALLY(queued_on(&b, "b") == 3);

    /* Only a node that is down cannot object. */
    member_stop(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    force_flow(&a, "processors: []\n");
    member_restart(&b);
    member_await_log(&b, "the queue \"q\" is no longer in the flow, but holds 3 flowfiles here");
    EVENTUALLY(member_sees(&a, "b", "connected"));
    apply_flow(&a, LOCAL STORE("store", "out/${node}"));
    await_numbers("out/b/log-b", 3);
    member_free(&a);
    member_free(&b);
}

static long long open_queues_on(struct member *member) {
    json_t *count = json_object_get(member_row(member, member->id), "open_queues");
    return count != NULL ? json_integer_value(count) : -1;
}

Test(engine, a_dropped_queue_is_closed_and_opened_again_for_an_offload) {
    struct member a, b;

    start_node(&a, "a", LOCAL);
    start_node(&b, "b", NULL);
    file_write_text(scratch_path("log-b"), "1\n2\n3\n");
    apply_flow(&a, LOCAL "- {name: read, type: tail, run-on: all, path: 'log-${node}', to: q}\n");
    EVENTUALLY(queued_on(&b, "b") == 3 && open_queues_on(&a) == 1);
    member_stop(&b);
    EVENTUALLY(member_sees(&a, "b", "disconnected"));
    force_flow(&a, "processors: []\n");
    EVENTUALLY(open_queues_on(&a) == 0);

    member_restart(&b);
    EVENTUALLY(member_sees(&a, "b", "connected"));
    act_on(&a, "offload", "b");
    EVENTUALLY(queued_on(&a, "a") == 3);
    member_free(&a);
    member_free(&b);
}

Test(engine, processors_stop_on_a_full_disk_and_the_node_lives_on) {
    const char *disk = small_disk_create("disk", 8 << 20);
    struct member a;

    file_write_text(scratch_path("seed.yaml"), LOCAL "- {name: gen, type: generate, to: q, size: 1K}\n");
    member_start(&a, "a",
                 ARGV("--data-dir", path_join(disk, "data"), "--segment-bytes", "1M", "--flow", "seed.yaml"));
    member_await_log(&a, "full");
    act_on(&a, "disconnect", "a");
    member_stop(&a);
    member_free(&a);
}
