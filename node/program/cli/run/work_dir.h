/*
 *     WORK_DIR/flowring-run/plan       see plan.c
 *                           inputs     the list of inputs when the run began
 *                           cluster/   election, the secret and the source's position
 *                           failed/    what --keep-going has set aside, until the run is complete
 *                           node-N/    each node's data directory
 *     OUT/.flowring-unfinished         a link to that folder, until the run is complete
 *
 * What was set aside then moves to WORK_DIR/flowring-failed, or without --work-dir to ./flowring-failed.
 * Nothing else in WORK_DIR is ever touched, and it is removed only if that leaves it empty.
 */
#pragma once

#include "node/program/cli/run/run.h"

#define WORK_DIR_DEFAULT_NAME ".flowring"
#define WORK_PLAN "plan"
#define WORK_PLAN_DRAFT "plan.new"
#define WORK_INPUTS "inputs"
#define WORK_CLUSTER "cluster"
#define WORK_FAILED "failed"
#define WORK_FAILURES_NAME "flowring-failed"

struct work_path {
    char text[PATH_MAX + NAME_MAX];
};

struct work_path work_path(const struct run *run, const char *name);

/* Only works out the names. */
bool work_dir_locate(struct run *run);

/* The nodes of a run that was just killed hold the lock for as long as they take to die. */
enum { LOCK_TIMEOUT_MS = 2000, LOCK_POLL_MS = 10 };

/* Makes it if need be, and keeps other runs out until this one and its nodes have ended. */
bool work_dir_lock(struct run *run);

/*
 * Keeps runs with other work directories out of --out until this one is complete, even while it is
 * interrupted: resuming cuts each file back to what it had committed, and would take their lines with it.
 */
bool work_dir_claim_output(struct run *run);

/* The cluster's folder and each node's. */
bool work_dir_create_folders(struct run *run);
bool work_dir_check_folders(struct run *run);

/* Removes all but the plan, and moves out what was set aside. */
bool work_dir_remove_journals(struct run *run);
bool work_dir_remove(struct run *run);

bool directory_has_entries(const char *path);
