#include "node/program/processors/directory/entry.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/processors/directory/table.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <xxhash.h>

uint64_t change_time_ns(const struct stat *status) {
    return timespec_ns(status->st_ctim) + (status->st_ctim.tv_nsec == 0 ? 2 * SECOND_NS : 0);
}

static int follow(const struct tree *tree, struct folder folder, const char *name, int flags,
                  struct stat *status) {
    char path[2 * PATH_MAX + NAME_MAX];

    snprintf(path, sizeof path, "%s%s%s", tree->path, folder.path, name);
    return tree_follow(tree, path, flags, status);
}

bool entry_look_up(const struct tree *tree, struct folder folder, const char *name, struct entry *entry) {
    struct stat *status = &entry->status;

    if (fstatat(folder.fd, name, status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    entry->is_link = S_ISLNK(status->st_mode);
    entry->changed_ns = change_time_ns(status);
    if (entry->is_link) {
        int fd = follow(tree, folder, name, O_PATH, status);
        if (fd < 0) {
            entry->kind = errno == TREE_OUTSIDE   ? ENTRY_OUTSIDE_LINK
                          : errno == TREE_PRIVATE ? ENTRY_PRIVATE
                                                  : ENTRY_BROKEN_LINK;
            return true;
        }
        close_fd(&fd);
    }
    if (tree_is_private(tree, status)) {
        entry->kind = ENTRY_PRIVATE;
    } else if (S_ISREG(status->st_mode)) {
        entry->kind = ENTRY_FILE;
        entry->changed_ns = MAX(entry->changed_ns, change_time_ns(status));
    } else if (S_ISDIR(status->st_mode)) {
        entry->kind = entry->is_link ? ENTRY_FOLDER_LINK : ENTRY_FOLDER;
    } else {
        entry->kind = ENTRY_SPECIAL;
    }
    return true;
}

int entry_open(const struct tree *tree, struct folder folder, const char *name, const struct entry *entry) {
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
    struct stat status;
    int fd = entry->is_link ? follow(tree, folder, name, flags, &status)
                            : openat(folder.fd, name, flags | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 && (errno == ELOOP || errno == ENOTDIR || errno == TREE_OUTSIDE || errno == TREE_PRIVATE))
        errno = ENOENT;
    return fd;
}

const char *entry_refusal(const struct entry *entry) {
    switch (entry->kind) {
    case ENTRY_BROKEN_LINK:
        return "a broken link";
    case ENTRY_OUTSIDE_LINK:
        return tree_refusal(TREE_OUTSIDE);
    case ENTRY_FOLDER_LINK:
        return "a link to a directory";
    case ENTRY_PRIVATE:
        return tree_refusal(TREE_PRIVATE);
    default:
        return "not a plain file";
    }
}

bool entry_still_holds(const struct entry *entry, const struct stat *now) {
    const struct stat *then = &entry->status;

    return now->st_dev == then->st_dev && now->st_ino == then->st_ino && now->st_size == then->st_size &&
           timespec_ns(now->st_mtim) == timespec_ns(then->st_mtim) &&
           timespec_ns(now->st_ctim) == timespec_ns(then->st_ctim);
}

struct version entry_version(const struct entry *entry, const char *folder, const char *name) {
    uint64_t facts[] = {htole64((uint64_t)entry->status.st_size),
                        htole64(timespec_ns(entry->status.st_mtim))};

    return (struct version){.key = XXH3_64bits_withSeed(facts, sizeof facts, table_key(folder, name)),
                            .changed_ns = entry->status.st_nlink > 1 ? 0 : entry->changed_ns};
}
