/* A temporary directory for the journals of one trial. */
#pragma once

#include "node/program/base/flags.h"

#include <limits.h>

/* The rest of a row of flags. /tmp is often in memory, where a sync costs nothing; /var/tmp is not. */
#define WORK_DIR_FLAG                                                                                      \
    .argument = "DIR", .preset = "/var/tmp",                                                               \
    .help = "Where the journals go while it runs, and so which disk is measured. They are removed at the " \
            "end, and on SIGINT, SIGTERM or SIGHUP."

struct trial_dir {
    char path[PATH_MAX / 2];
    char secret_path[PATH_MAX];
    char data_path[PATH_MAX];
};

bool trial_dir_create(struct trial_dir *dir, const char *parent, struct flowring_error *error);

/* Removes all that it holds, and complains if it cannot. One that is all zeros is left alone. */
void trial_dir_remove(const struct trial_dir *dir);

/* Makes a secret for nodes that will never meet another machine, and names it in the settings. */
bool trial_dir_add_secret(struct trial_dir *dir, struct setting_list *node, struct flowring_error *error);

/* Gives this process's node a data directory inside, and names it in the settings. */
void trial_dir_set_data_dir(struct trial_dir *dir, const char *name, struct setting_list *node);

/* Warns if journals under `parent` would never reach a disk. */
void trial_dir_warn_if_in_memory(const char *parent, const char *durability);
