/* Keeps the cost of a backlog in step with its size: on disk, and in the number of parcels. */
#include "transport/batch/builder.h"
#include "transport/store/internal.h"

#define SMALL_PARCEL_BYTES (32 * KIB)
#define MERGE_SLACK_BYTES (2 * KIB)

enum { RELOCATION_COUNT_MAX = 16, MERGED_COUNT_MIN = 16, MERGED_COUNT_MAX = 64, QUEUED_BACKLOG_MIN = 128 };

/* Copies the last few batches of a segment forward, so that one stuck queue pins no space but its own. */
void compact_segments(struct store *store) {
    struct journal *journal = &store->journal;
    struct segment *segment = journal_is_in_memory(journal) ? NULL : journal_find_sparse(journal);
    if (segment == NULL || journal->unwritten_bytes >= MIB || journal->writer.is_refused)
        return;

    size_t count = 0;
    LIST_EACH_SAFE (piece, &segment->extents, struct piece, extent.entry) {
        if (++count > RELOCATION_COUNT_MAX)
            return;
        struct buffer *batch = store_fetch(store, piece);
        if (batch != NULL && piece_journal(store, piece->parcel, piece->index, batch))
            store->runtime->counters.batches_relocated++;
    }
}

static bool is_mergeable(const struct parcel *parcel) {
    return parcel->bytes < SMALL_PARCEL_BYTES && parcel->piece_count == 1 &&
           parcel->pieces[0]->batch != NULL && parcel->held_count == 0 && parcel->seen_count == 0;
}

/*
 * Returns the first of the small parcels that end the shelf, if there are enough. One that is larger than
 * all those after it is left out, so a flowfile is copied a few times at most.
 */
static struct parcel *find_run(const struct shelf *shelf, struct tally total_max, struct tally *total) {
    struct parcel *last = LIST_LAST(&shelf->parcels, struct parcel, entry);
    struct parcel *first = NULL;
    size_t count = 0;

    *total = (struct tally){0, 0};
    for (struct parcel *parcel = last; parcel != NULL && count < MERGED_COUNT_MAX; count++) {
        struct tally grown = tally_plus(*total, parcel_tally(parcel));
        if (!is_mergeable(parcel) || parcel->marks != last->marks || !tally_is_below(grown, total_max) ||
            (count >= MERGED_COUNT_MIN && parcel->bytes > total->bytes + MERGE_SLACK_BYTES) ||
            (count > 0 && parcel->bytes > MERGED_COUNT_MIN * total->bytes + MERGE_SLACK_BYTES))
            break;
        *total = grown;
        first = parcel;
        parcel = LIST_PREVIOUS(&shelf->parcels, parcel, struct parcel, entry);
    }
    return count >= MERGED_COUNT_MIN ? first : NULL;
}

static struct buffer *join(struct store *store, const struct parcel *first, struct tally total) {
    struct batch_builder builder = {0};
    unsigned flags = 0;
    if (!builder_reserve(&builder, &store->runtime->buffers, total.bytes, 0))
        return NULL;
    for (const struct parcel *parcel = first; parcel != NULL; parcel = parcel_next(parcel)) {
        struct batch_view *view;
        if (view_open(parcel->pieces[0]->batch, &view, NULL) != FLOWRING_OK) {
            builder_discard(&builder);
            return NULL;
        }
        flags |= batch_header(parcel->pieces[0]->batch).flags & BATCH_LZ4;
        builder_add_raw(&builder, view->body);
        builder.count += view->count;
        view_release(view);
    }
    return builder_seal(&builder, flags, 0);
}

/* A backlog made of one small commit after another would otherwise take a parcel for each flowfile. */
static void merge_tail(struct store *store, struct shelf *shelf) {
    struct tally total;
    if (shelf->parcel_count < (shelf->key.kind == SHELF_QUEUED ? QUEUED_BACKLOG_MIN : MERGED_COUNT_MIN) ||
        !store_has_room(store, ROOM_FOR_DELIVERY, 0))
        return;
    struct parcel *first = find_run(shelf, store_batch_limit(store, shelf->queue), &total);
    struct buffer *batch = first != NULL ? join(store, first, total) : NULL;
    if (batch == NULL)
        return;

    struct store_queue *queue = shelf->queue;
    uint64_t drained_bytes = queue->drained_bytes; /* Merging is not consuming. */
    uint64_t transaction = store_next_number(store);
    for (struct parcel *parcel = first; parcel != NULL; parcel = parcel_next(parcel)) {
        store_add_claim(store, transaction, (struct claim){parcel, 0, parcel->count});
        store->runtime->counters.batches_merged++;
    }
    store_add_parcel(store, transaction, shelf, first->marks, batch);
    store_commit(store, transaction);
    queue->drained_bytes = MIN(queue->drained_bytes, drained_bytes);
    buffer_release(batch);
}

void compact_grown_shelves(struct store *store) {
    for (struct shelf *shelf;
         (shelf = LIST_FIRST(&store->grown_shelves, struct shelf, grown_entry)) != NULL;) {
        merge_tail(store, shelf);
        list_remove(&shelf->grown_entry);
    }
}
