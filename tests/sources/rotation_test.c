#include "tests/sources/site.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static struct member a;

static void set_up(void) {
    flow_write("type: tail, path: app.log, rotated: 'app.log*'", "lines");
}

static void tear_down(void) {
    member_free(&a);
}

TestSuite(rotation, .init = set_up, .fini = tear_down);

static void start_with(const char *text) {
    put("app.log", text);
    site_start(&a, "a");
    await_output("a", "app.log", text);
}

/* Frees the name app.log.1, as logrotate does. */
static void shift_parts(void) {
    unsigned count = 0;

    while (exists(scratch_text("app.log.%u", count + 1)))
        count++;
    for (; count > 0; count--)
        move(scratch_text("app.log.%u", count), scratch_text("app.log.%u", count + 1));
}

static void rotate_by_rename(void) {
    shift_parts();
    move("app.log", "app.log.1");
    put("app.log", "");
}

static void rotate_by_copy(void) {
    shift_parts();
    copy("app.log", "app.log.1");
    cr_assert_eq(truncate(scratch_path("app.log"), 0), 0);
}

Test(rotation, leaves_out_the_parts_from_before_the_first_start) {
    put("app.log.1", "history\n");
    start_with("one\n");
    rotate_by_rename();
    append("app.log", "two\n");
    await_output("a", "app.log", "one\ntwo\n");
}

Test(rotation, finishes_a_renamed_file_first_even_without_a_glob) {
    flow_write("type: tail, path: app.log", "lines");
    start_with("one\n");
    member_freeze(&a);
    append("app.log", "two\n");
    rotate_by_rename();
    append("app.log", "three\n");
    member_thaw(&a);
    await_output("a", "app.log", "one\ntwo\nthree\n");
}

Test(rotation, hears_a_writer_that_stays_with_the_renamed_file) {
    start_with("one\n");
    rotate_by_rename();
    append("app.log", "two\n");
    await_output("a", "app.log", "one\ntwo\n");
    append("app.log.1", "late\n");
    await_output("a", "app.log", "one\ntwo\nlate\n");
    member_kill(&a);
    append("app.log.1", "later\n");
    member_restart(&a);
    await_output("a", "app.log", "one\ntwo\nlate\nlater\n");
}

Test(rotation, ends_the_unterminated_line_of_a_finished_part) {
    start_with("one\n");
    member_stop(&a);
    append("app.log", "two");
    set_age("app.log", 60);
    rotate_by_rename();
    append("app.log", "three\n");
    member_restart(&a);
    await_output("a", "app.log", "one\ntwo\nthree\n");
}

Test(rotation, catches_up_in_order_on_many_rotations_of_both_kinds) {
    start_with(numbered(0, 10));
    member_kill(&a);
    for (size_t part = 1; part < 50; part++) {
        append("app.log", numbered(10 * part, 10 * part + 10));
        (part % 3 == 0 ? rotate_by_copy : rotate_by_rename)();
    }
    append("app.log", numbered(500, 510));
    member_restart(&a);
    await_output("a", "app.log", numbered(0, 510));
}

Test(rotation, does_not_read_again_the_parts_that_it_has_forgotten) {
    start_with(numbered(0, 1));
    member_stop(&a);
    for (unsigned part = 1; part < 100; part++) {
        append("app.log", numbered(part, part + 1));
        set_age("app.log", 10000 - 10 * part);
        move("app.log", scratch_text("app.log-%08u", part));
    }
    for (size_t end = 101; end < 104; end++) {
        append("app.log", numbered(end - 1, end));
        member_restart(&a);
        await_output("a", "app.log", numbered(0, end));
        member_stop(&a);
    }
}

Test(rotation, tells_apart_parts_of_the_same_content) {
    start_with("done\n");
    member_stop(&a);
    rotate_by_rename();
    append("app.log", "done\nlast\n");
    member_restart(&a);
    await_output("a", "app.log", "done\ndone\nlast\n");
}

Test(rotation, finishes_the_copy_and_reports_the_truncation) {
    start_with("one\n");
    member_freeze(&a);
    append("app.log", "two\n");
    rotate_by_copy();
    append("app.log", "three, which is longer than what was there\n");
    member_thaw(&a);
    await_output("a", "app.log", "one\ntwo\nthree, which is longer than what was there\n");
    member_await_log(&a, "app.log was copied and truncated");
}

Test(rotation, repeats_nothing_from_a_copy_that_the_reader_has_overtaken) {
    start_with(numbered(0, 1000));
    member_stop(&a);
    put("app.log.1", scratch_text("%slin", numbered(0, 900)));
    append("app.log", numbered(1000, 1010));
    member_restart(&a);
    await_output("a", "app.log", numbered(0, 1010));
    put("app.log", numbered(1010, 1020));
    await_output("a", "app.log", numbered(0, 1020));
}

Test(rotation, passes_over_the_hole_of_a_writer_that_does_not_append) {
    start_with("one\n");
    int writer = open(scratch_path("app.log"), O_WRONLY | O_CLOEXEC);
    cr_assert_eq(lseek(writer, 0, SEEK_END), 4);
    rotate_by_copy();
    cr_assert_eq(write(writer, "two\n", 4), 4);
    await_output("a", "app.log", "one\ntwo\n");
    close(writer);
}

Test(rotation, knows_a_compressed_part_by_its_bytes_and_reads_it) {
    start_with("one\n");
    member_stop(&a);
    rotate_by_rename();
    append("app.log", "packed\n");
    rotate_by_rename();
    gzip_file("app.log.1");
    move("app.log.1.gz", "app.log.1");
    append("app.log", "two\n");
    member_restart(&a);
    await_output("a", "app.log", "one\npacked\ntwo\n");
}

Test(rotation, finishes_an_open_file_that_was_compressed_and_deleted) {
    start_with("one\n");
    member_freeze(&a);
    append("app.log", "two\n");
    rotate_by_rename();
    gzip_file("app.log.1");
    append("app.log", "three\n");
    member_thaw(&a);
    await_output("a", "app.log", "one\ntwo\nthree\n");
}

Test(rotation, loses_and_repeats_nothing_while_rotations_race_the_reader) {
    enum { STEPS = 600, STEP_LINES = 50 };
    struct generator generator = {.state = 17};

    start_with(numbered(0, STEP_LINES));
    for (size_t step = 1; step < STEPS; step++) {
        uint64_t choice = generator_below(&generator, 16);
        if (choice < 2)
            (choice == 0 ? rotate_by_copy : rotate_by_rename)();
        append("app.log", numbered(step * STEP_LINES, (step + 1) * STEP_LINES));
        if (step % 40 == 0)
            EVENTUALLY(output_line_count() > (step - 5) * STEP_LINES);
        if (step % 190 == 0) {
            member_kill(&a);
            member_restart(&a);
        }
    }
    await_each_line_once(STEPS * STEP_LINES);
}
