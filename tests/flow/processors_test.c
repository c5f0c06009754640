#include "tests/flow/flow_support.h"

#include <string.h>

#define HEAD "queues: {q: {}, r: {}}\nprocessors:\n"
#define MAKE(keys) "- {name: gen, type: generate, to: q, " keys "}\n"
#define STORE(queue) "- {name: store, type: write, from: " queue ", directory: 'out/${node}'}\n"

Test(generate, the_count_is_exact_across_kills_and_changes_of_primary) {
    struct member nodes[2];

    start_node(&nodes[0], "a", HEAD MAKE("run-on: primary, rate: 2000, count: 6000") STORE("q"));
    start_node(&nodes[1], "b", NULL);
    for (int turn = 0; turn < 3; turn++) {
        size_t before = count_lines("out/*/gen");
        EVENTUALLY(count_lines("out/*/gen") > before + 100 || count_lines("out/*/gen") >= 6000);
        member_kill(&nodes[turn % 2]);
        member_restart(&nodes[turn % 2]);
    }
    await_numbers("out/*/gen", 6000);
    member_free(&nodes[0]);
    member_free(&nodes[1]);
}

Test(generate, a_finished_one_goes_on_only_when_its_count_is_raised) {
    struct member a;

    start_node(&a, "a", HEAD MAKE("count: 10") STORE("q"));
    await_numbers("out/a/gen", 10);
    member_stop(&a);
    member_restart(&a);
    EVENTUALLY(member_sees(&a, "a", "connected"));
    apply_flow(&a, HEAD MAKE("count: 12") STORE("q"));
    await_numbers("out/a/gen", 12);
    member_stop(&a);
    member_free(&a);
}

Test(generate, it_never_runs_ahead_of_its_rate) {
    uint64_t start_ms = monotonic_ms();
    struct member a;

    start_node(&a, "a", HEAD MAKE("rate: 100") STORE("q"));
    EVENTUALLY(count_lines("out/a/gen") >= 30);
    size_t count = count_lines("out/a/gen");
    cr_assert_leq(count, (monotonic_ms() - start_ms) / 10 + 2);
    member_free(&a);
}

Test(generate, content_has_the_size_that_was_asked_for) {
    struct member a;

    start_node(&a, "a",
               HEAD "- {name: empty, type: generate, to: q, count: 2, size: 0}\n"
                    "- {name: short, type: generate, to: q, count: 2, size: 3}\n"
                    "- {name: large, type: generate, to: q, count: 1, size: 2500001}\n" STORE("q"));
    EVENTUALLY(count_lines("out/a/*") == 5);
    cr_assert_str_eq(read_files("out/a/empty"), "\n\n");
    cr_assert_str_eq(read_files("out/a/short"), "001\n002\n");
    cr_assert_eq(strspn(read_files("out/a/large") + 20, "x"), 2500001 - 20);
    member_free(&a);
}

Test(discard, it_empties_its_queue) {
    struct member a;

    start_node(&a, "a", HEAD MAKE("count: 1000"));
    EVENTUALLY(queued_on(&a, "a") == 1000);
    apply_flow(&a, HEAD "- {name: drop, type: discard, from: q}\n");
    EVENTUALLY(queued_on(&a, "a") == 0);
    member_stop(&a);
    member_free(&a);
}

Test(exec, what_a_failed_run_printed_does_not_go_on) {
    struct member a;

    start_node(
        &a, "a",
        HEAD MAKE("count: 100") STORE(
            "r") "- {name: pass, type: exec, from: q, to: r, command: [sh, -c, 'cat; test -e allowed']}\n");
    member_await_log(&a, "sh exited with status 1 on lines of gen");
    file_write_text(scratch_path("allowed"), "");
    await_numbers("out/a/gen", 100);
    member_stop(&a);
    member_free(&a);
}

Test(exec, output_goes_on_exactly_once_across_kills) {
    struct member a;

    start_node(&a, "a",
               HEAD MAKE("count: 20000, rate: 20000")
                   STORE("r") "- {name: pass, type: exec, from: q, to: r, command: [cat]}\n");
    for (int turn = 0; turn < 2; turn++) {
        size_t before = count_lines("out/a/gen");
        EVENTUALLY(count_lines("out/a/gen") > before || before == 20000);
        member_kill(&a);
        member_restart(&a);
    }
    await_numbers("out/a/gen", 20000);
    member_free(&a);
}

Test(exec, arguments_reach_the_program_as_they_are) {
    struct member a;

    start_node(&a, "a",
               HEAD STORE("q") "- {name: say, type: exec, every: 1 day, to: q,\n"
                               "   command: [printf, '%s\\n', '$HOME; `x` *', '', 'on ${node}']}\n");
    EVENTUALLY(count_lines("out/a/say") == 3);
    cr_assert_str_eq(read_files("out/a/say"), "$HOME; `x` *\n\non a\n");
    member_free(&a);
}

Test(exec, whole_files_can_be_fed_and_lines_go_on) {
    struct member a;

    start_node(&a, "a",
               HEAD MAKE("count: 3, size: 7") STORE(
                   "r") "- {name: count, type: exec, from: q, to: r, feed: files, command: [wc, -c]}\n");
    EVENTUALLY(count_lines("out/a/gen") == 3);
    cr_assert_str_eq(read_files("out/a/gen"), "7\n7\n7\n");
    member_free(&a);
}

Test(exec, what_it_prints_is_decoded_and_kept_in_records) {
    struct member a;

    file_write_text(scratch_path("printed"), "1 caf\xe9\r at a\r2 fine\r");
    start_node(&a, "a",
               HEAD STORE("q") "- {name: say, type: exec, every: 1 day, to: q, command: [cat, printed],\n"
                               "   encoding: latin1, delimiter: \"\\r\", record-start: '^\\d'}\n");
    EVENTUALLY(count_lines("out/a/say") == 2);
    cr_assert_str_eq(read_files("out/a/say"), "1 caf\u00e9\r at a\n2 fine\n");
    member_stop(&a);
    member_free(&a);
}

Test(exec, a_source_runs_again_and_again) {
    struct member a;

    start_node(&a, "a", HEAD STORE("q") "- {name: say, type: exec, every: 20ms, to: q, command: [echo]}\n");
    EVENTUALLY(count_lines("out/a/say") >= 5);
    member_stop(&a);
    member_free(&a);
}

#define DAILY \
    "- {name: daily, type: exec, every: 1 day, to: q, command: [sh, -c, 'echo ${node} | tee -a runs']}\n"

Test(exec, the_next_primary_keeps_to_the_schedule) {
    struct member a, b;

    start_node(&a, "a", HEAD STORE("q") DAILY);
    EVENTUALLY(count_lines("out/a/daily") == 1);
    start_node(&b, "b", NULL);
    act_on(&b, "disconnect", "a");
    EVENTUALLY(strcmp(member_leader(&b, "primary"), "b") == 0);

    /* By the time that this one has run a few times, the other has had its chance. */
    force_flow(&b,
               HEAD STORE("q") DAILY "- {name: often, type: exec, every: 50ms, to: q, command: [echo]}\n");
    EVENTUALLY(count_lines("out/b/often") >= 4);
    cr_assert_str_eq(read_files("runs"), "a\n");
    member_free(&a);
    member_free(&b);
}

Test(exec, a_missing_program_and_a_timeout_are_reported) {
    struct member a;

    start_node(&a, "a",
               HEAD "- {name: lost, type: exec, every: 1s, to: q, command: [./missing]}\n"
                    "- {name: slow, type: exec, every: 1s, to: q, command: [sleep, 600], timeout: 50ms}\n");
    member_await_log(&a, "check that the program exists");
    member_await_log(&a, "sleep ran past its timeout");
    member_stop(&a);
    member_free(&a);
}

Test(exec, a_command_starts_with_no_signal_blocked) {
    struct member a;

    start_node(&a, "a",
               HEAD STORE("q") "- {name: mask, type: exec, every: 1 day, to: q,\n"
                               "   command: [grep, SigBlk, /proc/self/status]}\n");
    EVENTUALLY(count_lines("out/a/mask") == 1);
    cr_assert_str_eq(read_files("out/a/mask"), "SigBlk:\t0000000000000000\n");
    member_free(&a);
}
