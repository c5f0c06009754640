/* Moves a bad flowfile to its processor's failure queue. */
#pragma once

#include "node/program/processors/type.h"

/* For the flowfile that the processor's session has just walked. It counts once the session commits. */
bool set_aside(struct processor *processor, const struct flowring_flowfile *flowfile,
               const struct named_queue *queue, const char *reason, uint64_t attempt_count);
