/*
 * realpath() says where a link leads, and that path is then opened a name at a time without following any.
 * So a link that is swapped in meanwhile fails the open, and every folder on the way is seen.
 */
#include "node/program/processors/tree.h"

#include "node/program/base/files.h"
#include "node/program/net/network.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

static void keep_private(struct tree *tree, const char *path) {
    struct stat status;

    if (path == NULL || tree->private_count == TREE_PRIVATE_FILES_MAX || stat(path, &status) != 0)
        return;
    tree->private_files[tree->private_count].device = status.st_dev;
    tree->private_files[tree->private_count++].inode = status.st_ino;
}

bool tree_open(struct tree *tree, const struct processor_host *host, const char *path, enum links links) {
    char real[PATH_MAX];

    *tree = (struct tree){.fd = -1, .links = links};
    for (size_t index = 0; flowring_private_path(host->node, index) != NULL; index++)
        keep_private(tree, flowring_private_path(host->node, index));
    for (size_t index = 0; host->network != NULL && index < IDENTITY_FILES_MAX; index++)
        keep_private(tree, host->network->private_paths[index]);
    if (realpath(path, real) == NULL)
        return false;
    if (snprintf(tree->path, sizeof tree->path, "%s%s", real, real[1] != '\0' ? "/" : "") >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    return (tree->fd = open(real, O_PATH | O_DIRECTORY | O_CLOEXEC)) >= 0;
}

void tree_close(struct tree *tree) {
    close_fd(&tree->fd);
}

bool tree_is_private(const struct tree *tree, const struct stat *status) {
    for (size_t index = 0; index < tree->private_count; index++)
        if (tree->private_files[index].device == status->st_dev &&
            tree->private_files[index].inode == status->st_ino)
            return true;
    return false;
}

static int open_name(const struct tree *tree, int folder_fd, const char *name, int flags,
                     struct stat *status) {
    int fd = openat(folder_fd, name, flags | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0)
        return -1;
    if (fstat(fd, status) == 0) {
        if (!S_ISLNK(status->st_mode) && !tree_is_private(tree, status))
            return fd;
        errno = S_ISLNK(status->st_mode) ? ELOOP : TREE_PRIVATE;
    }
    close_fd(&fd);
    return -1;
}

/* Cuts `path` up. The slash that begins an absolute one is part of its first name. */
static int descend(const struct tree *tree, char *path, int flags, struct stat *status) {
    int folder_fd = tree->fd;

    for (;;) {
        char *slash = strchr(path + (*path == '/'), '/');
        if (slash != NULL)
            *slash = '\0';
        int fd = open_name(tree, folder_fd, *path != '\0' ? path : ".",
                           slash != NULL ? O_PATH | O_DIRECTORY : flags, status);
        if (folder_fd != tree->fd)
            close_fd(&folder_fd);
        if (fd < 0 || slash == NULL)
            return fd;
        folder_fd = fd;
        path = slash + 1;
    }
}

int tree_open_folder(const struct tree *tree, const char *path) {
    char names[PATH_MAX];
    struct stat status;

    snprintf(names, sizeof names, "%.*s", (int)strlen(path) - (*path != '\0'), path);
    return descend(tree, names, O_RDONLY | O_DIRECTORY, &status);
}

int tree_follow(const struct tree *tree, const char *path, int flags, struct stat *status) {
    char real[PATH_MAX];
    size_t length = strlen(tree->path) - 1;

    if (realpath(path, real) == NULL)
        return -1;
    if (strncmp(real, tree->path, length) == 0 && (real[length] == '/' || real[length] == '\0'))
        return descend(tree, real + length + (real[length] == '/'), flags, status);
    if (tree->links == LINKS_FOLLOW)
        return descend(tree, real, flags, status);
    errno = TREE_OUTSIDE;
    return -1;
}

const char *tree_refusal(int cause) {
    switch (cause) {
    case TREE_OUTSIDE:
        return "a link that leads out of the watched directory; `links: follow` allows that";
    case TREE_UNTRUSTED:
        return "reached by a link that neither root nor the node's user owns; `links: follow` allows that";
    case TREE_PRIVATE:
        return "part of the node's own secrets or data";
    default:
        return NULL;
    }
}
