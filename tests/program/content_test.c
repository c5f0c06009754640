#include "tests/program/run_support.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(content, .init = enter_scratch_dir);

/* Runs once on one node, where the order shows too, and once on three. */
static void expect_delivery(const char *input, size_t input_size, const char *output, size_t output_size) {
    size_t size;

    file_write("in.log", input, input_size);
    run_to_success(ARGV("in.log", "--nodes", "1", "--out", "one"));
    const char *found = read_matches("one/node-1/in.log", &size);
    cr_assert(size == output_size && memcmp(found, output, size) == 0, "it wrote %zu bytes: %.100s", size,
              found);
    run_to_success(ARGV("in.log", "--out", "three"));
    expect_lines("three/node-[123]/in.log", output, output_size);
}

#define EXPECT_DELIVERY(input, output) expect_delivery(input, sizeof(input) - 1, output, sizeof(output) - 1)
#define EXPECT_UNCHANGED(text) EXPECT_DELIVERY(text, text)

Test(content, crlf_becomes_lf_and_any_other_cr_stays) {
    EXPECT_DELIVERY("one\r\ntwo\nth\rree\r\n\r\nfour\r\r\n", "one\ntwo\nth\rree\n\nfour\r\n");
}

Test(content, a_last_line_without_a_newline_is_a_line) {
    EXPECT_DELIVERY("one\ntwo", "one\ntwo\n");
}

Test(content, empty_lines_are_delivered) {
    EXPECT_UNCHANGED("\n\none\n\n \n\t\n\n");
}

Test(content, an_empty_file_has_no_lines) {
    EXPECT_UNCHANGED("");
}

Test(content, nul_bytes_pass) {
    EXPECT_UNCHANGED("\0\na\0b\n\0\0\0c\n");
}

Test(content, invalid_utf8_passes_and_a_byte_order_mark_does_not) {
    EXPECT_DELIVERY("\xef\xbb\xbfone\n\xff\xfe\n\xc3\x28\ncaf\xe9\n\xf0\x9f\n",
                    "one\n\xff\xfe\n\xc3\x28\ncaf\xe9\n\xf0\x9f\n");
}

Test(content, lines_around_the_size_of_a_piece_keep_their_ends) {
    char *input = malloc(8 * MIB);
    char *output = malloc(8 * MIB);
    char *in = input;
    char *out = output;

    for (size_t size = MIB - 3; size <= MIB + 1; size++) {
        in = stpcpy((char *)memset(in, (int)('a' + size % 26), size) + size, "\r\nshort\r\n");
        out = stpcpy((char *)memset(out, (int)('a' + size % 26), size) + size, "\nshort\n");
    }
    expect_delivery(input, (size_t)(in - input), output, (size_t)(out - output));
    free(input);
    free(output);
}

/* Piece by piece, because a child's peak memory starts out as the test's. */
static void write_huge_line(const char *path, size_t size) {
    struct generator generator = {.state = 1};
    FILE *file = fopen(path, "we");
    char piece[50000];

    cr_assert_not_null(file);
    for (size_t written = 0; written < size; written += sizeof piece) {
        generator_fill(&generator, piece, sizeof piece);
        for (size_t index = 0; index < sizeof piece; index++)
            piece[index] |= ' ';
        fwrite(piece, sizeof piece, 1, file);
    }
    cr_assert(fputc('\n', file) != EOF && !ferror(file) && fclose(file) == 0);
}

static void expect_huge_input_to_stream(const char *const *words, const char *copy) {
    enum { HUGE_BYTES = 100 * 1000 * 1000 };
    struct process process;

    write_huge_line("in.log", HUGE_BYTES);
    run_start(&process, words_join(ARGV("in.log"), words), NULL);
    run_finish(&process, 0);
#ifndef __SANITIZE_ADDRESS__ /* It holds on to freed memory. */
    cr_expect_lt(process.resident_kib_peak * 1024, HUGE_BYTES, "a node took %ld KiB",
                 process.resident_kib_peak);
#endif
    shell_start(&process, scratch_text("cat %s | cmp - in.log", copy));
    run_finish(&process, 0);
}

Test(content, a_100_mb_line_streams_through_in_less_memory) {
    expect_huge_input_to_stream(ARGV("--out", "out"), "out/*/in.log");
}

Test(content, a_100_mb_file_streams_into_a_command_in_less_memory) {
    expect_huge_input_to_stream(ARGV("--split", "files", "--durability", "buffered", "--exec", "cat >>copy"),
                                "copy");
}

Test(content, a_file_too_large_for_memory_mode_is_named) {
    write_numbered("in.log", 100000);
    run_to_failure(ARGV("in.log", "--split", "files", "--durability", "memory", "--max-session-bytes", "2M",
                        "--out", "out"),
                   1, ARGV("in.log needs more memory than max-session-bytes allows; raise that"));
    cr_expect_eq(count_matches("out/*/*"), 0);
}

Test(content, files_arrive_byte_for_byte_under_their_paths) {
    write_tree("in", 40, 3 * MIB);
    file_write_text("in/d0/empty", "");
    file_write_text("in/d0/dos.txt", "one\r\ntwo");
    run_to_success(ARGV("in", "--split", "files", "--out", "out"));
    expect_tree_once("in", "out");
}

Test(content, odd_file_names_are_kept) {
    const char *longest = memset(scratch_text("%*s", NAME_MAX, ""), 'n', NAME_MAX);
    const char *const *names =
        ARGV("with space", "new\nline", "-dash", "$(touch owned)", "caf\xe9", "*", "%s%n", "...", ".hidden",
             "back\\slash", "\xe6\x97\xa5\xe5\xbf\x97", longest);

    for (const char *const *name = names; *name != NULL; name++)
        file_write_text(path_join("in", *name), "text\n");
    run_to_success(ARGV("in", "--nodes", "1", "--out", "lines"));
    run_to_success(ARGV("in", "--nodes", "1", "--out", "files", "--split", "files"));
    for (const char *const *name = names; *name != NULL; name++) {
        cr_expect_str_eq(file_read(path_join("lines/node-1", *name), NULL), "text\n");
        cr_expect_str_eq(file_read(path_join("files/node-1", *name), NULL), "text\n");
    }
}

Test(content, lines_may_alternate_among_more_files_than_a_node_keeps_open) {
    enum { NAMES = 300, ROUNDS = 3 };
    FILE *file = fopen("in.log", "we");

    cr_assert_not_null(file);
    for (int line = 0; line < NAMES * ROUNDS; line++)
        fprintf(file, "%d %d\n", line % NAMES, line / NAMES);
    cr_assert(!ferror(file) && fclose(file) == 0);
    run_to_success(ARGV("in.log", "--extract", "filename=^(\\S+)", "--nodes", "1", "--durability", "buffered",
                        "--out", "out"));
    for (int name = 0; name < NAMES; name++)
        cr_expect_str_eq(file_read(scratch_text("out/node-1/%d", name), NULL),
                         scratch_text("%d 0\n%d 1\n%d 2\n", name, name, name));
}

Test(content, two_inputs_of_one_name_share_a_file_of_lines) {
    file_write_text("a/app.log", "one\ntwo");
    file_write_text("b/app.log", "three\nfour\n");
    run_to_success(ARGV("a/app.log", "b/app.log", "--out", "out"));
    expect_text_lines("out/*/app.log", "one\ntwo\nthree\nfour\n");
}

Test(content, two_whole_files_of_one_name_are_both_kept) {
    file_write_text("a/photo.jpg", "first");
    file_write_text("b/photo.jpg", "second");
    run_to_success(ARGV("a", "b", "--split", "files", "--nodes", "1", "--out", "out"));
    cr_expect_str_eq(file_read("out/node-1/photo.jpg", NULL), "first");
    cr_expect_str_eq(file_read("out/node-1/photo.2.jpg", NULL), "second");
}

Test(content, every_compression_and_durability_delivers_the_same) {
    const char *const *variants[] = {
        ARGV("--compress", "lz4", "--durability", "memory"),
        ARGV("--compress", "none", "--durability", "buffered"),
        ARGV("--compress", "auto", "--durability", "sync", "--links-per-peer", "3"),
    };

    write_numbered("in.log", 50000);
    for (size_t index = 0; index < sizeof variants / sizeof *variants; index++) {
        run_to_success(words_join(ARGV("in.log", "--out", "out"), variants[index]));
        expect_numbered_once("out/*/in.log", 50000);
        tree_remove("out");
    }
}
