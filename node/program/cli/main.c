#include "node/program/base/spelling.h"
#include "node/program/cli/commands.h"
#include "node/program/processors/exec/strays.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void print_usage(FILE *stream) {
    fputs("Usage: flowring COMMAND [OPTION...]\n"
          "\n"
          "Spreads lines and files over the nodes of a cluster, exactly once.\n"
          "\n"
          "Commands:\n",
          stream);
    for (const struct subcommand *command = COMMANDS; command->syntax != NULL; command++)
        fprintf(stream, "  %-12s%s\n", command->syntax->name, command->summary);
    fputs("\n'flowring COMMAND --help' lists a command's options, and 'flowring --version' gives the "
          "release.\n",
          stream);
}

static int run_command(int argc, char **argv) {
    struct suggestion suggestion = {.typed = argv[0]};

    for (const struct subcommand *command = COMMANDS; command->syntax != NULL; command++) {
        if (strcmp(command->syntax->name, argv[0]) == 0)
            return command->main(argc, argv);
        suggestion_consider(&suggestion, command->syntax->name);
    }
    if (suggestion.best != NULL)
        complain("unknown command \"%s\"; did you mean \"%s\"?", argv[0], suggestion.best);
    else
        complain("unknown command \"%s\"; 'flowring --help' lists the commands", argv[0]);
    return EXIT_USAGE;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("flowring %s\n", flowring_version());
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0 && strcmp(argv[1], "help") != 0)
        return run_command(argc - 1, argv + 1);
    if (argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    print_usage(stdout);
    return EXIT_SUCCESS;
}

/* If one of the three were closed, a journal could take its number and have messages written into it. */
static bool occupy_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[0], JANITOR_NAME) == 0)
        janitor_main(argv[1]);
    /* A closed pipe and a file size limit become errors to report, and children stay ours to reap. */
    if (!occupy_standard_descriptors() || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        signal(SIGXFSZ, SIG_IGN) == SIG_ERR || signal(SIGCHLD, SIG_DFL) == SIG_ERR) {
        complain("cannot set up the process: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    int exit_status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write to standard output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return exit_status;
}
