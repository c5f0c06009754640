#pragma once

#include "node/program/cli/run/run.h"

/* Fills in run->inputs: the operands in order, and each directory's files in the order of their names. */
bool inputs_list(struct run *run);
