/* Ctrl-C and SIGTERM, for a command that polls and has something to say before it ends. */
#pragma once

#include "node/program/base/failure.h"

bool interrupt_catch(struct failure *failure);
bool interrupt_has_come(void);

/* Sleeps. Returns false if an interrupt has come, before or meanwhile. */
bool interrupt_pause(int milliseconds);
