/* The back end on the I/O seam. It stands in for io_uring under that one's name, uring_create(). */
#pragma once

#include "tests/sim/world/machine.h"
#include "transport/io/io.h"

/* For a process that dies: some of the writes that it had in flight still land. */
void rings_abandon(struct machine *machine);

/* How long a request takes on this machine, as things stand. */
uint64_t ring_duration_ns(enum io_kind kind, const struct descriptor *target);
