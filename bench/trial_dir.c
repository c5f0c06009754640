#include "bench/trial_dir.h"

#include "node/program/base/files.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/vfs.h>

bool trial_dir_create(struct trial_dir *dir, const char *parent, struct flowring_error *error) {
    errno = ENAMETOOLONG;
    if (snprintf(dir->path, sizeof dir->path, "%s/flowring-bench-XXXXXX", parent) < (int)sizeof dir->path &&
        mkdtemp(dir->path) != NULL)
        return true;
    dir->path[0] = '\0';
    return FAIL(error, false, "cannot make a directory in %.300s: %s; choose another with --work-dir", parent,
                strerror(errno));
}

void trial_dir_remove(const struct trial_dir *dir) {
    if (dir->path[0] != '\0' && !remove_tree(dir->path))
        complain("cannot remove %s: %s", dir->path, strerror(errno));
}

bool trial_dir_add_secret(struct trial_dir *dir, struct setting_list *node, struct flowring_error *error) {
    snprintf(dir->secret_path, sizeof dir->secret_path, "%s/secret", dir->path);
    settings_set(node, "secret-file", dir->secret_path);
    return flowring_secret_create(dir->secret_path, error) == FLOWRING_OK;
}

void trial_dir_set_data_dir(struct trial_dir *dir, const char *name, struct setting_list *node) {
    snprintf(dir->data_path, sizeof dir->data_path, "%s/%s", dir->path, name);
    settings_set(node, "data-dir", dir->data_path);
}

void trial_dir_warn_if_in_memory(const char *parent, const char *durability) {
    struct statfs status;

    if (strcmp(durability, "memory") != 0 && statfs(parent, &status) == 0 && status.f_type == TMPFS_MAGIC)
        complain("%s is in memory, so this measures no disk; choose another with --work-dir", parent);
}
