#include "node/library/core/ages.h"

#include "transport/store/room.h"

#include <time.h>

#define KEY state_key_of(STATE_TIMES, "").text
#define NOTE_PAUSE_NS (500 * MILLISECOND_NS)
#define SAVE_PAUSE_NS (10 * SECOND_NS)

uint64_t wall_clock_ms(void) {
    struct timespec now;
    ASSERT(clock_gettime(CLOCK_REALTIME, &now) == 0);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / MILLISECOND_NS;
}

/* Without a note, its parcels pass for as young as those of the next. This one's lose the least of their age.
 */
static void thin_out(struct ages *ages, uint64_t now_ms) {
    size_t least = 0;
    double least_loss = 2;
    for (size_t i = 0; i + 1 < ages->count; i++) {
        double loss = (double)(ages->notes[i + 1].time_ms - ages->notes[i].time_ms) /
                      (double)(now_ms - ages->notes[i].time_ms + 1);
        least = loss < least_loss ? i : least;
        least_loss = MIN(least_loss, loss);
    }
    memmove(&ages->notes[least], &ages->notes[least + 1], (--ages->count - least) * sizeof *ages->notes);
}

static struct time_note last_note(const struct ages *ages) {
    return ages->count > 0 ? ages->notes[ages->count - 1] : (struct time_note){0, 0};
}

static void note(struct ages *ages, uint64_t number) {
    uint64_t now_ms = MAX(wall_clock_ms(), last_note(ages).time_ms);
    if (ages->count == TIME_NOTE_COUNT_MAX)
        thin_out(ages, now_ms);
    ages->notes[ages->count++] = (struct time_note){number, now_ms};
}

static void load(struct ages *ages, const struct store *store) {
    for (struct decoder saved = decoder_of(store_state(store, KEY));
         saved.left > 0 && ages->count < TIME_NOTE_COUNT_MAX; ages->count++) {
        ages->notes[ages->count].number = last_note(ages).number + decode_number(&saved);
        ages->notes[ages->count].time_ms = last_note(ages).time_ms + decode_number(&saved);
    }
    ages->saved_number = last_note(ages).number;
    note(ages, store->last_number);
}

/* A write is for parcels that the last did not cover, so an idle node makes none. */
static bool holds_any_between(const struct store *store, uint64_t after, uint64_t through) {
    EACH_SHELF (shelf, store) {
        const struct parcel *first = shelf_first(shelf);
        if (first != NULL && first->number <= through &&
            LIST_LAST(&shelf->parcels, struct parcel, entry)->number > after)
            return true;
    }
    return false;
}

static void save(struct ages *ages, struct store *store) {
    if (journal_is_in_memory(&store->journal) ||
        !holds_any_between(store, ages->saved_number, last_note(ages).number) ||
        !store_has_room(store, ROOM_FOR_DELIVERY, 0))
        return;
    uint8_t bytes[TIME_NOTE_COUNT_MAX * 2 * NUMBER_BYTES_MAX];
    uint8_t *at = bytes;
    struct time_note before = {0, 0};
    for (size_t i = 0; i < ages->count; before = ages->notes[i++])
        at = number_encode(number_encode(at, ages->notes[i].number - before.number),
                           ages->notes[i].time_ms - before.time_ms);
    ages->saved_number = before.number;
    journal_begin_unawaited(&store->journal);
    store_set_state(store, KEY, (struct flowring_slice){bytes, (size_t)(at - bytes)});
    journal_end_unawaited(&store->journal);
}

/* Whether `pause_ns` has passed since something became so. `due_ns` is 0 while it is not. */
static bool is_due(struct runtime *runtime, bool is_so, uint64_t *due_ns, uint64_t pause_ns) {
    if (is_so && *due_ns == 0)
        *due_ns = runtime->now_ns + pause_ns;
    if (*due_ns == 0 || !runtime_reached(runtime, *due_ns))
        return false;
    *due_ns = 0;
    return true;
}

void ages_step(struct ages *ages, struct store *store) {
    struct runtime *runtime = store->runtime;
    if (store->journal.gate.is_held || runtime->failure != FLOWRING_OK) /* It may yet be replaced. */
        return;
    if (ages->count == 0)
        load(ages, store);
    bool has_noted =
        is_due(runtime, store->last_number > last_note(ages).number, &ages->note_ns, NOTE_PAUSE_NS);
    if (has_noted)
        note(ages, store->last_number);
    if (is_due(runtime, has_noted, &ages->save_ns, SAVE_PAUSE_NS))
        save(ages, store);
}

void ages_finish(struct ages *ages, struct store *store) {
    if (ages->count == 0 || store->runtime->failure != FLOWRING_OK)
        return;
    if (store->last_number > last_note(ages).number)
        note(ages, store->last_number);
    save(ages, store);
}

uint64_t age_ms_of(const struct ages *ages, uint64_t parcel_number) {
    uint64_t now_ms = wall_clock_ms();
    for (const struct time_note *note = ages->notes; note < ages->notes + ages->count; note++)
        if (note->number >= parcel_number)
            return now_ms - MIN(now_ms, note->time_ms);
    return 0;
}

uint64_t queue_age_ms(const struct ages *ages, const struct store_queue *queue) {
    uint64_t oldest = UINT64_MAX;
    LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
        if (shelf->parcel_count > 0)
            oldest = MIN(oldest, shelf_first(shelf)->number);
    return oldest != UINT64_MAX ? age_ms_of(ages, oldest) : 0;
}
