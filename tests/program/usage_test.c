#include "tests/program/run_support.h"

static void set_up(void) {
    enter_scratch_dir();
    file_write_text("in.log", "one\ntwo\n");
}

TestSuite(usage, .init = set_up);

static void expect_refusal(const char *const *words, const char *text) {
    run_to_failure(words, 2, ARGV(text, "flowring run --help"));
    cr_expect_eq(count_matches("out") + count_matches(".flowring"), 0, "\"%s\" left something behind", text);
}

static void expect_option_refusal(const char *option, const char *value, const char *text) {
    expect_refusal(ARGV("in.log", "--out", "out", option, value), text);
}

static struct printed shell(const char *line, int status) {
    struct process process;

    shell_start(&process, line);
    return run_finish(&process, status);
}

Test(usage, help_lists_every_option) {
    struct printed printed = run_to_success(ARGV("--help"));
    const char *const *options = ARGV("nodes", "split", "extract", "strategy", "compress", "durability",
                                      "out", "exec", "work-dir", "json", "max-bytes", "max-count", "io");

    for (; *options != NULL; options++)
        expect_text(printed.out, scratch_text("\n  --%s ", *options));
    cr_expect_str_empty(printed.err);
    cr_expect_str_eq(shell("\"$0\" help run", 0).out, printed.out);
}

Test(usage, help_describes_the_librarys_options_in_sentences_and_lists_tuning_apart) {
    const char *printed = run_to_success(ARGV("--help")).out;
    const char *tuning = strstr(printed, "\nTuning:\n");

    expect_text(printed, ". Default: round-robin.\n");
    cr_assert_not_null(tuning);
    expect_text(tuning, "\n  --segment-bytes ");
    cr_expect_null(strstr(tuning, "\n  --strategy "));
}

Test(usage, the_program_names_its_commands_and_its_release) {
    expect_text(shell("\"$0\" --help", 0).out, "\n  run ");
    expect_text(shell("\"$0\"", 2).err, "\n  run ");
    expect_text(shell("\"$0\" rnu", 2).err, "did you mean \"run\"?");
    shell("\"$0\" --version | grep -Ex 'flowring [0-9]+\\.[0-9]+\\.[0-9]+'", 0);
}

Test(usage, a_misspelt_option_gets_the_right_spelling) {
    expect_option_refusal("--nodse", "3", "did you mean --nodes?");
    expect_option_refusal("--stratgy", "local", "did you mean --strategy?");
    expect_option_refusal("--work_dir", "work", "did you mean --work-dir?");
    expect_option_refusal("--output", "out", "did you mean --out?");
    expect_option_refusal("--frobnicate", "3", "unknown option --frobnicate");
}

Test(usage, a_wrong_value_is_told_what_would_be_right) {
    expect_option_refusal("--nodes", "0", "at least 1");
    expect_option_refusal("--nodes", "65", "at most 64");
    expect_option_refusal("--nodes", "three", "whole number");
    expect_option_refusal("--nodes", "-1", "whole number");
    expect_option_refusal("--nodes", NULL, "needs a value");
    expect_option_refusal("--split", "words", "lines|files");
    expect_option_refusal("--strategy", " Node:to", "only for the library");
    expect_option_refusal("--strategy", "random", "--strategy: \"random\" is not one of round-robin");
    expect_option_refusal("--segment-bytes", "1", "--segment-bytes: \"1\" is out of range; give 64K");
    expect_refusal(ARGV("in.log", "--out", "out", "--max-bytes", "lots", "--max-bytes", "1M"), "not a size");
    expect_option_refusal("--compress", "zip", "lz4");
    expect_option_refusal("--durability", "fast", "buffered");
    expect_option_refusal("--work-dir", "", "cannot be empty");
    expect_refusal(ARGV("in.log", "--out", "--json"), "--out needs a value");
}

Test(usage, a_run_needs_an_input_and_one_destination) {
    expect_refusal(ARGV("--out", "out"), "name an input");
    expect_refusal(ARGV("in.log"), "--out DIR or --exec CMD");
    expect_option_refusal("--exec", "cat", "not both");
}

Test(usage, a_bad_pattern_is_refused_with_its_place) {
    expect_option_refusal("--extract", "host=^(\\S+", "missing closing parenthesis at offset 5");
    expect_option_refusal("--extract", "^(\\S+)", "NAME=REGEX");
    expect_option_refusal("--extract", "=x", "needs a name");
    expect_refusal(ARGV("in.log", "--out", "out", "--extract", "a=x", "--extract", "a=y"),
                   "already has a pattern");
}

Test(usage, hashing_an_attribute_that_nothing_sets_is_refused) {
    expect_option_refusal("--strategy", "hash:host", "--extract 'host=REGEX'");
}

Test(usage, values_may_follow_an_equals_sign_and_inputs_a_double_dash) {
    file_write_text("--json", "three\n");
    run_to_success(ARGV("--nodes=1", "in.log", "--out=out", "--", "--json"));
    expect_text_lines("out/node-1/*", "one\ntwo\nthree\n");
}
