/*
 * Reads one batch back from the journal, and deals with whatever it finds in its place.
 *
 *     open --> read --> check --+--> the cache
 *                               '--> copy the damage aside --> sync that, and its name --> ask a mirror -->
 * give up
 *
 * Opening, checking and closing are calls that run without the lock.
 */
#include "transport/store/internal.h"

#include <errno.h>
#include <inttypes.h>

enum { LOAD_IS_DAMAGED = 1 }; /* As the result of a check. */

static struct load *load_of(struct io_request *request) {
    return CONTAINER_OF(request, struct load, request);
}

static uint8_t *first_block(const struct load *load) {
    return load->batch->data + (-(uintptr_t)load->batch->data) % IO_BLOCK_BYTES;
}

/* ---- Without the lock ---- */

static int open_segment(struct io_request *request) {
    struct load *load = load_of(request);
    if ((load->batch =
             buffer_create(&load->store->runtime->buffers, load->damage.size + 3 * IO_BLOCK_BYTES)) == NULL)
        return -ENOMEM;
    return load->fd = journal_open_segment(&load->store->journal, load->damage.segment_number);
}

static int close_file(struct io_request *request) {
    io_close(load_of(request)->store->runtime->io, &load_of(request)->fd);
    return 0;
}

static int restore(struct load *load) {
    enum flowring_status status = batch_restore(&load->batch, load->shape);
    return status == FLOWRING_OK ? 0 : status == FLOWRING_DAMAGED ? LOAD_IS_DAMAGED : -ENOMEM;
}

/* If the batch is damaged, this leaves a file open for its copy. */
static int check_batch(struct io_request *request) {
    struct load *load = load_of(request);
    struct io *io = load->store->runtime->io;
    struct buffer *batch = load->batch;
    size_t lead_bytes = load->damage.offset % IO_BLOCK_BYTES;
    close_file(request);
    batch->size = MIN(load->read_bytes - MIN(load->read_bytes, lead_bytes), load->damage.size);
    memmove(batch->data, first_block(load) + lead_bytes, batch->size);
    int result = restore(load);
    if (result != LOAD_IS_DAMAGED)
        return result;

    load->damage.kept_as = damage_keepsake(&load->damage, buffer_slice(batch));
    if (batch->size > 0)
        load->fd = io->system->open(io, load->store->journal.directory, load->damage.kept_as.text, true);
    return LOAD_IS_DAMAGED;
}

/* ---- With it ---- */

static void finish_load(struct io_request *request) {
    struct load *load = load_of(request);
    struct store *store = load->store;
    if (load->fd >= 0) {
        io_submit_call(store->runtime->io, request, close_file, finish_load);
        return;
    }
    if (load->piece != NULL)
        load->piece->loading = false;
    store->runtime->counters.batches_loaded++;
    journal_end_read(&store->journal, load->segment);
    buffer_release(load->batch);
    buffer_release(load->shape.amendment);
    *load = (struct load){.store = store};
}

static void submit(struct load *load, enum io_kind kind, int fd, void (*done)(struct io_request *request)) {
    load->request.kind = kind;
    load->request.fd = fd;
    load->request.done = done;
    load->request.vectors = &load->rest;
    load->request.vector_count = kind != IO_SYNC;
    io_submit(load->store->runtime->io, &load->request);
}

/* What is still in memory may yet be delivered. */
static void give_up(struct load *load) {
    struct damage damage = load->damage;
    if (damage.kind == DAMAGE_MISSING) {
        damage = (struct damage){DAMAGE_MISSING, .segment_number = load->segment->number};
        LIST_EACH (piece, &load->segment->extents, struct piece, extent.entry)
            if (piece->batch == NULL)
                loss_condemn(load->store, piece->parcel, &damage);
    } else if (load->piece != NULL) {
        loss_condemn(load->store, load->piece->parcel, &damage);
    }
    if (damage.kind != DAMAGE_MISSING || damage.lost_count > 0)
        loss_report(load->store, &damage);
    journal_forsake(&load->store->journal, load->segment);
    finish_load(&load->request);
}

/* A disk that refuses the copy must not hold up the queue behind it. */
static void seek_elsewhere(struct load *load, bool is_kept) {
    if (!is_kept)
        load->damage.kept_as.text[0] = '\0';
    if (!(load->awaits_mirror = load->store->journal.gate.can_mend && load->piece != NULL))
        give_up(load);
}

static void on_copy_named(struct io_request *request) {
    seek_elsewhere(load_of(request), request->result == 0);
}

static void on_copy_synced(struct io_request *request) {
    struct load *load = load_of(request);
    if (request->result < 0)
        seek_elsewhere(load, false);
    else
        submit(load, IO_SYNC, load->store->journal.directory, on_copy_named);
}

static void on_copied(struct io_request *request) {
    struct load *load = load_of(request);
    size_t bytes = (size_t)MAX(request->result, 0);
    load->rest = (struct iovec){(uint8_t *)load->rest.iov_base + bytes, load->rest.iov_len - bytes};
    request->offset += bytes;
    if (load->rest.iov_len == 0)
        submit(load, IO_SYNC, load->fd, on_copy_synced);
    else if (bytes > 0)
        submit(load, IO_WRITE, load->fd, on_copied);
    else
        seek_elsewhere(load, false);
}

static void on_checked(struct io_request *request) {
    struct load *load = load_of(request);
    if (request->result < 0) {
        runtime_fail_no_memory(load->store->runtime);
        finish_load(request);
    } else if (request->result != LOAD_IS_DAMAGED) {
        if (load->piece != NULL)
            cache_insert(load->store, load->piece, buffer_retain(load->batch));
        finish_load(request);
    } else if (load->fd < 0) {
        seek_elsewhere(load, false);
    } else {
        load->rest = (struct iovec){load->batch->data, load->batch->size};
        request->offset = 0;
        submit(load, IO_WRITE, load->fd, on_copied);
    }
}

/* A disk that refuses may be back later with every byte, so nothing is given up for that. */
static void fail_load(struct load *load, int result) {
    struct flowring_error error;
    if (load->batch == NULL)
        runtime_fail_no_memory(load->store->runtime);
    runtime_fail(load->store->runtime,
                 FAIL_SYSTEM(&error, -result, "cannot read segment %" PRIu64 " in %s", load->segment->number,
                             load->store->journal.config.directory),
                 &error);
    finish_load(&load->request);
}

static void on_read(struct io_request *request);

/* The blocks that hold the batch, from the one in which the last read ended. */
static void read_blocks(struct load *load) {
    size_t done_bytes = io_block_floor(load->read_bytes);
    load->request.offset = io_block_floor(load->damage.offset) + done_bytes;
    load->rest =
        (struct iovec){first_block(load) + done_bytes,
                       io_block_ceiling(load->damage.offset + load->damage.size) - load->request.offset};
    submit(load, IO_READ, load->fd, on_read);
}

static void on_read(struct io_request *request) {
    struct load *load = load_of(request);
    size_t before_bytes = load->read_bytes;
    load->read_bytes = io_block_floor(before_bytes) + (size_t)MAX(request->result, 0);
    if (request->result < 0)
        fail_load(load, request->result);
    else if (load->read_bytes > before_bytes &&
             load->read_bytes < load->damage.offset % IO_BLOCK_BYTES + load->damage.size)
        read_blocks(load);
    else
        io_submit_call(load->store->runtime->io, request, check_batch, on_checked);
}

static void on_opened(struct io_request *request) {
    struct load *load = load_of(request);
    if (request->result == -ENOENT) {
        load->damage.kind = DAMAGE_MISSING;
        seek_elsewhere(load, false);
    } else if (request->result < 0) {
        fail_load(load, request->result);
    } else {
        read_blocks(load);
    }
}

void load_start(struct store *store, struct load *load, struct piece *piece) {
    list_remove(&piece->cache_entry);
    piece->loading = true;
    *load = (struct load){store,
                          piece,
                          piece->extent.segment,
                          .fd = -1,
                          .shape = piece_shape(piece),
                          .damage = damage_to_batch(&piece->extent)};
    if (piece->amendment != NULL)
        buffer_retain(piece->amendment);
    journal_begin_read(load->segment);
    io_submit_call(store->runtime->io, &load->request, open_segment, on_opened);
}

/* ---- From a mirror ---- */

static int check_mirrored_batch(struct io_request *request) {
    return restore(load_of(request));
}

/* The batch is journaled anew, and a checkpoint then leaves the damage behind. */
static void on_mirrored_batch_checked(struct io_request *request) {
    struct load *load = load_of(request);
    struct store *store = load->store;
    if (request->result < 0)
        runtime_fail_no_memory(store->runtime);
    if (request->result != 0) {
        give_up(load);
        return;
    }
    if (store->journal.recovery.damaged_number != load->segment->number)
        RUNTIME_BULLETIN(store->runtime,
                         "%s/%s is damaged or missing, and what it held is taken from the second "
                         "copy, so nothing is lost; check the disk",
                         store->journal.config.directory, damage_file(&load->damage).text);
    store->runtime->counters.journal_damage_found++;
    store->runtime->counters.batches_mended++;
    journal_forsake(&store->journal, load->segment);
    if (load->piece != NULL && piece_journal(store, load->piece->parcel, load->piece->index, load->batch))
        cache_insert(store, load->piece, buffer_retain(load->batch));
    finish_load(request);
}

const struct damage *store_damage_to_mend(const struct store *store) {
    for (const struct load *load = store->loads; load < store->loads + LOAD_COUNT_MAX; load++)
        if (load->awaits_mirror)
            return &load->damage;
    return NULL;
}

void store_mend(struct store *store, struct journal_location location, struct buffer *bytes) {
    for (struct load *load = store->loads; load < store->loads + LOAD_COUNT_MAX; load++) {
        if (!load->awaits_mirror || load->damage.segment_number != location.segment_number ||
            load->damage.offset != location.offset)
            continue;
        load->awaits_mirror = false;
        if (bytes == NULL) {
            give_up(load);
            continue;
        }
        buffer_release(load->batch);
        load->batch = buffer_retain(bytes);
        io_submit_call(store->runtime->io, &load->request, check_mirrored_batch, on_mirrored_batch_checked);
    }
}

void loads_do_without_mirror(struct store *store) {
    for (const struct damage *damage; (damage = store_damage_to_mend(store)) != NULL;)
        store_mend(store, (struct journal_location){damage->segment_number, damage->offset}, NULL);
}
