/* What a store keeps of each source: the latest ledger that it has seen, and its own latest receipt. */
#include "node/library/source/commit.h"

/* Past this, or SOURCE_COUNT_MAX keys, those that changed longest ago are forgotten. */
#define REMEMBERED_BYTES_MAX (256 * MIB)

struct flowring_slice remembered_bytes(const struct source *source) {
    return store_state(source->sources->store, state_key_of(STATE_LEDGER, source->key).text);
}

struct ledger remembered_ledger(const struct source *source) {
    struct ledger ledger;
    return ledger_parse(remembered_bytes(source), &ledger, NULL) == FLOWRING_OK
               ? ledger
               : (struct ledger){.serial = 0};
}

uint64_t remembered_receipt(const struct source *source) {
    struct decoder number =
        decoder_of(store_state(source->sources->store, state_key_of(STATE_RECEIPT, source->key).text));
    return decode_number(&number);
}

static void forget(struct store *store, struct state_key ledger_key) {
    uint64_t transaction = store_next_number(store);
    const struct flowring_slice nothing = {NULL, 0};
    store_add_state(store, transaction, ledger_key.text, nothing, false);
    store_add_state(store, transaction, state_key_of(STATE_RECEIPT, ledger_key.text + 1).text, nothing,
                    false);
    store_commit(store, transaction);
}

static void forget_oldest(struct sources *sources) {
    struct store *store = sources->store;
    struct tally total = {0, 0};
    struct state_key key = {{STATE_LEDGER}};
    if (store->state_index.count <= SOURCE_COUNT_MAX && store->state_bytes <= REMEMBERED_BYTES_MAX)
        return;
    for (struct state_key each = key; store_state_next(store, &each);)
        total = tally_plus(total, (struct tally){1, store_state(store, each.text).size});

    for (bool has_more = store_state_next(store, &key);
         has_more && (total.count > SOURCE_COUNT_MAX || total.bytes > REMEMBERED_BYTES_MAX);) {
        struct state_key oldest = key;
        const struct source *source = index_find(&sources->by_key, oldest.text + 1, by_name);
        has_more = store_state_next(store, &key);
        if (source != NULL && !list_is_empty(&source->undecided))
            continue;
        total = tally_minus(total, (struct tally){1, store_state(store, oldest.text).size});
        forget(store, oldest);
    }
}

void remember_ledger(struct source *source, struct flowring_slice bytes, uint64_t serial) {
    struct store *store = source->sources->store;
    struct flowring_slice before = remembered_bytes(source);
    if (bytes.size == 0 || serial < remembered_ledger(source).serial || slice_equal(before, bytes))
        return;
    bool grows = bytes.size > before.size;
    store_set_state(store, state_key_of(STATE_LEDGER, source->key).text, bytes);
    source->serial_min = MAX(source->serial_min, serial);
    source->lsn = store->journal.appended;
    if (grows)
        forget_oldest(source->sources);
}

void remember_receipt(struct source *source, uint64_t receipt) {
    struct store *store = source->sources->store;
    uint8_t number[NUMBER_BYTES_MAX];
    if (receipt == remembered_receipt(source))
        return;
    store_set_state(store, state_key_of(STATE_RECEIPT, source->key).text,
                    (struct flowring_slice){number, (size_t)(number_encode(number, receipt) - number)});
    source->lsn = store->journal.appended;
}

bool sources_are_remembered(const struct sources *sources) {
    return store_state_next(sources->store, &(struct state_key){{STATE_LEDGER}});
}

/* Each value becomes this store's own, from which a node alone goes on, or a cluster that has none. */
void sources_leave_cluster(struct sources *sources) {
    struct store *store = sources->store;
    sources_release_all(sources);
    for (struct state_key key = {{STATE_LEDGER}};
         store->runtime->failure == FLOWRING_OK && store_state_next(store, &key); key.text[1] = '\0') {
        struct ledger ledger;
        if (ledger_parse(store_state(store, key.text), &ledger, NULL) == FLOWRING_OK)
            store_set_state(store, state_key_of(STATE_CLUSTER, key.text + 1).text, ledger.value);
        forget(store, key);
    }
    LIST_EACH (source, &sources->all, struct source, entry)
        source->serial_min = 0;
    sources->term++;
}
