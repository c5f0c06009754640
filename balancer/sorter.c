#include "balancer/sorter.h"

#include "balancer/slot.h"

/* ---- Without the lock ---- */

static size_t target_of(const struct route *route, const struct batch_item *item) {
    struct flowring_slice key = {"", 0};
    if (route == NULL)
        return 0;
    if (!item_find(item, route->attribute, &key) && route->keys_are_ids)
        key = (struct flowring_slice){&item->id, sizeof item->id};
    return route->slots[slot_of_key(key)];
}

static bool part_add(struct sorted_part *part, struct buffer_pool *pool, const struct batch_item *item) {
    struct batch_builder *builder = &part->builder;
    bool is_first = builder->count == 0;
    bool repeats_common = !is_first && part->common == item->common.data;
    size_t bytes = (repeats_common ? 0 : item->common.size) + item->attributes.size + item->content.size +
                   ITEM_OVERHEAD_BYTES;
    if (!builder_reserve(builder, pool, bytes, 2 * builder_bytes(builder)))
        return false;

    if (is_first || !id_equal(part->next_id, item->id))
        builder_add_id(builder, item->id);
    if (!repeats_common)
        builder_add_item(builder, ITEM_COMMON, item->common);
    bytes_copy(builder_add_flowfile(builder, item->attributes.size, item->content), item->attributes);
    part->next_id = (struct flowring_id){item->id.high, item->id.low + 1};
    part->common = item->common.data;
    return true;
}

/* The flowfiles keep their ids and their order. Those that are acknowledged are left out. */
static bool split(struct sorter *sorter) {
    size_t part_count = sorter->route != NULL ? sorter->route->target_count : 1;
    if ((sorter->parts = calloc(part_count, sizeof *sorter->parts)) == NULL)
        return false;
    sorter->part_count = part_count;
    struct batch_cursor cursor = view_seek(sorter->view, 0);
    for (uint32_t i = 0; i < sorter->view->count; i++) {
        struct batch_item item;
        cursor_next(&cursor, &item);
        bool is_acked = sorter->acked != NULL && bits_find(sorter->acked, i, i + 1, true) == i;
        if (!is_acked &&
            !part_add(&sorter->parts[target_of(sorter->route, &item)], sorter->batch->pool, &item))
            return false;
    }
    for (struct sorted_part *part = sorter->parts; part < sorter->parts + part_count; part++)
        if (part->builder.count > 0)
            part->batch = builder_seal(&part->builder, batch_header(sorter->batch).flags & BATCH_LZ4, 0);
    return true;
}

static int sort(struct io_request *request) {
    struct sorter *sorter = CONTAINER_OF(request, struct sorter, request);
    enum flowring_status status = view_open(sorter->batch, &sorter->view, &sorter->error);
    if (status != FLOWRING_OK)
        return status;
    struct batch_cursor cursor = view_seek(sorter->view, 0);
    struct batch_item first;
    cursor_next(&cursor, &first);
    sorter->first_target = target_of(sorter->route, &first);
    return !sorter->splits || split(sorter) ? FLOWRING_OK : FAIL_NO_MEMORY(&sorter->error);
}

/* ---- With it ---- */

static void start(struct sorter *sorter, struct store *store, struct parcel *parcel, struct route *route,
                  bool splits) {
    struct buffer *batch = store_fetch(store, parcel->pieces[0]);
    store_read_ahead(store, parcel->pieces[0]);
    if (batch == NULL)
        return;
    uint64_t *acked = NULL;
    if (parcel->acked_count > 0) {
        size_t bytes = bits_word_count(parcel->count) * sizeof *acked;
        if ((acked = runtime_allocate(store->runtime, bytes)) == NULL)
            return;
        memcpy(acked, parcel->acked, bytes);
    }
    *sorter =
        (struct sorter){{.kind = IO_COMPUTE, .call = sort, .work_bytes = batch_header(batch).body_bytes},
                        parcel->number,
                        parcel->acked_count,
                        acked,
                        route != NULL ? route_retain(route) : NULL,
                        splits,
                        .batch = buffer_retain(batch)};
    io_submit(store->runtime->io, &sorter->request);
}

bool sorter_ask(struct sorter *sorter, struct store *store, struct parcel *parcel, struct route *route,
                bool splits) {
    if (sorter->parcel_number == 0)
        start(sorter, store, parcel, route, splits);
    if (sorter->request.pending || sorter->parcel_number != parcel->number ||
        sorter->acked_count != parcel->acked_count || sorter->route != route || sorter->splits != splits)
        return false;
    if (sorter->request.result != FLOWRING_OK)
        runtime_fail(store->runtime, sorter->request.result, &sorter->error);
    return sorter->request.result == FLOWRING_OK;
}

void sorter_clear(struct sorter *sorter) {
    for (size_t i = 0; i < sorter->part_count; i++) {
        builder_discard(&sorter->parts[i].builder);
        buffer_release(sorter->parts[i].batch);
    }
    free(sorter->parts);
    free(sorter->acked);
    view_release(sorter->view);
    buffer_release(sorter->batch);
    route_release(sorter->route);
    *sorter = (struct sorter){0};
}

void sorter_step(struct sorter *sorter, struct runtime *runtime) {
    if (sorter->parcel_number == 0 || sorter->request.pending)
        return;
    sorter_clear(sorter);
    runtime_wake(runtime);
}

void sorter_fini(struct sorter *sorter, struct runtime *runtime) {
    (void)io_await(runtime->io, &sorter->request);
    sorter_clear(sorter);
}
