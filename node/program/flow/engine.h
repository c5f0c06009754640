/* Runs a flow on one node, and follows the changes of that flow and of the node's state. */
#pragma once

#include <flowring/flowring.h>

/* All of it is borrowed until engine_destroy(). */
struct engine_config {
    struct flowring_node *node;
    const char *node_id;
    const char *data_dir;
    bool sync;                      /* The node's durability is `sync`. */
    struct flow_snapshot *snapshot; /* Each review brings it up to date. */
    const struct network_config *network;
    struct site_server *site_server; /* Each review tells it of the flow's input ports. */
    uint64_t hang_ns; /* A processor that is stuck at its files for so long makes the node unfit. */
};

struct engine;

/* Returns NULL without memory. */
struct engine *engine_create(const struct engine_config *config);

struct flow;
struct processor_host;

/*
 * An engine that runs this flow instead of the cluster's, and takes it over. The host hears all that the
 * processors tell. Returns NULL without memory.
 */
struct engine *engine_create_fixed(const struct processor_host *host, struct flow *flow);

/* One thread calls it after each batch of the node's events, and at least every 250 ms. */
void engine_review(struct engine *engine);

/* Why the last review could not start part of the flow. Empty if it could. */
const struct failure *engine_failure(const struct engine *engine);

/* Whether a processor waits for a program of the user's. */
bool engine_runs_command(const struct engine *engine);

/* Every sink of the current flow has run its recovery, and the queues are open. */
bool engine_has_recovered(const struct engine *engine);

/* No sink runs, and none has left a rolling file unfinished. It comes true on a node that is offloaded. */
bool engine_has_finished(const struct engine *engine);

/*
 * Recovers and finishes the outputs of the lost node whose stand-in the config names. False if it cannot yet.
 */
bool engine_recover_stand_in(const struct engine_config *config);

/* Stops the processors cleanly, so call it before flowring_shutdown(). NULL is allowed. */
void engine_destroy(struct engine *engine);
