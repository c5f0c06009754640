/*
 * Which batches are in memory. The newest stay, so a reader that keeps up never touches the disk, and a
 * backlog of any size costs only its bookkeeping. In memory mode there is nowhere else, so all stay.
 */
#include "transport/store/internal.h"

#define CACHED_BYTES_MAX (32 * MIB)
#define READ_AHEAD_BYTES (2 * MIB) /* For one reader. */

/* For all. With more, each reader's batches would push out those that the others have yet to use. */
#define AHEAD_BYTES_MAX (CACHED_BYTES_MAX / 4)

enum { READ_AHEAD_COUNT = 16 };

static void set_ahead(struct store *store, struct piece *piece, bool is_ahead) {
    store->ahead_bytes -= piece->is_ahead ? piece->extent.size : 0;
    piece->is_ahead = is_ahead;
    store->ahead_bytes += piece->is_ahead ? piece->extent.size : 0;
}

static void evict(struct store *store, struct piece *piece) {
    set_ahead(store, piece, false);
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
        evict(store, LIST_FIRST(&store->cached, struct piece, cache_entry));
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
