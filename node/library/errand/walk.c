/* Errands that read flowfiles. A batch is opened without the lock, so its parcel is found anew afterwards. */
#include "node/library/core/flowfile.h"
#include "node/library/errand/internal.h"
#include "transport/io/linux.h"

#include <stdlib.h>

#define SIGHTINGS_BYTES_MAX (64 * KIB)

static bool has_loaded_more(const struct condition *condition) {
    return ((const struct counters *)condition->subject)->batches_loaded > condition->number;
}

/* Answers FLOWRING_END if the parcel has gone, or has no such piece. */
static enum flowring_status open_piece(struct flowring_node *node, const struct errand *errand,
                                       uint64_t number, uint64_t index, struct batch_view **view,
                                       struct flowring_error *error) {
    struct counters *counters = &node->runtime.counters;
    struct buffer *batch = NULL;
    node_lock(node);
    enum flowring_status status = errand_check(node, error);
    while (status == FLOWRING_OK && batch == NULL) {
        struct parcel *parcel = find_parcel(&node->store, number);
        if (parcel == NULL || !parcel->committed || parcel->is_damaged || index >= parcel->piece_count) {
            status = FLOWRING_END;
            break;
        }
        batch = store_fetch(&node->store, parcel->pieces[index]);
        store_read_ahead(&node->store, parcel->pieces[index]);
        if (batch != NULL)
            buffer_retain(batch);
        else
            status = errand_await_disk(
                node, errand, (struct condition){has_loaded_more, counters, counters->batches_loaded}, error);
    }
    node_unlock(node);
    if (status == FLOWRING_OK)
        status = view_open(batch, view, error);
    buffer_release(batch);
    return status;
}

enum flowring_status errand_read(struct flowring_node *node, const struct errand *errand,
                                 struct answer *answer) {
    struct batch_view *view = NULL;
    struct batch_item item;
    enum flowring_status status =
        open_piece(node, errand, errand->from.parcel, errand->bound, &view, &answer->error);
    if (status == FLOWRING_OK && errand->from.index < view->count) {
        struct batch_cursor cursor = view_seek(view, (uint32_t)errand->from.index);
        cursor_next(&cursor, &item);
        encode_raw(&answer->payload, item.content.data, item.content.size);
    } else if (status == FLOWRING_OK || status == FLOWRING_END) {
        status = FAIL(&answer->error, FLOWRING_INVALID, "the flowfile has moved on; look for it again");
    }
    view_release(view);
    return status;
}

/* ---- Walking a share ---- */

struct walk {
    struct flowring_node *node;
    const struct errand *errand;
    struct answer *answer;
    ARRAY(struct flowring_slice) uuids; /* Sorted. With none, a listing wants every flowfile. */
    ARRAY(uint64_t) numbers;
};

static int by_bytes(const void *a, const void *b) {
    const struct flowring_slice *left = a, *right = b;
    return left->size != right->size ? (left->size > right->size) - (left->size < right->size)
                                     : memcmp(left->data, right->data, left->size);
}

static bool read_uuids(struct walk *walk) {
    for (struct decoder rest = decoder_of(walk->errand->arguments); rest.left > 0;)
        if (!ARRAY_APPEND(&walk->uuids, decode_slice(&rest)))
            return false;
    if (walk->uuids.count > 1)
        qsort(walk->uuids.items, walk->uuids.count, sizeof *walk->uuids.items, by_bytes);
    return true;
}

static bool is_sought(const struct walk *walk, const struct batch_item *item) {
    struct flowring_slice uuid;
    struct taken taken = {.shown.id = item->id, .attributes = item->attributes, .common = item->common};
    return walk->uuids.count > 0 && flowring_attribute_find(&taken.shown, "uuid", &uuid) &&
           bsearch(&uuid, walk->uuids.items, walk->uuids.count, sizeof uuid, by_bytes) != NULL;
}

/* The walk ends with the parcels that were there when it began, however fast others come. */
static enum flowring_status list_parcels(struct walk *walk) {
    struct store *store = &walk->node->store;
    struct answer *answer = walk->answer;
    node_lock(walk->node);
    enum flowring_status status = errand_check(walk->node, &answer->error);
    const struct store_queue *queue = index_find(&store->queue_index, walk->errand->queue, by_name);
    answer->bound = walk->errand->bound != 0 ? walk->errand->bound : store->last_number;
    if (status == FLOWRING_OK && queue != NULL)
        LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
            LIST_EACH (parcel, &shelf->parcels, struct parcel, entry)
                if (parcel->number >= walk->errand->from.parcel && parcel->number <= answer->bound &&
                    !ARRAY_APPEND(&walk->numbers, parcel->number))
                    status = FAIL_NO_MEMORY(&answer->error);
    monitor_unlock_unchanged(&walk->node->monitor);
    if (walk->numbers.count > 1)
        qsort(walk->numbers.items, walk->numbers.count, sizeof *walk->numbers.items, by_number);
    return status;
}

static enum flowring_stage stage_of(const struct parcel *parcel, uint32_t index) {
    if (parcel->shelf->key.kind != SHELF_QUEUED)
        return parcel->shelf->key.kind == SHELF_WAITING ? FLOWRING_STAGE_OUTBOUND : FLOWRING_STAGE_SENT;
    return parcel_is_held_at(parcel, index) ? FLOWRING_STAGE_TAKEN : FLOWRING_STAGE_QUEUED;
}

static void add_sighting(const struct walk *walk, const struct parcel *parcel, uint32_t index,
                         const struct batch_item *item) {
    struct encoder *out = &walk->answer->payload;
    encode_number(out, parcel->number);
    encode_number(out, index);
    encode_id(out, item->id);
    encode_number(out, parcel->piece_count > 1 ? parcel->content_bytes : item->content.size);
    encode_number(out, parcel->marks | (index < parcel->seen_count ? FLOWRING_POSSIBLY_SEEN : 0));
    encode_number(out, stage_of(parcel, index));
    encode_name(out, parcel->shelf->key.node);
    encode_number(out, age_ms_of(&walk->node->ages, parcel->number));
    encode_slice(out, item->attributes);
    encode_slice(out, item->common);
}

/* Only queued parcels can lose some of their flowfiles: the others go on as they were sealed. */
static void drop(const struct walk *walk, struct parcel *parcel, uint32_t index) {
    struct store *store = &walk->node->store;
    struct flowring_queue_change *change = &walk->answer->change;
    enum flowring_stage stage = stage_of(parcel, index);
    if (stage == FLOWRING_STAGE_QUEUED || (stage == FLOWRING_STAGE_OUTBOUND && parcel->count == 1)) {
        uint64_t transaction = store_next_number(store);
        store_add_claim(store, transaction, (struct claim){parcel, index, .count = 1});
        store_commit(store, transaction);
        store->runtime->counters.flowfiles_dropped++;
        change->done_count++;
    } else {
        ++*(stage == FLOWRING_STAGE_TAKEN ? &change->taken_count : &change->outbound_count);
    }
}

/* With the lock. */
static void visit(const struct walk *walk, const struct batch_item *item) {
    struct position at = walk->answer->next;
    struct parcel *parcel = find_parcel(&walk->node->store, at.parcel);
    if (parcel == NULL || parcel_has_acked(parcel, (uint32_t)at.index))
        return;
    if (walk->errand->kind == ERRAND_LIST)
        add_sighting(walk, parcel, (uint32_t)at.index, item);
    else
        drop(walk, parcel, (uint32_t)at.index);
}

/* A listing wants every flowfile, and soon fills its answer, so it keeps the lock. A search seldom needs it.
 */
static void walk_view(const struct walk *walk, const struct batch_view *view) {
    struct position *at = &walk->answer->next;
    struct batch_cursor cursor = view_seek(view, (uint32_t)MIN(at->index, view->count - 1));
    bool wants_all = walk->uuids.count == 0 && walk->errand->kind == ERRAND_LIST;
    if (wants_all)
        node_lock(walk->node);
    for (struct batch_item item; at->index < view->count && walk->answer->payload.size < SIGHTINGS_BYTES_MAX;
         at->index++) {
        cursor_next(&cursor, &item);
        if (wants_all) {
            visit(walk, &item);
        } else if (is_sought(walk, &item)) {
            node_lock(walk->node);
            visit(walk, &item);
            node_unlock(walk->node);
        }
    }
    if (wants_all)
        monitor_unlock_unchanged(&walk->node->monitor);
}

/* Answers FLOWRING_END at the parcel's end, and FLOWRING_OK if the answer is full before that. */
static enum flowring_status walk_parcel(const struct walk *walk) {
    const struct position *at = &walk->answer->next;
    struct batch_view *view;
    enum flowring_status status =
        open_piece(walk->node, walk->errand, at->parcel, 0, &view, &walk->answer->error);
    if (status != FLOWRING_OK)
        return status;
    walk_view(walk, view);
    status = at->index < view->count ? FLOWRING_OK : FLOWRING_END;
    view_release(view);
    return status;
}

enum flowring_status errand_walk(struct flowring_node *node, const struct errand *errand,
                                 struct answer *answer) {
    struct walk walk = {node, errand, answer, .uuids.count = 0};
    uint64_t deadline_ns = linux_now_ns() + ERRAND_NS;
    enum flowring_status status = read_uuids(&walk) ? list_parcels(&walk) : FAIL_NO_MEMORY(&answer->error);
    status = status == FLOWRING_OK ? FLOWRING_END : status;
    for (size_t i = 0; status == FLOWRING_END && i < walk.numbers.count; i++) {
        uint64_t number = walk.numbers.items[i];
        bool has_found = errand->kind == ERRAND_LIST && walk.uuids.count > 0 && answer->payload.size > 0;
        answer->next = (struct position){number, number == errand->from.parcel ? errand->from.index : 0};
        status = has_found || (i > 0 && linux_now_ns() >= deadline_ns) ? FLOWRING_OK : walk_parcel(&walk);
    }
    ARRAY_FINI(&walk.uuids);
    ARRAY_FINI(&walk.numbers);
    return status;
}
