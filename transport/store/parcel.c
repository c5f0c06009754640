/* Parcels, and the batches that they are made of. */
#include "transport/batch/amendment.h"
#include "transport/store/internal.h"

/* Amendments stay in memory and go into every checkpoint, so past these a batch is written instead. */
#define AMENDMENT_BYTES_MAX (8 * MIB) /* Of all together. */
enum { AMENDMENT_SAVING_MIN = 16 };   /* A batch is at least so many times the size of its own. */

struct tally parcel_tally(const struct parcel *parcel) {
    return (struct tally){parcel->count - parcel->acked_count, parcel->bytes - parcel->acked_bytes};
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

static void piece_vacate(struct store *store, struct piece *piece) {
    journal_release(&store->journal, &piece->extent);
    store->amendment_bytes -= piece->amendment != NULL ? piece->amendment->size : 0;
    buffer_release(piece->amendment);
    piece->amendment = NULL;
}

void parcel_destroy(struct store *store, struct parcel *parcel) {
    if (parcel->committed)
        shelf_remove(parcel);
    else
        parcel->shelf->pin_count--;
    list_remove(&parcel->entry);
    for (uint32_t i = 0; i < parcel->piece_count; i++) {
        cache_forget(store, parcel->pieces[i]);
        piece_vacate(store, parcel->pieces[i]);
        free(parcel->pieces[i]);
    }
    store->piece_count -= parcel->piece_count;
    index_remove(&store->parcel_index, parcel, by_number);
    free(parcel->pieces);
    free(parcel->held);
    ARRAY_FINI(&parcel->returns);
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

static bool keep_amendment(struct store *store, struct piece *piece, struct flowring_slice amendment) {
    if ((piece->amendment = buffer_create(&store->runtime->buffers, amendment.size)) == NULL) {
        runtime_fail_no_memory(store->runtime);
        return false;
    }
    bytes_copy(piece->amendment->data, amendment);
    store->amendment_bytes += piece->amendment->size = amendment.size;
    return true;
}

bool apply_piece(struct store *store, const struct operation *operation) {
    struct parcel *parcel = find_parcel(store, operation->piece.parcel);
    bool is_amended = operation->kind == OPERATION_AMENDED_PIECE;
    uint64_t weight = is_amended ? operation->piece.weight : operation->piece.size;
    if (parcel == NULL || operation->piece.index > parcel->piece_count ||
        MAX(operation->piece.size, weight) > BATCH_BYTES_MAX ||
        is_spare(&store->journal, operation->piece.segment))
        return false;

    if (operation->piece.index == parcel->piece_count) {
        if (parcel->committed || operation->piece.count == 0 || operation->piece.count > BATCH_COUNT_MAX ||
            (parcel->piece_count > 0 && operation->piece.count != parcel->count) ||
            piece_create(store, parcel) == NULL)
            return false;
        parcel->count = (uint32_t)operation->piece.count;
        parcel->bytes += operation->piece.bytes;
        parcel->stored_bytes += weight;
        parcel->transaction->stored_bytes += weight;
        parcel->content_bytes += operation->piece.content_bytes;
    }
    struct piece *piece = parcel->pieces[operation->piece.index];
    struct journal_location location = {operation->piece.segment, operation->piece.offset};
    piece_vacate(store, piece);
    journal_adopt(&store->journal, &piece->extent, location, (uint32_t)operation->piece.size,
                  (uint32_t)weight);
    piece->lsn = store->journal.appended;
    return !is_amended || keep_amendment(store, piece, operation->texts[1]);
}

/* The operation that gives a parcel a piece which lies where this one does. It names no queue. */
struct operation piece_describe(const struct piece *piece, uint64_t parcel_number, uint64_t bytes,
                                uint64_t content_bytes) {
    const struct extent *extent = &piece->extent;
    struct operation operation = {
        OPERATION_PIECE,
        .piece = {parcel_number, piece->index, extent->segment != NULL ? extent->segment->number : 0,
                  extent->offset, extent->size, piece->parcel->count, bytes, content_bytes, extent->weight}};
    if (piece->amendment != NULL) {
        operation.kind = OPERATION_AMENDED_PIECE;
        operation.texts[1] = buffer_slice(piece->amendment);
    }
    return operation;
}

/* ---- Reading back ---- */

/* It borrows the amendment. */
struct batch_shape piece_shape(const struct piece *piece) {
    const struct parcel *parcel = piece->parcel;
    return (struct batch_shape){parcel->count, parcel->piece_count > 1 ? 0 : parcel->bytes, piece->amendment};
}

/*
 * Makes a piece's batch out of the bytes that were read, and leaves them alone if it cannot. After a write
 * that the disk lost, another batch can lie there whole.
 */
enum flowring_status batch_restore(struct buffer **batch, struct batch_shape shape) {
    if (!batch_is_intact(buffer_slice(*batch)))
        return FLOWRING_DAMAGED;
    struct buffer *made = buffer_retain(*batch);
    enum flowring_status status =
        shape.amendment != NULL ? batch_amend(&made, buffer_slice(shape.amendment)) : FLOWRING_OK;
    struct batch_header header = batch_header(made);
    if (status == FLOWRING_OK &&
        (header.count != shape.count || (shape.body_bytes != 0 && header.body_bytes != shape.body_bytes)))
        status = FLOWRING_DAMAGED;
    buffer_release(status == FLOWRING_OK ? *batch : made);
    if (status == FLOWRING_OK)
        *batch = made;
    return status;
}

enum flowring_status store_read_piece(struct store *store, const struct piece *piece, struct buffer **batch,
                                      struct flowring_error *error) {
    struct encoder bytes = {0};
    enum flowring_status status = journal_read_batch(&store->journal, &piece->extent, &bytes, error);
    *batch = status == FLOWRING_OK ? buffer_create(&store->runtime->buffers, bytes.size) : NULL;
    if (*batch != NULL) {
        bytes_copy((*batch)->data, encoder_slice(&bytes));
        (*batch)->size = bytes.size;
        status = batch_restore(batch, piece_shape(piece));
    } else if (status == FLOWRING_OK) {
        status = FLOWRING_NO_MEMORY;
    }
    encoder_fini(&bytes);
    return status == FLOWRING_NO_MEMORY ? FAIL_NO_MEMORY(error) : status;
}

/* ---- Adding ---- */

bool piece_journal(struct store *store, struct parcel *parcel, uint32_t index, struct buffer *batch) {
    if (store->runtime->failure != FLOWRING_OK)
        return false;
    struct batch_header header = batch_header(batch);
    struct journal_location location = journal_append_batch(&store->journal, batch);
    return PERFORM(store, OPERATION_PIECE,
                   .piece = {parcel->number, index, location.segment_number, location.offset, batch->size,
                             header.count, header.body_bytes, header.piece_bytes, batch->size},
                   .texts = {flowring_text(parcel->shelf->queue->name)});
}

bool store_add_piece(struct store *store, struct parcel *parcel, struct buffer *batch) {
    if (parcel == NULL || !piece_journal(store, parcel, parcel->piece_count, batch))
        return false;
    cache_insert(store, parcel->pieces[parcel->piece_count - 1], buffer_retain(batch));
    return true;
}

static struct parcel *add_empty_parcel(struct store *store, uint64_t transaction, struct shelf *shelf,
                                       uint32_t marks) {
    uint64_t number = store_next_number(store);
    return PERFORM(store, OPERATION_PARCEL, .parcel = {number, transaction, shelf->number, marks, 0})
               ? find_parcel(store, number)
               : NULL;
}

struct parcel *store_add_parcel(struct store *store, uint64_t transaction, struct shelf *shelf,
                                uint32_t marks, struct buffer *batch) {
    struct parcel *parcel = add_empty_parcel(store, transaction, shelf, marks);
    return store_add_piece(store, parcel, batch) ? parcel : NULL;
}

/* `batch` may be NULL, unless the journal is in memory. */
static bool add_described(struct store *store, struct parcel *parcel, struct operation piece,
                          struct buffer *batch) {
    piece.texts[0] = flowring_text(parcel->shelf->queue->name);
    if (!operation_perform(store, &piece))
        return false;
    if (batch != NULL)
        cache_insert(store, parcel->pieces[parcel->piece_count - 1], buffer_retain(batch));
    return true;
}

static bool is_worth_amending(const struct store *store, const struct buffer *batch, size_t amendment_bytes) {
    return store->journal.format != FORMAT_PLAIN && batch->size >= AMENDED_BYTES_MIN &&
           amendment_bytes * AMENDMENT_SAVING_MIN <= batch->size &&
           store->amendment_bytes + amendment_bytes <= AMENDMENT_BYTES_MAX;
}

struct parcel *store_add_amended_parcel(struct store *store, uint64_t transaction, struct shelf *shelf,
                                        uint32_t marks, struct buffer *batch, const struct parcel *origin,
                                        struct flowring_slice step) {
    struct batch_header header = batch_header(batch);
    struct operation piece = piece_describe(origin->pieces[0], 0, header.body_bytes, header.piece_bytes);
    if (origin->is_damaged || !is_worth_amending(store, batch, piece.texts[1].size + step.size))
        return store_add_parcel(store, transaction, shelf, marks, batch);

    struct encoder amendment = {0};
    encode_raw(&amendment, piece.texts[1].data, piece.texts[1].size);
    encode_raw(&amendment, step.data, step.size);
    if (amendment.failed)
        runtime_fail_no_memory(store->runtime);
    struct parcel *parcel = add_empty_parcel(store, transaction, shelf, marks);
    piece.kind = OPERATION_AMENDED_PIECE;
    piece.piece.parcel = parcel != NULL ? parcel->number : 0;
    piece.piece.count = header.count;
    piece.piece.weight = batch->size;
    piece.texts[1] = encoder_slice(&amendment);
    bool is_added = parcel != NULL && add_described(store, parcel, piece, batch);
    encoder_fini(&amendment);
    return is_added ? parcel : NULL;
}

/* Only a parcel's totals are known, so the first of these pieces stands for all that it still lacks. */
void store_share_pieces(struct store *store, struct parcel *parcel, const struct parcel *origin) {
    while (parcel != NULL && parcel->piece_count < origin->piece_count) {
        const struct piece *piece = origin->pieces[parcel->piece_count];
        if (!add_described(store, parcel,
                           piece_describe(piece, parcel->number,
                                          origin->bytes - MIN(origin->bytes, parcel->bytes),
                                          origin->content_bytes - parcel->content_bytes),
                           piece->batch))
            return;
    }
}

void store_add_twin(struct store *store, uint64_t transaction, struct shelf *shelf, uint32_t marks,
                    const struct parcel *origin) {
    if (origin != NULL)
        store_share_pieces(store, add_empty_parcel(store, transaction, shelf, marks), origin);
}
