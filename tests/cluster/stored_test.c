/* What a released cluster stored, as tests/release/store-cluster tells it, opened by today's program. */
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"
#include "tests/flow/flow_support.h"
#include "tests/release/fixture.h"

#include <stdlib.h>
#include <string.h>

enum { STORED_LINES = 60, ADDED_LINES = 30, ALL_LINES = STORED_LINES + ADDED_LINES, LARGE_ROWS = 2560 };

#define CONSUMERS                                                                                   \
    "  - {name: keep-lines, type: write, from: lines, directory: 'lines-${node}', format: jsonl}\n" \
    "  - {name: keep-files, type: write, from: files, directory: files, format: files, run-on: primary}\n"

static void start(struct member *member, const char *id) {
    member_start(member, id, PATIENT);
    EVENTUALLY(member_sees(member, id, "connected"));
}

static const char *text_at(json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : "";
}

static char *line_numbered(long number) {
    return scratch_text("%ld is %s", number, number % 2 ? "odd" : "even");
}

static void expect_each_line_once(void) {
    bool is_seen[ALL_LINES + 1] = {false};

    cr_assert_eq(count_lines("lines-*/*"), ALL_LINES);
    for (const char *line = read_files("lines-*/*"); *line != '\0'; line = strchr(line, '\n') + 1) {
        json_t *flowfile = json_loads(line, JSON_DISABLE_EOF_CHECK, NULL);
        json_t *attributes = json_object_get(flowfile, "attributes");
        long number = strtol(text_at(flowfile, "content"), NULL, 10);
        cr_assert(number >= 1 && number <= ALL_LINES && !is_seen[number], "stray or repeated: %s", line);
        is_seen[number] = true;
        cr_expect_str_eq(text_at(flowfile, "content"), line_numbered(number));
        cr_expect_str_eq(text_at(attributes, "parity"), number % 2 ? "odd" : "even");
        cr_expect_str_eq(text_at(attributes, "filename"), "app.log");
        cr_expect_null(json_object_get(flowfile, "possible_duplicate"));
        json_decref(flowfile);
    }
}

static void expect_the_files(void) {
    size_t size;
    const char *large = file_read(scratch_path("files/photos/large"), &size);

    cr_assert_eq(size, (size_t)LARGE_ROWS * 1024);
    for (int row = 1; row <= LARGE_ROWS; row++, large += 1024)
        if (memcmp(large, scratch_text("%01023d\n", row), 1024) != 0)
            cr_assert_fail("row %d of the large file is wrong", row);
    cr_expect_str_eq(read_files("files/small"), scratch_text("%01023d\n", 0));
    cr_expect_str_eq(read_files("files/new"), "new\n");
    cr_expect_eq(count_files("files/*") + count_files("files/*/*"), 4);
}

Test(a_cluster_stored_in_format_1, delivers_all_that_it_held_once_and_its_sources_go_on) {
    isolate_network();
    copy_fixture(RELEASE_DIR "/format-1");
    file_write_text(scratch_path("inbox/new"), "new\n");
    tree_remove(scratch_path("numbers-c/count")); /* Only the sink's stored state can tell that it is gone. */

    start(&a, "a");
    cr_expect(member_row(&a, "b") != NULL && member_row(&a, "c") != NULL, "the roster was not read");
    cr_assert_eq(member_command(&a, ARGV("flow", "show")), 0);
    char *flow = file_read(scratch_path("flow.yaml"), NULL);
    cr_expect_str_eq(a.command.out, flow);
    EVENTUALLY(strstr(api(&a, "GET /metrics", NULL).body, "in_doubt_flowfiles{queue=\"lines\"} 20\n") !=
               NULL);
    start(&b, "b");
    start(&c, "c");
    member_await_log(&c, "count was removed after 63 bytes were delivered");

    *strstr(flow, "3, to: numbers") = '5';
    apply_flow(&a, scratch_text("%s" CONSUMERS, flow));
    EVENTUALLY(count_lines("lines-*/*") >= STORED_LINES);
    for (long number = STORED_LINES + 1; number <= ALL_LINES; number++)
        append_text("app.log", scratch_text("%s\n", line_numbered(number)));
    EVENTUALLY(strstr(read_files("lines-*/*"), line_numbered(ALL_LINES)) != NULL &&
               count_lines("lines-*/*") >= ALL_LINES && count_files("files/new") == 1);
    await_numbers("numbers-a/*", 5);
    await_numbers("numbers-b/*", 5);

    struct member *members[] = {&a, &b, &c};
    for (size_t index = 0; index < 3; index++)
        await_drained(members[index]);
    for (size_t index = 0; index < 3; index++) {
        const char *log = member_log(members[index]);
        cr_expect(strstr(log, "failed") == NULL && (index == 2 || strstr(log, "was removed") == NULL), "%s",
                  log);
        member_free(members[index]);
    }
    expect_each_line_once();
    expect_the_files();
}
