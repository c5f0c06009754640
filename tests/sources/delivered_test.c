/* What `directory` makes of files that change after their delivery, or that are not what they seem. */
#include "tests/sources/site.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOURCE "type: directory, path: in, settle: 50ms"
#define LINES SOURCE ", split: lines"

static struct member a;

static void set_up(void) {
    directory_create(scratch_path("in"));
}

static void tear_down(void) {
    member_free(&a);
}

TestSuite(files, .init = set_up, .fini = tear_down);

static void shell(const char *script) {
    struct process process;

    cr_assert_eq(
        process_run(&process, ARGV("sh", "-ec", scratch_text("cd \"$0\"; %s", script), scratch_dir()), NULL),
        0, "%s", process.err);
    process_free(&process);
}

static void start(const char *source, const char *format) {
    flow_write(source, format);
    site_start(&a, "a");
}

/* New files that sort last show that whole scans have passed, and have given no more than `count` files. */
static void expect_only(size_t count) {
    static size_t marker_count;

    for (int round = 0; round < 2; round++) {
        put(scratch_text("in/zz/marker-%zu.log", marker_count), scratch_text("marker %zu\n", marker_count));
        EVENTUALLY(exists(scratch_text("out/a/zz/marker-%zu.log", marker_count)) ||
                   exists(scratch_text("out/a/marker-%zu.log", marker_count)));
        marker_count++;
    }
    cr_assert_eq(output_file_count(), count + marker_count);
}

Test(files, are_not_delivered_again_for_a_new_mode_time_or_name) {
    put("in/small", "small");
    put("in/empty", "");
    put("in/large", numbered(0, 50000));
    start(SOURCE, "files");
    expect_only(3);
    shell("chmod 600 in/small in/empty in/large; touch in/small in/large");
    expect_only(3);
    shell("mkdir in/sorted; mv in/small in/empty in/large in/sorted");
    expect_only(3);
    member_kill(&a);
    shell("chmod 644 in/sorted/*; mv in/sorted in/renamed");
    member_restart(&a);
    expect_only(3);
}

Test(files, are_delivered_again_when_only_their_middle_changes) {
    char *text = numbered(0, 50000);

    put("in/large", text);
    start(SOURCE, "files");
    await_output("a", "large", text);
    text[strlen(text) / 2] = '!';
    put("in/large", text);
    await_output("a", "large.2", text);
}

Test(files, of_the_same_content_are_each_delivered) {
    put("in/monday", "nothing to report\n");
    start(SOURCE, "files");
    expect_only(1);
    shell("cp -p in/monday in/tuesday");
    await_output("a", "tuesday", "nothing to report\n");
}

Test(files, that_come_again_after_their_deletion_are_delivered_again) {
    start(SOURCE ", after: delete", "files");
    for (int round = 0; round < 3; round++) {
        put("in/report", "the same");
        EVENTUALLY(!exists("in/report"));
    }
    expect_only(3);
}

Test(files, give_only_their_new_lines) {
    put("in/log", numbered(0, 2000));
    start(LINES, "lines");
    await_each_line_once(2000);
    append("in/log", numbered(2000, 2010));
    await_each_line_once(2010);
    member_kill(&a);
    append("in/log", numbered(2010, 2020));
    member_restart(&a);
    await_each_line_once(2020);
    shell("gzip in/log");
    put("in/zz", numbered(2020, 2021));
    await_each_line_once(2021);
}

Test(files, are_found_whatever_their_times_say) {
    start(SOURCE, "files");
    expect_only(0);
    shell("echo past >past; touch -d 1999-01-01 past; echo future >future; touch -d 2999-01-01 future; mv "
          "past future in");
    await_output("a", "past", "past\n");
    await_output("a", "future", "future\n");
    expect_only(2);
}

Test(files, under_a_temporary_name_wait_for_their_real_one) {
    shell("for ending in tmp part filepart TMP; do printf half >in/upload.$ending; done");
    start(SOURCE ", after: delete, exclude: ['*.bak']", "files");
    expect_only(0);
    append("in/upload.part", " and whole");
    move("in/upload.part", "in/upload");
    await_output("a", "upload", "half and whole");
    expect_only(1);
    cr_assert(exists("in/upload.tmp") && exists("in/upload.filepart"));
}

Test(files, wait_while_a_writer_has_them_open) {
    int writer = open(scratch_path("in/slow"), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);

    cr_assert_eq(write(writer, "half", 4), 4);
    start(SOURCE ", after: delete", "files");
    expect_only(0);
    cr_assert_eq(write(writer, " and whole", 10), 10);
    cr_assert_eq(close(writer), 0);
    await_output("a", "slow", "half and whole");
    EVENTUALLY(!exists("in/slow"));
    expect_only(1);
}

Test(files, are_chosen_by_include_and_exclude) {
    shell("mkdir -p in/a/old in/b; for name in one.log two.txt skip-me.log a/three.log a/old/four.log "
          "b/five.txt six.tmp;"
          "do echo $name >in/$name; done");
    start(SOURCE ", include: ['*.log', 'b/*', '*.tmp'], exclude: ['skip-*', old]", "files");
    expect_only(4);
    cr_assert(exists("out/a/one.log") && exists("out/a/a/three.log") && exists("out/a/b/five.txt") &&
              exists("out/a/six.tmp"));
}

Test(files, give_the_same_lines_compressed_or_in_any_marked_encoding) {
    static const char *const names[] = {"plain", "gzip", "zstd", "xz", "marked", "wide"};
    const char *text = "caf\xc3\xa9 one\ntwo\n";

    put("text", text);
    shell("cp text in/plain; gzip <text >in/gzip; zstd <text >in/zstd; xz <text >in/xz;"
          "{ printf '\\357\\273\\277'; cat text; } >in/marked; iconv -f UTF-8 -t UTF-16 text >in/wide");
    start(LINES ", after: delete", "lines");
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        await_output("a", names[index], text);
    EVENTUALLY(entry_count(scratch_path("in")) == 0);
}

Test(files, that_are_not_understood_are_neither_delivered_nor_deleted) {
    put("text", numbered(0, 50000));
    shell("gzip text; head -c 50000 text.gz >in/cut.gz; printf 'one\\rtwo\\r' >in/mac");
    start(LINES ", after: delete", "lines");
    member_await_log(&a, "in/cut.gz is compressed, and is damaged");
    member_await_log(&a, "delimiter");
    expect_only(0);
    cr_assert(exists("in/cut.gz") && exists("in/mac"));

    move("text.gz", "in/cut.gz");
    flow_write(LINES ", after: delete, include: mac, delimiter: '\\r'", "lines");
    await_output("a", "cut.gz", numbered(0, 50000));
    cr_assert_eq(member_command(&a, ARGV("flow", "apply", scratch_path("flow.yaml"))), 0);
    await_output("a", "mac", "one\ntwo\n");
}

Test(files, of_csv_keep_their_quoted_line_ends) {
    put("in/table", "id,note\r\n1,\"two\r\nlines\"\r\n2,plain\r\n");
    start(SOURCE ", split: csv", "jsonl");
    EVENTUALLY(output_line_count() == 2);
    append("in/table", "3,later\r\n");
    EVENTUALLY(output_line_count() == 3);
    shell("test $(grep -rh 'csv.header\":\"id,note\"' out | wc -l) = 3; grep -rqF 'two\\r\\nlines' out");
}

Test(files, can_be_listed_by_name_alone) {
    put("in/sub/one", "content");
    start(SOURCE ", split: names", "lines");
    await_output("a", "one", scratch_text("%s\n", scratch_path("in/sub/one")));
    set_mode("in/sub/one", 0600);
    member_kill(&a);
    member_restart(&a);
    expect_only(1);
    await_output("a", "one", scratch_text("%s\n", scratch_path("in/sub/one")));
}

static void expect_moves_to(const char *folder) {
    start(scratch_text(SOURCE ", after: move, move-to: %s", folder), "files");
    put("in/sub/report", "first");
    EVENTUALLY(!exists("in/sub/report"));
    put("in/sub/report", "second");
    EVENTUALLY(!exists("in/sub/report"));
    expect_only(2);
    shell(scratch_text("test \"$(cat %s/sub/report*)\" = firstsecond; test $(ls -A %s/sub | wc -l) = 2",
                       folder, folder));
}

Test(files, are_moved_without_replacing_any_or_being_read_there) {
    expect_moves_to("in/done");
}

Test(files, are_moved_to_another_filesystem) {
    small_disk_create("disk", 1 << 20);
    expect_moves_to("disk/done");
}

Test(files, that_cannot_be_moved_stay_and_are_delivered_once) {
    put("done", "is in the way");
    put("in/report", "once");
    start(SOURCE ", after: move, move-to: done", "files");
    member_await_log(&a, "cannot move in/report");
    member_kill(&a);
    tree_remove(scratch_path("done"));
    member_restart(&a);
    EVENTUALLY(exists("done/report"));
    expect_only(1);
}

/* Enough for the catalog to fill pages, and to be rewritten as the files go. */
Test(files, stay_known_across_pages_rewrites_and_kills) {
    enum { BATCH = 4000, BATCHES = 3 };

    start(LINES, "jsonl");
    for (size_t batch = 0; batch < BATCHES; batch++) {
        for (size_t number = batch * BATCH; number < (batch + 1) * BATCH; number++)
            put(scratch_text("in/%zu/%zu", batch, number), numbered(number, number + 1));
        EVENTUALLY(output_line_count() > batch * BATCH);
        shell("chmod -R g+w in; chmod -R g-w in");
        member_kill(&a);
        member_restart(&a);
    }
    EVENTUALLY(output_line_count() >= (size_t)BATCH * BATCHES);
    member_kill(&a);
    member_restart(&a);
    put("in/zz", "last\n");
    shell("for try in $(seq 600); do grep -rq '\"last\"' out && break; sleep 0.1; done");
    cr_assert_eq(output_line_count(), (size_t)BATCH * BATCHES + 1);
}
