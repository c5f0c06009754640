/* Parcels, and the batches that they are made of. */
#include "transport/store/internal.h"

/* A batch does not say which bytes are whose, so a part of it weighs its share. */
struct tally parcel_tally(const struct parcel *parcel) {
    uint32_t left = parcel->count - parcel->acked_count;
    return (struct tally){left,
                          parcel->acked_count == 0 ? parcel->bytes : parcel->bytes * left / parcel->count};
}

bool apply_parcel(struct store *store, const struct operation *operation) {
    struct shelf *shelf = find_shelf(store, operation->parcel.shelf);
    if (shelf == NULL || shelf->key.kind == SHELF_RECEIVED ||
        find_parcel(store, operation->parcel.parcel) != NULL)
        return false;
    struct transaction *transaction = transaction_named(store, operation->parcel.transaction);
    struct parcel *parcel = transaction == NULL ? NULL
                                                : numbered_create(store, &store->parcel_index,
                                                                  operation->parcel.parcel, sizeof *parcel);
    if (parcel == NULL)
        return false;
    parcel->shelf = shelf;
    parcel->transaction = transaction;
    shelf->pin_count++;
    parcel->marks = (uint32_t)operation->parcel.marks;
    parcel->sequence = operation->parcel.sequence;
    list_append(&transaction->parcels, &parcel->entry);
    return true;
}

void parcel_destroy(struct store *store, struct parcel *parcel) {
    if (parcel->committed)
        shelf_remove(parcel);
    else
        parcel->shelf->pin_count--;
    list_remove(&parcel->entry);
    for (uint32_t i = 0; i < parcel->piece_count; i++) {
        cache_forget(store, parcel->pieces[i]);
        journal_release(&store->journal, &parcel->pieces[i]->extent);
        free(parcel->pieces[i]);
    }
    store->piece_count -= parcel->piece_count;
    index_remove(&store->parcel_index, parcel, by_number);
    free(parcel->pieces);
    free(parcel->held);
    free(parcel);
}

static struct piece *piece_create(struct store *store, struct parcel *parcel) {
    size_t count = parcel->piece_count;
    if ((count & (count - 1)) == 0) {
        struct piece **pieces = reallocarray(parcel->pieces, MAX(2 * count, 1), sizeof *pieces);
        if (pieces == NULL) {
            runtime_fail_no_memory(store->runtime);
            return NULL;
        }
        parcel->pieces = pieces;
    }
    struct piece *piece = runtime_allocate(store->runtime, sizeof *piece);
    if (piece == NULL)
        return NULL;
    piece->parcel = parcel;
    piece->index = parcel->piece_count;
    list_init(&piece->cache_entry);
    store->piece_count++;
    return parcel->pieces[parcel->piece_count++] = piece;
}

/* No batch lies in a spare, and recovery removes spares. */
static bool is_spare(const struct journal *journal, uint64_t segment_number) {
    return journal->current != NULL && segment_number > journal->current->number;
}

bool apply_piece(struct store *store, const struct operation *operation) {
    struct parcel *parcel = find_parcel(store, operation->piece.parcel);
    if (parcel == NULL || operation->piece.index > parcel->piece_count ||
        operation->piece.size > BATCH_BYTES_MAX || is_spare(&store->journal, operation->piece.segment))
        return false;

    if (operation->piece.index == parcel->piece_count) {
        if (parcel->committed || operation->piece.count == 0 || operation->piece.count > BATCH_COUNT_MAX ||
            (parcel->piece_count > 0 && operation->piece.count != parcel->count) ||
            piece_create(store, parcel) == NULL)
            return false;
        parcel->count = (uint32_t)operation->piece.count;
        parcel->bytes += operation->piece.bytes;
        parcel->stored_bytes += operation->piece.size;
        parcel->transaction->stored_bytes += operation->piece.size;
        parcel->content_bytes += operation->piece.content_bytes;
    }
    struct piece *piece = parcel->pieces[operation->piece.index];
    struct journal_location location = {operation->piece.segment, operation->piece.offset};
    journal_release(&store->journal, &piece->extent);
    journal_adopt(&store->journal, &piece->extent, location, (uint32_t)operation->piece.size);
    piece->lsn = store->journal.appended;
    return true;
}

struct batch_shape parcel_shape(const struct parcel *parcel) {
    return (struct batch_shape){parcel->count, parcel->piece_count > 1 ? 0 : parcel->bytes};
}

/* After a write that the disk lost, another batch can lie there whole. */
bool batch_is_intact_as(struct flowring_slice batch, struct batch_shape shape) {
    struct batch_header header;
    if (!batch_is_intact(batch))
        return false;
    memcpy(&header, batch.data, sizeof header);
    return header.count == shape.count && (shape.body_bytes == 0 || header.body_bytes == shape.body_bytes);
}

bool piece_journal(struct store *store, struct parcel *parcel, uint32_t index, struct buffer *batch) {
    if (store->runtime->failure != FLOWRING_OK)
        return false;
    struct batch_header header = batch_header(batch);
    struct journal_location location = journal_append_batch(&store->journal, batch);
    return PERFORM(store, OPERATION_PIECE,
                   .piece = {parcel->number, index, location.segment_number, location.offset, batch->size,
                             header.count, header.body_bytes, header.piece_bytes},
                   .texts = {flowring_text(parcel->shelf->queue->name)});
}

bool store_add_piece(struct store *store, struct parcel *parcel, struct buffer *batch) {
    if (parcel == NULL || !piece_journal(store, parcel, parcel->piece_count, batch))
        return false;
    cache_insert(store, parcel->pieces[parcel->piece_count - 1], buffer_retain(batch));
    return true;
}

struct parcel *store_add_parcel(struct store *store, uint64_t transaction, struct shelf *shelf,
                                uint32_t marks, struct buffer *batch) {
    uint64_t number = store_next_number(store);
    if (!PERFORM(store, OPERATION_PARCEL, .parcel = {number, transaction, shelf->number, marks, 0}))
        return NULL;
    struct parcel *parcel = find_parcel(store, number);
    return store_add_piece(store, parcel, batch) ? parcel : NULL;
}
