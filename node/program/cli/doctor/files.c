/* The files and directories that a node would use, and the disk under its journal. */
#include "node/program/base/files.h"
#include "node/program/base/clock.h"
#include "node/program/cli/doctor/checks.h"
#include "node/program/cli/node/offload.h"
#include "node/program/cli/node/seed.h"
#include "transport/base/index.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define SYNC_NS_ADVISED (10 * MILLISECOND_NS)
#define SYNC_TRIAL_NS SECOND_NS

enum { SYNC_COUNT_MAX = 15, SYNC_BYTES = 4096 };

/* Where a node would write: the path itself, or else the nearest directory above it that exists. */
struct place {
    char path[PATH_MAX];
    bool is_exact;
    int obstacle; /* An errno, or 0 if it could write there. */
    struct stat status;
};

static struct place place_of(const char *directory) {
    struct place place = {.is_exact = true};
    char below[PATH_MAX];

    if (snprintf(place.path, sizeof place.path, "%s", directory) >= (int)sizeof place.path)
        place.obstacle = ENAMETOOLONG;
    while (place.obstacle == 0 && stat(place.path, &place.status) != 0) {
        place.obstacle = errno == ENOENT && strcmp(place.path, ".") != 0 ? 0 : errno;
        place.is_exact = false;
        snprintf(place.path, sizeof place.path, "%s", dirname(memcpy(below, place.path, sizeof below)));
    }
    if (place.obstacle == 0 && !S_ISDIR(place.status.st_mode))
        place.obstacle = ENOTDIR;
    if (place.obstacle == 0 && access(place.path, W_OK | X_OK) != 0)
        place.obstacle = errno;
    return place;
}

static void check_directory(struct doctor *doctor, const char *option) {
    const char *path = doctor_setting(doctor, option);
    struct place place = place_of(path);

    if (place.obstacle != 0)
        report(doctor, VERDICT_FAILURE,
               "cannot write to %s: %s; make it a directory of the node's user, or choose another --%s", path,
               strerror(place.obstacle), option);
    else
        report(doctor, VERDICT_OK, "%s can be %s", path, place.is_exact ? "written" : "created");
}

void check_data_dir(struct doctor *doctor) {
    if (doctor->node_runs)
        report(doctor, VERDICT_OK, "a node is running from %s", doctor_setting(doctor, "data-dir"));
    check_directory(doctor, "data-dir");
}

void check_cluster_dir(struct doctor *doctor) {
    if (doctor_setting(doctor, "cluster-dir") != NULL)
        check_directory(doctor, "cluster-dir");
}

/* Returns false if there is to be no journal, or if check_data_dir() has found that there cannot be one. */
static bool find_journal_disk(struct doctor *doctor, struct place *place, struct statfs *disk) {
    *place = place_of(doctor_setting(doctor, "data-dir"));
    if (place->obstacle != 0 || doctor_setting_is(doctor, "durability", "memory"))
        return false;
    if (statfs(place->path, disk) == 0)
        return true;
    report(doctor, VERDICT_WARNING, "cannot examine the disk under %s: %s; check that it is mounted",
           place->path, strerror(errno));
    return false;
}

bool measure_free_bytes(const struct doctor *doctor, uint64_t *free_bytes) {
    struct place place = place_of(doctor_setting(doctor, "data-dir"));
    struct statfs disk;

    if (place.obstacle != 0 || doctor_setting_is(doctor, "durability", "memory") ||
        statfs(place.path, &disk) != 0)
        return false;
    *free_bytes = disk.f_bavail * (uint64_t)disk.f_frsize;
    return true;
}

void check_disk_space(struct doctor *doctor) {
    const char *data_dir = doctor_setting(doctor, "data-dir");
    uint64_t segment_bytes;
    struct statfs disk;
    struct place place;

    if (!find_journal_disk(doctor, &place, &disk) ||
        flowring_parse_size(doctor_setting(doctor, "segment-bytes"), &segment_bytes, NULL) != FLOWRING_OK)
        return;
    uint64_t free_bytes = disk.f_bavail * (uint64_t)disk.f_frsize;

    /* A journal that exists has its room already, and a node starts on it to work it off. */
    if (free_bytes < 2 * segment_bytes && !offload_check_store(data_dir, &(struct failure){""}))
        report(doctor, VERDICT_FAILURE,
               "%s is free under %s, and a new journal takes %s; free some space, or lower --segment-bytes",
               format_bytes(free_bytes).text, data_dir, format_bytes(2 * segment_bytes).text);
    else if (free_bytes < FREE_BYTES_ADVISED)
        report(doctor, VERDICT_WARNING,
               "only %s is free under %s, so the disk may fill before a queue does; free %s, or lower the "
               "queues' max-bytes",
               format_bytes(free_bytes).text, data_dir, format_bytes(FREE_BYTES_ADVISED).text);
    else
        report(doctor, VERDICT_OK, "%s is free under %s", format_bytes(free_bytes).text, data_dir);
}

/* It has no name, or on a filesystem that insists, has one only for a moment. */
static int open_nameless_file(const char *directory) {
    struct long_text path = text_format("%s/.doctor-XXXXXX", directory);
    int fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);

    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    if ((fd = mkostemp(path.text, O_CLOEXEC)) >= 0 && unlink(path.text) != 0)
        close_fd(&fd);
    return fd;
}

/* Like the journal, it rewrites blocks that the file already has. */
static bool time_syncs(int fd, uint64_t *median_ns) {
    static const char block[SYNC_BYTES] = {1};
    uint64_t times_ns[SYNC_COUNT_MAX];
    uint64_t deadline_ns = monotonic_ns() + SYNC_TRIAL_NS;
    size_t count = 0;

    do {
        uint64_t started_ns = monotonic_ns();
        if (lseek(fd, 0, SEEK_SET) != 0 || !write_all(fd, (struct flowring_slice){block, sizeof block}) ||
            fdatasync(fd) != 0)
            return false;
        times_ns[count++] = monotonic_ns() - started_ns;
    } while (count < SYNC_COUNT_MAX && monotonic_ns() < deadline_ns);
    qsort(times_ns, count, sizeof *times_ns, by_number);
    *median_ns = times_ns[count / 2];
    return true;
}

void check_sync_time(struct doctor *doctor) {
    struct statfs disk;
    struct place place;
    uint64_t median_ns;

    if (!doctor_setting_is(doctor, "durability", "sync") || !find_journal_disk(doctor, &place, &disk))
        return;
    if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC) {
        report(doctor, VERDICT_WARNING,
               "%s is in memory, so no sync outlasts a power loss; put the --data-dir on a disk", place.path);
        return;
    }
    int fd = open_nameless_file(place.path);
    if (fd < 0 || !time_syncs(fd, &median_ns))
        report(doctor, VERDICT_WARNING, "cannot write and sync a file in %s: %s; check the disk", place.path,
               strerror(errno));
    else if (median_ns > SYNC_NS_ADVISED)
        report(doctor, VERDICT_WARNING,
               "a sync takes %s, and every commit waits for one; put the --data-dir on a faster disk, or if "
               "a power loss may cost data, use --durability buffered",
               format_duration(median_ns).text);
    else
        report(doctor, VERDICT_OK, "a sync takes %s", format_duration(median_ns).text);
    close_fd(&fd);
}

void check_secret(struct doctor *doctor) {
    const char *path = doctor_setting(doctor, "secret-file");
    char token[FLOWRING_TOKEN_SIZE];
    struct flowring_error error;
    struct place place = place_of(path);

    if (flowring_secret_token(path, token, &error) == FLOWRING_OK)
        report(doctor, VERDICT_OK, "%s holds a secret, and only its owner can read it", path);
    else if (!place.is_exact && place.obstacle == 0 && host_is_loopback(doctor_setting(doctor, "host")))
        report(doctor, VERDICT_OK, "there is none in %s, and a node on loopback will create one", path);
    else
        report(doctor, VERDICT_FAILURE, "%s", error.message);
    explicit_bzero(token, sizeof token);
}

void check_certificate(struct doctor *doctor) {
    if (has_failed(&doctor->network_failure))
        report(doctor, VERDICT_FAILURE, "%s", doctor->network_failure.message);
    else if (doctor->network.has_identity)
        report(doctor, VERDICT_OK, "the certificate and its key can be loaded");
    if (doctor->network.has_authorities)
        report(doctor, VERDICT_OK, "the trusted authorities can be loaded");
}

void check_flow(struct doctor *doctor) {
    const char *path = doctor->plan->options.flow;
    struct failure failure = {""};
    struct seed seed;

    if (path == NULL)
        return;
    if (seed_init(&seed, path, &failure))
        report(doctor, VERDICT_OK, "%s is a valid flow", path);
    else
        report(doctor, VERDICT_FAILURE, "%s", failure.message);
    seed_fini(&seed);
}
