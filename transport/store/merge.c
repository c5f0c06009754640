/*
 * Joins the small parcels that end a shelf. A backlog made of one small commit after another would otherwise
 * take a parcel for each flowfile.
 *
 * The batches are joined without the lock, and the parcels stay in use meanwhile. If any has been taken or
 * moved by the time that it is done, the work is dropped.
 */
#include "transport/batch/builder.h"
#include "transport/store/internal.h"

#define SMALL_PARCEL_BYTES (32 * KIB)
#define MERGE_SLACK_BYTES (2 * KIB)

enum {
    MERGED_COUNT_MIN = 16,
    QUEUED_FRONT_COUNT = 112, /* These are left for consumers, who are about to take them. */
    FOLLOWER_COUNT_MAX = 1024,
};

static size_t mergeable_count_max(const struct shelf *shelf) {
    size_t front_count = shelf->key.kind == SHELF_QUEUED ? QUEUED_FRONT_COUNT : 0;
    return shelf->parcel_count - MIN(shelf->parcel_count, front_count);
}

void merge_note_arrival(struct store *store, const struct parcel *parcel) {
    struct shelf *shelf = parcel->shelf;
    shelf->small_count = parcel->bytes < SMALL_PARCEL_BYTES ? shelf->small_count + 1 : 0;
    if (shelf->key.kind == SHELF_ASSIGNED || !list_is_empty(&shelf->grown_entry) ||
        MIN(shelf->small_count, mergeable_count_max(shelf)) < MERGED_COUNT_MIN)
        return;
    list_append(&store->grown_shelves, &shelf->grown_entry);
    runtime_wake(store->runtime);
}

static bool is_untouched(const struct parcel *parcel) {
    return parcel->held_count == 0 && parcel->seen_count == 0 && !parcel->is_damaged;
}

/* ---- Choosing ---- */

static bool is_mergeable(const struct parcel *parcel) {
    return parcel->bytes < SMALL_PARCEL_BYTES && parcel->piece_count == 1 &&
           parcel->pieces[0]->batch != NULL && is_untouched(parcel);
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
    for (struct parcel *parcel = last; count < mergeable_count_max(shelf); count++) {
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

/* ---- Joining, without the lock ---- */

static int join(struct io_request *request) {
    struct merge *merge = CONTAINER_OF(request, struct merge, request);
    struct batch_builder builder = {0};
    unsigned flags = 0;
    if (!builder_reserve(&builder, merge->parts.items[0].batch->pool, request->work_bytes, 0))
        return 0;
    ARRAY_EACH (part, &merge->parts) {
        struct batch_view *view;
        if (view_open(part->batch, &view, NULL) != FLOWRING_OK) {
            builder_discard(&builder);
            return 0;
        }
        flags |= batch_header(part->batch).flags & BATCH_LZ4;
        builder_add_raw(&builder, view->body);
        builder.count += view->count;
        view_release(view);
    }
    merge->joined = builder_seal(&builder, flags, 0);
    return 0;
}

static void clear(struct merge *merge) {
    ARRAY_EACH (part, &merge->parts)
        buffer_release(part->batch);
    ARRAY_FINI(&merge->parts);
    buffer_release(merge->joined);
    merge->joined = NULL;
}

static void start(struct store *store, const struct shelf *shelf) {
    struct merge *merge = &store->merge;
    struct tally total;
    struct parcel *parcel = find_run(shelf, store_batch_limit(store, shelf->queue), &total);
    for (; parcel != NULL && ARRAY_RESERVE(&merge->parts, merge->parts.count + 1);
         parcel = parcel_next(parcel))
        merge->parts.items[merge->parts.count++] =
            (struct merged_part){parcel->number, buffer_retain(parcel->pieces[0]->batch)};
    if (merge->parts.count == 0)
        return;
    merge->request = (struct io_request){.kind = IO_COMPUTE, .call = join, .work_bytes = total.bytes};
    io_submit(store->runtime->io, &merge->request);
}

/* ---- Replacing ---- */

/* Whether the parts still lie side by side as they did, and what has come after them is free to move. */
static bool is_undisturbed(const struct merge *merge, const struct parcel *first, size_t *follower_count) {
    const struct parcel *parcel = first;
    if (first == NULL || first->shelf->key.kind == SHELF_ASSIGNED)
        return false;
    ARRAY_EACH (part, &merge->parts) {
        if (parcel == NULL || parcel->number != part->parcel_number || !is_untouched(parcel) ||
            parcel->marks != first->marks)
            return false;
        parcel = parcel_next(parcel);
    }
    for (*follower_count = 0; parcel != NULL; parcel = parcel_next(parcel))
        if (!is_untouched(parcel) || ++*follower_count > FOLLOWER_COUNT_MAX)
            return false;
    return true;
}

/*
 * The joined parcel goes to the end of the shelf, so those that came meanwhile are moved behind it again.
 * They are few enough to share its record, and so a crash cannot change the order.
 */
static void replace(struct store *store) {
    const struct merge *merge = &store->merge;
    struct parcel *parcel = find_parcel(store, merge->parts.items[0].parcel_number);
    size_t follower_count;
    if (!is_undisturbed(merge, parcel, &follower_count) || !store_has_room(store, ROOM_FOR_DELIVERY, 0))
        return;

    struct shelf *shelf = parcel->shelf;
    uint32_t marks = parcel->marks;
    uint64_t drained_bytes = shelf->queue->drained_bytes; /* Merging is not consuming. */
    uint64_t transaction = store_next_number(store);
    for (size_t i = 0; i < merge->parts.count; i++, parcel = parcel_next(parcel))
        store_add_claim(store, transaction, (struct claim){parcel, 0, .count = parcel->count});
    store->runtime->counters.batches_merged += merge->parts.count;
    store_add_parcel(store, transaction, shelf, marks, merge->joined);
    store_commit(store, transaction);
    shelf->queue->drained_bytes = MIN(shelf->queue->drained_bytes, drained_bytes);

    for (struct parcel *next; follower_count > 0; follower_count--, parcel = next) {
        next = parcel_next(parcel);
        store_place(store, parcel, shelf, 0);
    }
}

void merge_step(struct store *store) {
    struct merge *merge = &store->merge;
    if (merge->request.pending)
        return;
    if (merge->joined != NULL)
        replace(store);
    clear(merge);
    for (struct shelf *shelf;
         !merge->request.pending && store_has_room(store, ROOM_FOR_DELIVERY, 0) &&
         (shelf = LIST_FIRST(&store->grown_shelves, struct shelf, grown_entry)) != NULL;) {
        list_remove(&shelf->grown_entry);
        shelf->small_count = 0;
        start(store, shelf);
    }
}

void merge_fini(struct store *store) {
    (void)io_await(store->runtime->io, &store->merge.request);
    clear(&store->merge);
}
