/* Small named values that change as part of a commit. */
#include "transport/store/internal.h"

static struct buffer *copy_value(struct store *store, struct flowring_slice value) {
    struct buffer *copy = buffer_create(&store->runtime->buffers, value.size);
    if (copy == NULL)
        runtime_fail_no_memory(store->runtime);
    else
        copy->size = (size_t)(bytes_copy(copy->data, value) - copy->data);
    return copy;
}

bool apply_state(struct store *store, const struct operation *operation) {
    struct state_key key;
    if (!text_to_name(operation->texts[0], key.text, sizeof key.text))
        return false;
    struct transaction *transaction = transaction_named(store, operation->state.transaction);
    struct state *state = transaction == NULL ? NULL : runtime_allocate(store->runtime, sizeof *state);
    if (state == NULL)
        return false;
    state->key = key;
    state->is_set = operation->state.is_set != 0;
    state->is_stale = operation->state.is_stale != 0;
    state->value =
        operation->shared != NULL ? buffer_retain(operation->shared) : copy_value(store, operation->texts[1]);
    if (state->value == NULL) {
        free(state);
        return false;
    }
    list_append(&transaction->states, &state->entry);
    return true;
}

void state_free(struct state *state) {
    buffer_release(state->value);
    free(state);
}

void state_destroy(struct store *store, struct state *state) {
    store->state_bytes -= strlen(state->key.text) + state->value->size;
    index_remove(&store->state_index, state, by_name);
    list_remove(&state->entry);
    state_free(state);
}

bool state_commit(struct store *store, struct state *state) {
    struct state *old = index_find(&store->state_index, state->key.text, by_name);
    if (old != NULL)
        state_destroy(store, old);
    *(state->is_set ? &state->lsn : &store->state_removal_lsn) = store->journal.appended;
    list_remove(&state->entry);

    if (state->is_set && index_add(&store->state_index, state, by_name)) {
        store->state_bytes += strlen(state->key.text) + state->value->size;
        list_append(&store->states, &state->entry);
        return true;
    }
    if (state->is_set)
        runtime_fail_no_memory(store->runtime);
    state_free(state);
    return store->runtime->failure == FLOWRING_OK;
}

static void add_state(struct store *store, uint64_t transaction, const char *key, struct buffer *value,
                      bool is_set, bool is_stale) {
    PERFORM(store, OPERATION_STATE, .state = {transaction, is_set, is_stale},
            .texts = {flowring_text(key), buffer_slice(value)}, .shared = value);
}

void store_add_state(struct store *store, uint64_t transaction, const char *key, struct flowring_slice value,
                     bool is_stale) {
    struct buffer *copy = copy_value(store, value);
    if (copy != NULL)
        add_state(store, transaction, key, copy, value.data != NULL, is_stale);
    buffer_release(copy);
}

void store_set_state(struct store *store, const char *key, struct flowring_slice value) {
    uint64_t transaction = store_next_number(store);
    store_add_state(store, transaction, key, value, false);
    store_commit(store, transaction);
}

uint64_t store_state_lsn(const struct store *store, const char *key) {
    const struct state *state = index_find(&store->state_index, key, by_name);
    return state != NULL ? state->lsn : store->state_removal_lsn;
}

bool store_state_is_stale(const struct store *store, const char *key) {
    const struct state *state = index_find(&store->state_index, key, by_name);
    return state != NULL ? state->is_stale
                         : key[0] == STATE_LOCAL && store_state(store, FORGOTTEN_KEY).data != NULL;
}

struct flowring_slice store_state(const struct store *store, const char *key) {
    const struct state *state = index_find(&store->state_index, key, by_name);
    return state != NULL ? buffer_slice(state->value) : (struct flowring_slice){NULL, 0};
}

void store_doubt_state(struct store *store) {
    uint64_t transaction = store_next_number(store);
    LIST_EACH (state, &store->states, struct state, entry)
        if (state->key.text[0] == STATE_LOCAL && !state->is_stale)
            add_state(store, transaction, state->key.text, state->value, true, true);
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
