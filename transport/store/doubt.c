#include "transport/store/doubt.h"

#include "transport/store/internal.h"

void store_add_stale_state(struct store *store, uint64_t transaction, const char *key,
                           struct flowring_slice value) {
    PERFORM(store, OPERATION_STATE, .state = {transaction, value.data != NULL, true},
            .texts = {flowring_text(key), value});
}

void store_doubt_flowfiles(struct store *store) {
    EACH_SHELF (shelf, store)
        if (shelf->parcel_count > 0)
            store_mark(store, shelf, FLOWRING_POSSIBLE_DUPLICATE | FLOWRING_POSSIBLY_SEEN);
}

void store_doubt_state(struct store *store) {
    uint64_t transaction = store_next_number(store);
    LIST_EACH (state, &store->states, struct state, entry)
        if (state->key.text[0] == STATE_LOCAL && !state->is_stale)
            store_add_stale_state(store, transaction, state->key.text,
                                  (struct flowring_slice){state->value, state->size});
    store_commit(store, transaction);
}

bool store_state_next(const struct store *store, struct state_key *key) {
    const struct state *state = index_find(&store->state_index, key->text, by_name);
    do
        state = state == NULL ? LIST_FIRST(&store->states, struct state, entry)
                              : LIST_NEXT(&store->states, state, struct state, entry);
    while (state != NULL && state->key.text[0] != key->text[0]);
    if (state != NULL)
        *key = state->key;
    return state != NULL;
}
