/* The program's commands. The same table gives --help, the manual page, completion and the reference. */
#pragma once

#include "node/program/base/flags.h"

/* argv[0] is the command's name. Returns the exit status. */
typedef int subcommand_main(int argc, char **argv);

struct subcommand {
    const struct command_syntax *syntax;
    subcommand_main *main;
    const char *summary;
};

/* Ends with a NULL syntax. */
extern const struct subcommand COMMANDS[];

subcommand_main run_main, node_main, status_main, nodes_main, queues_main, processors_main, flow_main,
    journal_main, secret_main, doctor_main;
extern const struct command_syntax RUN_SYNTAX, NODE_SYNTAX, STATUS_SYNTAX, NODES_SYNTAX, QUEUES_SYNTAX,
    PROCESSORS_SYNTAX, FLOW_SYNTAX, JOURNAL_SYNTAX, SECRET_SYNTAX, DOCTOR_SYNTAX;
