#include "node/program/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    TEXT_FILE_BYTES_MAX = 1024 * 1024,
    FINGERPRINT_END_BYTES = 4096,
    COPY_BYTES = 64 * 1024,
    WALK_DESCRIPTORS_MAX = 16
};

/* The room is taken at once, so that growing leaves no copy of a key in freed memory. */
char *text_file_read(const char *path, size_t *size, struct failure *failure) {
    struct encoder text = {0};
    /* Opened by its name, another user's pipe would be refused, as it is under sudo -u. */
    int result = !encoder_grow(&text, TEXT_FILE_BYTES_MAX + 1) ? -ENOMEM
                 : strcmp(path, "/dev/stdin") == 0
                     ? file_read_rest(STDIN_FILENO, TEXT_FILE_BYTES_MAX, &text)
                     : file_read_whole(AT_FDCWD, path, TEXT_FILE_BYTES_MAX, &text, NULL);

    if (result == 0) {
        text.data[ *size = text.size] = '\0';
        return encoder_text(&text);
    }
    encoder_fini(&text);
    if ((errno = -result) == EFBIG)
        fail(failure, "%s is over %d KiB; check that it is the right file", path, TEXT_FILE_BYTES_MAX / 1024);
    else
        fail_errno(failure, "cannot read %s", path);
    return NULL;
}

bool copy_all(int from, int to) {
    char bytes[COPY_BYTES];
    ssize_t size;

    for (off_t offset = 0; (size = pread(from, bytes, sizeof bytes, offset)) > 0; offset += size)
        if (!write_all(to, (struct flowring_slice){bytes, (size_t)size}))
            return false;
    return size == 0;
}

void close_fd(int *fd) {
    int cause = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

/* A parent that may be written but not read cannot be opened for a sync. */
static int sync_name_if_allowed(const char *path) {
    int result = file_sync_name(path);
    return result == -EACCES ? 0 : result;
}

int open_directory_creating(const char *path, bool sync) {
    errno = -file_make_path(path, 0777, sync ? sync_name_if_allowed : NULL);
    return errno == 0 ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

bool remove_tree(const char *path) {
    return nftw(path, remove_entry, WALK_DESCRIPTORS_MAX, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}

bool fingerprint_file(int fd, uint64_t length, uint64_t *fingerprint) {
    char ends[2 * FINGERPRINT_END_BYTES];
    size_t head_wanted = MIN(length, FINGERPRINT_END_BYTES);
    size_t tail_wanted = MIN(length - head_wanted, FINGERPRINT_END_BYTES);

    ssize_t head = head_wanted > 0 ? pread(fd, ends, head_wanted, 0) : 0;
    if (head < 0)
        return false;
    ssize_t tail = tail_wanted > 0 ? pread(fd, ends + head, tail_wanted, (off_t)(length - tail_wanted)) : 0;
    if (tail < 0)
        return false;
    *fingerprint = XXH3_64bits(ends, (size_t)(head + tail));
    return true;
}

bool tidy_path(const char *path, char tidy[PATH_MAX]) {
    char *end = tidy;

    if (strlen(path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (*path == '/')
        *end++ = '/';
    for (size_t size; *(path += strspn(path, "/")) != '\0'; path += size) {
        size = strcspn(path, "/");
        if (size == 1 && *path == '.')
            continue;
        if (end > tidy && end[-1] != '/')
            *end++ = '/';
        end = mempcpy(end, path, size);
    }
    *end = '\0';
    return true;
}

void safe_file_name(struct flowring_slice wanted, struct entry_name *name) {
    const char *bytes = wanted.data;
    size_t size = MIN(wanted.size, NAME_MAX);

    for (size_t index = 0; index < size; index++)
        name->text[index] = (char)(bytes[index] == '/' || bytes[index] == '\0' ? '_' : bytes[index]);
    name->text[size] = '\0';
    if (size <= 2 && strspn(name->text, ".") == size) {
        name->text[size] = '_';
        name->text[size + 1] = '\0';
    }
}

bool same_path(const char *first, const char *second) {
    char tidy[2][PATH_MAX];

    return first != NULL && second != NULL && tidy_path(first, tidy[0]) && tidy_path(second, tidy[1]) &&
           strcmp(tidy[0], tidy[1]) == 0;
}
