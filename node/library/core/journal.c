/* Reads or repairs the data directory of a stopped node, as a start would, on the caller's thread. */

#include "node/library/core/flowfile.h"
#include "node/library/core/node.h"
#include "node/library/core/sized.h"
#include "transport/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/asn1.h>
#include <openssl/err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* What a repair allocates. The node that comes after it uses its own setting. */
#define REPAIR_SEGMENT_BYTES (64 * KIB)
#define IDENTITY_FILE_BYTES_MAX MIB

struct inspection {
    struct flowring_journal_visitor visitor;
    struct flowring_error *error;
    struct runtime runtime;
    struct store store;
    struct io_system read_only;
};

static bool find_identity(const char *data_dir, char path[PATH_MAX], struct stat *file) {
    return snprintf(path, PATH_MAX, "%s/" IDENTITY_NAME, data_dir) < PATH_MAX && stat(path, file) == 0;
}

/* Whatever else is wrong with the directory, opening it will say. */
enum flowring_status data_dir_check_format(const char *data_dir, struct flowring_error *error) {
    char path[PATH_MAX];
    struct encoder identity = {0};
    struct stat file;
    if (find_identity(data_dir, path, &file))
        (void)file_read_whole(AT_FDCWD, path, IDENTITY_FILE_BYTES_MAX, &identity, NULL);
    enum flowring_status status = journal_check_format(encoder_slice(&identity), data_dir, error);
    encoder_fini(&identity);
    return status;
}

/* The host's locale has no say in this. Without a string to copy into, the call only checks. */
static bool is_utf8(const char *text) {
    bool is_valid = ASN1_mbstring_copy(NULL, (const uint8_t *)text, -1, MBSTRING_UTF8, B_ASN1_UTF8STRING) > 0;
    ERR_clear_error();
    return is_valid;
}

/* Release 0.1.0 took any id, and what it stored must open. Opening refuses a directory of another id. */
enum flowring_status data_dir_check_id(const char *data_dir, const char *id, struct flowring_error *error) {
    char path[PATH_MAX];
    struct stat file;
    if (is_utf8(id) || (data_dir[0] != '\0' && find_identity(data_dir, path, &file)))
        return FLOWRING_OK;
    return FAIL(
        error, FLOWRING_INVALID,
        "id: it is not valid UTF-8, so the status and the page could not name this node; give another");
}

/* ---- Flowfiles ---- */

static enum flowring_status open_piece(struct inspection *inspection, const struct piece *piece,
                                       struct batch_view **view) {
    struct buffer *batch;
    enum flowring_status status = store_read_piece(&inspection->store, piece, &batch, inspection->error);
    if (status == FLOWRING_OK)
        status = view_open(batch, view, inspection->error);
    else if (status == FLOWRING_DAMAGED)
        error_write(inspection->error, "%s changed while it was being read; check the disk",
                    inspection->store.journal.config.directory);
    buffer_release(batch);
    return status;
}

static enum flowring_status show_content(struct inspection *inspection, const struct taken *taken) {
    const struct flowring_journal_visitor *visitor = &inspection->visitor;
    const struct parcel *parcel = taken->parcel;
    uint64_t offset = taken->shown.content.size;
    enum flowring_status status = visitor->flowfile(visitor->context, &taken->shown, taken->shown.content, 0);

    for (uint32_t i = 1; i < parcel->piece_count && status == FLOWRING_OK; i++) {
        struct batch_view *view;
        struct batch_item item;
        if ((status = open_piece(inspection, parcel->pieces[i], &view)) != FLOWRING_OK)
            break;
        struct batch_cursor cursor = view_seek(view, 0);
        cursor_next(&cursor, &item);
        if (item.content.size > 0)
            status = visitor->flowfile(visitor->context, &taken->shown, item.content, offset);
        offset += item.content.size;
        view_release(view);
    }
    return status;
}

/* A peer may already have what is assigned to it, and a new primary may have read what is prepared. */
static uint32_t marks_of(const struct store *store, const struct parcel *parcel, uint32_t index) {
    enum shelf_kind kind = parcel->shelf->key.kind;
    bool is_seen = index < parcel->seen_count || (kind == SHELF_QUEUED && !store->closed);
    bool is_in_doubt = kind == SHELF_ASSIGNED || !parcel->committed;
    return parcel->marks | (is_seen ? FLOWRING_POSSIBLY_SEEN : 0) |
           (is_in_doubt ? FLOWRING_POSSIBLE_DUPLICATE : 0);
}

static enum flowring_status show_parcel(struct inspection *inspection, struct parcel *parcel) {
    struct batch_view *view;
    enum flowring_status status = open_piece(inspection, parcel->pieces[0], &view);
    if (status != FLOWRING_OK)
        return status;

    struct batch_cursor cursor = view_seek(view, 0);
    for (uint32_t i = 0; i < MIN(view->count, parcel->count) && status == FLOWRING_OK; i++) {
        struct batch_item item;
        cursor_next(&cursor, &item);
        if (parcel_has_acked(parcel, i))
            continue;
        uint64_t size = parcel->piece_count > 1 ? parcel->content_bytes : item.content.size;
        struct taken taken = {.shown = {item.id, item.content, size, marks_of(&inspection->store, parcel, i)},
                              .attributes = item.attributes,
                              .common = item.common,
                              .parcel = parcel};
        status = show_content(inspection, &taken);
    }
    view_release(view);
    return status;
}

static enum flowring_status show_parcels(struct inspection *inspection, const struct list *parcels,
                                         const struct store_queue *queue) {
    enum flowring_status status = FLOWRING_OK;
    LIST_EACH (parcel, parcels, struct parcel, entry)
        if (status == FLOWRING_OK && parcel->shelf->queue == queue)
            status = show_parcel(inspection, parcel);
    return status;
}

/* ---- Queues and damage ---- */

static enum flowring_status show_queue(struct inspection *inspection, const struct store_queue *queue) {
    const struct flowring_journal_visitor *visitor = &inspection->visitor;
    struct tally held = tally_plus(store_queue_held(queue), queue->prepared);
    const struct flowring_journal_queue shown = {queue->name, held.count, held.bytes, queue->lost_count};
    if ((visitor->queue != NULL && !visitor->queue(visitor->context, &shown)) || visitor->flowfile == NULL)
        return FLOWRING_OK;

    enum flowring_status status = FLOWRING_OK;
    static const enum shelf_kind oldest_first[] = {SHELF_QUEUED, SHELF_ASSIGNED, SHELF_WAITING};
    for (size_t i = 0; i < COUNT_OF(oldest_first); i++)
        LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
            if (status == FLOWRING_OK && shelf->key.kind == oldest_first[i])
                status = show_parcels(inspection, &shelf->parcels, queue);
    LIST_EACH (transaction, &inspection->store.transactions, struct transaction, entry)
        if (status == FLOWRING_OK)
            status = show_parcels(inspection, &transaction->parcels, queue);
    return status;
}

static enum flowring_status show(struct inspection *inspection) {
    const struct flowring_journal_visitor *visitor = &inspection->visitor;
    const struct journal *journal = &inspection->store.journal;
    size_t count = journal->recovery.damage.count;
    const struct damage *found = journal->recovery.damage.items;
    for (size_t i = 0; i < count && visitor->damage != NULL; i++) {
        struct file_name file = damage_file(&found[i]);
        struct flowring_error sentence;
        damage_describe(&found[i], journal->config.directory, &sentence);
        visitor->damage(visitor->context,
                        &(struct flowring_journal_damage){
                            .message = sentence.message,
                            .file = file.text,
                            .kept_as = found[i].kept_as.text[0] != '\0' ? found[i].kept_as.text : NULL,
                            .offset = found[i].offset,
                            .size = found[i].size,
                            .lost_count = found[i].lost_count,
                            .lost_records = found[i].lost_operations});
    }
    enum flowring_status status = FLOWRING_OK;
    LIST_EACH (queue, &inspection->store.queues, struct store_queue, entry)
        if (status == FLOWRING_OK)
            status = show_queue(inspection, queue);
    return status;
}

/* ---- Opening ---- */

/* So that a snapshot, or a disk that the kernel has made read-only, can be read. */
static int open_to_read(struct io *io, int directory, const char *name, bool create) {
    (void)io;
    ASSERT(!create);
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static enum flowring_status read_store(struct inspection *inspection, const char *data_dir, bool repairs) {
    struct flowring_error *error = inspection->error;
    struct store *store = &inspection->store;
    struct io *io = inspection->runtime.io;
    if (!repairs) {
        inspection->read_only = *io->system;
        inspection->read_only.open = open_to_read;
        io->system = &inspection->read_only;
    }

    const struct journal_config config = {data_dir, NULL, DURABILITY_SYNC, REPAIR_SEGMENT_BYTES,
                                          .hold = HOLD_NEVER};
    enum flowring_status status =
        store_read(store, &inspection->runtime, &config, SCRUTINY_EVERY_BATCH, error);
    if (status == FLOWRING_IN_USE)
        return FAIL(error, status, "a running node is using the data directory %s; stop it first", data_dir);
    if (status == FLOWRING_OK && store->journal.node_id[0] == '\0')
        return FAIL(error, FLOWRING_INVALID, "%s holds no journal; give a node's data-dir", data_dir);
    if (status == FLOWRING_OK && repairs && store->journal.recovery.damage.count > 0)
        status = store_repair(store, error);
    return status == FLOWRING_OK ? show(inspection) : status;
}

static enum flowring_status inspect(const char *data_dir, const struct flowring_journal_visitor *visitor,
                                    bool repairs, struct flowring_error *error) {
    struct stat directory;
    if (visitor != NULL && visitor->size < SIZE_THROUGH(struct flowring_journal_visitor, flowfile))
        return FAIL(error, FLOWRING_INVALID, "a visitor needs its size");
    if (stat(data_dir, &directory) < 0) /* Locking it would create it. */
        return FAIL_SYSTEM(error, errno, "cannot open the data directory %s", data_dir);
    struct inspection *inspection = calloc(1, sizeof *inspection);
    if (inspection == NULL)
        return FAIL_NO_MEMORY(error);

    struct runtime *runtime = &inspection->runtime;
    inspection->visitor.size = sizeof inspection->visitor;
    if (visitor != NULL)
        sized_copy(&inspection->visitor, visitor);
    inspection->error = error;
    buffer_pool_init(&runtime->buffers, 2 * BATCH_BYTES_MAX);
    enum flowring_status status =
        workers_create(&(struct io_config){.back_end = IO_AUTO}, 1, &runtime->io, error);
    if (status == FLOWRING_OK) {
        status = read_store(inspection, data_dir, repairs);
        store_close(&inspection->store);
        runtime->io->stop(runtime->io);
        runtime->io->destroy(runtime->io);
    }
    buffer_pool_fini(&runtime->buffers);
    free(inspection);
    return status;
}

enum flowring_status flowring_journal_read(const char *data_dir,
                                           const struct flowring_journal_visitor *visitor,
                                           struct flowring_error *error) {
    return inspect(data_dir, visitor, false, error);
}

enum flowring_status flowring_journal_repair(const char *data_dir,
                                             const struct flowring_journal_visitor *visitor,
                                             struct flowring_error *error) {
    char path[PATH_MAX];
    struct stat file;
    if (find_identity(data_dir, path, &file) && file.st_uid != geteuid())
        return FAIL(error, FLOWRING_INVALID,
                    "the journal in %s belongs to user %u, whose node could not open the files that this "
                    "would make; repair it as that user",
                    data_dir, file.st_uid);
    return inspect(data_dir, visitor, true, error);
}
