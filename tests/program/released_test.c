/* Runs that the last release has left unfinished. scripts/build-released builds it. */
#include "tests/program/run_support.h"

enum { LINES = 800000 };

static void set_up(void) {
    if (!path_exists(RELEASED_PROGRAM))
        cr_skip_test("the last release is not built; run scripts/build-released");
    enter_scratch_dir();
}

TestSuite(a_released_run, .init = set_up);

Test(a_released_run, that_was_killed_resumes_with_each_line_once) {
    const char *const *words = ARGV("in.log", "--out", "out");

    write_numbered("in.log", LINES);
    run_program = RELEASED_PROGRAM;
    run_kill_midway(words, 26 * MIB); /* More than three sinks write before the first of them commits. */
    run_program = FLOWRING_PROGRAM;
    expect_text(run_to_success(words).err, "resuming");
    expect_numbered_once("out/*/in.log", LINES);
}

Test(a_released_run, whose_command_failed_resumes_with_what_was_not_acknowledged) {
    const char *once = "test ! -e got && cat > got";

    write_numbered("in.log", 100000);
    run_program = RELEASED_PROGRAM;
    run_to_failure(ARGV("in.log", "--nodes", "1", "--exec", once), 1, ARGV("exited with status 1"));
    run_program = FLOWRING_PROGRAM;
    expect_text(run_to_success(ARGV("in.log", "--nodes", "1", "--exec", "cat >> got")).err, "resuming");
    expect_numbered_once("got", 100000);
}
