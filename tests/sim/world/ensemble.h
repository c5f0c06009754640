/* The election provider, with ZooKeeper's sessions and fences. It stands in under zookeeper_open(). */
#pragma once

#include "tests/sim/world/machine.h"

void ensemble_expire_session(const struct machine *machine);

/* The leader keeps its session, so only the fence on its writes stops it. */
void ensemble_depose(enum flowring_role role);

void ensemble_back_up(void);

/* Forgets the roster and what primaries have written, or takes both back to the last backup. */
void ensemble_lose_state(bool has_backup);

/* How far the stored roster says that the machine's store has got. */
uint64_t ensemble_progress_of(const struct machine *machine);

struct roster;

/* As it is stored now. The caller's must be zeroed, and stays so if there is none. */
void ensemble_read_roster(struct roster *roster);
