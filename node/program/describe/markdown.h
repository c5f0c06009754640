/* The generated parts of the pages in docs/reference/, to standard output. */
#pragma once

#include "node/program/base/flags.h"

void markdown_command_list(void);
void markdown_command(const struct command_syntax *syntax);
void markdown_settings(void);
void markdown_metrics(void);
void markdown_flow_keys(void);
