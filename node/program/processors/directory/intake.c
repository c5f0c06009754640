/*
 * Many small files share a commit, so each is read whole and checked before any of it is put. A large one
 * gets commits of its own, so that it can be rolled back alone.
 */
#include "node/program/processors/directory/intake.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/base/log.h"
#include "node/program/processors/package/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    COMMIT_FILES = 2048,
    COMMIT_DELAY_MS = 200,
    TOLD_MAX = 100000,
    TOLD_PER_ROUND_MAX = 10,
};

/* Each attempt fills the disk for a moment, so a refused file waits for more room, or else for so long. */
#define REFUSAL_NS (600 * SECOND_NS)

enum { REFUSED_ROOM, REFUSED_TIME };

bool intake_open(struct intake *intake, struct processor *processor, const struct directory_config *config) {
    struct record saved;

    intake->processor = intake->splitter.processor = processor;
    intake->config = config;
    intake->tree.fd = -1;
    intake->told.count_max = intake->refused.count_max = TOLD_MAX;
    intake->committer = (struct committer){.processor = processor, .is_catching_up = true};
    intake->splitter.queue = config->to.handle;
    intake->splitter.split = config->split;
    intake->splitter.extractor = config->extractor;
    intake->commit_bytes = splitter_commit_bytes(&intake->splitter);
    return committer_load(&intake->committer, &saved) &&
           (progress_decode(&intake->progress, config, &saved) ||
            fail(&processor->failure, "its saved position is damaged; rename the processor to start anew"));
}

void intake_close(struct intake *intake) {
    flowring_rollback(intake->processor->session);
    tree_close(&intake->tree);
    progress_free(&intake->progress);
    table_clear(&intake->told);
    table_clear(&intake->refused);
    encoder_fini(&intake->state);
    encoder_fini(&intake->doomed);
}

/* ---- Bulletins ---------------------------------------------------------------------------------- */

static const char *separator(const struct intake *intake) {
    const char *root = intake->config->path;
    return *root != '\0' && root[strlen(root) - 1] == '/' ? "" : "/";
}

static void report(struct intake *intake, const char *folder, const char *name,
                   const struct failure *trouble) {
    uint64_t key = table_key(folder, name);

    if (table_find(&intake->told, key) != NULL || table_add(&intake->told, key) == NULL)
        return;
    if (++intake->told_count <= TOLD_PER_ROUND_MAX)
        processor_report(intake->processor, "%s%s", trouble->message,
                         intake->told_count == TOLD_PER_ROUND_MAX ? "; the log names further ones" : "");
    else
        log_warning("%s: %s", intake->processor->name, trouble->message);
}

void intake_report_skipped(struct intake *intake, const char *folder, const char *name, const char *why) {
    struct failure trouble = {0};

    fail(&trouble, "skipping %s%s%s%s, which is %s", intake->config->path, separator(intake), folder, name,
         why);
    report(intake, folder, name, &trouble);
}

void intake_report_errno(struct intake *intake, const char *verb, const char *folder, const char *name) {
    struct failure trouble = {0};

    fail_errno(&trouble, "cannot %s %s%s%s%s", verb, intake->config->path, separator(intake), folder, name);
    report(intake, folder, name, &trouble);
}

/* ---- Deleting ----------------------------------------------------------------------------------- */

bool intake_has_delivered(struct intake *intake, struct version version, const struct entry *entry) {
    const struct row *row = table_find(&intake->progress.delivered, version.key);

    return row != NULL && (row->values[DELIVERED_CHANGE_TIME] == 0 ||
                           row->values[DELIVERED_CHANGE_TIME] == entry->changed_ns);
}

static void doom(struct intake *intake, const char *folder, const char *name, struct version version,
                 const struct entry *entry) {
    record_add_text(&intake->doomed, folder);
    record_add_text(&intake->doomed, name);
    record_add_number(&intake->doomed, version.key);
    record_add_number(&intake->doomed, entry->changed_ns);
}

/* A file that has changed is another file, and stays to be delivered. A link's target may have gone first. */
static void delete_if_unchanged(struct intake *intake, struct folder folder, const char *name, uint64_t key,
                                uint64_t changed_ns) {
    struct entry entry;

    if (!entry_look_up(&intake->tree, folder, name, &entry))
        return;
    struct version version = entry_version(&entry, folder.path, name);
    if (entry.kind == ENTRY_BROKEN_LINK
            ? entry.changed_ns > changed_ns
            : version.key != key || !intake_has_delivered(intake, version, &entry))
        return;
    if (unlinkat(folder.fd, name, 0) == 0 || errno == ENOENT)
        table_remove(&intake->progress.delivered, key);
    else
        intake_report_errno(intake, "delete", folder.path, name);
}

/* The next commit forgets the deleted files, so a power cut must not bring them back. */
static bool leave_folder(struct intake *intake, struct folder *folder) {
    bool is_safe = folder->fd < 0 || !intake->processor->host->sync || fsync(folder->fd) == 0 ||
                   errno == EINVAL || errno == EROFS;

    close_fd(&folder->fd);
    return is_safe || fail_errno(&intake->processor->failure, "cannot sync %s%s%s", intake->config->path,
                                 separator(intake), folder->path);
}

/* Whatever is missed here stays listed as delivered, and a later round comes back to it. */
static bool delete_doomed(struct intake *intake) {
    struct record doomed = {.rest = encoder_slice(&intake->doomed)};
    struct folder folder = {.fd = -1};

    if (intake->doomed.failed)
        return fail(&intake->processor->failure, "out of memory");
    if (doomed.rest.size > 0 && !committer_await(&intake->committer))
        return false;
    while (doomed.rest.size > 0) {
        const char *path = record_text(&doomed);
        const char *name = record_text(&doomed);
        uint64_t key = record_number(&doomed);
        uint64_t changed_ns = record_number(&doomed);
        if (folder.fd < 0 || strcmp(path, folder.path) != 0) {
            if (!leave_folder(intake, &folder))
                return false;
            folder = (struct folder){tree_open_folder(&intake->tree, path), path};
        }
        if (folder.fd >= 0)
            delete_if_unchanged(intake, folder, name, key, changed_ns);
    }
    intake->doomed.size = 0;
    return leave_folder(intake, &folder);
}

/* ---- Committing --------------------------------------------------------------------------------- */

bool intake_commit(struct intake *intake) {
    progress_encode(&intake->progress, intake->config, &intake->state);
    uint64_t digest = XXH3_64bits(intake->state.data, intake->state.size);
    bool is_needed = digest != intake->state_digest || intake->uncommitted.flowfiles > 0;

    intake->state_digest = digest;
    intake->uncommitted = (struct totals){0};
    intake->commit_due_ns = 0;
    intake->commit_bytes = splitter_commit_bytes(&intake->splitter);
    return (!is_needed || committer_start(&intake->committer, &intake->state)) && delete_doomed(intake);
}

bool intake_commit_if_due(struct intake *intake) {
    if (intake->uncommitted.flowfiles == 0)
        return true;
    uint64_t now_ns = monotonic_ns();
    if (intake->commit_due_ns == 0)
        intake->commit_due_ns = now_ns + COMMIT_DELAY_MS * MILLISECOND_NS;
    bool is_due = intake->uncommitted.bytes >= intake->commit_bytes ||
                  intake->uncommitted.flowfiles >= COMMIT_FILES || now_ns >= intake->commit_due_ns ||
                  intake->progress.delivered.count == DELIVERED_MAX;
    return !is_due || intake_commit(intake);
}

bool intake_finish(struct intake *intake) {
    bool deletes = intake->doomed.size > 0;

    table_sweep(&intake->refused, true);
    return intake_commit(intake) && (!deletes || intake_commit(intake)) &&
           committer_note_caught_up(&intake->committer, &intake->state) &&
           committer_await(&intake->committer);
}

/* ---- Reading ------------------------------------------------------------------------------------ */

enum outcome { OUTCOME_PUT, OUTCOME_CHANGED, OUTCOME_DAMAGED, OUTCOME_UNREADABLE, OUTCOME_STOP };

struct reading {
    struct folder folder;
    const char *name;
    uint64_t key;
    struct entry entry;
    int fd;
    bool is_large;
};

/* Commits the flowfiles so far, so that a file of any size goes through a queue of a modest one. */
static enum outcome commit_so_far(struct intake *intake, const struct reading *file) {
    uint64_t offset = intake->splitter.split_offset;
    uint64_t fingerprint;

    if (!fingerprint_file(file->fd, offset, &fingerprint))
        return OUTCOME_UNREADABLE;
    struct row *owed = table_add(&intake->progress.owed, file->key);
    if (owed == NULL)
        return OUTCOME_PUT; /* Then the whole file is one commit. */
    owed->values[OWED_OFFSET] = offset;
    owed->values[OWED_FINGERPRINT] = fingerprint;
    return intake_commit(intake) ? OUTCOME_PUT : OUTCOME_STOP;
}

static enum outcome put_from(struct intake *intake, const struct reading *file, uint64_t offset) {
    struct splitter *splitter = &intake->splitter;
    uint64_t end = (uint64_t)file->entry.status.st_size;

    do {
        struct stat status;
        size_t room_bytes;
        char *room = splitter_room(splitter, &room_bytes);
        ssize_t size = pread(file->fd, room, room_bytes, (off_t)offset);
        if (size < 0 || fstat(file->fd, &status) != 0)
            return OUTCOME_UNREADABLE;
        offset += (uint64_t)size;
        if (!entry_still_holds(&file->entry, &status))
            return OUTCOME_CHANGED;
        if (offset < end && (size == 0 || !file->is_large)) {
            errno = EIO;
            return OUTCOME_UNREADABLE;
        }
        if (processor_is_stopping(intake->processor) || !splitter_advance(splitter, (size_t)size))
            return OUTCOME_STOP;
        intake->uncommitted.bytes += (uint64_t)size;
        if (offset < end && intake->config->split != SPLIT_FILES && !splitter->streaming &&
            intake->uncommitted.bytes >= intake->commit_bytes) {
            enum outcome outcome = commit_so_far(intake, file);
            if (outcome != OUTCOME_PUT)
                return outcome;
        }
    } while (offset < end);
    return splitter_end(splitter) ? OUTCOME_PUT : OUTCOME_STOP;
}

/* Goes on after the flowfiles that are delivered, if the file still begins with them. */
static bool find_start(struct intake *intake, const struct reading *file, uint64_t *offset) {
    const struct row *owed = table_find(&intake->progress.owed, file->key);
    uint64_t fingerprint;

    *offset = 0;
    if (owed == NULL || owed->values[OWED_OFFSET] == 0 || intake->config->split == SPLIT_FILES)
        return true;
    if (!fingerprint_file(file->fd, owed->values[OWED_OFFSET], &fingerprint))
        return false;
    if (fingerprint == owed->values[OWED_FINGERPRINT])
        *offset = owed->values[OWED_OFFSET];
    else
        processor_report(intake->processor,
                         "%s is not the file that was read in part, and is read from its start",
                         intake->location);
    return true;
}

/* Nothing of a damaged package is put, so that once it is mended or completed each flowfile comes once. */
static enum outcome survey_package(struct intake *intake, const struct reading *file, uint64_t offset) {
    struct failure damage = {""};
    struct failure trouble = {""};
    struct stat status;
    enum package_verdict verdict = package_survey(
        intake->processor, file->fd, offset, (uint64_t)file->entry.status.st_size, intake->location, &damage);

    if (verdict == PACKAGE_WHOLE || verdict == PACKAGE_STOPPED)
        return verdict == PACKAGE_WHOLE ? OUTCOME_PUT : OUTCOME_STOP;
    if (verdict == PACKAGE_UNREADABLE || fstat(file->fd, &status) != 0)
        return OUTCOME_UNREADABLE;
    if (!entry_still_holds(&file->entry, &status))
        return OUTCOME_CHANGED;
    fail(&trouble, "%s; it is left as it is, so replace it, or cut it at that byte", damage.message);
    report(intake, file->folder.path, file->name, &trouble);
    return OUTCOME_DAMAGED;
}

static enum outcome put_file(struct intake *intake, struct reading *file) {
    const char *path = file->folder.path;
    uint64_t offset;
    size_t room_bytes;

    snprintf(intake->location, sizeof intake->location, "%s%s%s%s", intake->config->path, separator(intake),
             path, file->name);
    file->fd = entry_open(&intake->tree, file->folder, file->name, &file->entry);
    if (file->fd < 0 || !find_start(intake, file, &offset))
        return errno == ENOENT ? OUTCOME_CHANGED : OUTCOME_UNREADABLE;
    enum outcome outcome =
        intake->config->split == SPLIT_PACKAGE ? survey_package(intake, file, offset) : OUTCOME_PUT;
    if (outcome != OUTCOME_PUT)
        return outcome;
    if (!splitter_begin(&intake->splitter, intake->location, *path != '\0' ? path : "./", file->name, offset))
        return OUTCOME_STOP;
    splitter_room(&intake->splitter, &room_bytes);
    file->is_large = (uint64_t)file->entry.status.st_size > room_bytes;
    if (file->is_large && intake->uncommitted.flowfiles > 0 && !intake_commit(intake))
        return OUTCOME_STOP;
    return put_from(intake, file, offset);
}

/* A change of permissions brings a file into a later round by itself, so that trouble can do without a row.
 */
static bool owe(struct intake *intake, const struct reading *file) {
    int cause = errno;

    intake_report_errno(intake, "read", file->folder.path, file->name);
    if (intake->config->deletes || table_add(&intake->progress.owed, file->key) != NULL || cause == EACCES)
        return true;
    errno = cause;
    return fail_errno(&intake->processor->failure, "cannot read more than %d files, among them %s", OWED_MAX,
                      intake->location);
}

static bool is_still_refused(struct intake *intake, const struct reading *file, struct version version) {
    const struct row *row = table_find(&intake->refused, version.key);

    if (row == NULL || monotonic_ns() - row->values[REFUSED_TIME] >= REFUSAL_NS)
        return false;
    table_find(&intake->told, file->key); /* Keeps its row. */
    uint64_t room_bytes = flowring_room_bytes(intake->processor->host->node);
    return room_bytes - room_bytes / 8 <= row->values[REFUSED_ROOM];
}

/* Turns the processor's failure into a bulletin, and leaves the file owed. */
static bool note_refused(struct intake *intake, const struct reading *file, struct version version) {
    struct failure trouble = {0};
    struct row *row = table_add(&intake->refused, version.key);

    if (row == NULL || (!intake->config->deletes && table_add(&intake->progress.owed, file->key) == NULL))
        return false;
    row->values[REFUSED_ROOM] = flowring_room_bytes(intake->processor->host->node);
    row->values[REFUSED_TIME] = monotonic_ns();
    fail(&trouble, "%s; the file is left in place until then", intake->processor->failure.message);
    intake->processor->failure.message[0] = '\0';
    report(intake, file->folder.path, file->name, &trouble);
    intake->uncommitted = (struct totals){0};
    return committer_discard(&intake->committer);
}

static bool note_delivered(struct intake *intake, const struct reading *file, struct version version) {
    table_remove(&intake->progress.owed, file->key);
    intake->uncommitted.flowfiles++;
    if (!intake->config->deletes)
        return true;
    struct row *row = table_add(&intake->progress.delivered, version.key);
    if (row == NULL)
        return fail(&intake->processor->failure, "out of memory");
    row->values[DELIVERED_CHANGE_TIME] = version.changed_ns;
    doom(intake, file->folder.path, file->name, version, &file->entry);
    return true;
}

static bool conclude(struct intake *intake, const struct reading *file, enum outcome outcome) {
    if (outcome == OUTCOME_STOP || (outcome == OUTCOME_UNREADABLE && !owe(intake, file)))
        return false;
    if (!file->is_large)
        return true;
    intake->uncommitted = (struct totals){0};
    return committer_discard(&intake->committer);
}

bool intake_file(struct intake *intake, struct folder folder, const char *name, uint64_t ceiling_ns) {
    struct reading file = {.folder = folder, .name = name, .key = table_key(folder.path, name), .fd = -1};

    if (!entry_look_up(&intake->tree, folder, name, &file.entry))
        return errno == ENOENT || owe(intake, &file);
    if (file.entry.kind != ENTRY_FILE || file.entry.changed_ns > ceiling_ns)
        return conclude(intake, &file, OUTCOME_CHANGED);
    struct version version = entry_version(&file.entry, folder.path, name);
    if (intake_has_delivered(intake, version, &file.entry)) {
        if (intake->config->deletes)
            doom(intake, folder.path, name, version, &file.entry);
        return true;
    }
    if (intake->config->deletes && intake->progress.delivered.count == DELIVERED_MAX) {
        intake->is_clogged = true;
        return true;
    }
    if (is_still_refused(intake, &file, version))
        return true;
    enum outcome outcome = put_file(intake, &file);
    close_fd(&file.fd);
    if (outcome == OUTCOME_STOP && file.is_large && splitter_was_refused(&intake->splitter))
        return note_refused(intake, &file, version);
    return outcome == OUTCOME_PUT ? note_delivered(intake, &file, version) : conclude(intake, &file, outcome);
}
