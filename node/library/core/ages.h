/*
 * How long flowfiles have been in a store. Parcels carry no time, but their numbers only grow, so it is
 * enough to note now and then which number was given out last. Old notes are thinned out, and they are kept
 * as state.
 */
#pragma once

#include "transport/store/store.h"

enum { TIME_NOTE_COUNT_MAX = 256 };

/* Zeroed is not yet loaded. */
struct ages {
    struct time_note {
        uint64_t number;
        uint64_t time_ms; /* Since 1970. No number up to this one is younger. */
    } notes[TIME_NOTE_COUNT_MAX];
    size_t count;
    uint64_t note_ns; /* When the next is due, or 0. */
    uint64_t save_ns; /* Likewise for storing them. */
    uint64_t saved_number;
};

void ages_step(struct ages *ages, struct store *store);
void ages_finish(struct ages *ages, struct store *store); /* Before the store does. */

uint64_t age_ms_of(const struct ages *ages, uint64_t parcel_number);

/* Of its oldest flowfile, or 0. */
uint64_t queue_age_ms(const struct ages *ages, const struct store_queue *queue);

uint64_t wall_clock_ms(void);
