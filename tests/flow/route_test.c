#include "tests/flow/flow_support.h"

#include <stdlib.h>
#include <string.h>

#define STORE(queue, format)                                                                                \
    "- {name: " queue ", type: write, from: " queue ", directory: '" queue "/${node}', format: " format "}" \
    "\n"

Test(route, each_flowfile_takes_the_first_route_that_matches_exactly_once_across_kills) {
    enum { COUNT = 6000 };
    struct member a, b;

    start_node(&a, "a", NULL);
    start_node(&b, "b", NULL);
    apply_flow(
        &a,
        "queues: {all: {}, raw: {}, tens: {}, even: {strategy: local}, both: {}}\nprocessors:\n"
        "- {name: gen, type: generate, run-on: primary, size: 40, count: 6000, rate: 6000, to: [all, raw]}\n"
        "- name: sort\n  type: route\n  from: raw\n  otherwise: DROP\n  routes:\n"
        "  - {attribute: filename, matches: '^other', to: tens}\n"
        "  - {matches: '0x', to: [tens, both]}\n"
        "  - {matches: '[02468]x', to: [even, both]}\n" STORE("all", "lines") STORE("tens", "lines")
            STORE("even", "lines") STORE("both", "lines"));
    EVENTUALLY(count_lines("both/*/gen") > 0);
    member_kill(&a);
    member_restart(&a);
    member_kill(&b);
    member_restart(&b);
    await_numbers("all/*/gen", COUNT);
    EVENTUALLY(count_lines("both/*/gen") >= COUNT / 2 && count_lines("[te]*/*/gen") >= COUNT / 2);
    await_drained(&a);
    await_drained(&b);
    cr_assert(count_lines("tens/*/gen") == COUNT / 10 && count_lines("even/*/gen") == COUNT / 2 - COUNT / 10);
    int times[COUNT + 1] = {0};
    for (const char *line = read_files("[bte]*/*/gen"); *line != '\0'; line = strchr(line, '\n') + 1)
        times[strtol(line, NULL, 10) % (COUNT + 1)]++;
    for (int number = 1; number <= COUNT; number++)
        cr_assert_eq(times[number], number % 2 == 0 ? 2 : 0, "%d", number);
    member_stop(&a);
    member_stop(&b);
    member_free(&a);
    member_free(&b);
}

Test(route, a_flowfile_on_which_a_pattern_gives_up_is_set_aside_and_not_dropped) {
    struct member a;

    file_write_text(scratch_path("in.log"),
                    "ok\naaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!\ngone\n");
    start_node(
        &a, "a",
        "queues: {q: {}, good: {}, bad: {}}\nprocessors:\n- {name: read, type: tail, path: in.log, to: q}\n"
        "- {name: sort, type: route, from: q, otherwise: drop, failure: bad, routes: "
        "[{matches: '^(?:ok|(a|aa)+)$', to: good}]}\n" STORE("good", "lines") STORE("bad", "lines"));
    EVENTUALLY(count_lines("good/a/in.log") == 1 && count_lines("bad/a/in.log") == 1);
    cr_assert_not_null(strstr(read_files("bad/a/in.log"), "aaa!"));
    member_await_log(&a, "the pattern of route 1 gave up");
    member_stop(&a);
    member_free(&a);
}
