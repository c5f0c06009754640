/*
 * Which batches are in memory. The newest stay, so a reader that keeps up never touches the disk, and a
 * backlog of any size costs only its bookkeeping. In memory mode there is nowhere else, so all stay.
 *
 * A limit counts only what is not acknowledged, so a few kept flowfiles must not pin their whole batches.
 * Such sparse batches go first, or in memory mode are thinned.
 */
#include "transport/store/internal.h"

#define CACHED_BYTES_MAX (32 * MIB)
#define READ_AHEAD_BYTES (2 * MIB) /* For one reader. */

/* For all. With more, each reader's batches would push out those that the others have yet to use. */
#define AHEAD_BYTES_MAX (CACHED_BYTES_MAX / 4)

enum { READ_AHEAD_COUNT = 16 };

/* Most are sparse only until another consumer commits, so the latest are left alone, as are small ones. */
enum { SPARSE_COUNT_MAX = 8 };
#define SPARSE_BYTES_MIN KIB

static void set_ahead(struct store *store, struct piece *piece, bool is_ahead) {
    store->ahead_bytes -= piece->is_ahead ? piece->extent.size : 0;
    piece->is_ahead = is_ahead;
    store->ahead_bytes += piece->is_ahead ? piece->extent.size : 0;
}

static void move_to_end(struct store *store, struct piece *piece, bool is_sparse) {
    store->sparse_count = store->sparse_count - piece->is_sparse + is_sparse;
    piece->is_sparse = is_sparse;
    list_remove(&piece->cache_entry);
    list_append(is_sparse ? &store->sparse : &store->cached, &piece->cache_entry);
}

static void evict(struct store *store, struct piece *piece) {
    set_ahead(store, piece, false);
    store->sparse_count -= piece->is_sparse;
    piece->is_sparse = false;
    if (piece->batch != NULL)
        store->cached_bytes -= piece->batch->capacity;
    list_remove(&piece->cache_entry);
    buffer_release(piece->batch);
    view_release(piece->view);
    piece->batch = NULL;
    piece->view = NULL;
}

void cache_insert(struct store *store, struct piece *piece, struct buffer *batch) {
    piece->batch = batch;
    store->cached_bytes += batch->capacity;
    list_append(&store->cached, &piece->cache_entry);
    while (store->cached_bytes > CACHED_BYTES_MAX && !journal_is_in_memory(&store->journal))
        evict(store, LIST_FIRST(store->sparse_count > 0 ? &store->sparse : &store->cached, struct piece,
                                cache_entry));
}

void cache_review(struct store *store, struct parcel *parcel) {
    struct piece *piece = parcel->pieces[0];
    if (piece->batch == NULL || piece->is_sparse || parcel->held_count < parcel->count ||
        2 * (parcel->acked_count - parcel->shed_count) <= parcel->count - parcel->shed_count ||
        batch_header(piece->batch).body_bytes < SPARSE_BYTES_MIN)
        return;
    parcel->shed_count = parcel->acked_count;
    move_to_end(store, piece, true);
    if (store->sparse_count > SPARSE_COUNT_MAX && !journal_is_in_memory(&store->journal))
        evict(store, LIST_FIRST(&store->sparse, struct piece, cache_entry));
}

struct parcel *store_next_to_thin(struct store *store) {
    if (store->sparse_count <= SPARSE_COUNT_MAX)
        return NULL;
    struct piece *piece = LIST_FIRST(&store->sparse, struct piece, cache_entry);
    move_to_end(store, piece, false);
    return piece->parcel;
}

void store_thin(struct store *store, uint64_t parcel_number, struct buffer *batch) {
    struct parcel *parcel = find_parcel(store, parcel_number);
    if (parcel == NULL)
        return;
    evict(store, parcel->pieces[0]);
    cache_insert(store, parcel->pieces[0], buffer_retain(batch));
}

void cache_forget(struct store *store, struct piece *piece) {
    evict(store, piece);
    for (size_t i = 0; piece->loading && i < LOAD_COUNT_MAX; i++)
        if (store->loads[i].piece == piece)
            store->loads[i].piece = NULL;
}

/* Returns whether it has had to. */
static bool want(struct store *store, struct piece *piece) {
    if (piece->batch != NULL || piece->loading || !list_is_empty(&piece->cache_entry) ||
        piece->parcel->is_damaged)
        return false;
    list_append(&store->wanted, &piece->cache_entry);
    runtime_wake(store->runtime);
    return true;
}

struct buffer *store_fetch(struct store *store, struct piece *piece) {
    set_ahead(store, piece, false);
    want(store, piece);
    return piece->batch;
}

void store_read_ahead(struct store *store, const struct piece *piece) {
    if (journal_is_in_memory(&store->journal))
        return;
    const struct parcel *parcel = piece->parcel;
    uint32_t index = piece->index;
    for (size_t count = 0, bytes = 0;
         count < READ_AHEAD_COUNT && bytes < READ_AHEAD_BYTES && store->ahead_bytes < AHEAD_BYTES_MAX;
         count++) {
        if (++index == parcel->piece_count) {
            index = 0;
            if ((parcel = parcel_next(parcel)) == NULL)
                return;
        }
        if (want(store, parcel->pieces[index]))
            set_ahead(store, parcel->pieces[index], true);
        bytes += parcel->pieces[index]->extent.size;
    }
}

void cache_step(struct store *store) {
    struct load *load = store->loads;
    if (!store->journal.gate.can_mend)
        loads_do_without_mirror(store);
    LIST_EACH_SAFE (piece, &store->wanted, struct piece, cache_entry) {
        while (load < store->loads + LOAD_COUNT_MAX && load->segment != NULL)
            load++;
        if (load == store->loads + LOAD_COUNT_MAX)
            return;
        if (store_is_safe(store, piece->lsn))
            load_start(store, load, piece);
    }
}
