/* Operating a cluster that has a coordinator. */
#pragma once

#include "tests/library/traffic.h"

/* Nodes a, b and c, formed. */
void start_three_members(enum membership membership);

/* Asks through `via`, again if the coordinator changes meanwhile. Returns the outcome. */
const char *act(struct node *via, const struct node *member, enum flowring_action action,
                enum flowring_status expected);

/* The flow keeps the queue "events" unless `queues` says otherwise. */
const char *apply_flow(struct node *via, const char *text, struct flowring_flow_change change,
                       enum flowring_status expected);
bool runs_flow(const struct node *node, const char *text, uint64_t version);

/* Waits until every running node sees that. */
void await_state(const struct node *member, enum flowring_node_state state);
size_t bulletin_count(const struct node *node, const char *text);
void await_bulletin(const struct node *node, const char *text);
