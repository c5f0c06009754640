#include "tests/support/scratch.h"
#include "transport/base/basics.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

Test(an_assertion, that_fails_says_what_and_where_and_ends_the_process) {
    const char *path = scratch_path("errors");
    int status;
    pid_t child = fork();
    if (child == 0) {
        if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0 && freopen(path, "w", stderr) != NULL &&
            setvbuf(stderr, NULL, _IONBF, 0) == 0 && signal(SIGABRT, SIG_DFL) != SIG_ERR)
            ASSERT(child > 0, "a child knows its place");
        _exit(0);
    }
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    const char *said = file_read(path, NULL);
    cr_assert_not_null(strstr(said, "tests/internal/assertion_test.c:"), "%s", said);
    cr_assert_not_null(strstr(said, "\"child > 0\" has failed: a child knows its place"), "%s", said);
}
