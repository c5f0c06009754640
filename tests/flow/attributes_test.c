/* No value of an attribute stops a sink, loses a flowfile or leads out of the directory. */
#include "tests/flow/mishap.h"

#include <string.h>

#define TEXT(literal) ((struct text){literal, sizeof(literal) - 1})

static struct member a;

static void free_node(void) {
    if (a.id != NULL)
        member_free(&a);
}

TestSuite(attributes, .fini = free_node);

static struct text repeat(const char *part, size_t count) {
    char *bytes = scratch_text("%*s", (int)(strlen(part) * count), "");

    for (char *end = bytes; count > 0; count--)
        end = mempcpy(end, part, strlen(part));
    return (struct text){bytes, strlen(bytes)};
}

/* Returns how many flowfiles that makes. */
static int drop_hostile_names(void) {
    const struct text values[] = {
        TEXT(""),         TEXT("."),           TEXT(".."),
        TEXT("../../x"),  TEXT("/tmp"),        TEXT("a\0b"),
        TEXT("\xff\xfe"), TEXT("folder"),      TEXT("link"),
        TEXT("link/x"),   TEXT("hard"),        TEXT("fifo"),
        TEXT("dangling"), TEXT("new\nline"),   TEXT(".flowring-partial"),
        repeat("x", 256), repeat("y", 200000), repeat("deep-deep-deep-deep-deep-deep-deep-deep/", 5000)};
    int count = 0;

    shell("mkdir -p out/folder outside; touch outside/precious; cd out; ln -s ../outside link;"
          "ln -s ../outside/new dangling; ln ../outside/precious hard; mkfifo fifo");
    for (size_t index = 0; index < sizeof values / sizeof *values; index++) {
        pack(++count, values[index], TEXT("."), 0);
        pack(++count, TEXT("plain"), values[index], 0);
    }
    pack(++count, TEXT("many"), TEXT("."), 4094);
    shell("mkdir in; mv packed in");
    return count;
}

static void start_sink(const char *sink) {
    start_node(
        &a, "a",
        scratch_text("queues: {q: {}, r: {}}\nprocessors:\n"
                     "- {name: read, type: directory, path: in, split: flowfile-v3, settle: 0s, to: q}\n"
                     "- {name: sink, from: q, %s}\n",
                     sink));
}

static void deliver_all_through(const char *sink) {
    int count = drop_hostile_names();

    start_sink(sink);
    await_delivered_once(&a, count);
    cr_assert_null(strstr(member_log(&a), "failed"), "%s", member_log(&a));
    cr_assert_str_eq(shell("ls outside; cat outside/*"), "precious\n");
}

Test(attributes, none_stops_lines) {
    deliver_all_through("type: write, directory: out, format: lines");
}

Test(attributes, none_stops_rolling_lines) {
    deliver_all_through("type: write, directory: out, roll-bytes: 1");
}

Test(attributes, none_stops_jsonl) {
    deliver_all_through("type: write, directory: out, format: jsonl");
}

Test(attributes, none_stops_whole_files) {
    deliver_all_through("type: write, directory: out, format: files");
}

Test(attributes, none_stops_a_command_or_what_it_prints) {
    deliver_all_through("type: exec, command: [cat], to: r}\n"
                        "- {name: store, type: write, from: r, directory: out, format: jsonl");
    cr_assert_not_null(strstr(read_files("out/flowfiles.jsonl"), "\"a\\u0000b\""));
}

Test(attributes, a_package_with_more_than_a_reader_takes_can_still_be_added_to) {
    deliver_all_through("type: write, directory: out, format: flowfile-v3");
    int count = count_delivered();
    member_stop(&a);
    pack(count + 1, TEXT("plain"), TEXT("."), 0);
    shell("rm -r data-a cluster in/*; mv packed in/more");
    member_restart(&a);
    await_delivered_once(&a, count + 1);
}

Test(attributes, a_name_that_is_taken_or_a_link_that_is_planted_after_the_commit_is_passed_over) {
    start_sink("type: write, directory: out, format: files");
    member_stop(&a);
    restart_trapped(&a, "out/.flowring-partial", "renameat2", "KILL");
    pack(1, TEXT("name"), TEXT("folder"), 0);
    pack(2, TEXT("name"), TEXT("."), 0);
    shell("mkdir in outside; mv packed in");
    process_wait(&a.process);
    shell("rmdir out/folder; ln -s ../outside out/folder; echo mine >out/name");
    member_restart(&a);
    await_delivered_once(&a, 2);
    cr_assert_str_eq(shell("ls outside; cat out/name out/folder.2/name"), "mine\n<1>");
}
