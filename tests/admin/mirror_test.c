/* flowring journal, on the mirror that a keeps of b. */
#include "tests/admin/cluster.h"

#include <stdio.h>

#define MIRROR "data-a/mirrors/b"

TestSuite(mirror, .init = home_isolate, .fini = cluster_free);

enum { HELD_COUNT = LINE_COUNT / 2 };

/* Leaves b killed with HELD_COUNT flowfiles, and its buddy running. */
static void fill_mirror(void) {
    cluster_start(2, MIRRORED("1000"));
    await_whole_copies();
    cluster_fill("compress: none");
    EVENTUALLY(count_of("a", "queued") == HELD_COUNT && count_of("b", "queued") == HELD_COUNT);
    await_whole_copies();
    member_kill(&b);
}

static json_int_t line_count(const char *text) {
    json_int_t count = 0;

    for (; *text != '\0'; text++)
        count += *text == '\n';
    return count;
}

Test(mirror, it_is_checked_and_exported_once_its_buddy_has_stopped) {
    fill_mirror();
    const char *refusal = run(1, ARGV("journal", "check", MIRROR)).err;

    expect_text(refusal, MIRROR " is the mirror of b, and the buddy that keeps it is running");
    expect_text(refusal, "flowring nodes offload b");
    cr_expect_str_empty(run(1, ARGV("journal", "export", MIRROR)).out);
    member_kill(&a);

    expect_text(run(0, ARGV("journal", "check", "data-a")).out,
                "\nit also keeps the mirror of b; check that with: flowring journal check " MIRROR "\n");
    const char *report = run(0, ARGV("journal", "check", "data-a", "--json")).out;
    expect_field(report, "mirror_of", "null");
    expect_field(report, "mirrors", "[{\"owner\":\"b\",\"path\":\"" MIRROR "\",\"partial\":false}]");

    expect_text(run(0, ARGV("journal", "check", MIRROR)).out, MIRROR " is the mirror of b\n");
    report = run(0, ARGV("journal", "check", MIRROR, "--json")).out;
    expect_field(report, "mirror_of", "b");
    expect_field(report, "flowfiles", scratch_text("%d", HELD_COUNT));
    struct printed export = run(0, ARGV("journal", "export", MIRROR));
    expect_text(export.err, MIRROR " is the mirror of b\n");
    cr_expect_eq(line_count(export.out), HELD_COUNT);

    cr_assert_eq(rename(scratch_path(MIRROR), scratch_path("elsewhere")), 0);
    expect_field(run(0, ARGV("journal", "check", "elsewhere", "--json")).out, "mirror_of", "b");
}

/* The lines alternate between the nodes, so b has one of any two. */
static void flip_a_line(const char *segment) {
    size_t size;
    char *bytes = file_read(segment, &size);
    char *line = memmem(bytes, size, "0000010", 7);

    line = line != NULL ? line : memmem(bytes, size, "0000011", 7);
    cr_assert_not_null(line);
    *line ^= 1;
    file_write(segment, bytes, size);
}

Test(mirror, a_flipped_byte_is_found_and_is_not_repaired_in_place) {
    fill_mirror();

    member_kill(&a);
    flip_a_line(scratch_path(MIRROR "/segment-0000000001"));
    const char *text = run(1, ARGV("journal", "check", MIRROR)).out;
    expect_text(text, MIRROR "/segment-0000000001 has a damaged batch");
    expect_text(text, "if the journal of b is intact, delete the mirror");
    cr_expect_lt(line_count(run(1, ARGV("journal", "export", MIRROR)).out), HELD_COUNT);

    expect_text(run(1, ARGV("journal", "repair", MIRROR)).err, "must keep the bytes of that node's journal");
    expect_field(run(1, ARGV("journal", "check", MIRROR, "--json")).out, "damaged", "true");
    run(0, ARGV("journal", "check", "data-a"));
    run(0, ARGV("journal", "check", "data-b"));
}

Test(mirror, a_partial_one_is_refused) {
    fill_mirror();
    member_kill(&a);
    cr_assert_eq(rename(scratch_path(MIRROR "/mirror"), scratch_path(MIRROR "/partial")), 0);

    for (const char *const *verb = ARGV("check", "repair", "export"); *verb != NULL; verb++) {
        struct printed printed = run(1, ARGV("journal", *verb, MIRROR));
        expect_text(printed.err, MIRROR " is a partial mirror of b, which was still being filled");
        cr_expect_str_empty(printed.out);
    }
    expect_text(run(0, ARGV("journal", "check", "data-a")).out,
                "a partial mirror of b, which cannot be checked");
}
