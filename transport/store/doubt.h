/* For a store, or a key of its state, that may have gone back in time. */
#pragma once

#include "transport/store/store.h"

/* Marks every committed flowfile as a possible duplicate. */
void store_doubt_flowfiles(struct store *store);

/* Makes every key of the host's state stale. */
void store_doubt_state(struct store *store);

/* Like store_add_state(), but the key stays stale. */
void store_add_stale_state(struct store *store, uint64_t transaction, const char *key,
                           struct flowring_slice value);

/* Walks the keys of one space, in the order of their last change. Start from the space's letter alone. */
bool store_state_next(const struct store *store, struct state_key *key);
