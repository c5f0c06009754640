/* The second copy: its settings, the room for others' mirrors, and what lies in the data directory. */
#include "node/program/cli/doctor/checks.h"
#include "node/program/cli/manage/mirrors.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { BUDDY_SPARE_SEGMENT_COUNT = 8 }; /* With less free, the library makes a node nobody's buddy. */

static bool keeps_copies(const struct doctor *doctor) {
    if (doctor_setting_is(doctor, "durability", "memory"))
        return false;
    return doctor_setting_is(doctor, "copies", "auto") ? doctor_setting(doctor, "zookeeper") != NULL
                                                       : doctor_setting_is(doctor, "copies", "2");
}

void check_copies(struct doctor *doctor) {
    bool needs_two = !doctor_setting_is(doctor, "min-copies", "1");

    if (keeps_copies(doctor) && doctor_setting_is(doctor, "takeover-after", "never"))
        report(doctor, VERDICT_OK,
               "a buddy keeps a second copy, and takes it over only when an operator asks");
    else if (keeps_copies(doctor))
        report(doctor, VERDICT_OK, "a buddy keeps a second copy, and takes it over after %s",
               doctor_setting(doctor, "takeover-after"));
    else if (doctor_setting_is(doctor, "copies", "2"))
        report(
            doctor, VERDICT_FAILURE,
            "a second copy is of the journal, and --durability memory has none; use --copies 1, or another "
            "durability");
    else if (needs_two)
        report(
            doctor, VERDICT_FAILURE,
            "--min-copies is 2, but the node would keep one copy; use --copies 2, or leave --min-copies out");
}

void check_mirror_space(struct doctor *doctor) {
    const char *data_dir = doctor_setting(doctor, "data-dir");
    uint64_t free_bytes, segment_bytes;

    if (!keeps_copies(doctor) || !measure_free_bytes(doctor, &free_bytes) ||
        flowring_parse_size(doctor_setting(doctor, "segment-bytes"), &segment_bytes, NULL) != FLOWRING_OK)
        return;
    uint64_t spare_bytes = BUDDY_SPARE_SEGMENT_COUNT * segment_bytes;
    uint64_t advised_bytes = 2 * FREE_BYTES_ADVISED + spare_bytes;

    if (free_bytes <= spare_bytes)
        report(
            doctor, VERDICT_WARNING,
            "only %s is free under %s, and a buddy needs over %s, so another node may be left with one copy; "
            "free some space, or lower --segment-bytes",
            format_bytes(free_bytes).text, data_dir, format_bytes(spare_bytes).text);
    else if (free_bytes < advised_bytes)
        report(
            doctor, VERDICT_WARNING,
            "only %s is free under %s, for another node's mirror as well as this one's journal; free %s, or "
            "lower the queues' max-bytes",
            format_bytes(free_bytes).text, data_dir, format_bytes(advised_bytes).text);
    else
        report(doctor, VERDICT_OK, "there is room for another node's mirror as well as this one's journal");
}

/*
 * What its files take of the disk. One that cannot be examined, as when a node has just removed it, adds 0.
 */
static uint64_t bytes_in(const char *path) {
    DIR *directory = opendir(path);
    uint64_t bytes = 0;
    struct stat file;

    if (directory == NULL)
        return 0;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;)
        if (fstatat(dirfd(directory), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(file.st_mode))
            bytes += (uint64_t)file.st_blocks * S_BLKSIZE;
    (void)closedir(directory); /* Nothing was written. */
    return bytes;
}

static void check_mirror(void *context, const char *path, const struct mirror_dir *mirror) {
    struct doctor *doctor = context;
    struct long_text finding = text_format("%s is %s (%s)", path, mirror_dir_describe(mirror).text,
                                           format_bytes(bytes_in(path)).text);

    if (!keeps_copies(doctor))
        report(doctor, VERDICT_WARNING,
               "%s, but with these settings the node is nobody's buddy; use --copies 2, or see in the status "
               "that %s no longer needs it",
               finding.text, mirror->owner);
    else if (mirror->is_partial && !doctor->node_runs)
        report(doctor, VERDICT_WARNING,
               "%s, which cannot be taken over; start the node, which has it filled again or removes it",
               finding.text);
    else
        report(doctor, VERDICT_OK, "%s%s", finding.text, mirror->is_partial ? "" : ", and is whole");
}

void check_mirrors(struct doctor *doctor) {
    const char *data_dir = doctor_setting(doctor, "data-dir");
    struct failure failure = {""};
    struct mirror_dir mirror;

    if (mirror_dir_identify(data_dir, &mirror))
        report(doctor, mirror.is_partial ? VERDICT_FAILURE : VERDICT_WARNING,
               "%s is %s, not a node's own data directory; choose another --data-dir, and let the buddy take "
               "it over or give it back",
               data_dir, mirror_dir_describe(&mirror).text);
    if (!mirrors_visit(data_dir, check_mirror, doctor, &failure))
        report(doctor, VERDICT_WARNING, "%s", failure.message);
}

void check_set_aside(struct doctor *doctor) {
    struct long_text path = text_format("%s/set-aside", doctor_setting(doctor, "data-dir"));
    uint64_t bytes = bytes_in(path.text);

    if (bytes > 0)
        report(doctor, VERDICT_WARNING,
               "%s takes %s for a journal that was replaced, and that no node reads; delete it, unless you "
               "want to export from it",
               path.text, format_bytes(bytes).text);
}
