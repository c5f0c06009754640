/*
 * The sender as the host of a trial's second copies. Each receiver's buddy is the next, and the sender's is
 * the first. As in a cluster, the send-only node is a buddy only if there is no other.
 *
 * An order is {"whole", "members": [{"id", "host", "port", "send_only", "buddy", "generation"}]}, and the
 * first member is the node that it is for. Every buddy is first given as filling, and then as whole. No plan
 * changes after that, so no commit can return with one copy.
 */
#pragma once

#include "bench/receivers.h"

/* Returns once every copy is whole. From then on, listening to the receivers fails if one is lost. */
bool ring_form(struct receiver_set *receivers, struct flowring_node *sender, struct flowring_error *error);
