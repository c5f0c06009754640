/* Tells the node whether the engine can do the primary's work, so that the role goes to one that can. */
#pragma once

#include "node/program/flow/worker.h"

/* `refusal` says why the engine cannot use the cluster's flow, or is empty. */
void engine_report_fitness(struct flowring_node *node, const struct list *workers, const char *refusal,
                           uint64_t hang_ns);
