/* What the manual page and bash's completion say of a command, from the tables that give its --help. */
#pragma once

#include "node/program/base/flags.h"

/* Whether `word` is --help=man or --help=bash. */
bool reference_is_asked(const char *word);

/* Prints the command's part of the document that such a word asks for. packaging/ has the other parts. */
void reference_print(const struct command_syntax *syntax, const char *word);
