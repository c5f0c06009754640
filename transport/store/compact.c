/* Copies the last few batches of a segment forward, so that one stuck queue pins no space but its own. */
#include "transport/store/internal.h"

enum { RELOCATION_COUNT_MAX = 16 };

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
