/*
 * A file is written under a number in a hidden folder. Its final name is committed with its ack, and only
 * then is it renamed. So recovery renames what the state names, and nobody ever sees part of a file. Each
 * chunk has a new folder, whose identity is committed first, and recovery empties no folder but that one.
 */
#include "node/program/base/clock.h"
#include "node/program/processors/write/output_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define STAGING_FOLDER ".flowring-partial"
#define DUPLICATE_ATTRIBUTE "user.flowring.possible.duplicate"

enum {
    CHUNK_FILES_MAX = 64,
    NUMBERED_NAMES_MAX = 99, /* After these the flowfile's id is added, so that a search stays short. */
};

struct staged_file {
    uint64_t number; /* Counts the sink's flowfiles, so no later chunk uses it again. */
    uint64_t size;
    char destination[PATH_MAX]; /* Relative to the directory. */
    int fd;
};

struct file_writer {
    struct sink sink;
    struct failure *failure;
    struct output_dir directory;
    bool sync;

    int staging; /* The folder, while there is one. */
    struct staged_file files[CHUNK_FILES_MAX];
    size_t file_count;
    uint64_t published_count; /* Files numbered below this are the user's now, and may have been taken. */
};

static struct long_text staged_name(const struct staged_file *file) {
    return text_format("%" PRIu64, file->number);
}

static const char *last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

static bool cannot_write(const struct file_writer *writer, const char *name) {
    return fail_errno(writer->failure, "cannot write %s/%s", writer->directory.path, name);
}

static int open_folder(int parent, const char *name) {
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Opens the folder that holds `path`, through no link, whenever that was planted. */
static int open_parent(const struct file_writer *writer, const char *path) {
    int folder = open_folder(writer->directory.fd, ".");

    for (const char *slash; folder >= 0 && (slash = strchr(path, '/')) != NULL; path = slash + 1) {
        struct entry_name name;
        safe_file_name((struct flowring_slice){path, (size_t)(slash - path)}, &name);
        int parent = folder;
        folder = open_folder(parent, name.text);
        close_fd(&parent);
    }
    return folder;
}

/* Makes the names in a folder outlast a power cut. */
static bool sync_folder(const struct file_writer *writer, int folder, const char *name) {
    return !writer->sync || fsync(folder) == 0 || cannot_write(writer, name);
}

/* ---- Choosing a name ---------------------------------------------------------------------------- */

/* A destination as it is built, a name at a time. */
struct destination_builder {
    struct staged_file *file;
    struct flowring_id id;
    size_t size;
    int folder; /* Where it has got to. */
};

static struct entry_name name_for_attempt(const struct entry_name *wanted, int attempt,
                                          struct flowring_id id) {
    if (attempt <= NUMBERED_NAMES_MAX)
        return numbered_name(wanted, NULL, attempt);
    return numbered_name(wanted, text_format("%016" PRIx64 "%016" PRIx64, id.high, id.low).text,
                         attempt - NUMBERED_NAMES_MAX);
}

static bool is_promised(const struct file_writer *writer, const struct staged_file *file) {
    for (const struct staged_file *other = writer->files; other < writer->files + writer->file_count; other++)
        if (other != file && strcmp(other->destination, file->destination) == 0)
            return true;
    return strcmp(file->destination, STAGING_FOLDER) == 0;
}

/* Makes the folder if need be. Anything else of that name, or a folder that is closed to us, gives EEXIST. */
static bool enter_folder(const struct file_writer *writer, struct destination_builder *built,
                         const char *name) {
    bool is_new = mkdirat(built->folder, name, 0777) == 0;

    if (is_new ? writer->sync && fsync(built->folder) != 0 : errno != EEXIST)
        return false;
    int folder = open_folder(built->folder, name);
    if (folder >= 0 && faccessat(folder, ".", W_OK | X_OK, AT_EACCESS) == 0) {
        close_fd(&built->folder);
        built->folder = folder;
        return true;
    }
    close_fd(&folder);
    if (!is_new && errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != EIO)
        errno = EEXIST;
    return false;
}

static bool is_free(int folder, const char *name) {
    struct file_status seen;

    if (look_at(folder, name, &seen))
        errno = EEXIST;
    return errno == ENOENT;
}

/* Adds a folder or the file itself. A name that anything else has, a link included, is passed over. */
static bool extend_destination(const struct file_writer *writer, struct destination_builder *built,
                               struct entry_name wanted, bool is_folder) {
    char *destination = built->file->destination;
    bool is_portable = false;

    for (int attempt = 1;; attempt++) {
        struct entry_name name = name_for_attempt(&wanted, attempt, built->id);
        char *end = stpcpy(destination + built->size, name.text);
        if (is_promised(writer, built->file))
            continue;
        if (is_folder ? enter_folder(writer, built, name.text) : is_free(built->folder, name.text)) {
            built->size = (size_t)(stpcpy(end, is_folder ? "/" : "") - destination);
            return true;
        }
        if (errno == EMLINK) /* The parent can have no more folders, so it gets the file. */
            return true;
        if ((is_name_refused(errno) || errno == ENOENT) && !is_portable) {
            wanted = portable_name(&wanted);
            is_portable = true;
            attempt = 0;
        } else if (errno != EEXIST) {
            return cannot_write(writer, destination);
        }
    }
}

/* Folders that would make the path too long for the system are left out. */
static bool choose_destination(const struct file_writer *writer, struct staged_file *file,
                               struct flowring_slice path, struct flowring_slice filename,
                               struct flowring_id id) {
    struct destination_builder built = {file, id, 0, open_folder(writer->directory.fd, ".")};
    bool is_chosen = built.folder >= 0 || cannot_write(writer, ".");
    const char *bytes = path.data;
    struct entry_name name;

    for (size_t start = 0, size;
         is_chosen && start < path.size && built.size < sizeof file->destination - 2 * sizeof name.text;
         start += size + 1) {
        const char *slash = memchr(bytes + start, '/', path.size - start);
        size = slash != NULL ? (size_t)(slash - bytes) - start : path.size - start;
        if (size == 0 || (size == 1 && bytes[start] == '.'))
            continue;
        safe_file_name((struct flowring_slice){bytes + start, size}, &name);
        is_chosen = extend_destination(writer, &built, name, true);
    }
    safe_file_name(filename, &name);
    is_chosen = is_chosen && extend_destination(writer, &built, name, false);
    close_fd(&built.folder);
    return is_chosen;
}

/* ---- Staging ------------------------------------------------------------------------------------ */

static void save_files(const struct file_writer *writer, struct encoder *state) {
    for (size_t index = 0; index < writer->file_count; index++) {
        record_add_number(state, writer->files[index].number);
        record_add_number(state, writer->files[index].size);
        record_add_text(state, writer->files[index].destination);
    }
}

static bool commit_names(struct file_writer *writer) {
    save_files(writer, sink_begin_intent(&writer->sink));
    return sink_commit_intent(&writer->sink);
}

/* Removes the files of the chunk that was not committed. */
static bool empty_staging(const struct file_writer *writer) {
    struct record_reader notice = {.rest = encoder_slice(&writer->sink.notice)};
    struct file_status seen;

    if (!look_at(writer->staging, "", &seen))
        return cannot_write(writer, STAGING_FOLDER);
    /* Without a notice only the numbers tell, and a node that has delivered nothing may be on a new disk. */
    bool is_own = writer->sink.has_notice
                      ? record_number(&notice) == seen.identity
                      : writer->sink.processor->totals.flowfiles > 0 || !sink_is_long_running(&writer->sink);
    if (writer->sink.is_stale || !is_own)
        return true;
    for (uint64_t index = 0; index < CHUNK_FILES_MAX; index++) {
        struct staged_file file = {.number = writer->sink.processor->totals.flowfiles + index};
        if (unlinkat(writer->staging, staged_name(&file).text, 0) != 0 && errno != ENOENT && errno != EISDIR)
            return cannot_write(writer, STAGING_FOLDER);
    }
    return true;
}

/* What is still there may have been committed by another journal, or by a later state of this one. */
static bool remove_staging(struct file_writer *writer) {
    int directory = writer->directory.fd;
    struct entry_name aside = stamped_name(STAGING_FOLDER, realtime_ns());

    close_fd(&writer->staging);
    if (unlinkat(directory, STAGING_FOLDER, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return true;
    if (renameat(directory, STAGING_FOLDER, directory, aside.text) != 0)
        return cannot_write(writer, STAGING_FOLDER);
    processor_report(writer->sink.processor,
                     "%s/" STAGING_FOLDER " held what this journal cannot account for, and is kept as %s; "
                     "its files may be parts, repeats, or the only copies of flowfiles",
                     writer->directory.path, aside.text);
    return true;
}

static bool begin_chunk(struct file_writer *writer) {
    struct output_dir *directory = &writer->directory;
    struct file_status seen;

    if (!output_dir_is_in_place(directory) && !output_dir_reopen(directory, writer->failure))
        return false;
    if (mkdirat(directory->fd, STAGING_FOLDER, 0777) != 0 ||
        (writer->staging = open_folder(directory->fd, STAGING_FOLDER)) < 0 ||
        !look_at(writer->staging, "", &seen))
        return cannot_write(writer, STAGING_FOLDER);
    writer->sink.notice.size = 0;
    record_add_number(&writer->sink.notice, seen.identity);
    return commit_names(writer);
}

static bool add(struct sink *sink, const struct flowring_flowfile *flowfile) {
    struct file_writer *writer = (struct file_writer *)sink;

    if (writer->file_count == 0 && !begin_chunk(writer))
        return false;
    struct staged_file *file = &writer->files[writer->file_count];
    file->number = sink->processor->totals.flowfiles + writer->file_count;
    file->size = flowfile->size;
    file->fd = -1;
    sink->chunk_is_full |= ++writer->file_count == CHUNK_FILES_MAX;
    if (!choose_destination(writer, file, attribute_of(flowfile, "path"), attribute_of(flowfile, "filename"),
                            flowfile->id))
        return false;

    file->fd = openat(writer->staging, staged_name(file).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->fd < 0)
        return cannot_write(writer, file->destination);
    if (is_possible_duplicate(flowfile)) /* A bulletin tells of it too. */
        (void)fsetxattr(file->fd, DUPLICATE_ATTRIBUTE, "true", strlen("true"), 0);
    if (!sink_copy_content(sink, flowfile, file->fd, writer->directory.path, file->destination))
        return false;
    /* With every file on its way to the disk, the first sync does most of the waiting for all. */
    return !writer->sync || sync_file_range(file->fd, 0, 0, SYNC_FILE_RANGE_WRITE) == 0 ||
           cannot_write(writer, file->destination);
}

static bool prepare(struct sink *sink, struct encoder *state) {
    struct file_writer *writer = (struct file_writer *)sink;

    for (struct staged_file *file = writer->files; file < writer->files + writer->file_count; file++) {
        struct file_status seen;
        if ((writer->sync && fdatasync(file->fd) != 0) || !look_at(file->fd, "", &seen))
            return cannot_write(writer, file->destination);
        if (seen.link_count == 0)
            return fail(writer->failure, "%s/" STAGING_FOLDER " was emptied while it was being written",
                        writer->directory.path);
        int fd = file->fd;
        file->fd = -1;
        if (close(fd) != 0)
            return cannot_write(writer, file->destination);
    }
    save_files(writer, state);
    return writer->file_count == 0 || (sync_folder(writer, writer->staging, STAGING_FOLDER) &&
                                       sync_folder(writer, writer->directory.fd, STAGING_FOLDER));
}

/* ---- Publishing --------------------------------------------------------------------------------- */

static bool look_at_destination(const struct file_writer *writer, const struct staged_file *file,
                                struct file_status *seen) {
    int parent = open_parent(writer, file->destination);
    bool is_there = parent >= 0 && look_at(parent, last_name(file->destination), seen);

    close_fd(&parent);
    return is_there;
}

static bool fail_as_changed(const struct file_writer *writer, const struct staged_file *file) {
    return fail(writer->failure, "%s/%s was removed or changed just after it was delivered; put it back",
                writer->directory.path, file->destination);
}

/* For a file that was renamed before a crash. Whoever watches a node's output may have taken it since. */
static bool check_renamed(const struct file_writer *writer, const struct staged_file *file) {
    struct file_status seen;
    bool is_there = look_at_destination(writer, file, &seen);

    if (writer->sink.is_stale ||
        (is_there && (sink_is_long_running(&writer->sink) || seen.length == file->size)))
        return true;
    if (!sink_is_long_running(&writer->sink) || writer->sink.queue == NULL)
        return fail_as_changed(writer, file);
    processor_report(writer->sink.processor,
                     "%s/%s, of %" PRIu64 " bytes, was delivered just before a crash and is gone; check that "
                     "it was taken from there, and is not " STAGING_FOLDER "/%" PRIu64
                     " in a directory that was moved",
                     writer->directory.path, file->destination, file->size, file->number);
    return true;
}

static bool rename_staged(const struct file_writer *writer, const struct staged_file *file) {
    const char *name = last_name(file->destination);
    int parent = open_parent(writer, file->destination);
    /* Not every filesystem has RENAME_NOREPLACE. */
    bool is_renamed = parent >= 0 && (renameat2(writer->staging, staged_name(file).text, parent, name,
                                                RENAME_NOREPLACE) == 0 ||
                                      (errno == EINVAL && is_free(parent, name) &&
                                       renameat(writer->staging, staged_name(file).text, parent, name) == 0));

    close_fd(&parent);
    return is_renamed;
}

/*
 * A name may prove useless only now: it was taken meanwhile, its folder is gone or is another filesystem, or
 * its characters are refused. Then another is committed, first in the same folder and at last at the top.
 */
static bool move_into_place(struct file_writer *writer, struct staged_file *file) {
    char wanted[PATH_MAX];
    struct entry_name name;
    struct file_status seen;

    if (writer->staging < 0 || !look_at(writer->staging, staged_name(file).text, &seen))
        return writer->staging < 0 || errno == ENOENT ? check_renamed(writer, file)
                                                      : cannot_write(writer, file->destination);
    if (seen.length != file->size && sink_is_long_running(&writer->sink))
        return true; /* It is not this journal's, and is kept with the folder. */
    if (seen.length != file->size)
        return fail_as_changed(writer, file);
    memcpy(wanted, file->destination, sizeof wanted);
    safe_file_name(flowring_text(last_name(wanted)), &name);
    for (int attempt = 1; !rename_staged(writer, file); attempt++) {
        if (attempt > 2 || errno == ENOSPC || errno == EDQUOT || errno == EIO)
            return cannot_write(writer, file->destination);
        if (is_name_refused(errno) || attempt == 2)
            name = portable_name(&name);
        struct flowring_slice folders = {wanted, attempt == 1 ? (size_t)(last_name(wanted) - wanted) : 0};
        if (!choose_destination(writer, file, folders, flowring_text(name.text),
                                (struct flowring_id){0, file->number}) ||
            !commit_names(writer))
            return false;
    }
    if (strcmp(wanted, file->destination) != 0)
        processor_report(writer->sink.processor, "%s/%s takes the place of %s, which could not be made",
                         writer->directory.path, file->destination, wanted);
    return true;
}

static bool sync_destination(const struct file_writer *writer, const struct staged_file *file) {
    int parent = open_parent(writer, file->destination);
    bool is_synced = parent >= 0
                         ? sync_folder(writer, parent, file->destination)
                         : sink_is_long_running(&writer->sink) || cannot_write(writer, file->destination);

    close_fd(&parent);
    return is_synced;
}

static bool move_chunk(struct file_writer *writer) {
    for (size_t index = 0; index < writer->file_count; index++)
        if (!move_into_place(writer, &writer->files[index]))
            return false;
    for (size_t index = 0; writer->sync && index < writer->file_count; index++)
        if (!sync_destination(writer, &writer->files[index]))
            return false;
    writer->file_count = 0;
    writer->published_count = writer->sink.processor->totals.flowfiles;
    return true;
}

/* Files are taken from a long-running node as they appear, so its recovery must not go looking for them. */
static bool publish(struct sink *sink) {
    struct file_writer *writer = (struct file_writer *)sink;

    for (size_t index = 0; index < writer->file_count; index++)
        ASSERT(writer->files[index].fd < 0 && writer->files[index].number < sink->processor->totals.flowfiles,
               "a file is whole, and its final name is committed, before the rename");
    return move_chunk(writer) && remove_staging(writer) &&
           (!sink_is_long_running(&writer->sink) || commit_names(writer));
}

static void drop_chunk(struct file_writer *writer) {
    while (writer->file_count > 0)
        close_fd(&writer->files[--writer->file_count].fd);
}

static bool recover(struct sink *sink, struct record_reader *saved) {
    struct file_writer *writer = (struct file_writer *)sink;
    bool any_saved = saved->rest.size > 0;

    drop_chunk(writer);
    close_fd(&writer->staging);
    while (saved->rest.size > 0 && writer->file_count < CHUNK_FILES_MAX) {
        struct staged_file *file = &writer->files[writer->file_count++];
        file->fd = -1;
        file->number = record_number(saved);
        file->size = record_number(saved);
        snprintf(file->destination, sizeof file->destination, "%s", record_text(saved));
    }
    if (saved->damaged)
        return fail(writer->failure, "the saved names of the files in %s are damaged",
                    writer->directory.path);
    /* No uncommitted file was ever visible, so out of reach means no duplicates, only files not yet named. */
    if (writer->directory.fd < 0)
        return !any_saved || fail(writer->failure,
                                  "%s/%s, committed with %" PRIu64
                                  " bytes, and %zu more may still be in " STAGING_FOLDER " there: %s",
                                  writer->directory.path, writer->files[0].destination, writer->files[0].size,
                                  writer->file_count - 1, writer->directory.unreachable.message);
    if (writer->published_count == sink->processor->totals.flowfiles)
        drop_chunk(writer);
    writer->staging = open_folder(writer->directory.fd, STAGING_FOLDER);
    if (writer->staging < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return cannot_write(writer, STAGING_FOLDER);
    return move_chunk(writer) && (writer->staging < 0 || empty_staging(writer)) && remove_staging(writer) &&
           (!any_saved || commit_names(writer));
}

void write_whole_files(struct processor *processor, const struct write_config *config) {
    static const struct sink_type type = {.chunk_bytes = (size_t)8 << 20,
                                          .linger_ms = 5,
                                          .recover = recover,
                                          .add = add,
                                          .prepare = prepare,
                                          .publish = publish};
    struct file_writer writer = {
        .sink = {.type = &type,
                 .mark_advice =
                     "their files have the extended attribute " DUPLICATE_ATTRIBUTE " where they can"},
        .failure = &processor->failure,
        .sync = processor->host->sync,
        .staging = -1,
    };

    output_dir_run_sink(&writer.directory, &writer.sink, processor, config);
    drop_chunk(&writer);
    close_fd(&writer.staging);
    output_dir_close(&writer.directory);
}
