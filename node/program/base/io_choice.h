#pragma once

#include "node/program/base/flags.h"

/*
 * For a command that starts several nodes. Chooses their I/O back end, so that a fallback is explained once,
 * and leaves in `node` what is in effect. On failure it has said why.
 */
bool io_choice_settle(struct setting_list *node);
