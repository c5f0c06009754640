#include "tests/support/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition, action, path)                                \
    do {                                                                \
        if (!(condition))                                               \
            cr_assert_fail("%s %s: %s", action, path, strerror(errno)); \
    } while (0)

enum { SMALL_DISKS_MAX = 8, OPEN_DIRECTORIES_MAX = 32 };
enum { POLL_PAUSE_US = 2000, POLL_PAUSE_US_MAX = 200000, POLL_COST_FACTOR = 4 };

struct allocation {
    struct allocation *next;
    char *bytes;
};

/* Criterion gives each test a process, so this is the state of one test. */
static struct {
    pthread_once_t once;
    pthread_mutex_t lock;
    pid_t owner;
    char *directory;
    struct allocation *allocations;
    const char *small_disks[SMALL_DISKS_MAX];
    size_t small_disk_count;
    bool has_given_up;
} scratch = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static char *keep_until_exit(char *bytes) {
    struct allocation *allocation = malloc(sizeof *allocation);
    if (!bytes || !allocation)
        abort();
    pthread_mutex_lock(&scratch.lock);
    *allocation = (struct allocation){scratch.allocations, bytes};
    scratch.allocations = allocation;
    pthread_mutex_unlock(&scratch.lock);
    return bytes;
}

__attribute__((format(printf, 1, 0))) static char *format_text(const char *format, va_list arguments) {
    char *text;
    return keep_until_exit(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *scratch_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(format, arguments);
    va_end(arguments);
    return text;
}

char *scratch_path(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *name = format_text(format, arguments);
    va_end(arguments);
    return path_join(scratch_dir(), name);
}

char *path_join(const char *directory, const char *name) {
    return scratch_text("%s/%s", directory, name);
}

bool path_exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

size_t entry_count(const char *directory) {
    DIR *listing = opendir(directory);
    REQUIRE(listing, "list", directory);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    REQUIRE(closedir(listing) == 0, "list", directory);
    return count;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static bool try_tree_remove(const char *path) {
    return nftw(path, remove_entry, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS) == 0 || !path_exists(path);
}

/* A running node may put a file into it meanwhile, or rename one. */
void tree_remove(const char *path) {
    bool is_gone = try_tree_remove(path);
    for (int tries = 0; !is_gone && (errno == ENOTEMPTY || errno == ENOENT) && tries < 100; tries++)
        is_gone = try_tree_remove(path);
    REQUIRE(is_gone, "remove", path);
}

static void remove_scratch_dir(void) {
    if (getpid() != scratch.owner) /* A forked child leaves the directory to the test. */
        return;
    for (size_t i = 0; i < scratch.small_disk_count; i++)
        if (umount2(scratch.small_disks[i], MNT_DETACH) != 0)
            perror(scratch.small_disks[i]);
    if (!try_tree_remove(scratch.directory))
        perror(scratch.directory);
}

static void create_scratch_dir(void) {
    const char *parent = getenv("TMPDIR");
    scratch.directory = path_join(parent && *parent ? parent : "/tmp", "flowring-test-XXXXXX");
    scratch.owner = getpid();
    REQUIRE(mkdtemp(scratch.directory), "create", scratch.directory);
    REQUIRE(atexit(remove_scratch_dir) == 0, "arrange to remove", scratch.directory);
}

const char *scratch_dir(void) {
    pthread_once(&scratch.once, create_scratch_dir);
    return scratch.directory;
}

static void create_parents(const char *path) {
    char *parent = scratch_text("%s", path);
    for (char *slash = strchr(parent + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        REQUIRE(mkdir(parent, 0777) == 0 || errno == EEXIST, "create", parent);
        *slash = '/';
    }
}

void directory_create(const char *path) {
    create_parents(path_join(path, ""));
}

void file_write(const char *path, const void *data, size_t size) {
    create_parents(path);
    FILE *file = fopen(path, "we");
    REQUIRE(file, "create", path);
    bool written = size == 0 || fwrite(data, size, 1, file) == 1;
    REQUIRE(fclose(file) == 0 && written, "write", path);
}

void file_write_text(const char *path, const char *text) {
    file_write(path, text, strlen(text));
}

char *file_read(const char *path, size_t *size) {
    FILE *file = fopen(path, "re");
    REQUIRE(file, "open", path);
    char *contents = NULL;
    size_t length = 0;
    FILE *copy = open_memstream(&contents, &length);
    REQUIRE(copy, "make room for", path);

    char piece[65536];
    bool copied = true;
    while (copied && !feof(file)) {
        size_t count = fread(piece, 1, sizeof piece, file);
        copied = !ferror(file) && fwrite(piece, 1, count, copy) == count;
    }
    copied &= fclose(file) == 0;
    copied &= fclose(copy) == 0;
    keep_until_exit(contents);
    REQUIRE(copied, "read", path);
    if (size)
        *size = length;
    return contents;
}

/* SplitMix64. */
uint64_t generator_next(struct generator *generator) {
    uint64_t value = generator->state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

uint64_t generator_below(struct generator *generator, uint64_t bound) {
    return generator_next(generator) % bound;
}

void generator_fill(struct generator *generator, void *data, size_t size) {
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t value = generator_next(generator);
        memcpy((char *)data + offset, &value, size - offset < sizeof value ? size - offset : sizeof value);
    }
}

uint64_t monotonic_ms(void) {
    struct timespec now;
    REQUIRE(clock_gettime(CLOCK_MONOTONIC, &now) == 0, "read", "the clock");
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static uint64_t processor_us_of_children(void) {
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_CHILDREN, &usage) == 0, "measure", "the children");
    return (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
                      usage.ru_stime.tv_usec);
}

/*
 * A poll that runs a command would take a whole processor from what it waits for. So as a wait goes on, it
 * pauses for up to several times what its commands have cost.
 */
static useconds_t pause_us_before(uint64_t deadline_ms) {
    static _Thread_local struct { uint64_t deadline_ms, start_ms, used_us; } wait;
    uint64_t used_us = processor_us_of_children();
    uint64_t pause_us = POLL_COST_FACTOR * (used_us - wait.used_us);
    wait.start_ms = wait.deadline_ms == deadline_ms ? wait.start_ms : monotonic_ms();
    wait.deadline_ms = deadline_ms;
    wait.used_us = used_us;
    uint64_t most_us = (monotonic_ms() - wait.start_ms) * 1000 / 2;
    most_us = most_us < POLL_PAUSE_US_MAX ? most_us : POLL_PAUSE_US_MAX;
    return (useconds_t)(POLL_PAUSE_US + (pause_us < most_us ? pause_us : most_us));
}

bool pause_before(uint64_t deadline_ms) {
    REQUIRE(usleep(pause_us_before(deadline_ms)) == 0 || errno == EINTR, "pause", "between polls");
    return monotonic_ms() < deadline_ms;
}

bool gives_up_at(uint64_t deadline_ms) {
    if (pause_before(deadline_ms))
        return false;
    scratch.has_given_up = true;
    return true;
}

bool has_given_up(void) {
    return scratch.has_given_up;
}

static int mount_tmpfs(const char *path, unsigned long flags, uint64_t size_bytes) {
    return mount("tmpfs", path, "tmpfs", flags, scratch_text("size=%" PRIu64, size_bytes));
}

const char *small_disk_create(const char *name, uint64_t size_bytes) {
    cr_assert_lt(scratch.small_disk_count, SMALL_DISKS_MAX);
    const char *path = scratch_path("%s", name);
    directory_create(path);
    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount_tmpfs(path, 0, size_bytes) != 0) {
        REQUIRE(errno == EPERM || errno == EACCES, "mount a tmpfs at", path);
        cr_skip_test("mounting a small filesystem needs CAP_SYS_ADMIN");
    }
    scratch.small_disks[scratch.small_disk_count++] = path;
    return path;
}

void small_disk_resize(const char *path, uint64_t size_bytes) {
    REQUIRE(mount_tmpfs(path, MS_REMOUNT, size_bytes) == 0, "resize", path);
}

uint64_t small_disk_used_bytes(const char *path) {
    struct statvfs status;
    REQUIRE(statvfs(path, &status) == 0, "measure", path);
    return (uint64_t)(status.f_blocks - status.f_bfree) * status.f_frsize;
}

void require_ci_package(const char *path) {
    cr_assert(path_exists(path) || getenv("FLOWRING_CI") == NULL, "%s is missing", path);
    if (!path_exists(path))
        cr_skip_test("%s is not installed; see the group \"ci\" of scripts/packages.txt", path);
}
