/*
 * Runs a command, such as a test program, where io_uring is forbidden. All that it starts is then on epoll.
 */
#include "tests/support/seccomp.h"

#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 2) {
        (void)fputs("usage: without-uring COMMAND [ARGUMENT...]\n", stderr);
        return 2;
    }
    if (!forbid_io_uring()) {
        perror("cannot install a seccomp filter");
        return 1;
    }
    execvp(argv[1], argv + 1);
    perror(argv[1]);
    return 1;
}
