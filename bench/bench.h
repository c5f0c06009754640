#pragma once

#include "node/program/base/flags.h"

extern const struct command_syntax BENCH_SYNTAX;

/* `flowring bench`. argv[0] is "bench". Returns the exit status. */
int bench_main(int argc, char **argv);
