#include "balancer/sorter.h"

/* ---- Without the lock ---- */

static size_t target_of(const struct route *route, const struct batch_item *item) {
    struct flowring_slice key = {"", 0};
    if (route == NULL)
        return 0;
    if (!item_find(item, route->attribute, &key) && route->keys_are_ids)
        key = (struct flowring_slice){&item->id, sizeof item->id};
    return route_target(route, key);
}

static bool part_add(struct sorted_part *part, struct buffer_pool *pool, const struct batch_item *item) {
    const struct flowring_slice no_changes = {NULL, 0};
    if (!builder_reserve(&part->builder, pool, copy_bytes(&part->copier, item, no_changes),
                         2 * builder_bytes(&part->builder)))
        return false;
    builder_add_copy(&part->builder, &part->copier, item, no_changes);
    return true;
}

/* The flowfiles keep their ids and their order. Those that are held are left out. */
static bool split(struct sorter *sorter) {
    size_t part_count = sorter->route != NULL ? sorter->route->target_count : 1;
    if ((sorter->parts = calloc(part_count, sizeof *sorter->parts)) == NULL)
        return false;
    sorter->part_count = part_count;
    struct batch_cursor cursor = view_seek(sorter->view, 0);
    for (uint32_t i = 0; i < sorter->view->count; i++) {
        struct batch_item item;
        cursor_next(&cursor, &item);
        bool is_held = sorter->held != NULL && bits_find(sorter->held, i, i + 1, true) == i;
        if (!is_held &&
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

static size_t held_bytes(const struct parcel *parcel) {
    return bits_word_count(parcel->count) * sizeof *parcel->held;
}

static bool is_held_alike(const struct sorter *sorter, const struct parcel *parcel) {
    return sorter->held == NULL ? parcel->held_count == 0
                                : memcmp(sorter->held, parcel->held, held_bytes(parcel)) == 0;
}

static void start(struct sorter *sorter, struct store *store, struct parcel *parcel, struct route *route,
                  bool splits) {
    struct buffer *batch = store_fetch(store, parcel->pieces[0]);
    store_read_ahead(store, parcel->pieces[0]);
    if (batch == NULL)
        return;
    uint64_t *held = NULL;
    if (parcel->held_count > 0) {
        if ((held = runtime_allocate(store->runtime, held_bytes(parcel))) == NULL)
            return;
        memcpy(held, parcel->held, held_bytes(parcel));
    }
    *sorter =
        (struct sorter){{.kind = IO_COMPUTE, .call = sort, .work_bytes = batch_header(batch).body_bytes},
                        parcel->number,
                        held,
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
        !is_held_alike(sorter, parcel) || sorter->route != route || sorter->splits != splits)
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
    free(sorter->held);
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
