/* What the files of the store share. */
#pragma once

#include "transport/store/operation.h"
#include "transport/store/room.h"

#define PERFORM(store, ...) operation_perform(store, &(struct operation){__VA_ARGS__})

/* Returns false if the operation makes no sense, or memory ran out. */
typedef bool operation_handler(struct store *store, const struct operation *operation);

struct state {
    struct state_key key;
    struct list entry; /* In the store, or in a transaction. */
    uint64_t lsn;
    bool is_set;
    bool is_stale;
    struct buffer *value;
};

static inline struct shelf *find_shelf(const struct store *store, uint64_t number) {
    return index_find(&store->shelf_index, &number, by_number);
}

static inline struct transaction *find_transaction(const struct store *store, uint64_t number) {
    return index_find(&store->transaction_index, &number, by_number);
}

static inline struct damage damage_to_batch(const struct extent *extent) {
    return (struct damage){DAMAGE_BATCH, extent->segment_number, extent->offset, .size = extent->size};
}

/* store.c */
operation_handler apply_opened, apply_closed, apply_numbers;
void *numbered_create(struct store *store, struct index *index, uint64_t number, size_t size);
bool text_to_name(struct flowring_slice text, char *name, size_t capacity);

/* shelf.c */
operation_handler apply_shelf, apply_sequence, apply_renumber, apply_place, apply_mark;
void shelf_add(struct store *store, struct shelf *shelf, struct parcel *parcel);
void shelf_remove(struct parcel *parcel);
void shelf_shrink(struct shelf *shelf, struct tally gone);
void shelf_destroy(struct store *store, struct shelf *shelf);
void queue_destroy(struct store *store, struct store_queue *queue);

/* forget.c */
void streams_resume(struct store *store);

/* parcel.c */
operation_handler apply_parcel, apply_piece;
struct tally parcel_tally(const struct parcel *parcel);
void parcel_destroy(struct store *store, struct parcel *parcel);
struct batch_shape piece_shape(const struct piece *piece);
enum flowring_status batch_restore(struct buffer **batch, struct batch_shape shape);
struct operation piece_describe(const struct piece *piece, uint64_t parcel_number, uint64_t bytes,
                                uint64_t content_bytes);
bool piece_journal(struct store *store, struct parcel *parcel, uint32_t index, struct buffer *batch);

/* transaction.c */
operation_handler apply_prepare, apply_commit, apply_abort;
struct transaction *transaction_named(struct store *store, uint64_t number);
void transaction_release_claims(struct transaction *transaction);
void transaction_drop(struct store *store, struct transaction *transaction);
void transactions_drop_unprepared(struct store *store);

/* claim.c */
operation_handler apply_claim, apply_seen;
void claim_release(struct claim claim);
void claim_note_seen(struct store *store, struct claim claim);
void claim_acknowledge(struct store *store, struct claim claim);

/* returns.c */
void claim_count_return(struct claim claim);
uint32_t parcel_run_end(const struct parcel *parcel, uint32_t index);

/* delay.c */
void delays_step(struct store *store);

/* state.c */
operation_handler apply_state;
bool state_commit(struct store *store, struct state *state);
void state_free(struct state *state);
void state_destroy(struct store *store, struct state *state);

/* cache.c */
void cache_insert(struct store *store, struct piece *piece, struct buffer *batch);
void cache_forget(struct store *store, struct piece *piece);
void cache_review(struct store *store, struct parcel *parcel); /* Once it may have become sparse. */
void cache_step(struct store *store);

/* load.c */
void loads_do_without_mirror(struct store *store);
void load_start(struct store *store, struct load *load, struct piece *piece);

/* loss.c */
operation_handler apply_discard;
void loss_condemn(struct store *store, struct parcel *parcel, struct damage *damage);
void loss_report(struct store *store, const struct damage *damage);
void loss_step(struct store *store);
enum flowring_status loss_reckon(struct store *store, enum store_scrutiny scrutiny,
                                 struct flowring_error *error);

/* salvage.c */
operation_handler salvage_apply;
void salvage_finish(struct store *store);

/* compact.c */
void compact_segments(struct store *store);

/* merge.c */
void merge_note_arrival(struct store *store, const struct parcel *parcel);
void merge_step(struct store *store);
void merge_fini(struct store *store);

/* checkpoint.c */
void checkpoint_encode(void *context, struct rope *out);
uint64_t checkpoint_estimate(const struct store *store);
