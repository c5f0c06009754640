/* What a node is to do: flags, then flowring.properties, then NiFi's files, then the defaults. */
#pragma once

#include "node/program/admin/identity.h"
#include "node/program/cli/node/ensemble.h"
#include "node/program/cli/node/options.h"
#include "node/program/processors/site_to_site/in/server.h"

struct node_plan {
    const struct command_syntax *syntax; /* NODE_SYNTAX or DOCTOR_SYNTAX. */
    struct node_options options;
    struct arguments arguments; /* Its `node` is for flowring_open(). */
    struct conf conf;
    struct ensemble ensemble; /* Its `own` is NULL unless this node runs a ZooKeeper server. */
    uint64_t session_timeout_ns;
    bool serves_https;
    struct identity_files identity;
    struct store_file truststore; /* Its path is NULL if there is none. */
};

/*
 * Takes a plan with only its syntax set. Only reads files. Returns false once it has printed help or a
 * complaint: the command then ends with *exit_status. Call plan_free() either way.
 */
bool plan_make(struct node_plan *plan, int argc, char **argv, int *exit_status);

/* As given, or else as the library chooses it. */
const char *plan_cluster_port(const struct node_plan *plan);

struct listen_address plan_web_address(const struct node_plan *plan);

/* As their files are now. NULL on failure. */
struct tls_edition *plan_load_certificates(const struct node_plan *plan, struct failure *failure);

/* Reads the certificates. The network borrows from the plan. Call plan_unload_network() either way. */
bool plan_load_network(const struct node_plan *plan, struct network_config *network, struct failure *failure);
void plan_unload_network(struct network_config *network);

/* All but the node, its id and its network. It borrows from the plan. */
struct site_server_config plan_site_server(const struct node_plan *plan);

/* For --print-config. */
void plan_print(const struct node_plan *plan);

/* Logs the warnings, and what was accepted but is not in effect. */
void plan_log_warnings(const struct node_plan *plan);

void plan_free(struct node_plan *plan);
