#include "tests/release/fixture.h"

#include "tests/support/member.h"
#include "tests/support/scratch.h"

#include <errno.h>
#include <sched.h>
#include <sys/stat.h>

static void run_tool(const char *const *argv) {
    struct process process;

    cr_assert_eq(process_run(&process, argv, NULL), 0, "%s", process.err);
    process_free(&process);
}

void isolate_network(void) {
    if (unshare(CLONE_NEWNET) == 0)
        run_tool(ARGV("ip", "link", "set", "lo", "up"));
    else
        cr_assert_eq(errno, EPERM);
}

void copy_fixture(const char *directory) {
    run_tool(ARGV("cp", "-R", "--no-preserve=mode", path_join(directory, "."), scratch_dir()));
    file_write_text(member_secret_path(), scratch_text("%064d\n", 1));
    cr_assert_eq(chmod(member_secret_path(), 0600), 0);
}
