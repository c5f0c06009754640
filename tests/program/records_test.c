/* Files as they really are: compressed, in other encodings, and with records of several lines. */
#include "tests/program/run_support.h"

TestSuite(records, .init = enter_scratch_dir);

static void shell(const char *line) {
    struct process process;

    shell_start(&process, line);
    run_finish(&process, 0);
}

Test(records, compressed_and_marked_files_give_their_lines_unless_taken_whole) {
    shell("mkdir in; echo one | gzip >in/a; echo two | zstd >in/b; echo three | xz >in/c; "
          "echo caf\u00e9 | iconv -f UTF-8 -t UTF-16 >in/d");
    cr_expect_str_empty(run_to_success(ARGV("in", "--out", "lines")).err);
    expect_text_lines("lines/*/*", "one\ntwo\nthree\ncaf\u00e9\n");
    run_to_success(ARGV("in", "--split", "files", "--out", "files"));
    expect_tree_once("in", "files");
}

Test(records, a_damaged_or_misread_file_stops_the_run_before_it_starts) {
    shell("echo one >good; seq 99999 | gzip | head -c -1 >cut.gz; tar czf good.tgz good; printf 'a\\rb\\r' "
          ">mac");
    run_to_failure(ARGV("good", "cut.gz", "--out", "out"), 1, ARGV("cut.gz", "damaged or cut short"));
    run_to_failure(ARGV("good", "good.tgz", "--out", "out"), 1, ARGV("good.tgz is an archive"));
    run_to_failure(ARGV("good", "mac", "--out", "out"), 1, ARGV("mac has only CRs", "delimiter"));
    cr_expect(!path_exists("out"));
    run_to_success(ARGV("mac", "--delimiter", "\\r", "--out", "out"));
    expect_text_lines("out/*/mac", "a\nb\n");
}

Test(records, a_compressed_file_in_utf16_resumes_with_each_line_once) {
    const char *const *words = ARGV("in.log", "--out", "out");

    write_numbered("plain", 400000);
    shell("iconv -f UTF-8 -t UTF-16 plain | gzip -1 >in.log");
    run_kill_midway(words, MIB);
    expect_text(run_to_success(words).err, "resuming");
    expect_numbered_once("out/*/in.log", 400000);
}

Test(records, a_trace_stays_on_one_node) {
    file_write_text("in.log", "1 caf\xe9\n at a\n at b\n2 fine\n");
    run_to_success(
        ARGV("in.log", "--record-start", "^\\d", "--encoding", "latin1", "--nodes", "2", "--out", "out"));
    const char *found = read_matches("out/*/in.log", NULL);
    expect_text(found, "1 caf\u00e9\n at a\n at b\n");
    cr_expect_eq(count_matches("out/*/in.log"), 2);
}

Test(records, a_command_finds_the_header_of_its_csv_records) {
    file_write_text("in.csv", "id;note\r\n1;\"two\nlines\"\r\n");
    cr_expect(strstr(
        run_to_success(ARGV("in.csv", "--split", "csv", "--exec", "echo \"$FLOWRING_CSV_HEADER\"; cat")).out,
        "id;note\n1;\"two\nlines\"\n"));
}

Test(records, a_line_on_which_a_pattern_gives_up_is_delivered_and_reported) {
    const char *lines = scratch_text("fine\n%060d!\nlast\n", 0);

    file_write_text("hard.log", lines);
    const char *said = run_to_success(ARGV("hard.log", "--extract", "key=^(0|00)+$", "--out", "out")).err;
    expect_text(said, "at byte 5 of");
    expect_text(said, "make it simpler");
    expect_text_lines("out/*/hard.log", lines);
}

Test(records, settings_that_cannot_work_are_errors_of_usage) {
    run_to_failure(ARGV("-", "--encoding", "klingon", "--out", "out"), 2, ARGV("--encoding", "iconv -l"));
    run_to_failure(ARGV("-", "--record-start", "(", "--out", "out"), 2,
                   ARGV("--record-start", "parenthesis"));
    run_to_failure(ARGV("-", "--split", "files", "--delimiter", "x", "--out", "out"), 2,
                   ARGV("remove delimiter"));
}
