/* The files that scans have seen, their descriptors, and what has been said of them. */
#include "node/program/processors/reader/reader.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <xxhash.h>

enum { TOLD_MAX = 100000, BULLETINS_PER_SCAN_MAX = 10 };

/* All sources together keep at most this part of the process's descriptors. */
enum { DESCRIPTOR_SHARE = 4 };

static atomic_size_t kept_fd_count;

/* ---- Facts ---- */

static uint64_t time_ns(struct statx_timestamp time) {
    return (uint64_t)time.tv_sec * SECOND_NS + time.tv_nsec;
}

static uint32_t hash_of(uint64_t first, uint64_t second) {
    const uint64_t numbers[] = {first, second};
    return (uint32_t)XXH3_64bits(numbers, sizeof numbers);
}

bool facts_get(int directory, const char *path, int flags, struct file_facts *facts) {
    struct statx status;

    if (statx(directory, path, flags, STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
        return false;
    *facts = (struct file_facts){
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .size = status.stx_size,
        .born_ns = (status.stx_mask & STATX_BTIME) ? time_ns(status.stx_btime) : 0,
        .modified_ns = time_ns(status.stx_mtime),
        .changed_ns = time_ns(status.stx_ctime),
        .mode = status.stx_mode,
        .has_name = status.stx_nlink > 0,
    };
    facts->identity =
        (struct file_identity){status.stx_ino, facts->born_ns != 0 ? hash_of(facts->born_ns, 0) | 1 : 0};
    facts->stamp =
        (struct file_stamp){hash_of(facts->size, facts->modified_ns), hash_of(facts->changed_ns, 0)};
    return true;
}

uint64_t reader_name_of(const char *key) {
    return XXH3_64bits(key, strlen(key));
}

/* ---- Bulletins ---- */

struct told {
    uint64_t key;
    uint32_t scan;
};

void reader_tell(struct reader *reader, const char *path, const char *format, ...) {
    char text[FAILURE_BYTES_MAX];
    va_list values;
    uint64_t key = XXH3_64bits_withSeed(path, strlen(path), reader_name_of(format));
    struct told *told = index_find(&reader->told, &key, by_number);

    if (told != NULL) {
        told->scan = reader->scan;
        return;
    }
    if (reader->told.count == TOLD_MAX || (told = malloc(sizeof *told)) == NULL)
        return;
    *told = (struct told){key, reader->scan};
    if (!index_add(&reader->told, told, by_number))
        free(told);

    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (++reader->told_count <= BULLETINS_PER_SCAN_MAX)
        processor_report(reader->processor, "%s%s", text,
                         reader->told_count == BULLETINS_PER_SCAN_MAX ? "; the log names further ones" : "");
    else
        log_warning("%s: %s", reader->processor->name, text);
}

void reader_tell_errno(struct reader *reader, const char *verb, const char *path) {
    struct failure trouble = {""};

    fail_errno(&trouble, "cannot %s %s", verb, path);
    reader_tell(reader, path, "%s", trouble.message);
}

void reader_tell_faulty(struct reader *reader, const struct watched_file *file) {
    reader_tell(reader, file->seen.path,
                "%s is compressed, and is damaged, cut short or needs more than 128 MiB to decompress; it is "
                "left as it is, and is read once it has been replaced or decompressed",
                file->seen.path);
}

void reader_tell_truncation(struct reader *reader, const char *path) {
    reader_tell(reader, path,
                "%s was copied and truncated; lines written between the two steps may be lost; rotate it by "
                "renaming instead",
                path);
}

struct told_sweep {
    uint32_t scan;
    struct index kept;
};

/* Reading retries more rarely than scans come, so a trouble is over only once many have passed without it. */
static void sweep_one(const void *node, VISIT visit, void *context) {
    enum { QUIET_SCAN_COUNT = 32 };
    struct told_sweep *sweep = context;
    struct told *told = *(struct told *const *)node;

    if ((visit == postorder || visit == leaf) &&
        (sweep->scan - told->scan > QUIET_SCAN_COUNT || !index_add(&sweep->kept, told, by_number)))
        free(told);
}

static void sweep_told(struct reader *reader) {
    struct told_sweep sweep = {.scan = reader->scan};

    twalk_r(reader->told.root, sweep_one, &sweep);
    index_fini(&reader->told);
    reader->told = sweep.kept;
}

/* ---- Descriptors ---- */

static void let_go(struct watched_file *file) {
    if (file->fd >= 0)
        kept_fd_count--;
    close_fd(&file->fd);
}

bool file_note_failure(struct reader *reader, struct watched_file *file) {
    int cause = errno;

    reader->failure_count += cause != EBADMSG && cause != EFBIG && cause != EACCES;
    if (cause == EBADMSG || cause == EFBIG) {
        file->look.is_faulty = true;
    } else if (cause == ENOENT || cause == ESTALE || cause == ENODATA) {
        reader->needs_scan = true;
        file->look.fits_row = false;
    } else {
        reader_tell_errno(reader, "read", file->seen.path);
        reader->scan_due_ns = MIN(reader->scan_due_ns, monotonic_ns() + RETRY_NS);
    }
    errno = cause;
    return false;
}

static int open_same_file(struct reader *reader, const struct watched_file *file) {
    struct file_facts facts = {0};
    int fd = reader->ops->open(reader, file);

    if (fd >= 0 && !facts_get(fd, "", AT_EMPTY_PATH, &facts))
        close_fd(&fd);
    if (fd >= 0 && !facts_of_same_file(&facts, &file->seen.facts)) {
        close_fd(&fd);
        errno = ENOENT;
    }
    return fd;
}

bool file_open(struct reader *reader, struct watched_file *file, struct content *content) {
    int fd = file->fd >= 0 ? file->fd : open_same_file(reader, file);

    if (fd >= 0 && content_open(content, fd, reader_splits_text(reader))) {
        file->look.is_archive = content->is_compressed;
        return true;
    }
    /* A kept descriptor may be the trouble, as when a file server has restarted. */
    if (file->fd < 0)
        close_fd(&fd);
    else if (!file->is_stray && errno != EBADMSG)
        let_go(file);
    return file_note_failure(reader, file);
}

void file_close(struct reader *reader, struct watched_file *file, struct content *content) {
    int fd = content->fd;
    bool may_grow = reader->follows && !file->seen.is_part && !content->is_compressed;

    content_close(content);
    if (fd == file->fd)
        return;
    if (may_grow && kept_fd_count < reader->spare_fd_count) {
        file->fd = fd;
        kept_fd_count++;
    } else {
        close_fd(&fd);
    }
}

bool file_is_steady(const struct watched_file *file, uint64_t duration_ns, uint64_t *due_ns) {
    if (monotonic_ns() - file->steady_ns >= duration_ns)
        return true;
    *due_ns = MIN(*due_ns, file->steady_ns + duration_ns);
    return false;
}

bool file_probe(struct reader *reader, struct watched_file *file, bool measures) {
    struct look *look = &file->look;
    struct content content;

    if (look->is_faulty)
        return false;
    if (look->has_head && (!measures || look->size > 0))
        return true;
    if (!file_open(reader, file, &content))
        return false;
    look->has_head = mark_take_head(&content, &look->head);
    bool is_probed = (look->has_head && (!measures || content_measure(&content, &look->size))) ||
                     file_note_failure(reader, file);
    file_close(reader, file, &content);
    return is_probed;
}

/* ---- Watching ---- */

static void note_facts(struct watched_file *file, const struct file_facts *facts) {
    if (!stamp_equal(facts->stamp, file->seen.facts.stamp)) {
        file->steady_ns = monotonic_ns();
        file->look = (struct look){0};
    }
    file->seen.facts = *facts;
}

static const char *add_text(char **at, const char *text) {
    const char *copy = *at;

    *at = stpcpy(*at, text) + 1;
    return copy;
}

static void watch(struct reader *reader, uint64_t name, const struct sighting *sighting) {
    size_t text_bytes = strlen(sighting->path) + strlen(sighting->folder) + strlen(sighting->filename) + 3;
    struct watched_file *file = malloc(sizeof *file + text_bytes);
    uint64_t now_ns = monotonic_ns();

    if (file == NULL || !ARRAY_APPEND(&reader->files, file)) {
        reader->catalog.lacks_memory = true;
        free(file);
        return;
    }
    *file = (struct watched_file){name,
                                  *sighting,
                                  .fd = -1,
                                  .scan = reader->scan,
                                  .first_scan = reader->scan,
                                  .first_ns = now_ns,
                                  .steady_ns = now_ns};
    char *at = file->texts;
    file->seen.path = add_text(&at, sighting->path);
    file->seen.key = file->seen.path + (sighting->key - sighting->path);
    file->seen.folder = add_text(&at, sighting->folder);
    file->seen.filename = add_text(&at, sighting->filename);
    if (!index_add(&reader->by_name, file, by_number))
        file->is_stray = reader->catalog.lacks_memory = true;
}

static void lose_sight_of(struct reader *reader, struct watched_file *file) {
    if (!file->is_stray)
        index_remove(&reader->by_name, file, by_number);
    file->is_stray = true;
    file->steady_ns = monotonic_ns();
}

/* A finished file that has not changed costs a scan no more than this. */
static bool is_at_rest(struct reader *reader, uint64_t name, const struct file_facts *facts) {
    bool is_at_rest = false;

    for (struct known_file *known = catalog_find(&reader->catalog, name); known != NULL;
         known = known->next_of_name) {
        known->name_scan = reader->scan;
        if (!reader->follows && !reader->disposes && (known->progress.flags & FILE_FINISHED) &&
            known->absent_minute == 0 && stamp_equal(known->progress.stamp, facts->stamp) &&
            identity_equal(known->identity, facts->identity)) {
            known->claim_scan = reader->scan;
            is_at_rest = true;
        }
    }
    return is_at_rest;
}

void reader_begin_scan(struct reader *reader) {
    reader->scan++;
    reader->saw_any = reader->needs_scan = false;
    reader->due_ns = reader->scan_due_ns = NEVER;
    reader->told_count = reader->failure_count = 0;
}

void reader_see(struct reader *reader, const struct sighting *sighting) {
    uint64_t name = reader_name_of(sighting->key);
    struct watched_file *file = index_find(&reader->by_name, &name, by_number);

    reader->saw_any = true;
    if ((file != NULL && file->scan == reader->scan) || is_at_rest(reader, name, &sighting->facts))
        return;
    if (file != NULL && facts_of_same_file(&file->seen.facts, &sighting->facts)) {
        file->scan = reader->scan;
        note_facts(file, &sighting->facts);
        return;
    }
    if (file != NULL)
        lose_sight_of(reader, file);
    if (reader->files.count < FILES_MAX || catalog_find(&reader->catalog, name) != NULL)
        watch(reader, name, sighting);
    else
        reader_tell(reader, "",
                    "there are more than %d files to read, so %s and others wait; take some away, or divide "
                    "them among several processors",
                    FILES_MAX, sighting->path);
}

void reader_refresh(struct reader *reader, struct watched_file *file, const struct file_facts *facts) {
    if (facts == NULL || !facts_of_same_file(facts, &file->seen.facts)) {
        reader->needs_scan = true;
        return;
    }
    reader->needs_scan |= file->known == NULL && file->seen.facts.size == 0 && facts->size > 0;
    note_facts(file, facts);
}

static int by_inode(const void *left, const void *right) {
    const struct watched_file *a = *(struct watched_file *const *)left;
    const struct watched_file *b = *(struct watched_file *const *)right;
    int order = by_number(&a->seen.facts.identity.inode, &b->seen.facts.identity.inode);

    if (order == 0)
        order = (a->seen.facts.device > b->seen.facts.device) - (a->seen.facts.device < b->seen.facts.device);
    if (order == 0)
        order = (a->is_stray * 2 + a->seen.is_part) - (b->is_stray * 2 + b->seen.is_part);
    return order != 0 ? order : strcmp(a->seen.path, b->seen.path);
}

/* A log is read under one name, however many it has. A new name takes over the old one's descriptor. */
static void drop_second_names(struct reader *reader) {
    struct watched_file *first = NULL;

    qsort(reader->files.items, reader->files.count, sizeof(struct watched_file *), by_inode);
    ARRAY_EACH (each, &reader->files) {
        struct watched_file *file = *each;
        if (first == NULL || !facts_of_same_file(&first->seen.facts, &file->seen.facts)) {
            first = file;
            continue;
        }
        if (first->fd < 0) {
            first->fd = file->fd;
            file->fd = -1;
        }
        let_go(file);
        lose_sight_of(reader, file);
    }
}

/* A writer may go on with a renamed file for a while, so that is closed only once it is quiet. */
static void let_go_if_over(struct reader *reader, struct watched_file *file) {
    struct file_facts facts;

    if (file->fd < 0 || (!file->is_stray && !file->seen.is_part))
        return;
    if (file->is_stray && (file->known == NULL || !facts_get(file->fd, "", AT_EMPTY_PATH, &facts))) {
        let_go(file);
        return;
    }
    if (file->is_stray)
        note_facts(file, &facts);
    if (file_is_steady(file, reader->settle_ns, &reader->scan_due_ns) && file->look.is_drained &&
        file->look.due_ns == NEVER)
        let_go(file);
}

static void drop_closed_strays(struct reader *reader) {
    size_t count = 0;

    ARRAY_EACH (each, &reader->files) {
        if ((*each)->is_stray && (*each)->fd < 0)
            free(*each);
        else
            reader->files.items[count++] = *each;
    }
    reader->files.count = count;
}

bool reader_end_scan(struct reader *reader, bool is_complete) {
    ARRAY_EACH (each, &reader->files)
        if (!(*each)->is_stray && (*each)->scan != reader->scan)
            lose_sight_of(reader, *each);
    if (reader->follows && reader->files.count > 1)
        drop_second_names(reader);
    ARRAY_EACH (each, &reader->files)
        let_go_if_over(reader, *each);
    drop_closed_strays(reader);
    if (reader->files.count > 1)
        qsort(reader->files.items, reader->files.count, sizeof(struct watched_file *), reader->ops->compare);

    match_files(reader, is_complete);
    ARRAY_EACH (each, &reader->files)
        if ((*each)->is_stray && (*each)->known == NULL)
            let_go(*each);
    drop_closed_strays(reader);
    sweep_told(reader);
    return !processor_is_stopping(reader->processor) &&
           (!(reader->catalog.needs_commit || reader->catalog.lacks_memory) ||
            catalog_commit(&reader->catalog));
}

void reader_forget(struct reader *reader, struct watched_file *file) {
    catalog_remove(&reader->catalog, file->known);
    file->known = NULL;
    lose_sight_of(reader, file);
}

/* ---- Opening and closing ---- */

bool reader_open(struct reader *reader, struct flowring_queue *queue, const struct record_format *format,
                 struct record_reader *earlier) {
    struct processor *processor = reader->processor;
    struct rlimit limit;

    reader->splitter.processor = processor;
    reader->splitter.queue = queue;
    reader->splitter.format = format;
    reader->node = (uint16_t)reader_name_of(processor->host->node_id);
    reader->spare_fd_count = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / DESCRIPTOR_SHARE : 0;
    catalog_init(&reader->catalog, processor);
    reader->catalog.keeps_every_head = reader->follows;
    if (!catalog_load(&reader->catalog, earlier))
        return false;
    reader->is_first_look = reader->catalog.is_new || reader->catalog.selection != reader->selection;
    if (reader->catalog.has_gap)
        processor_report(processor,
                         "part of what it remembers of its files is lost, so some may be read again; until "
                         "it has caught up, all that it reads is marked as a possible duplicate");
    return true;
}

void reader_close(struct reader *reader) {
    flowring_rollback(reader->processor->session);
    splitter_report_flaws(&reader->splitter);
    index_fini(&reader->by_name);
    tdestroy(reader->told.root, free);
    ARRAY_EACH (each, &reader->files) {
        let_go(*each);
        free(*each);
    }
    ARRAY_FINI(&reader->files);
    ARRAY_FINI(&reader->staged);
    catalog_fini(&reader->catalog);
}
