/* What a command is told, what it leaves, and what becomes of its children. */
#include "tests/flow/flow_support.h"

#include <string.h>

#define STORE "- {name: store, type: write, from: q, directory: out}\n"
#define SOURCE(keys, script)                                                                             \
    "queues: {q: {}}\nprocessors:\n- {name: make, type: exec, to: q, " keys "command: [sh, -c, '" script \
    "']}\n"

Test(command, the_output_has_what_its_inputs_share_and_the_command_can_read_each) {
    struct member a;

    start_node(&a, "a",
               "queues: {q: {}, joined: {}, split: {}}\nprocessors:\n"
               "- {name: make, type: exec, to: q, every: 1 h, extract: {host: '^\\S+', n: '\\d$'}, "
               "command: [printf, 'w\"eb 1\\nw\"eb 2\\n']}\n"
               "- {name: join, type: exec, from: q, to: joined, extract: {own: x}, "
               "command: [sh, -c, 'cat $FLOWRING_FLOWFILES >inputs; echo x']}\n"
               "- {name: look, type: exec, from: joined, feed: files, command: [sh, -c, "
               "'cat $FLOWRING_FLOWFILES >output; echo "
               "$FLOWRING_UUID,$FLOWRING_ATTRIBUTE_host,$FLOWRING_POSSIBLY_SEEN >>seen; "
               "[ $(wc -l <seen) = 2 ]']}\n");
    EVENTUALLY(count_lines("seen") == 2);
    const char *inputs = read_files("inputs");
    cr_assert_eq(count_lines("inputs"), 2);
    cr_assert(strstr(inputs, "\"bytes\":6,") != NULL &&
                  strstr(inputs, "\"n\":\"1\"") < strstr(inputs, "\"n\":\"2\"") &&
                  strstr(inputs, "\"possibly_seen\":false") != NULL,
              "%s", inputs);

    json_t *output = json_loads(read_files("output"), 0, NULL);
    json_t *wanted = json_pack("{ss ss ss ss}", "filename", "make", "path", ".", "host", "w\"eb", "own", "x");
    const char *uuid = json_string_value(json_object_get(output, "uuid"));
    cr_assert(json_equal(json_object_get(output, "attributes"), wanted), "%s", read_files("output"));
    cr_assert_null(strstr(inputs, uuid));
    cr_assert_str_eq(read_files("seen"), scratch_text("%s,w\"eb,\n%s,w\"eb,true\n", uuid, uuid));
    json_decref(output);
    json_decref(wanted);
    member_stop(&a);
    member_free(&a);
}

#define STRAYS                                                              \
    "sleep 600 & echo $! >plain.$1; setsid sleep 600 & echo $! >apart.$1; " \
    "env -i timeout 600 sleep 600 & echo $! >bare.$1; "

Test(command, its_children_end_with_it_and_with_the_node) {
    struct member a;

    file_write_text(scratch_path("strays.sh"), STRAYS);
    start_node(&a, "a",
               SOURCE("every: 1 h, ", "sh strays.sh short") "- {name: long, type: exec, to: q, command: [sh, "
                                                            "-c, 'sh strays.sh long; sleep 600']}\n");
    for (const char *const *kind = ARGV("plain", "apart", "bare"); *kind != NULL; kind++)
        EVENTUALLY(!process_is_alive(await_pid(scratch_text("%s.short", *kind))));
    cr_assert(process_is_alive(await_pid("bare.long")));
    member_kill(&a);
    for (const char *const *kind = ARGV("plain", "apart", "bare"); *kind != NULL; kind++)
        EVENTUALLY(!process_is_alive(await_pid(scratch_text("%s.long", *kind))));
    member_free(&a);
}

#define COUNT_ON "n=$(cat $FLOWRING_STATE); n=$((${n:-0} + 1)); [ $n -le 6 ] || exit 0; echo $n; "

Test(command, a_cursor_counts_only_together_with_the_output) {
    struct member a;

    start_node(&a, "a",
               SOURCE("every: 10ms, ", COUNT_ON "echo $n >$FLOWRING_STATE.new; mv $FLOWRING_STATE.new "
                                                "$FLOWRING_STATE; [ $n != 2 ] || ! mkdir failed || exit 1; "
                                                "[ $n != 4 ] || ! mkdir waits || sleep 600") STORE);
    EVENTUALLY(path_exists(scratch_path("waits")));
    member_kill(&a);
    member_restart(&a);
    await_numbers("out/make", 6);
    member_stop(&a);
    member_free(&a);
}

Test(command, a_source_without_a_schedule_streams_and_marks_what_it_may_repeat) {
    struct member a;

    /* It prints two rows, of which the cursor covers the first, and runs on. */
    start_node(
        &a, "a",
        SOURCE("", COUNT_ON
               "echo $n >$FLOWRING_STATE; echo $((n + 1)); sleep 600") "- {name: look, type: exec, from: q, "
                                                                       "feed: files, command: [sh, -c, "
                                                                       "'echo $(cat) "
                                                                       "$FLOWRING_POSSIBLE_DUPLICATE "
                                                                       ">>seen']}\n");
    EVENTUALLY(count_lines("seen") == 2);
    await_drained(&a);
    member_stop(&a);
    member_restart(&a);
    EVENTUALLY(count_lines("seen") == 4);
    cr_assert_eq(strncmp(read_files("seen"), "1\n2\n2 true\n3", 12), 0, "%s", read_files("seen"));
    member_stop(&a);
    member_free(&a);
}

Test(command, a_source_that_ends_without_a_cursor_is_not_run_again) {
    struct member a;

    start_node(&a, "a", SOURCE("", "seq 4; printf 5") STORE);
    member_await_log(&a, "left no cursor, so it is not started again");
    await_numbers("out/make", 5);
    member_stop(&a);
    member_free(&a);
}
