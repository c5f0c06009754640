/*
 * Many small files share a commit, so each is read whole and checked before any of it is put. A large one
 * gets commits of its own, so that it can be rolled back alone.
 */
#include "node/program/processors/directory/ingest.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/base/log.h"
#include "node/program/processors/package/check.h"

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

bool ingest_open(struct ingest *ingest, struct processor *processor, const struct directory_config *config) {
    struct record_reader saved;

    ingest->processor = ingest->splitter.processor = processor;
    ingest->config = config;
    ingest->tree.fd = -1;
    ingest->told.count_max = ingest->refused.count_max = TOLD_MAX;
    ingest->committer = (struct committer){.processor = processor, .is_catching_up = true};
    ingest->splitter.queue = config->to.handle;
    ingest->splitter.format = &config->format;
    ingest->commit_bytes = splitter_commit_bytes(&ingest->splitter);
    return committer_load(&ingest->committer, &saved) &&
           (progress_decode(&ingest->progress, config, &saved) ||
            fail(&processor->failure, "its saved position is damaged; rename the processor to start anew"));
}

void ingest_close(struct ingest *ingest) {
    flowring_rollback(ingest->processor->session);
    tree_close(&ingest->tree);
    progress_free(&ingest->progress);
    table_clear(&ingest->told);
    table_clear(&ingest->refused);
    encoder_fini(&ingest->state);
    encoder_fini(&ingest->doomed);
}

/* ---- Bulletins ---------------------------------------------------------------------------------- */

static const char *separator(const struct ingest *ingest) {
    const char *root = ingest->config->path;
    return *root != '\0' && root[strlen(root) - 1] == '/' ? "" : "/";
}

static void report(struct ingest *ingest, const char *folder, const char *name,
                   const struct failure *trouble) {
    uint64_t key = table_key(folder, name);

    if (table_find(&ingest->told, key) != NULL || table_add(&ingest->told, key) == NULL)
        return;
    if (++ingest->told_count <= TOLD_PER_ROUND_MAX)
        processor_report(ingest->processor, "%s%s", trouble->message,
                         ingest->told_count == TOLD_PER_ROUND_MAX ? "; the log names further ones" : "");
    else
        log_warning("%s: %s", ingest->processor->name, trouble->message);
}

void ingest_report_skipped(struct ingest *ingest, const char *folder, const char *name, const char *why) {
    struct failure trouble = {0};

    fail(&trouble, "skipping %s%s%s%s, which is %s", ingest->config->path, separator(ingest), folder, name,
         why);
    report(ingest, folder, name, &trouble);
}

void ingest_report_errno(struct ingest *ingest, const char *verb, const char *folder, const char *name) {
    struct failure trouble = {0};

    fail_errno(&trouble, "cannot %s %s%s%s%s", verb, ingest->config->path, separator(ingest), folder, name);
    report(ingest, folder, name, &trouble);
}

/* ---- Deleting ----------------------------------------------------------------------------------- */

bool ingest_has_delivered(struct ingest *ingest, struct version version, const struct entry *entry) {
    const struct table_row *row = table_find(&ingest->progress.delivered, version.key);

    return row != NULL && (row->values[DELIVERED_CHANGE_TIME] == 0 ||
                           row->values[DELIVERED_CHANGE_TIME] == entry->changed_ns);
}

static void doom(struct ingest *ingest, const char *folder, const char *name, struct version version,
                 const struct entry *entry) {
    record_add_text(&ingest->doomed, folder);
    record_add_text(&ingest->doomed, name);
    record_add_number(&ingest->doomed, version.key);
    record_add_number(&ingest->doomed, entry->changed_ns);
}

/* A file that has changed is another file, and stays to be delivered. A link's target may have gone first. */
static void delete_if_unchanged(struct ingest *ingest, struct folder folder, const char *name, uint64_t key,
                                uint64_t changed_ns) {
    struct entry entry;

    if (!entry_look_up(&ingest->tree, folder, name, &entry))
        return;
    struct version version = entry_version(&entry, folder.path, name);
    if (entry.kind == ENTRY_BROKEN_LINK
            ? entry.changed_ns > changed_ns
            : version.key != key || !ingest_has_delivered(ingest, version, &entry))
        return;
    if (unlinkat(folder.fd, name, 0) == 0 || errno == ENOENT)
        table_remove(&ingest->progress.delivered, key);
    else
        ingest_report_errno(ingest, "delete", folder.path, name);
}

/* The next commit forgets the deleted files, so a power cut must not bring them back. */
static bool leave_folder(struct ingest *ingest, struct folder *folder) {
    bool is_safe = folder->fd < 0 || !ingest->processor->host->sync || fsync(folder->fd) == 0 ||
                   errno == EINVAL || errno == EROFS;

    close_fd(&folder->fd);
    return is_safe || fail_errno(&ingest->processor->failure, "cannot sync %s%s%s", ingest->config->path,
                                 separator(ingest), folder->path);
}

/* Whatever is missed here stays listed as delivered, and a later round comes back to it. */
static bool delete_doomed(struct ingest *ingest) {
    struct record_reader doomed = {.rest = encoder_slice(&ingest->doomed)};
    struct folder folder = {.fd = -1};

    if (ingest->doomed.failed)
        return fail(&ingest->processor->failure, "out of memory");
    if (doomed.rest.size > 0 && !committer_await(&ingest->committer))
        return false;
    while (doomed.rest.size > 0) {
        const char *path = record_text(&doomed);
        const char *name = record_text(&doomed);
        uint64_t key = record_number(&doomed);
        uint64_t changed_ns = record_number(&doomed);
        if (folder.fd < 0 || strcmp(path, folder.path) != 0) {
            if (!leave_folder(ingest, &folder))
                return false;
            folder = (struct folder){tree_open_folder(&ingest->tree, path), path};
        }
        if (folder.fd >= 0)
            delete_if_unchanged(ingest, folder, name, key, changed_ns);
    }
    ingest->doomed.size = 0;
    return leave_folder(ingest, &folder);
}

/* ---- Committing --------------------------------------------------------------------------------- */

bool ingest_commit(struct ingest *ingest) {
    progress_encode(&ingest->progress, ingest->config, &ingest->state);
    uint64_t digest = XXH3_64bits(ingest->state.data, ingest->state.size);
    bool is_needed = digest != ingest->state_digest || ingest->uncommitted.flowfiles > 0;

    ingest->state_digest = digest;
    ingest->uncommitted = (struct totals){0};
    ingest->commit_due_ns = 0;
    ingest->commit_bytes = splitter_commit_bytes(&ingest->splitter);
    return (!is_needed || committer_start(&ingest->committer, &ingest->state)) && delete_doomed(ingest);
}

bool ingest_commit_if_due(struct ingest *ingest) {
    if (ingest->uncommitted.flowfiles == 0)
        return true;
    uint64_t now_ns = monotonic_ns();
    if (ingest->commit_due_ns == 0)
        ingest->commit_due_ns = now_ns + COMMIT_DELAY_MS * MILLISECOND_NS;
    bool is_due = ingest->uncommitted.bytes >= ingest->commit_bytes ||
                  ingest->uncommitted.flowfiles >= COMMIT_FILES || now_ns >= ingest->commit_due_ns ||
                  ingest->progress.delivered.count == DELIVERED_MAX;
    return !is_due || ingest_commit(ingest);
}

bool ingest_finish(struct ingest *ingest) {
    bool deletes = ingest->doomed.size > 0;

    table_sweep(&ingest->refused, true);
    return ingest_commit(ingest) && (!deletes || ingest_commit(ingest)) &&
           committer_note_caught_up(&ingest->committer, &ingest->state) &&
           committer_await(&ingest->committer);
}

/* ---- Reading ------------------------------------------------------------------------------------ */

enum read_result { READ_PUT, READ_CHANGED, READ_DAMAGED, READ_UNREADABLE, READ_STOP };

struct reading {
    struct folder folder;
    const char *name;
    uint64_t key;
    struct entry entry;
    int fd;
    bool is_large;
};

/* Commits the flowfiles so far, so that a file of any size goes through a queue of a modest one. */
static enum read_result commit_so_far(struct ingest *ingest, const struct reading *file) {
    uint64_t offset = ingest->splitter.split_offset;
    uint64_t fingerprint;

    if (!fingerprint_file(file->fd, offset, &fingerprint))
        return READ_UNREADABLE;
    struct table_row *owed = table_add(&ingest->progress.owed, file->key);
    if (owed == NULL)
        return READ_PUT; /* Then the whole file is one commit. */
    owed->values[OWED_OFFSET] = offset;
    owed->values[OWED_FINGERPRINT] = fingerprint;
    return ingest_commit(ingest) ? READ_PUT : READ_STOP;
}

static enum read_result put_from(struct ingest *ingest, const struct reading *file, uint64_t offset) {
    struct splitter *splitter = &ingest->splitter;
    uint64_t end = (uint64_t)file->entry.status.st_size;

    do {
        struct stat status;
        size_t room_bytes;
        char *room = splitter_room(splitter, &room_bytes);
        ssize_t size = pread(file->fd, room, room_bytes, (off_t)offset);
        if (size < 0 || fstat(file->fd, &status) != 0)
            return READ_UNREADABLE;
        offset += (uint64_t)size;
        if (!entry_still_holds(&file->entry, &status))
            return READ_CHANGED;
        if (offset < end && (size == 0 || !file->is_large)) {
            errno = EIO;
            return READ_UNREADABLE;
        }
        if (processor_is_stopping(ingest->processor) || !splitter_advance(splitter, (size_t)size))
            return READ_STOP;
        ingest->uncommitted.bytes += (uint64_t)size;
        if (offset < end && ingest->config->format.split != SPLIT_FILES && !splitter->streaming &&
            ingest->uncommitted.bytes >= ingest->commit_bytes) {
            enum read_result outcome = commit_so_far(ingest, file);
            if (outcome != READ_PUT)
                return outcome;
        }
    } while (offset < end);
    return splitter_end(splitter) ? READ_PUT : READ_STOP;
}

/* Goes on after the flowfiles that are delivered, if the file still begins with them. */
static bool find_start(struct ingest *ingest, const struct reading *file, uint64_t *offset) {
    const struct table_row *owed = table_find(&ingest->progress.owed, file->key);
    uint64_t fingerprint;

    *offset = 0;
    if (owed == NULL || owed->values[OWED_OFFSET] == 0 || ingest->config->format.split == SPLIT_FILES)
        return true;
    if (!fingerprint_file(file->fd, owed->values[OWED_OFFSET], &fingerprint))
        return false;
    if (fingerprint == owed->values[OWED_FINGERPRINT])
        *offset = owed->values[OWED_OFFSET];
    else
        processor_report(ingest->processor,
                         "%s is not the file that was read in part, and is read from its start",
                         ingest->location);
    return true;
}

/* Nothing of a damaged package is put, so that once it is mended or completed each flowfile comes once. */
static enum read_result check_package(struct ingest *ingest, const struct reading *file, uint64_t offset) {
    struct failure damage = {""};
    struct failure trouble = {""};
    struct stat status;
    enum package_verdict verdict =
        package_check(ingest->processor, PACKAGE_READABLE, file->fd, offset,
                      (uint64_t)file->entry.status.st_size, ingest->location, &damage);

    if (verdict == PACKAGE_WHOLE || verdict == PACKAGE_STOPPED)
        return verdict == PACKAGE_WHOLE ? READ_PUT : READ_STOP;
    if (verdict == PACKAGE_UNREADABLE || fstat(file->fd, &status) != 0)
        return READ_UNREADABLE;
    if (!entry_still_holds(&file->entry, &status))
        return READ_CHANGED;
    fail(&trouble, "%s; it is left as it is, so replace it, or cut it at that byte", damage.message);
    report(ingest, file->folder.path, file->name, &trouble);
    return READ_DAMAGED;
}

static enum read_result put_file(struct ingest *ingest, struct reading *file) {
    const char *path = file->folder.path;
    uint64_t offset;
    size_t room_bytes;

    snprintf(ingest->location, sizeof ingest->location, "%s%s%s%s", ingest->config->path, separator(ingest),
             path, file->name);
    file->fd = entry_open(&ingest->tree, file->folder, file->name, &file->entry);
    if (file->fd < 0 || !find_start(ingest, file, &offset))
        return errno == ENOENT ? READ_CHANGED : READ_UNREADABLE;
    enum read_result outcome =
        ingest->config->format.split == SPLIT_PACKAGE ? check_package(ingest, file, offset) : READ_PUT;
    if (outcome != READ_PUT)
        return outcome;
    if (!splitter_begin(&ingest->splitter, ingest->location, *path != '\0' ? path : "./", file->name, offset))
        return READ_STOP;
    splitter_room(&ingest->splitter, &room_bytes);
    file->is_large = (uint64_t)file->entry.status.st_size > room_bytes;
    if (file->is_large && ingest->uncommitted.flowfiles > 0 && !ingest_commit(ingest))
        return READ_STOP;
    return put_from(ingest, file, offset);
}

/* A change of permissions brings a file into a later round by itself, so that trouble can do without a row.
 */
static bool owe(struct ingest *ingest, const struct reading *file) {
    int cause = errno;

    ingest_report_errno(ingest, "read", file->folder.path, file->name);
    if (ingest->config->deletes || table_add(&ingest->progress.owed, file->key) != NULL || cause == EACCES)
        return true;
    errno = cause;
    return fail_errno(&ingest->processor->failure, "cannot read more than %d files, among them %s", OWED_MAX,
                      ingest->location);
}

static bool is_still_refused(struct ingest *ingest, const struct reading *file, struct version version) {
    const struct table_row *row = table_find(&ingest->refused, version.key);

    if (row == NULL || monotonic_ns() - row->values[REFUSED_TIME] >= REFUSAL_NS)
        return false;
    table_find(&ingest->told, file->key); /* Keeps its row. */
    uint64_t room_bytes = flowring_room_bytes(ingest->processor->host->node);
    return room_bytes - room_bytes / 8 <= row->values[REFUSED_ROOM];
}

/* Turns the processor's failure into a bulletin, and leaves the file owed. */
static bool note_refused(struct ingest *ingest, const struct reading *file, struct version version) {
    struct failure trouble = {0};
    struct table_row *row = table_add(&ingest->refused, version.key);

    if (row == NULL || (!ingest->config->deletes && table_add(&ingest->progress.owed, file->key) == NULL))
        return false;
    row->values[REFUSED_ROOM] = flowring_room_bytes(ingest->processor->host->node);
    row->values[REFUSED_TIME] = monotonic_ns();
    fail(&trouble, "%s; the file is left in place until then", ingest->processor->failure.message);
    ingest->processor->failure.message[0] = '\0';
    report(ingest, file->folder.path, file->name, &trouble);
    ingest->uncommitted = (struct totals){0};
    return committer_discard(&ingest->committer);
}

static bool note_delivered(struct ingest *ingest, const struct reading *file, struct version version) {
    table_remove(&ingest->progress.owed, file->key);
    ingest->uncommitted.flowfiles++;
    if (!ingest->config->deletes)
        return true;
    struct table_row *row = table_add(&ingest->progress.delivered, version.key);
    if (row == NULL)
        return fail(&ingest->processor->failure, "out of memory");
    row->values[DELIVERED_CHANGE_TIME] = version.changed_ns;
    doom(ingest, file->folder.path, file->name, version, &file->entry);
    return true;
}

static bool conclude(struct ingest *ingest, const struct reading *file, enum read_result outcome) {
    if (outcome == READ_STOP || (outcome == READ_UNREADABLE && !owe(ingest, file)))
        return false;
    if (!file->is_large)
        return true;
    ingest->uncommitted = (struct totals){0};
    return committer_discard(&ingest->committer);
}

bool ingest_file(struct ingest *ingest, struct folder folder, const char *name, uint64_t ceiling_ns) {
    struct reading file = {.folder = folder, .name = name, .key = table_key(folder.path, name), .fd = -1};

    if (!entry_look_up(&ingest->tree, folder, name, &file.entry))
        return errno == ENOENT || owe(ingest, &file);
    if (file.entry.kind != ENTRY_FILE || file.entry.changed_ns > ceiling_ns)
        return conclude(ingest, &file, READ_CHANGED);
    struct version version = entry_version(&file.entry, folder.path, name);
    if (ingest_has_delivered(ingest, version, &file.entry)) {
        if (ingest->config->deletes)
            doom(ingest, folder.path, name, version, &file.entry);
        return true;
    }
    if (ingest->config->deletes && ingest->progress.delivered.count == DELIVERED_MAX) {
        ingest->is_clogged = true;
        return true;
    }
    if (is_still_refused(ingest, &file, version))
        return true;
    enum read_result outcome = put_file(ingest, &file);
    close_fd(&file.fd);
    if (outcome == READ_STOP && file.is_large && splitter_was_refused(&ingest->splitter))
        return note_refused(ingest, &file, version);
    return outcome == READ_PUT ? note_delivered(ingest, &file, version) : conclude(ingest, &file, outcome);
}
