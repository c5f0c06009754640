#include "node/program/processors/directory/entry.h"

#include "node/program/base/files.h"

#include <fcntl.h>
#include <stdio.h>

static int follow(const struct tree *tree, struct folder folder, const char *name, int flags) {
    char path[2 * PATH_MAX + NAME_MAX];
    struct stat status;

    snprintf(path, sizeof path, "%s%s%s", tree->path, folder.path, name);
    return tree_follow(tree, path, flags, &status);
}

bool entry_look_up(const struct tree *tree, struct folder folder, struct sighting *sighting,
                   const char **refusal) {
    struct file_facts *facts = &sighting->facts;

    *refusal = NULL;
    if (!facts_get(folder.fd, sighting->filename, AT_SYMLINK_NOFOLLOW, facts))
        return false;
    if ((sighting->is_link = S_ISLNK(facts->mode))) {
        int fd = follow(tree, folder, sighting->filename, O_PATH);
        if (fd < 0) {
            *refusal = tree_refusal(errno) != NULL ? tree_refusal(errno) : "a broken link";
            return true;
        }
        bool is_there = facts_get(fd, "", AT_EMPTY_PATH, facts);
        close_fd(&fd);
        if (!is_there)
            return false;
    }
    if (tree_is_private(tree, &(struct stat){.st_dev = facts->device, .st_ino = facts->identity.inode}))
        *refusal = tree_refusal(TREE_PRIVATE);
    else if (S_ISDIR(facts->mode) && sighting->is_link)
        *refusal = "a link to a directory";
    else if (!S_ISDIR(facts->mode) && !S_ISREG(facts->mode))
        *refusal = "not a plain file";
    return true;
}

int entry_open(const struct tree *tree, struct folder folder, const char *name, bool is_link) {
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;

    return is_link ? follow(tree, folder, name, flags)
                   : openat(folder.fd, name, flags | O_NOFOLLOW | O_CLOEXEC);
}
