#include "node/program/cli/manage/mirrors.h"

#include "node/program/base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* docs/reference/formats.md has the names. */
#define MIRRORS_NAME "mirrors"
#define OWNER_PREFIX "\nnode "

static bool has_file(const char *directory, const char *name) {
    return access(text_format("%s/%s", directory, name).text, F_OK) == 0;
}

/* A takeover removes the file "mirror", so from then on only its place shows what it is. */
static bool find_by_place(const char *path, struct mirror_dir *mirror) {
    char real[PATH_MAX];
    char *slash = realpath(path, real) != NULL ? strrchr(real, '/') : NULL;

    if (slash == NULL)
        return false;
    *slash = '\0';
    if (!ends_with(real, "/" MIRRORS_NAME))
        return false;
    slash[-(ptrdiff_t)strlen(MIRRORS_NAME)] = '\0';
    if (!has_file(real, "store") && !has_file(real, "lock"))
        return false;
    snprintf(mirror->owner, sizeof mirror->owner, "%s", slash + 1);
    snprintf(mirror->buddy_dir, sizeof mirror->buddy_dir, "%.*s", (int)MAX(strlen(real) - 1, 1), real);
    return true;
}

static void read_owner(const char *path, struct mirror_dir *mirror) {
    size_t size;
    char *text = text_file_read(text_format("%s/store", path).text, &size, &(struct failure){""});
    const char *owner = text != NULL ? strstr(text, OWNER_PREFIX) : NULL;

    if (owner != NULL) {
        owner += strlen(OWNER_PREFIX);
        snprintf(mirror->owner, sizeof mirror->owner, "%.*s", (int)strcspn(owner, "\n"), owner);
    }
    free(text);
}

bool mirror_dir_identify(const char *path, struct mirror_dir *mirror) {
    *mirror = (struct mirror_dir){.is_partial = has_file(path, "partial")};
    if (find_by_place(path, mirror)) {
        mirror->is_partial |= !has_file(path, "mirror") && !has_file(path, "store");
        return true;
    }
    if (!mirror->is_partial && !has_file(path, "mirror"))
        return false;
    read_owner(path, mirror);
    return true;
}

struct long_text mirror_dir_describe(const struct mirror_dir *mirror) {
    return text_format("%s mirror of %s", mirror->is_partial ? "a partial" : "the",
                       mirror->owner[0] != '\0' ? mirror->owner : "an unknown node");
}

static int is_named_like_a_node(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

bool mirrors_visit(const char *data_dir, mirror_visitor *visit, void *context, struct failure *failure) {
    struct long_text folder = text_format("%s%s" MIRRORS_NAME, data_dir, ends_with(data_dir, "/") ? "" : "/");
    struct dirent **entries;
    int count = scandir(folder.text, &entries, is_named_like_a_node, alphasort);

    if (count < 0)
        return errno == ENOENT || errno == ENOTDIR || fail_errno(failure, "cannot list %s", folder.text);
    for (int index = 0; index < count; index++) {
        struct long_text path = text_format("%s/%s", folder.text, entries[index]->d_name);
        struct mirror_dir mirror;
        if (has_file(path.text, ".") && mirror_dir_identify(path.text, &mirror))
            visit(context, path.text, &mirror);
        free(entries[index]);
    }
    free((void *)entries);
    return true;
}

static bool is_locked(const char *path, const char *name) {
    int fd = open(text_format("%s/%s", path, name).text, O_RDONLY | O_CLOEXEC);
    bool is_refused = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;

    close_fd(&fd);
    return is_refused;
}

/*
 * A node that starts in this instant waits for the lock, as it would for that of a run that is ending. Under
 * NFS only the file's lock shows on other machines.
 */
bool data_dir_is_in_use(const char *path) {
    return is_locked(path, ".") || is_locked(path, "lock");
}
