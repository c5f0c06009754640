#include "transport/store/internal.h"

#define FIELDS_OF(member) (sizeof((struct operation){0}.member) / sizeof(uint64_t))

static const struct {
    size_t field_count;
    size_t text_count;
    operation_handler *apply;
} KINDS[OPERATION_KIND_COUNT] = {
    [OPERATION_SHELF] = {FIELDS_OF(shelf), 2, apply_shelf},
    [OPERATION_SEQUENCE] = {FIELDS_OF(sequence), 0, apply_sequence},
    [OPERATION_RENUMBER] = {FIELDS_OF(renumber), 0, apply_renumber},
    [OPERATION_PLACE] = {FIELDS_OF(place), 0, apply_place},
    [OPERATION_PARCEL] = {FIELDS_OF(parcel), 0, apply_parcel},
    [OPERATION_PIECE] = {FIELDS_OF(piece) - 1, 1, apply_piece},
    [OPERATION_CLAIM] = {FIELDS_OF(claim), 0, apply_claim},
    [OPERATION_STATE] = {FIELDS_OF(state), 2, apply_state},
    [OPERATION_PREPARE] = {FIELDS_OF(prepare), 1, apply_prepare},
    [OPERATION_COMMIT] = {FIELDS_OF(commit), 0, apply_commit},
    [OPERATION_ABORT] = {FIELDS_OF(abort), 0, apply_abort},
    [OPERATION_SEEN] = {FIELDS_OF(seen), 0, apply_seen},
    [OPERATION_OPENED] = {0, 0, apply_opened},
    [OPERATION_CLOSED] = {0, 0, apply_closed},
    [OPERATION_NUMBERS] = {FIELDS_OF(numbers), 0, apply_numbers},
    [OPERATION_MARK] = {FIELDS_OF(mark), 0, apply_mark},
    [OPERATION_DISCARD] = {FIELDS_OF(discard), 0, apply_discard},
    [OPERATION_AMENDED_PIECE] = {FIELDS_OF(piece), 2, apply_piece},
};

void operation_encode(struct encoder *encoder, const struct operation *operation) {
    encode_number(encoder, operation->kind);
    for (size_t i = 0; i < KINDS[operation->kind].field_count; i++)
        encode_number(encoder, operation->fields[i]);
    for (size_t i = 0; i < KINDS[operation->kind].text_count - (operation->shared != NULL); i++)
        encode_slice(encoder, operation->texts[i]);
    if (operation->shared != NULL)
        encode_number(encoder, operation->shared->size);
}

static bool operation_decode(struct decoder *decoder, struct operation *operation) {
    *operation = (struct operation){.kind = decode_u32(decoder, OPERATION_KIND_COUNT - 1)};
    for (size_t i = 0; i < KINDS[operation->kind].field_count; i++)
        operation->fields[i] = decode_number(decoder);
    for (size_t i = 0; i < KINDS[operation->kind].text_count; i++)
        operation->texts[i] = decode_slice(decoder);
    return !decoder->failed && KINDS[operation->kind].apply != NULL;
}

bool operation_apply(struct store *store, const struct operation *operation) {
    return KINDS[operation->kind].apply(store, operation);
}

bool operation_perform(struct store *store, const struct operation *operation) {
    struct runtime *runtime = store->runtime;
    if (runtime->failure != FLOWRING_OK)
        return false;
    if (!journal_is_in_memory(&store->journal))
        operation_encode(encoder_reset(&store->scratch), operation);
    if (store->scratch.failed) {
        runtime_fail_no_memory(runtime);
        return false;
    }
    if (!store->is_reading)
        journal_append(&store->journal, encoder_slice(&store->scratch), operation->shared);
    ASSERT(operation_apply(store, operation) || runtime->failure != FLOWRING_OK);
    store->journal.checkpoint.bytes = checkpoint_estimate(store);
    return runtime->failure == FLOWRING_OK;
}

bool operations_replay(void *context, struct flowring_slice operations) {
    struct store *store = context;
    struct operation operation;
    operation_handler *apply = store->journal.recovery.gap_count > 0 ? salvage_apply : operation_apply;
    for (struct decoder decoder = decoder_of(operations); decoder.left > 0;)
        if (!operation_decode(&decoder, &operation) || !apply(store, &operation) ||
            store->last_number > STORE_NUMBER_MAX)
            return false;
    store->journal.checkpoint.bytes = checkpoint_estimate(store);
    return true;
}
