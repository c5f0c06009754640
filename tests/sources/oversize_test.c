/* Input that is larger than the node's disk is refused by name, and the rest flows. */
#include "tests/sources/site.h"

#include <stdlib.h>
#include <string.h>

enum { MIB = 1024 * 1024, HUGE_BYTES = 6 * MIB };

static struct member node;
static const char *disk;

static void stop_node(void) {
    member_free(&node);
}

TestSuite(small_disk, .fini = stop_node);

static void start_on_small_disk(void) {
    disk = small_disk_create("disk", 3 * MIB);
    member_start(&node, "a",
                 ARGV("--flow", scratch_path("flow.yaml"), "--data-dir", path_join(disk, "data"),
                      "--segment-bytes", "128K"));
}

/* It does not compress, and has a line feed after each `line_bytes`. */
static char *noise(size_t size, size_t line_bytes) {
    char *text = scratch_text("%*s", (int)size, "");
    struct generator generator = {1};

    for (size_t index = 0; index < size; index++)
        text[index] = (char)((index + 1) % line_bytes == 0 ? '\n' : '0' + generator_below(&generator, 64));
    return text;
}

static void assert_leaves_it_until_the_disk_grows(const char *source) {
    const char *huge = noise(HUGE_BYTES, SIZE_MAX);

    put("in/1", "before");
    put("in/2", huge);
    put("in/3", "after");
    flow_write(source, "files");
    start_on_small_disk();
    member_await_log(&node, "in/2: it is too large for the disk under");
    await_output("a", "3", "after");
    put("in/4", "later");
    await_output("a", "4", "later");
    cr_assert_eq(occurrences(member_log(&node), "too large for the disk"), 1);

    member_kill(&node);
    member_restart(&node);
    member_await_log(&node, "in/2: it is too large for the disk under");
    cr_assert(exists("in/2"));
    small_disk_resize(disk, 32 * MIB);
    await_output("a", "2", huge);
    cr_assert_eq(output_file_count(), 4);
}

Test(small_disk, a_directory_that_keeps_its_files_still_owes_one_that_is_too_large) {
    assert_leaves_it_until_the_disk_grows("type: directory, path: in, split: files, after: keep, settle: 0s");
}

Test(small_disk, a_directory_that_deletes_its_files_leaves_one_that_is_too_large) {
    assert_leaves_it_until_the_disk_grows(
        "type: directory, path: in, split: files, after: delete, settle: 0s");
}

Test(small_disk, the_lines_of_a_larger_file_pass_in_small_commits) {
    const char *lines = noise(HUGE_BYTES, 128);

    put("in/log", lines);
    flow_write("type: directory, path: in, split: lines, settle: 0s", "lines");
    start_on_small_disk();
    await_output("a", "log", lines);
}

Test(small_disk, tail_names_a_line_that_is_too_large_and_delivers_the_others) {
    const char *lines = noise(HUGE_BYTES, 128);

    put("app.log", scratch_text("first\n%s%s", noise(HUGE_BYTES, HUGE_BYTES), lines));
    flow_write("type: tail, path: app.log", "lines");
    start_on_small_disk();
    member_await_log(&node, "skipping the record at byte 6: cannot take in app.log");
    await_output("a", "app.log", scratch_text("first\n%s", lines));
}
