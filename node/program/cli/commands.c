#include "node/program/cli/commands.h"

#include "bench/bench.h"

const struct subcommand COMMANDS[] = {
    {&RUN_SYNTAX, run_main, "Spread files or standard input over a cluster on this machine."},
    {&NODE_SYNTAX, node_main, "Run one long-running member of a cluster."},
    {&STATUS_SYNTAX, status_main, "Show a cluster's nodes, queues and bulletins."},
    {&NODES_SYNTAX, nodes_main, "Disconnect, connect, offload or remove a node."},
    {&QUEUES_SYNTAX, queues_main, "List, show, drop, purge or move the flowfiles in a queue."},
    {&PROCESSORS_SYNTAX, processors_main, "Show, pause or resume the processors of the flow."},
    {&FLOW_SYNTAX, flow_main, "Check a flow file, or show or replace a cluster's flow."},
    {&JOURNAL_SYNTAX, journal_main, "Check, repair or export the data directory of a stopped node."},
    {&SECRET_SYNTAX, secret_main, "Create or rotate a cluster's secret, or print its token."},
    {&DOCTOR_SYNTAX, doctor_main, "Check that a node could run on this machine, and say what to change."},
    {&BENCH_SYNTAX, bench_main, "Measure throughput and latency, on this machine or across several."},
    {NULL},
};
