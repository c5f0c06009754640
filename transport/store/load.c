/* Reads one batch back from the journal, and deals with whatever it finds in its place. */
#include "transport/store/internal.h"

#include <errno.h>
#include <inttypes.h>

static void finish_load(struct load *load) {
    struct store *store = load->store;
    if (load->piece != NULL)
        load->piece->loading = false;
    store->runtime->counters.batches_loaded++;
    journal_end_read(&store->journal, load->segment, load->request.fd);
    buffer_release(load->batch);
    load->batch = NULL;
    load->piece = NULL;
}

static void submit(struct load *load, enum io_kind kind, void (*done)(struct io_request *request)) {
    load->request.kind = kind;
    load->request.done = done;
    load->request.vectors = &load->rest;
    load->request.vector_count = kind != IO_SYNC;
    io_submit(load->store->runtime->io, &load->request);
}

/* Returns whether the transfer should go on. */
static bool advance(struct load *load) {
    size_t bytes = load->request.result > 0 ? (size_t)load->request.result : 0;
    load->rest = (struct iovec){(uint8_t *)load->rest.iov_base + bytes, load->rest.iov_len - bytes};
    load->request.offset += bytes;
    return bytes > 0 && load->rest.iov_len > 0;
}

/* ---- A damaged batch is copied to a file of its own, and only then given up ---- */

/* A disk that refuses the copy must not hold up the queue behind it. */
static void give_up(struct load *load, bool is_kept) {
    if (!is_kept)
        load->damage.kept_as.text[0] = '\0';
    if (load->piece != NULL)
        loss_condemn(load->store, load->piece->parcel, &load->damage);
    loss_report(load->store, &load->damage);
    journal_forsake(&load->store->journal, load->segment);
    finish_load(load);
}

static void on_copy_named(struct io_request *request) {
    request->fd = -1;
    give_up(CONTAINER_OF(request, struct load, request), request->result == 0);
}

static void on_copy_synced(struct io_request *request) {
    struct load *load = CONTAINER_OF(request, struct load, request);
    if (request->result < 0) {
        give_up(load, false);
        return;
    }
    io_close(load->store->runtime->io, &request->fd);
    request->fd = load->store->journal.directory;
    submit(load, IO_SYNC, on_copy_named);
}

static void on_copied(struct io_request *request) {
    struct load *load = CONTAINER_OF(request, struct load, request);
    if (advance(load))
        submit(load, IO_WRITE, on_copied);
    else if (load->rest.iov_len == 0)
        submit(load, IO_SYNC, on_copy_synced);
    else
        give_up(load, false);
}

static void set_aside(struct load *load) {
    struct io *io = load->store->runtime->io;
    io_close(io, &load->request.fd);
    load->damage.kept_as = damage_keepsake(&load->damage, buffer_slice(load->batch));
    load->rest = (struct iovec){load->batch->data, load->batch->size};
    load->request.offset = 0;
    if (load->batch->size > 0)
        load->request.fd =
            io->system->open(io, load->store->journal.directory, load->damage.kept_as.text, true);
    if (load->request.fd < 0)
        give_up(load, false);
    else
        submit(load, IO_WRITE, on_copied);
}

/* What is still in memory may yet be delivered. */
static void give_up_segment(struct load *load) {
    struct damage damage = {DAMAGE_MISSING, .segment_number = load->segment->number};
    LIST_EACH (piece, &load->segment->extents, struct piece, extent.entry)
        if (piece->batch == NULL)
            loss_condemn(load->store, piece->parcel, &damage);
    if (damage.lost_count > 0)
        loss_report(load->store, &damage);
    journal_forsake(&load->store->journal, load->segment);
    finish_load(load);
}

/* ---- Loading ---- */

/* A disk that refuses may be back later with every byte, so nothing is given up for that. */
static void fail_load(struct load *load, int result) {
    struct flowring_error error;
    runtime_fail(load->store->runtime,
                 FAIL_SYSTEM(&error, -result, "cannot read segment %" PRIu64 " in %s", load->segment->number,
                             load->store->journal.config.directory),
                 &error);
    finish_load(load);
}

static uint8_t *first_block(const struct load *load) {
    return load->batch->data + (-(uintptr_t)load->batch->data) % IO_BLOCK_BYTES;
}

static void on_read(struct io_request *request);

/* The blocks that hold the batch, from the one in which the last read ended. */
static void read_blocks(struct load *load) {
    size_t done_bytes = io_block_floor(load->read_bytes);
    load->request.offset = io_block_floor(load->damage.offset) + done_bytes;
    load->rest =
        (struct iovec){first_block(load) + done_bytes,
                       io_block_ceiling(load->damage.offset + load->damage.size) - load->request.offset};
    submit(load, IO_READ, on_read);
}

static void on_read(struct io_request *request) {
    struct load *load = CONTAINER_OF(request, struct load, request);
    size_t lead_bytes = load->damage.offset % IO_BLOCK_BYTES;
    size_t before_bytes = load->read_bytes;
    load->read_bytes = io_block_floor(before_bytes) + (size_t)MAX(request->result, 0);
    if (load->read_bytes > before_bytes && load->read_bytes < lead_bytes + load->damage.size) {
        read_blocks(load);
        return;
    }
    load->batch->size = MIN(load->read_bytes - MIN(load->read_bytes, lead_bytes), load->damage.size);
    memmove(load->batch->data, first_block(load) + lead_bytes, load->batch->size);
    if (request->result < 0) {
        fail_load(load, request->result);
    } else if (load->piece != NULL ? !piece_is_intact(load->piece, buffer_slice(load->batch))
                                   : !batch_is_intact(buffer_slice(load->batch))) {
        set_aside(load);
    } else {
        if (load->piece != NULL)
            cache_insert(load->store, load->piece, buffer_retain(load->batch));
        finish_load(load);
    }
}

void load_start(struct store *store, struct load *load, struct piece *piece) {
    list_remove(&piece->cache_entry);
    if ((load->batch = buffer_create(&store->runtime->buffers, piece->extent.size + 3 * IO_BLOCK_BYTES)) ==
        NULL) {
        runtime_fail_no_memory(store->runtime);
        return;
    }
    piece->loading = true;
    load->piece = piece;
    load->segment = piece->extent.segment;
    load->read_bytes = 0;
    load->damage = damage_to_batch(&piece->extent);
    load->request.fd = journal_begin_read(&store->journal, load->segment);
    if (load->request.fd == -ENOENT)
        give_up_segment(load);
    else if (load->request.fd < 0)
        fail_load(load, load->request.fd);
    else
        read_blocks(load);
}
