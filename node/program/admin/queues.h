#pragma once

#include <flowring/flowring.h>

#include <jansson.h>

/* The "queues" of the status: each in the whole cluster, and on each member. NULL without memory. */
json_t *describe_queues(struct flowring_node *node);
