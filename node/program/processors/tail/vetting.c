#include "node/program/processors/tail/vetting.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/processors/tail/part.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool is_same_file(const struct stat *one, const struct stat *other) {
    errno = ESTALE;
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

bool tree_yields(const struct tree *tree, const char *name, const struct stat *status) {
    struct stat found;
    int fd = tree_follow(tree, name, O_PATH, &found);

    if (fd < 0)
        return false;
    close_fd(&fd);
    return is_same_file(&found, status);
}

/* Opens the directory that the first `length` bytes of `path` end in. */
static bool open_parent(struct tree *tree, const struct processor_host *host, const char *path, size_t length,
                        enum links links) {
    const char *slash = memrchr(path, '/', length);
    char parent[PATH_MAX] = ".";

    if (slash != NULL)
        snprintf(parent, sizeof parent, "%.*s", (int)(slash + 1 - path), path);
    return tree_open(tree, host, parent, links);
}

bool open_tree_of_glob(struct tree *tree, const struct processor_host *host, const char *pattern,
                       enum links links) {
    if (strncmp(pattern, "{/", 2) == 0)
        pattern++;
    return open_parent(tree, host, pattern, strcspn(pattern, "*?[{,\\"), links);
}

static bool is_trusted_link(const struct stat *link, const struct stat *target) {
    return S_ISLNK(link->st_mode) &&
           (link->st_uid == 0 || link->st_uid == geteuid() || link->st_uid == target->st_uid);
}

static bool is_unchanged(const char *path, const struct stat *before) {
    struct stat now;

    return lstat(path, &now) == 0 && is_same_file(&now, before) &&
           timespec_ns(now.st_ctim) == timespec_ns(before->st_ctim);
}

int open_live_file(const struct processor_host *host, const struct tail_config *config, struct stat *status) {
    const char *path = config->path;
    struct stat link;
    struct tree tree;
    int fd = lstat(path, &link) == 0 ? open_plain_file(path, status) : -1;

    if (fd < 0)
        return -1;
    bool is_trusted = is_trusted_link(&link, status);
    if (!open_parent(&tree, host, path, strlen(path), is_trusted ? LINKS_FOLLOW : config->links) ||
        !tree_yields(&tree, path, status) || (is_trusted && !is_unchanged(path, &link)))
        close_fd(&fd);
    tree_close(&tree);
    return fd;
}
