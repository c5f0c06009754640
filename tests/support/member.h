/*
 * Real `flowring node` processes on free loopback ports. The members of a test share a secret and, unless
 * they are given --zookeeper, --cluster-dir or --conf, the cluster directory scratch_path("cluster"). They
 * run in the scratch directory, and are killed when the test ends.
 */
#pragma once

#include "tests/support/process.h"

#include <jansson.h>

struct member {
    const char *id;
    const char *data_dir;
    const char *url; /* http://127.0.0.1:PORT. It keeps its ports across restarts. */
    unsigned web_port;
    unsigned balance_port;
    unsigned cluster_port;
    const char **argv;
    struct process process; /* Of its latest start. */
    struct process command; /* The latest member_command(), with its `out` and `err`. */
    json_t *status;
};

/* The members' secret, which the first of them creates. */
const char *member_secret_path(void);

/* `extra` is ARGV("--flow", path) or NULL, and wins over the usual arguments. Returns once it serves HTTP. */
void member_start(struct member *member, const char *id, const char *const *extra);

/* Likewise, but returns at once: for starting several together, or one that is to be refused. */
void member_launch(struct member *member, const char *id, const char *const *extra);

/* Starts one that has ended again, with the same arguments and a new log. */
void member_restart(struct member *member);

/* Likewise, as a release that speaks those protocol versions. */
void member_restart_speaking(struct member *member, unsigned version_min, unsigned version_max);

/* Sends SIGTERM, and fails the test unless it exits with 0. */
void member_stop(struct member *member);

void member_kill(struct member *member);
void member_freeze(struct member *member);
void member_thaw(struct member *member);

/* What it has logged since its latest start. Valid until the next call on the member. */
const char *member_log(struct member *member);
void member_await_log(struct member *member, const char *text);

/* Runs ARGV("nodes", "offload", "b") or the like against it, and returns the exit status. */
int member_command(struct member *member, const char *const *words);

/* What `flowring status --json` gives, or NULL if that fails. It lasts until the member's next status. */
json_t *member_status(struct member *member);

/* The entry for `id` in the "nodes" of a fresh status, or NULL. */
json_t *member_row(struct member *member, const char *id);

/* Whether a fresh status shows `id` in that state: EVENTUALLY(member_sees(&a, "b", "connected")). */
bool member_sees(struct member *member, const char *id, const char *state);

/* The id that holds "primary" or "coordinator" in a fresh status, or "". */
const char *member_leader(struct member *member, const char *role);

/* Kills it if it still runs. After a wait that has failed, it prints the end of the log. */
void member_free(struct member *member);

/* Points $HOME and its XDG variables into the scratch directory. Starting a member does so too. */
void home_isolate(void);
