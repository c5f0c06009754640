#include "tests/flow/flow_support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What the command passes goes to out/, and what is set aside is described in `rejects` by another command.
 */
#define FLOW(source, keys, script)                                                               \
    "queues: {q: {}, good: {strategy: local}}\nprocessors:\n- {name: read, to: q, " source "}\n" \
    "- {name: load, type: exec, from: q, to: good, " keys "command: [sh, -c, '" script "']}\n"   \
    "- {name: store, type: write, from: good, directory: 'out/${node}', format: lines}\n"        \
    "- {name: list, type: exec, from: load.failed, feed: files, command: [sh, -c, 'echo $(cat) " \
    "$FLOWRING_ATTRIBUTE_failure_processor $FLOWRING_ATTRIBUTE_failure_attempts "                \
    "$FLOWRING_ATTRIBUTE_failure_reason >>rejects']}\n"
#define TAIL "type: tail, path: in.log"
#define REFUSE_BAD "cat >chunk; if grep ^bad chunk >&2; then exit 3; fi; cat chunk"

/* The numbers from `first` to `last`, with a line "bad N" after each that `is_followed` accepts. */
static void write_input(int first, int last, bool (*is_followed)(int number)) {
    char *text = NULL;
    size_t size;
    FILE *lines = open_memstream(&text, &size);

    cr_assert_not_null(lines);
    for (int number = first; number <= last; number++)
        cr_assert_gt(fprintf(lines,
                             is_followed != NULL && is_followed(number) ? "%1$d\nbad %1$d\n" : "%1$d\n",
                             number),
                     0);
    cr_assert_eq(fclose(lines), 0);
    append_text("in.log", text);
    free(text);
}

static const char *load_state(struct member *member, const char *id) {
    json_t *processor, *row;
    size_t index, place;

    json_array_foreach(json_object_get(member_status(member), "processors"), index, processor)
        json_array_foreach(json_object_get(processor, "nodes"), place,
                           row) if (strcmp(json_string_value(json_object_get(processor, "name")), "load") ==
                                        0 &&
                                    strcmp(json_string_value(json_object_get(row, "id")), id) ==
                                        0) return json_string_value(json_object_get(row, "state"));
    return "";
}

static bool is_in_the_middle(int number) {
    return number == 700 || number == 701;
}

Test(failure, a_bad_line_is_found_and_set_aside_and_the_rest_go_on_once) {
    struct member a;

    write_input(1, 2000, is_in_the_middle);
    start_node(&a, "a", FLOW(TAIL, "retries: 2, ", REFUSE_BAD));
    await_numbers("out/a/in.log", 2000);
    EVENTUALLY(count_lines("rejects") == 2);
    const char *rejects = read_files("rejects");
    cr_assert(strstr(rejects, "bad 700 load ") == rejects && strstr(rejects, "\nbad 701 load ") != NULL, "%s",
              rejects);
    cr_assert_not_null(strstr(rejects, " sh exited with status 3 on lines of in.log (it said: bad 700)\n"),
                       "%s", rejects);
    member_await_log(&a, "aside in \"load.failed\"");
    member_stop(&a);
    member_free(&a);
}

Test(failure, an_outage_is_shown_and_waited_out_and_sets_nothing_aside) {
    struct member a;

    write_input(1, 50, NULL);
    start_node(&a, "a", FLOW(TAIL, "retries: 1, ", "echo >>runs; [ -e up ] && cat"));
    /* The chunk is halved five times, so by now the retries are used up, and witnesses have failed too. */
    EVENTUALLY(count_lines("runs") >= 12 && strcmp(load_state(&a, "a"), "failing") == 0);
    file_write_text(scratch_path("up"), "");
    await_numbers("out/a/in.log", 50);
    member_await_log(&a, "the processor \"load\" works again");
    EVENTUALLY(strcmp(load_state(&a, "a"), "running") == 0);
    cr_assert(!path_exists(scratch_path("rejects")));
    member_stop(&a);
    member_free(&a);
}

Test(failure, a_line_whose_output_cannot_be_split_is_set_aside_too) {
    struct member a;

    file_write_text(scratch_path("in.log"), "bad\n1\n2\n3\n");
    start_node(&a, "a",
               FLOW(TAIL, "retries: 0, feed: files, split: lines, ",
                    "read line; if [ $line = bad ]; then echo | gzip; else echo $line; fi"));
    await_numbers("out/a/in.log", 3);
    EVENTUALLY(count_lines("rejects") == 1);
    cr_assert_not_null(strstr(read_files("rejects"), "bad load 1 what the command printed is compressed"));
    member_stop(&a);
    member_free(&a);
}

Test(failure, a_line_that_begins_like_a_byte_order_mark_garbles_no_other) {
    struct member a;

    file_write_text(scratch_path("in.log"), "first\n\xff\xfe odd\nlast\n");
    start_node(&a, "a", FLOW(TAIL, "", "LC_ALL=C sed /first/d"));
    EVENTUALLY(count_lines("out/a/in.log") > 0 &&
               strcmp(read_files("out/a/in.log"), "\xff\xfe odd\nlast\n") == 0);
    member_stop(&a);
    member_free(&a);
}

Test(failure, a_sink_that_sets_everything_aside_is_failing) {
    struct member a;

    write_input(1, 1000, NULL);
    start_node(&a, "a", FLOW(TAIL, "retries: 0, feed: files, ", "sleep 0.2; exit 65"));
    EVENTUALLY(count_lines("rejects") >= 3 && strcmp(load_state(&a, "a"), "failing") == 0);
    member_stop(&a);
    member_free(&a);
}

Test(failure, an_outage_on_one_node_sets_nothing_aside_once_its_backlog_has_moved_on) {
    struct member a, b;

    start_node(&a, "a", NULL);
    start_node(&b, "b", NULL);
    apply_flow(&a, "queues: {q: {stall-timeout: 1s}}\nprocessors:\n- {name: read, to: q, " TAIL "}\n"
                   "- {name: load, type: exec, from: q, feed: files, retries: 5, command: [sh, -c, "
                   "'[ ${node} = a ] && echo $(cat) >>a.txt']}\n");
    EVENTUALLY(strcmp(load_state(&a, "a"), "running") == 0 && strcmp(load_state(&a, "b"), "running") == 0);
    write_input(1, 40, NULL);
    await_numbers("a.txt", 40);
    member_stop(&a);
    member_stop(&b);
    member_free(&a);
    member_free(&b);
}

Test(failure, attempts_count_across_crashes) {
    struct member a;

    file_write_text(scratch_path("in.log"), "bad\n1\n");
    start_node(&a, "a",
               FLOW(TAIL, "feed: files, retries: 3, ",
                    "read -r line || :; [ $line != bad ] && echo $line && exit; echo >>runs; "
                    "[ $(wc -l <runs) != 3 ] || { touch waits; sleep 600; }; exit 65"));
    EVENTUALLY(path_exists(scratch_path("waits")));
    member_kill(&a);
    member_restart(&a);
    await_numbers("out/a/in.log", 1);
    EVENTUALLY(count_lines("rejects") == 1);
    cr_assert_eq(count_lines("runs"), 4);
    cr_assert_not_null(strstr(read_files("rejects"), "bad load 4 "), "%s", read_files("rejects"));
    member_stop(&a);
    member_free(&a);
}

Test(failure, a_flowfile_that_ends_the_node_each_time_is_set_aside) {
    struct member a;

    start_node(&a, "a",
               FLOW(TAIL, "feed: files, retries: 1, ",
                    "read -r line || :; [ $line != bad ] && echo $line && exit; kill -9 $PPID"));
    file_write_text(scratch_path("whole.log"), "bad\n1\n");
    cr_assert_eq(rename(scratch_path("whole.log"), scratch_path("in.log")), 0);
    /* The first death comes unannounced, and then each of the two attempts is stored before it is made. */
    for (int death = 0; death < 3; death++) {
        (void)process_wait(&a.process);
        process_free(&a.process);
        process_start(&a.process, a.argv, &(struct process_options){.directory = scratch_dir()});
    }
    await_numbers("out/a/in.log", 1);
    EVENTUALLY(count_lines("rejects") == 1);
    cr_assert_str_eq(read_files("rejects"),
                     "bad load 2 the node ended while the command was running on it\n");
    member_stop(&a);
    member_free(&a);
}

Test(failure, what_waits_behind_a_hung_command_goes_to_a_node_that_works) {
    struct member a, b;

    start_node(&a, "a", NULL);
    start_node(&b, "b", NULL);
    apply_flow(&a,
               "queues: {q: {stall-timeout: 200ms}}\nprocessors:\n- {name: read, to: q, " TAIL "}\n"
               "- {name: load, type: exec, from: q, feed: files, command: [sh, -c, 'if [ ${node} = b ]; then "
               "touch hangs; until [ -e go ]; do sleep 0.05; done; fi; echo $(cat) >>${node}.txt']}\n");
    EVENTUALLY(strcmp(load_state(&b, "b"), "running") == 0);
    /* If b is slow to begin, it is passed over before it hangs, and so is fed until it does. */
    int count = 0;
    for (; !path_exists(scratch_path("hangs")); count += 20) {
        write_input(count + 1, count + 20, NULL);
        EVENTUALLY(count_lines("a.txt") >= (size_t)count + 19);
    }
    file_write_text(scratch_path("go"), "");
    await_numbers("?.txt", (size_t)count);
    member_stop(&a);
    member_stop(&b);
    member_free(&a);
    member_free(&b);
}

Test(failure, a_paused_processor_stays_so_across_a_restart_until_it_is_resumed) {
    struct member a;

    file_write_text(scratch_path("in.log"), "1\n");
    start_node(&a, "a", FLOW(TAIL, "", "echo >>runs; until [ -e go ]; do sleep 0.02; done; cat"));
    EVENTUALLY(count_lines("runs") == 1);
    cr_assert_eq(member_command(&a, ARGV("processors", "pause", "load")), 0, "%s", a.command.err);
    file_write_text(scratch_path("go"), "");
    EVENTUALLY(strcmp(load_state(&a, "a"), "paused") == 0);
    size_t run_count = count_lines("runs");
    append_text("in.log", "2\n");
    member_kill(&a);
    member_restart(&a);
    EVENTUALLY(queued_on(&a, "a") > 0 && member_sees(&a, "a", "connected") &&
               strcmp(load_state(&a, "a"), "paused") == 0);
    cr_assert_eq(count_lines("runs"), run_count);
    cr_assert_eq(member_command(&a, ARGV("processors", "resume", "load")), 0, "%s", a.command.err);
    await_numbers("out/a/in.log", 2);
    member_stop(&a);
    member_free(&a);
}
