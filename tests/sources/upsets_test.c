/* What happens to real logs, and makes a simpler reader lose lines or repeat them. */
#include "tests/sources/logs.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define LOG "logs/app.log"
#define TAIL "type: tail, path: " LOG
#define TRACES TAIL ", record-start: '^\\d{4}-'"

#define TRACE_START "2026-01-05 10:00:00 ERROR tenant=a could not save\njava.io.IOException: disk full\n"
#define TRACE_END \
    "\tat shop.Store.save(Store.java:41)\nCaused by: java.lang.IllegalStateException\n\t... 3 more"
#define SAVED "2026-01-05 10:00:01 INFO tenant=b saved"

enum { PAGE_BYTES = 4096 };

static struct member a;
static struct member b;

static void set_up(void) {
    flow_write(TAIL, "lines");
}

static void tear_down(void) {
    member_free(&a);
    if (b.id != NULL)
        member_free(&b);
}

TestSuite(upsets, .init = set_up, .fini = tear_down);

static void start_with(size_t line_count) {
    put(LOG, numbered(0, line_count));
    site_start(&a, "a");
    await_output("a", "app.log", numbered(0, line_count));
}

/* ---- Rotation out of the reader's sight ---- */

Test(upsets, a_log_renamed_during_a_restart_is_found_unasked) {
    start_with(1000);
    member_stop(&a);
    append(LOG, numbered(1000, 1500));
    move(LOG, LOG ".1");
    put(LOG, numbered(1500, 2000));
    member_restart(&a);
    await_only("a", "app.log", numbered(0, 2000));
}

/* Takes the log from 1000 lines to 4000. */
static void rotate_and_gzip_twice(void) {
    append(LOG, numbered(1000, 2000));
    move(LOG, LOG ".1");
    put(LOG, numbered(2000, 3000));
    move(compress_with("gzip", LOG ".1"), LOG ".2.gz");
    move(LOG, LOG ".1");
    put(LOG, numbered(3000, 4000));
    compress_with("gzip", LOG ".1");
}

Test(upsets, parts_gzipped_while_the_node_is_down_are_read) {
    start_with(1000);
    member_kill(&a);
    rotate_and_gzip_twice();
    member_restart(&a);
    await_only("a", "app.log", numbered(0, 4000));
}

static bool is_pushing_back(void) {
    char *status = json_dumps(member_status(&a), JSON_COMPACT);
    bool is_full = status != NULL && strstr(status, "\"back_pressure\":true") != NULL;

    free(status);
    return is_full;
}

Test(upsets, parts_gzipped_while_a_full_queue_holds_the_reader_are_read) {
    put("flow.yaml", "queues: {q: {strategy: local, max-count: 100}}\n"
                     "processors:\n"
                     "  - {name: source, to: q, " TAIL "}\n");
    put(LOG, numbered(0, 900));
    site_start(&a, "a");
    EVENTUALLY(is_pushing_back());
    append(LOG, numbered(900, 1000));
    pause_ms(300);
    rotate_and_gzip_twice();

    append("flow.yaml", "  - {name: sink, type: write, from: q, directory: 'out/${node}'}\n");
    cr_assert_eq(member_command(&a, ARGV("flow", "apply", scratch_path("flow.yaml"))), 0);
    await_only("a", "app.log", numbered(0, 4000));
}

Test(upsets, a_slow_copy_before_a_truncation_is_not_read) {
    const char *text = numbered(0, 3000);

    start_with(3000);
    for (size_t offset = 0; offset < strlen(text); offset += PAGE_BYTES) {
        append(LOG ".1", scratch_text("%.*s", PAGE_BYTES, text + offset));
        pause_ms(100);
    }
    put(LOG, numbered(3000, 3010));
    await_only("a", "app.log", numbered(0, 3010));
}

/* ---- Editors ---- */

Test(upsets, a_save_that_renames_a_copy_over_the_log_yields_the_new_line) {
    start_with(1000);
    put("logs/.app.log.new", numbered(0, 1001));
    move("logs/.app.log.new", LOG);
    await_only("a", "app.log", numbered(0, 1001));
}

Test(upsets, a_save_that_sets_the_log_aside_as_vim_does_yields_the_new_line) {
    start_with(1000);
    move(LOG, LOG "~");
    put(LOG, numbered(0, 400));
    pause_ms(100);
    append(LOG, numbered(400, 1001));
    tree_remove(scratch_path(LOG "~"));
    await_only("a", "app.log", numbered(0, 1001));
}

Test(upsets, a_save_that_is_rotated_before_it_is_seen_yields_the_new_line) {
    start_with(1000);
    member_freeze(&a);
    put("logs/.app.log.new", numbered(0, 1001));
    move("logs/.app.log.new", LOG);
    move(LOG, LOG ".1");
    put(LOG, numbered(1001, 1010));
    member_thaw(&a);
    await_only("a", "app.log", numbered(0, 1010));
}

Test(upsets, a_save_in_place_yields_the_new_line) {
    start_with(1000);
    put(LOG, "");
    pause_ms(100);
    append(LOG, numbered(0, 400));
    pause_ms(100);
    append(LOG, numbered(400, 1001));
    await_only("a", "app.log", numbered(0, 1001));
}

/* ---- Storage ---- */

static void write_at(size_t offset, const char *bytes, size_t size) {
    int fd = open(scratch_path(LOG), O_WRONLY | O_CLOEXEC);

    cr_assert_eq(pwrite(fd, bytes, size, (off_t)offset), (ssize_t)size);
    cr_assert_eq(close(fd), 0);
}

Test(upsets, a_page_that_arrives_after_later_ones_is_waited_for) {
    const char *text = numbered(0, 3000);

    start_with(100);
    write_at(0, text, 2 * PAGE_BYTES);
    write_at(3 * PAGE_BYTES, text + 3 * PAGE_BYTES, strlen(text) - 3 * PAGE_BYTES);
    pause_ms(500);
    write_at(2 * PAGE_BYTES, text + 2 * PAGE_BYTES, PAGE_BYTES);
    await_only("a", "app.log", text);
}

Test(upsets, a_page_that_was_read_and_shows_as_nuls_for_a_moment_repeats_nothing) {
    static const char zeros[PAGE_BYTES];
    const char *text = numbered(0, 3000);

    start_with(1000);
    write_at(PAGE_BYTES, zeros, PAGE_BYTES);
    append(LOG, numbered(1000, 3000));
    pause_ms(500);
    write_at(PAGE_BYTES, text + PAGE_BYTES, PAGE_BYTES);
    await_only("a", "app.log", text);
}

Test(upsets, a_read_that_fails_at_a_restart_is_tried_again) {
    make_disk_flaky();
    start_with(1000);
    member_stop(&a);
    append(LOG, numbered(1000, 1100));
    make_reads_fail(1);
    member_restart(&a);
    member_await_log(&a, "app.log: Input/output error");
    outwait_doubts();
    make_reads_fail(0);
    await_only("a", "app.log", numbered(0, 1100));
}

/* The nodes share one directory, so the folder of logs is exchanged while neither runs. */
static void hand_over(struct member *from, struct member *to) {
    member_stop(from);
    move("logs", scratch_text("logs-of-%s", from->id));
    move(scratch_text("logs-of-%s", to->id), "logs");
    member_restart(to);
}

Test(upsets, each_hosts_own_file_is_read_once_and_the_cause_is_named) {
    start_with(100);
    site_start(&b, "b");
    EVENTUALLY(member_sees(&b, "b", "connected"));
    member_stop(&b);
    put("logs-of-b/app.log", numbered(1000, 1200));

    hand_over(&a, &b);
    await_output("b", "app.log", numbered(1000, 1200));
    member_await_log(&b, "each host has its own");
    append("logs-of-a/app.log", numbered(100, 110));
    hand_over(&b, &a);
    await_output("a", "app.log", numbered(0, 110));
    append("logs-of-b/app.log", numbered(1200, 1210));
    hand_over(&a, &b);
    await_only("b", "app.log", numbered(1000, 1210));
    await_output("a", "app.log", numbered(0, 110));
}

/* ---- Stack traces ---- */

/* The first record shows that the reader has come as far as the trace. */
static void start_amid_trace(const char *source) {
    flow_write(source, "jsonl");
    put(LOG, SAVED "\n" TRACE_START);
    site_start(&a, "a");
    EVENTUALLY(output_line_count() == 1);
}

static void await_whole_trace(void) {
    EVENTUALLY(output_line_count() >= 2);
    json_t *records = output_records();
    cr_assert_str_eq(record_content(json_array_get(records, 1)), TRACE_START TRACE_END);
    json_decref(records);
}

Test(upsets, a_trace_is_not_torn_by_a_commit) {
    start_amid_trace(TRACES ", settle: 1 min");
    append(LOG, TRACE_END "\n" SAVED "\n");
    await_whole_trace();
}

Test(upsets, a_trace_is_not_torn_by_a_rotation) {
    start_amid_trace(TRACES ", settle: 2s");
    move(LOG, LOG ".1");
    put(LOG, TRACE_END "\n" SAVED "\n");
    await_whole_trace();
}

Test(upsets, a_trace_is_not_torn_by_a_rotation_and_gzip_while_the_node_is_down) {
    start_amid_trace(TRACES ", settle: 2s");
    member_kill(&a);
    move(LOG, LOG ".1");
    put(LOG, TRACE_END "\n" SAVED "\n");
    compress_with("gzip", LOG ".1");
    member_restart(&a);
    await_whole_trace();
}

Test(upsets, a_trace_is_not_torn_by_rotations_that_leave_no_live_file) {
    start_amid_trace(TRACES ", settle: 2s");
    move(LOG, LOG ".2");
    put(LOG ".1", TRACE_END "\n" SAVED "\n");
    await_whole_trace();
}

Test(upsets, a_trace_is_not_torn_by_a_restart) {
    start_amid_trace(TRACES ", settle: 1 min");
    member_stop(&a);
    member_restart(&a);
    member_kill(&a);
    append(LOG, TRACE_END "\n" SAVED "\n");
    member_restart(&a);
    await_whole_trace();
}

Test(upsets, the_last_trace_goes_once_the_log_is_quiet) {
    flow_write(TRACES ", settle: 200ms", "jsonl");
    put(LOG, SAVED "\n" TRACE_START TRACE_END "\n");
    site_start(&a, "a");
    await_whole_trace();
}
