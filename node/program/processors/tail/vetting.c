/* Keeps `tail` from files that whoever writes to a log's directory has planted links to. See tree.h. */
#include "node/program/processors/tail/tail.h"

#include "node/program/base/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY)

static bool is_trusted(uid_t owner) {
    return owner == 0 || owner == geteuid();
}

/* Opens the directory that the first `length` bytes of `path` end in. */
static bool open_parent(struct tree *tree, const struct tail *tail, const char *path, size_t length,
                        enum links links) {
    const char *slash = memrchr(path, '/', length);
    char parent[PATH_MAX] = ".";

    if (slash != NULL)
        (void)snprintf(parent, sizeof parent, "%.*s", (int)(slash + 1 - path), path);
    return tree_open(tree, tail->reader.processor->host, parent, links);
}

/* Takes one step down. A link is judged and read through one descriptor, so swapping it gains nothing. */
static int step(int folder_fd, const char *name, struct stat *status, uid_t *link_owner) {
    char target[PATH_MAX];
    int fd = openat(folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    *link_owner = 0;
    if (fd >= 0 && fstat(fd, status) != 0)
        close_fd(&fd);
    if (fd < 0 || !S_ISLNK(status->st_mode))
        return fd;
    *link_owner = status->st_uid;
    ssize_t size = readlinkat(fd, "", target, sizeof target - 1);
    close_fd(&fd);
    if (size < 0)
        return -1;
    target[size] = '\0';
    if ((fd = openat(folder_fd, target, O_PATH | O_CLOEXEC)) >= 0 && fstat(fd, status) != 0)
        close_fd(&fd);
    return fd;
}

/* Walks from the tree down to the file, and says whether every link on the way is trusted. */
static bool walk(const struct tree *tree, const char *path, bool trusts_file_owner, struct stat *status,
                 bool *is_safe) {
    char names[PATH_MAX];
    char *rest = names;
    int fd = fcntl(tree->fd, F_DUPFD_CLOEXEC, 0);

    (void)snprintf(names, sizeof names, "%s", path);
    *is_safe = true;
    for (const char *name; fd >= 0 && (name = strsep(&rest, "/")) != NULL;) {
        uid_t owner;
        int next = step(fd, *name != '\0' ? name : ".", status, &owner);
        *is_safe &= is_trusted(owner) || (next >= 0 && trusts_file_owner && owner == status->st_uid);
        close_fd(&fd);
        fd = next;
    }
    bool is_found = fd >= 0;
    close_fd(&fd);
    return is_found;
}

/* The flow names a live file, so it may be a link to anywhere, unless that is another user's. */
static int open_live_file(const struct tail *tail, struct tree *tree, const char *path) {
    struct stat walked;
    struct stat opened;
    bool is_safe;

    if (!walk(tree, path + tail->root_length, !tail->is_glob, &walked, &is_safe))
        return -1;
    if (!is_safe && tail->is_glob && tail->config->links != LINKS_FOLLOW) {
        errno = TREE_UNTRUSTED;
        return -1;
    }
    tree->links = is_safe ? LINKS_FOLLOW : tail->config->links;
    int fd = tree_follow(tree, path, READ_FLAGS, &opened);
    if (fd >= 0 && (opened.st_dev != walked.st_dev || opened.st_ino != walked.st_ino)) {
        close_fd(&fd);
        errno = ENOENT;
    }
    return fd;
}

/* A part may link only within the directory that its glob names. */
static int open_part(const struct tail *tail, struct tree *tree, const struct sighting *sighting) {
    const char *pattern = tail->config->rotated;
    struct stat status;

    if (!sighting->is_elsewhere && !sighting->is_link)
        return open_live_file(tail, tree, sighting->path);
    if (sighting->is_elsewhere) {
        pattern += strncmp(pattern, "{/", 2) == 0;
        tree_close(tree);
        if (!open_parent(tree, tail, pattern, strcspn(pattern, "*?[{,\\"), tail->config->links))
            return -1;
    }
    return tree_follow(tree, sighting->path, READ_FLAGS, &status);
}

int tail_open(struct tail *tail, const struct sighting *sighting) {
    struct tree tree;
    int fd = -1;

    if (open_parent(&tree, tail, tail->config->path, tail->root_length, tail->config->links) ||
        sighting->is_elsewhere)
        fd = sighting->is_part ? open_part(tail, &tree, sighting)
                               : open_live_file(tail, &tree, sighting->path);
    tree_close(&tree);
    if (fd < 0 && (errno == ELOOP || errno == ENOTDIR))
        errno = ENOENT;
    return fd;
}
