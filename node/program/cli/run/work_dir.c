#include "node/program/cli/run/work_dir.h"

#include "node/program/base/files.h"
#include "node/program/base/format.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_FOLDER "flowring-run"
#define CLAIM_NAME ".flowring-unfinished"

enum { FAILURE_FOLDERS_MAX = 10000 };

struct work_path work_path(const struct run *run, const char *name) {
    struct work_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", run->work.own, name);
    return path;
}

/* Returns whether the directory has an entry, besides "." and "..", that `is_expected` does not accept. */
static bool has_other_entries(const char *path, bool (*is_expected)(const char *name)) {
    DIR *directory = opendir(path);
    bool found = false;

    if (directory == NULL)
        return false;
    for (const struct dirent *entry; !found && (entry = readdir(directory)) != NULL;)
        found = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
                (is_expected == NULL || !is_expected(entry->d_name));
    closedir(directory);
    return found;
}

bool directory_has_entries(const char *path) {
    return has_other_entries(path, NULL);
}

static bool is_own_entry(const char *name) {
    for (size_t index = 0; index < RUN_NODES_MAX; index++)
        if (strcmp(name, node_id_of(index).text) == 0)
            return true;
    return strcmp(name, WORK_PLAN) == 0 || strcmp(name, WORK_PLAN_DRAFT) == 0 ||
           strcmp(name, WORK_INPUTS) == 0 || strcmp(name, WORK_CLUSTER) == 0 ||
           strcmp(name, WORK_FAILED) == 0;
}

bool work_dir_locate(struct run *run) {
    const struct run_options *options = &run->options;
    struct work_dir *work = &run->work;

    if (options->work_dir != NULL)
        snprintf(work->path, sizeof work->path, "%s", options->work_dir);
    else if (options->out != NULL)
        snprintf(work->path, sizeof work->path, "%s%s" WORK_DIR_DEFAULT_NAME, options->out,
                 options->out[strlen(options->out) - 1] == '/' ? "" : "/");
    else
        snprintf(work->path, sizeof work->path, WORK_DIR_DEFAULT_NAME);
    work->name_for_user = options->work_dir != NULL ? work->own : work->path;
    return snprintf(work->own, sizeof work->own, "%s/" OWN_FOLDER, work->path) < (int)sizeof work->own ||
           fail(&run->failure, "the path of the work directory is too long; give a shorter --work-dir");
}

bool work_dir_lock(struct run *run) {
    struct work_dir *work = &run->work;
    struct stat status;
    int waited_ms = 0;

    work->fd = open_directory_creating(work->own, run_has_durability(run, "sync"));
    if (work->fd < 0)
        return fail_errno(&run->failure, "cannot create the work directory %s", work->name_for_user);
    for (; flock(work->fd, LOCK_EX | LOCK_NB) != 0 && waited_ms < LOCK_TIMEOUT_MS;
         waited_ms += LOCK_POLL_MS) {
        if (errno != EWOULDBLOCK)
            return fail_errno(&run->failure, "cannot lock %s", work->own);
        usleep(LOCK_POLL_MS * 1000);
    }
    if (fstat(work->fd, &status) != 0)
        return fail_errno(&run->failure, "cannot read %s", work->own);
    /* No links are left if the other run finished meanwhile. Going on would deliver everything again. */
    if (waited_ms >= LOCK_TIMEOUT_MS || status.st_nlink == 0)
        return fail(&run->failure, "another run is using %s; wait for it, or give another --work-dir",
                    work->name_for_user);
    if (has_other_entries(work->own, is_own_entry))
        return fail(&run->failure, "%s holds files that flowring did not put there; give another --work-dir",
                    work->own);
    return true;
}

static struct work_path claim_path(const struct run *run) {
    struct work_path path;
    snprintf(path.text, sizeof path.text, "%s/" CLAIM_NAME, run->options.out);
    return path;
}

bool work_dir_claim_output(struct run *run) {
    struct work_dir *work = &run->work;
    struct work_path plan;
    char holder[PATH_MAX];
    char own[PATH_MAX];

    if (run->options.out == NULL)
        return true;
    if (realpath(work->own, own) == NULL)
        return fail_errno(&run->failure, "cannot find %s", work->own);
    struct work_path claim = claim_path(run);
    if (realpath(claim.text, holder) != NULL && strcmp(holder, own) != 0) {
        snprintf(plan.text, sizeof plan.text, "%s/" WORK_PLAN, holder);
        if (access(plan.text, F_OK) == 0)
            return fail(&run->failure,
                        "an unfinished run writes to %s; finish it with --work-dir %s, remove %s to abandon "
                        "it, or give another --out",
                        run->options.out, dirname(strcpy(plan.text, holder)), holder);
    }
    /* EPERM: a filesystem without links, such as FAT, does without this guard. */
    if ((unlink(claim.text) != 0 && errno != ENOENT) || (symlink(own, claim.text) != 0 && errno != EPERM))
        return fail_errno(&run->failure, "cannot write to %s", run->options.out);
    work->has_claimed_output = true;
    return true;
}

/* The cluster's comes after the nodes'. */
static struct work_path folder_path(const struct run *run, size_t index, size_t node_count) {
    return work_path(run, index < node_count ? node_id_of(index).text : WORK_CLUSTER);
}

bool work_dir_create_folders(struct run *run) {
    for (size_t index = 0; index <= run->options.nodes; index++) {
        struct work_path path = folder_path(run, index, run->options.nodes);
        if (mkdir(path.text, 0700) != 0)
            return fail_errno(&run->failure, "cannot create %s", path.text);
    }
    return true;
}

bool work_dir_check_folders(struct run *run) {
    for (size_t index = 0; index <= run->options.nodes; index++) {
        struct work_path path = folder_path(run, index, run->options.nodes);
        if (access(path.text, F_OK) != 0)
            return fail(&run->failure, "cannot resume without %s; put it back, or remove %s to start over",
                        path.text, run->work.name_for_user);
    }
    return true;
}

static bool remove_own(struct run *run, struct work_path path) {
    return remove_tree(path.text) || fail_errno(&run->failure, "cannot remove %s", path.text);
}

/* It stays on its filesystem, so one rename moves it. The failures of an earlier run are never replaced. */
static bool move_failures_out(struct run *run) {
    struct work_dir *work = &run->work;
    struct work_path failed = work_path(run, WORK_FAILED);

    for (size_t index = 0; index < RUN_NODES_MAX; index++) /* Only an empty one goes. */
        (void)rmdir(text_format("%s/%s", failed.text, node_id_of(index).text).text);
    if (rmdir(failed.text) == 0 || errno == ENOENT)
        return true;
    for (int number = 1; number <= FAILURE_FOLDERS_MAX; number++) {
        snprintf(work->failures, sizeof work->failures, "%s%s" WORK_FAILURES_NAME "%s%.0d",
                 run->options.work_dir != NULL ? work->path : "", run->options.work_dir != NULL ? "/" : "",
                 number > 1 ? "-" : "", number > 1 ? number : 0);
        if (rename(failed.text, work->failures) == 0)
            return true;
        if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
            break;
    }
    return fail_errno(&run->failure, "cannot move %s, which holds what was set aside, to %s", failed.text,
                      work->failures);
}

bool work_dir_remove_journals(struct run *run) {
    if (!move_failures_out(run))
        return false;
    for (size_t index = 0; index <= RUN_NODES_MAX; index++)
        if (!remove_own(run, folder_path(run, index, RUN_NODES_MAX)))
            return false;
    return remove_own(run, work_path(run, WORK_INPUTS)) && remove_own(run, work_path(run, WORK_PLAN_DRAFT));
}

bool work_dir_remove(struct run *run) {
    if (run->work.has_claimed_output && !remove_own(run, claim_path(run)))
        return false;
    if (!remove_own(run, work_path(run, WORK_PLAN)) || !work_dir_remove_journals(run))
        return false;
    /* Either stays if the user has files in it, or if it is not ours to remove. */
    if (rmdir(run->work.own) == 0)
        (void)rmdir(run->work.path);
    return true;
}
