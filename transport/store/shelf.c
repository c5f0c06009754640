/* Queues, their shelves, and the numbering of streams. */
#include "transport/store/internal.h"

static uint64_t now_ns(const struct store *store) {
    return store->runtime->io->system->now_ns(store->runtime->io);
}

static struct store_queue *queue_named(struct store *store, const char *name) {
    struct store_queue *queue = index_find(&store->queue_index, name, by_name);
    if (queue != NULL || (queue = runtime_allocate(store->runtime, sizeof *queue)) == NULL)
        return queue;
    name_copy(queue->name, name);
    queue->stream_number = NO_STREAM;
    if (!index_add(&store->queue_index, queue, by_name)) {
        runtime_fail_no_memory(store->runtime);
        free(queue);
        return NULL;
    }
    list_init(&queue->shelves);
    list_append(&store->queues, &queue->entry);
    return queue;
}

/* A queue comes into being with its queued shelf. */
bool apply_shelf(struct store *store, const struct operation *operation) {
    char name[NAME_SIZE];
    struct shelf_key key = {
        .kind = (enum shelf_kind)operation->shelf.kind,
        .tag = {operation->shelf.tag_high, operation->shelf.tag_low},
        .link_index = (uint32_t)operation->shelf.link_index,
    };
    if (operation->shelf.kind >= SHELF_KIND_COUNT || find_shelf(store, operation->shelf.shelf) != NULL ||
        !text_to_name(operation->texts[0], name, NAME_SIZE) || !name_is_valid(name) ||
        !text_to_name(operation->texts[1], key.node, NAME_SIZE))
        return false;
    struct store_queue *queue = queue_named(store, name);
    if (queue == NULL || (key.kind == SHELF_QUEUED) != (queue->queued == NULL))
        return false;
    struct shelf *shelf = numbered_create(store, &store->shelf_index, operation->shelf.shelf, sizeof *shelf);
    if (shelf == NULL && queue->queued == NULL)
        queue_destroy(store, queue);
    if (shelf == NULL)
        return false;

    shelf->queue = queue;
    shelf->key = key;
    shelf->lsn = store->journal.appended;
    shelf->detached_ns = now_ns(store);
    shelf->end_ns = NEVER;
    list_init(&shelf->parcels);
    list_init(&shelf->grown_entry);
    list_append(&queue->shelves, &shelf->entry);
    if (key.kind == SHELF_QUEUED)
        queue->queued = shelf;
    return true;
}

static struct shelf *shelf_create(struct store *store, const char *queue_name, const struct shelf_key *key) {
    uint64_t number = store_next_number(store);
    PERFORM(store, OPERATION_SHELF,
            .shelf = {number, key->kind, key->tag.high, key->tag.low, key->link_index},
            .texts = {flowring_text(queue_name), flowring_text(key->node)});
    return find_shelf(store, number);
}

void shelf_destroy(struct store *store, struct shelf *shelf) {
    LIST_EACH_SAFE (parcel, &shelf->parcels, struct parcel, entry)
        parcel_destroy(store, parcel);
    index_remove(&store->shelf_index, shelf, by_number);
    list_remove(&shelf->grown_entry);
    list_remove(&shelf->entry);
    free(shelf);
}

void queue_destroy(struct store *store, struct store_queue *queue) {
    LIST_EACH_SAFE (shelf, &queue->shelves, struct shelf, entry)
        shelf_destroy(store, shelf);
    index_remove(&store->queue_index, queue, by_name);
    list_remove(&queue->entry);
    if (queue->holder != NULL)
        *queue->holder = &store->no_queue;
    free(queue);
}

struct store_queue *store_queue(struct store *store, const char *name) {
    struct store_queue *queue = index_find(&store->queue_index, name, by_name);
    if (queue != NULL || store->queue_index.count >= KNOWN_QUEUE_COUNT_MAX)
        return queue;
    struct shelf *queued = shelf_create(store, name, &(struct shelf_key){.kind = SHELF_QUEUED});
    return queued != NULL ? queued->queue : NULL;
}

void store_queue_open(struct store_queue *queue, struct tally capacity) {
    ASSERT(queue->stream_number != NO_STREAM);
    queue->is_open = true;
    queue->capacity = capacity;
    queue->holder = NULL;
}

void store_queue_close(struct store_queue **holder) {
    struct store_queue *queue = *holder;
    queue->is_open = false;
    queue->capacity = (struct tally){0, 0};
    queue->terms = (struct terms){0, 0};
    queue->holder = holder;
}

void shelf_attach(struct shelf *shelf, void *user) {
    ASSERT(shelf->user == NULL, "one link at a time works a stream");
    shelf->user = user;
    shelf->end_ns = NEVER;
    shelf->queue->user_counts[shelf->key.kind]++;
}

void shelf_detach(struct store *store, struct shelf *shelf) {
    shelf->user = NULL;
    shelf->detached_ns = store->runtime->now_ns;
    shelf->queue->user_counts[shelf->key.kind]--;
}

struct shelf_key shelf_key_of(enum shelf_kind kind, const char *node, struct flowring_id tag,
                              uint32_t link_index) {
    struct shelf_key key = {.kind = kind, .tag = tag, .link_index = link_index};
    name_copy(key.node, node);
    return key;
}

bool shelf_key_equal(const struct shelf_key *a, const struct shelf_key *b) {
    return a->kind == b->kind && a->link_index == b->link_index && id_equal(a->tag, b->tag) &&
           strcmp(a->node, b->node) == 0;
}

struct shelf *store_shelf(struct store *store, struct store_queue *queue, const struct shelf_key *key) {
    LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
        if (shelf_key_equal(&shelf->key, key))
            return shelf;
    return shelf_create(store, queue->name, key);
}

struct tally store_held(const struct store *store) {
    struct tally held = {0, 0};
    LIST_EACH (queue, &store->queues, struct store_queue, entry)
        held = tally_plus(held, store_queue_held(queue));
    return held;
}

uint64_t store_drain_rate(const struct store *store, const struct store_queue *queue) {
    uint64_t busy_ns = queue->busy_ns;
    if (queue->queued->parcel_count > 0 && store->runtime->now_ns > queue->busy_since_ns)
        busy_ns += store->runtime->now_ns - queue->busy_since_ns;
    return (uint64_t)((double)queue->drained_bytes * (double)SECOND_NS /
                      (double)MAX(busy_ns, MILLISECOND_NS));
}

/* ---- Parcels come and go ---- */

static void note_arrival(const struct store *store, struct store_queue *queue) {
    if (queue->queued->parcel_count == 0)
        queue->unserved_ns = queue->busy_since_ns = now_ns(store);
    else if (queue->is_starved)
        queue->unserved_ns = now_ns(store);
    queue->is_starved = false;
}

void shelf_add(struct store *store, struct shelf *shelf, struct parcel *parcel) {
    struct tally *total = &shelf->queue->tallies[shelf->key.kind];
    if (shelf->key.kind == SHELF_QUEUED)
        note_arrival(store, shelf->queue);
    if (shelf->key.kind == SHELF_WAITING)
        runtime_wake(store->runtime);

    parcel->shelf = shelf;
    parcel->transaction = NULL;
    parcel->committed = true;
    parcel->lsn = store->journal.appended;
    list_append(&shelf->parcels, &parcel->entry);
    shelf->parcel_count++;
    shelf->tally = tally_plus(shelf->tally, parcel_tally(parcel));
    *total = tally_plus(*total, parcel_tally(parcel));
    merge_note_arrival(store, parcel);
}

void shelf_shrink(struct shelf *shelf, struct tally gone) {
    struct tally *total = &shelf->queue->tallies[shelf->key.kind];
    shelf->tally = tally_minus(shelf->tally, gone);
    *total = tally_minus(*total, gone);
}

void shelf_remove(struct parcel *parcel) {
    struct shelf *shelf = parcel->shelf;
    if (shelf->queue->held_through == parcel)
        shelf->queue->held_through = LIST_PREVIOUS(&shelf->parcels, parcel, struct parcel, entry);
    shelf_shrink(shelf, parcel_tally(parcel));
    shelf->parcel_count--;
    list_remove(&parcel->entry);
}

bool apply_place(struct store *store, const struct operation *operation) {
    struct parcel *parcel = find_parcel(store, operation->place.parcel);
    struct shelf *shelf = find_shelf(store, operation->place.shelf);
    if (parcel == NULL || !parcel->committed || parcel->held_count > 0 || shelf == NULL ||
        shelf->key.kind == SHELF_RECEIVED)
        return false;
    parcel->shelf->lsn = store->journal.appended;
    shelf_remove(parcel);
    parcel->marks |= (uint32_t)operation->place.marks | parcel_marks_to_carry(parcel);
    parcel->seen_count = 0;
    ARRAY_FINI(&parcel->returns);
    parcel->sequence = shelf->key.kind == SHELF_ASSIGNED ? ++shelf->last : 0;
    shelf_add(store, shelf, parcel);
    return true;
}

void store_place(struct store *store, struct parcel *parcel, struct shelf *shelf, uint32_t marks) {
    ASSERT(parcel->shelf->queue == shelf->queue, "a flowfile stays in its queue");
    PERFORM(store, OPERATION_PLACE, .place = {parcel->number, shelf->number, marks});
}

bool apply_mark(struct store *store, const struct operation *operation) {
    struct shelf *shelf = find_shelf(store, operation->mark.shelf);
    struct parcel *only = find_parcel(store, operation->mark.shelf);
    if (shelf != NULL)
        LIST_EACH (parcel, &shelf->parcels, struct parcel, entry)
            parcel->marks |= (uint32_t)operation->mark.marks;
    else if (only != NULL)
        only->marks |= (uint32_t)operation->mark.marks;
    return shelf != NULL || only != NULL;
}

void store_mark(struct store *store, struct shelf *shelf, uint32_t marks) {
    PERFORM(store, OPERATION_MARK, .mark = {shelf->number, marks});
}

/* The first format can mark only whole shelves. */
uint64_t store_mark_oldest(struct store *store, struct shelf *shelf, uint64_t count, uint32_t marks) {
    uint64_t marked_count = 0;
    if (count >= shelf->tally.count || store->journal.format == FORMAT_PLAIN) {
        store_mark(store, shelf, marks);
        return shelf->tally.count;
    }
    for (struct parcel *parcel = shelf_first(shelf); marked_count < count; parcel = parcel_next(parcel)) {
        PERFORM(store, OPERATION_MARK, .mark = {parcel->number, marks});
        marked_count += parcel_tally(parcel).count;
    }
    return marked_count;
}

void store_doubt_flowfiles(struct store *store) {
    EACH_SHELF (shelf, store) {
        if (shelf->key.kind == SHELF_RECEIVED)
            store_suspect(store, shelf, SUSPECT_ALL);
        else if (shelf->parcel_count > 0)
            store_mark(store, shelf, FLOWRING_POSSIBLE_DUPLICATE | FLOWRING_POSSIBLY_SEEN);
    }
}

/* A stand-in may have passed over these numbers, or given them to other batches, so no ack may settle them.
 */
void store_doubt_sequences(struct store *store) {
    if (store->journal.format != FORMAT_MIRRORED)
        return;
    EACH_SHELF (shelf, store) {
        if (shelf->key.kind != SHELF_ASSIGNED || shelf->user != NULL || shelf->parcel_count == 0)
            continue;
        struct shelf *unrouted = store_shelf(store, shelf->queue, &(struct shelf_key){.kind = SHELF_WAITING});
        if (unrouted == NULL)
            return;
        LIST_EACH_SAFE (parcel, &shelf->parcels, struct parcel, entry)
            store_place(store, parcel, unrouted, FLOWRING_POSSIBLE_DUPLICATE);
    }
}

/* ---- Sequences ---- */

bool apply_sequence(struct store *store, const struct operation *operation) {
    struct shelf *shelf = find_shelf(store, operation->sequence.shelf);
    if (shelf == NULL || shelf->key.kind < SHELF_ASSIGNED)
        return false;
    shelf->last = operation->sequence.last;
    shelf->settled = operation->sequence.settled;
    shelf->lsn = store->journal.appended;
    for (struct parcel *parcel; (parcel = shelf_first(shelf)) != NULL && parcel->sequence <= shelf->settled;)
        parcel_destroy(store, parcel);
    return true;
}

void store_skip(struct store *store, struct shelf *shelf, uint64_t sequence) {
    if (shelf->last == 0 && sequence > 0)
        PERFORM(store, OPERATION_SEQUENCE, .sequence = {shelf->number, sequence, 0});
}

void store_suspect(struct store *store, struct shelf *shelf, uint64_t sequence) {
    PERFORM(store, OPERATION_SEQUENCE, .sequence = {shelf->number, shelf->last, sequence});
}

void store_settle(struct store *store, struct shelf *shelf, uint64_t sequence) {
    ASSERT(sequence <= shelf->last,
           "a sequence that cannot be true is resolved by resending, never by dropping");
    journal_begin_unawaited(&store->journal); /* After a crash, the peer would say it again. */
    PERFORM(store, OPERATION_SEQUENCE, .sequence = {shelf->number, shelf->last, sequence});
    journal_end_unawaited(&store->journal);
}

bool apply_renumber(struct store *store, const struct operation *operation) {
    struct shelf *shelf = find_shelf(store, operation->renumber.shelf);
    if (shelf == NULL || shelf->key.kind != SHELF_ASSIGNED)
        return false;
    shelf->settled = operation->renumber.stated;
    shelf->last = MAX(shelf->last, shelf->settled);
    shelf->lsn = store->journal.appended;
    LIST_EACH (parcel, &shelf->parcels, struct parcel, entry) {
        parcel->sequence = ++shelf->last;
        parcel->marks |= FLOWRING_POSSIBLE_DUPLICATE;
    }
    LIST_EACH (other, &shelf->queue->shelves, struct shelf, entry)
        if (other->key.kind == SHELF_WAITING)
            LIST_EACH (parcel, &other->parcels, struct parcel, entry)
                if (parcel->number <= operation->renumber.suspect_number_max)
                    parcel->marks |= FLOWRING_POSSIBLE_DUPLICATE;
    return true;
}

/* If it is this store that has gone back in time, it may already have sent what it found waiting. */
void store_renumber(struct store *store, struct shelf *shelf, uint64_t stated) {
    PERFORM(store, OPERATION_RENUMBER,
            .renumber = {shelf->number, stated, stated > shelf->last ? store->opened_number : 0});
}
