/* Deletes or moves the files whose commits are safe. One that stays keeps its row, and is tried again. */
#include "node/program/processors/directory/directory.h"

#include "node/program/base/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* The files of one folder. Functions that return false leave errno set. */
struct disposal {
    struct directory *directory;
    int from_fd;
    int to_fd; /* Its like under `move-to`. */
};

/* Some file servers lack RENAME_NOREPLACE. */
static bool rename_to_free_name(int from_fd, const char *from, int to_fd, const char *to) {
    if (renameat2(from_fd, from, to_fd, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL)
        return false;
    if (faccessat(to_fd, to, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        errno = EEXIST;
    return errno == ENOENT && renameat(from_fd, from, to_fd, to) == 0;
}

/* A name that is taken gets the file's modification time, or the next free number, after it. */
static bool place(const struct disposal *disposal, int from_fd, const char *from,
                  const struct sighting *seen) {
    enum { TRIES_MAX = 1000 };
    char name[NAME_MAX + 1];

    (void)snprintf(name, sizeof name, "%s", seen->filename);
    for (unsigned tries = 0; !rename_to_free_name(from_fd, from, disposal->to_fd, name); tries++) {
        if (errno != EEXIST || tries == TRIES_MAX)
            return false;
        (void)snprintf(name, sizeof name, "%.230s.%" PRIu64, seen->filename, seen->facts.modified_ns + tries);
    }
    return true;
}

static bool sync_folder(const struct disposal *disposal, int fd) {
    return fd < 0 || !disposal->directory->reader.processor->host->sync || fsync(fd) == 0 ||
           errno == EINVAL || errno == EROFS;
}

static bool copy_across(const struct disposal *disposal, struct watched_file *file) {
    struct reader *reader = &disposal->directory->reader;
    uint64_t modified_ns = file->seen.facts.modified_ns;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {(time_t)(modified_ns / SECOND_NS), (long)(modified_ns % SECOND_NS)}};
    char hidden[NAME_MAX + 1];

    (void)snprintf(hidden, sizeof hidden, ".flowring-%016" PRIx64, file->name);
    if (unlinkat(disposal->to_fd, hidden, 0) != 0 && errno != ENOENT)
        return false;
    int from = reader->ops->open(reader, file);
    int to = from >= 0 ? openat(disposal->to_fd, hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                file->seen.facts.mode & 0666)
                       : -1;
    bool is_copied = to >= 0 && copy_all(from, to) && futimens(to, times) == 0 && fsync(to) == 0 &&
                     (reader_has_delivered(reader, file) || (errno = ENOENT, false)) &&
                     place(disposal, disposal->to_fd, hidden, &file->seen);
    int cause = errno;

    close_fd(&from);
    close_fd(&to);
    if (!is_copied)
        (void)unlinkat(disposal->to_fd, hidden, 0); /* Else the next attempt removes it. */
    errno = cause;
    return is_copied && sync_folder(disposal, disposal->to_fd) &&
           unlinkat(disposal->from_fd, file->seen.filename, 0) == 0;
}

static bool move(struct disposal *disposal, struct watched_file *file) {
    const struct directory *directory = disposal->directory;
    char folder[2 * PATH_MAX];

    if (disposal->to_fd < 0) {
        (void)snprintf(folder, sizeof folder, "%s/%s", directory->config->move_to,
                       directory->last_folder.path);
        disposal->to_fd = open_directory_creating(folder, directory->reader.processor->host->sync);
    }
    return disposal->to_fd >= 0 && (place(disposal, disposal->from_fd, file->seen.filename, &file->seen) ||
                                    (errno == EXDEV && copy_across(disposal, file)));
}

static void dispose_of(struct disposal *disposal, struct watched_file *file) {
    struct directory *directory = disposal->directory;
    bool moves = directory->config->after == AFTER_MOVE;

    if (!reader_has_delivered(&directory->reader, file))
        return;
    disposal->from_fd = directory_folder_of(directory, &file->seen);
    if (disposal->from_fd >= 0 &&
        (moves ? move(disposal, file) : unlinkat(disposal->from_fd, file->seen.filename, 0) == 0))
        reader_forget(&directory->reader, file);
    else if (errno != ENOENT)
        reader_tell_errno(&directory->reader, moves ? "move" : "delete", file->seen.path);
}

/* The next commit forgets these files, so a power cut must not bring them back. */
static bool leave_folder(struct disposal *disposal, const struct watched_file *last) {
    bool is_safe = sync_folder(disposal, disposal->to_fd) && sync_folder(disposal, disposal->from_fd);

    close_fd(&disposal->to_fd);
    disposal->from_fd = -1;
    return is_safe || fail_errno(&disposal->directory->reader.processor->failure,
                                 "cannot sync the folder of %s", last->seen.path);
}

bool directory_dispose(struct reader *reader, struct watched_file *const *files, size_t count) {
    struct disposal disposal = {DIRECTORY_OF(reader), -1, -1};

    /* Links go first, since they break when their targets go. */
    for (int of_links = 1; of_links >= 0; of_links--)
        for (size_t index = 0; index < count; index++) {
            struct watched_file *file = files[index];
            if (file->seen.is_link == of_links)
                dispose_of(&disposal, file);
            if ((index + 1 == count || strcmp(file->seen.folder, files[index + 1]->seen.folder) != 0) &&
                !leave_folder(&disposal, file))
                return false;
        }
    return true;
}
