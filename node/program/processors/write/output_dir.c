#include "node/program/processors/write/output_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

enum {
    SEARCH_DEPTH_MAX = 3,
    SEARCH_ENTRIES_MAX = 100000,
    EXTENSION_BYTES_MAX = 16,
    PORTABLE_BYTES_MAX = 48,
};

bool look_at(int directory, const char *name, struct file_status *seen) {
    struct statx status;

    if (statx(directory, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
              STATX_TYPE | STATX_INO | STATX_SIZE | STATX_NLINK | STATX_MTIME | STATX_BTIME, &status) != 0)
        return false;
    /* A new file often gets the inode of one just removed, but not its time of birth. */
    uint64_t birth = status.stx_mask & STATX_BTIME ? status.stx_btime.tv_nsec : 0;
    *seen = (struct file_status){status.stx_ino ^ birth << 32, status.stx_size,
                                 (uint64_t)status.stx_mtime.tv_sec * SECOND_NS + status.stx_mtime.tv_nsec,
                                 status.stx_nlink, status.stx_mode};
    return true;
}

/* ---- The directory ------------------------------------------------------------------------------ */

static bool open_and_lock(struct output_dir *directory) {
    const char *path = directory->path;

    directory->unreachable.message[0] = '\0';
    directory->fd = directory->creates ? open_directory_creating(path, directory->host->sync)
                                       : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    directory->is_missing = directory->fd < 0 && errno == ENOENT;
    if (directory->fd < 0)
        return fail_errno(&directory->unreachable, "cannot %s %s", directory->creates ? "create" : "open",
                          path);
    if (flock(directory->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    close_fd(&directory->fd);
    return fail(&directory->unreachable, "another flowring is writing to %s; %s", path,
                directory->host->is_long_running ? "give each node its own, with ${node} in the path"
                                                 : "wait for it, or write elsewhere");
}

void output_dir_close(struct output_dir *directory) {
    /* A command that is just being started shares the descriptor, so closing alone might not unlock it. */
    if (directory->fd >= 0)
        (void)flock(directory->fd, LOCK_UN);
    close_fd(&directory->fd);
}

void output_dir_run_sink(struct output_dir *directory, struct sink *sink, struct processor *processor,
                         const struct write_config *config) {
    *directory = (struct output_dir){
        .host = processor->host, .path = config->directory, .creates = config->from.handle != NULL};
    sink->processor = processor;
    sink->queue = config->from.handle;
    if (open_and_lock(directory) || config->task != WRITE_DELIVER)
        sink_run(sink);
    else
        processor->failure = directory->unreachable;
}

bool output_dir_reopen(struct output_dir *directory, struct failure *failure) {
    output_dir_close(directory);
    return open_and_lock(directory) || fail(failure, "%s", directory->unreachable.message);
}

bool output_dir_is_in_place(const struct output_dir *directory) {
    struct stat named;
    struct stat opened;

    return stat(directory->path, &named) == 0 && fstat(directory->fd, &opened) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

/* ---- Searching ---------------------------------------------------------------------------------- */

struct search {
    uint64_t identity;
    dev_t device;
    size_t entries_left;
};

static bool is_sought(const struct search *search, int directory, const char *name) {
    struct file_status seen;
    return look_at(directory, name, &seen) && seen.identity == search->identity && S_ISREG(seen.mode);
}

/* No rename leaves its filesystem, so neither does this. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int search_below(struct search *search, int parent, const char *name, int depth) {
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    struct stat status;
    int found = -1;

    if (listing == NULL) {
        close_fd(&fd);
        return -1;
    }
    for (const struct dirent *entry; found < 0 && search->entries_left > 0 && (entry = readdir(listing));) {
        const char *child = entry->d_name;
        search->entries_left--;
        if (strcmp(child, ".") == 0 || strcmp(child, "..") == 0)
            continue;
        /* An identity holds the low half of the inode's number as it is. */
        if ((uint32_t)entry->d_ino == (uint32_t)search->identity && is_sought(search, fd, child))
            found = openat(fd, child, O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        else if (depth > 0 && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
                 fstatat(fd, child, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode) &&
                 status.st_dev == search->device)
            found = search_below(search, fd, child, depth - 1);
    }
    closedir(listing);
    return found;
}

int output_dir_search(const struct output_dir *directory, uint64_t identity, int ancestor_count) {
    char path[PATH_MAX];
    struct stat status;
    int found = -1;

    if (!sink_absolute_path(directory->path, path))
        return -1;
    for (int level = 0; found < 0 && level <= ancestor_count && path[0] != '\0'; level++) {
        if (stat(path, &status) == 0)
            found = search_below(&(struct search){identity, status.st_dev, SEARCH_ENTRIES_MAX}, AT_FDCWD,
                                 path, SEARCH_DEPTH_MAX);
        *strrchr(path, '/') = '\0';
    }
    return found;
}

/* ---- Names -------------------------------------------------------------------------------------- */

struct entry_name numbered_name(const struct entry_name *wanted, const char *tag, int number) {
    struct entry_name name;
    char mark[64] = "";

    if (tag != NULL)
        snprintf(mark, sizeof mark, ".%.40s", tag);
    if (number > 1)
        snprintf(mark + strlen(mark), sizeof mark - strlen(mark), ".%d", number);

    const char *extension = strrchr(wanted->text + 1, '.');
    if (extension == NULL || strlen(extension) > EXTENSION_BYTES_MAX)
        extension = strchr(wanted->text, '\0');
    size_t stem_size = MIN((size_t)(extension - wanted->text), NAME_MAX - strlen(mark) - strlen(extension));
    stpcpy(stpcpy(mempcpy(name.text, wanted->text, stem_size), mark), extension);
    return name;
}

struct entry_name portable_name(const struct entry_name *wanted) {
    static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-";
    size_t wanted_size = strlen(wanted->text);
    size_t size = MIN(wanted_size, PORTABLE_BYTES_MAX);
    struct entry_name name;

    for (size_t index = 0; index < size; index++)
        name.text[index] = (char)(strchr(PLAIN, wanted->text[index]) != NULL ? wanted->text[index] : '_');
    snprintf(name.text + size, sizeof name.text - size, "-%08x",
             (unsigned)XXH3_64bits(wanted->text, wanted_size));
    return name;
}

bool is_name_refused(int cause) {
    return cause == EINVAL || cause == EILSEQ || cause == ENAMETOOLONG;
}

struct entry_name stamped_name(const char *name, uint64_t time_ns) {
    time_t seconds = (time_t)(time_ns / SECOND_NS);
    struct tm parts = {0};
    char stamp[32];
    struct entry_name stamped;

    gmtime_r(&seconds, &parts);
    stamp[strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%S", &parts)] = '\0';
    snprintf(stamped.text, sizeof stamped.text, "%.200s.%s.%06uZ", name, stamp,
             (unsigned)(time_ns % SECOND_NS / 1000));
    return stamped;
}
