#include "node/program/processors/site_to_site/out/transfer.h"

#include "node/program/processors/package/writer.h"
#include "node/program/processors/site_to_site/protocol.h"

enum { PRODUCED_BYTES = 128 * 1024, LENGTHS_BYTES = 8 };

static bool succeeded(const struct transfer *transfer, enum flowring_status status) {
    return processor_check(transfer->processor, transfer->processor->session, status);
}

bool transfer_begin(struct transfer *transfer, int timeout_ms) {
    transfer->encoder.checksum = 0;
    transfer->totals = (struct totals){0};
    transfer->loaded_bytes = 0;
    transfer->streamed = NULL;
    transfer->is_complete = transfer->is_oversized = false;
    return succeeded(transfer,
                     processor_take(transfer->processor, transfer->queue, transfer->count_max, timeout_ms));
}

/* It never waits for more: transactions grow by themselves while the one before is under way. */
static const struct flowring_flowfile *next_flowfile(struct transfer *transfer) {
    struct flowring_session *session = transfer->processor->session;
    size_t room = transfer->count_max - transfer->totals.flowfiles;

    if (room == 0 || transfer->loaded_bytes >= TRANSFER_BYTES_MAX)
        return NULL;
    const struct flowring_flowfile *flowfile = flowring_next(session);
    if (flowfile == NULL && succeeded(transfer, flowring_take(session, transfer->queue, room, 0)))
        flowfile = flowring_next(session);
    return flowfile;
}

static void add_head(struct transfer *transfer, const struct flowring_flowfile *flowfile) {
    struct flowring_attribute attribute;
    uint64_t loaded_before = transfer->loaded_bytes;

    transfer->attributes.count = 0;
    for (size_t cursor = 0; flowring_attribute_next(flowfile, &cursor, &attribute);) {
        transfer->bytes.failed |= !ARRAY_APPEND(&transfer->attributes, attribute);
        transfer->loaded_bytes += attribute.name.size + attribute.value.size;
    }
    if (flowfile->marks & FLOWRING_POSSIBLE_DUPLICATE)
        transfer->bytes.failed |= !ARRAY_APPEND(&transfer->attributes, POSSIBLE_DUPLICATE_ATTRIBUTE);
    size_t count = transfer->attributes.count;
    transfer->is_oversized |=
        count > FLOWRING_ATTRIBUTE_COUNT_MAX ||
        transfer->loaded_bytes - loaded_before + count * LENGTHS_BYTES > (size_t)FLOWRING_ATTRIBUTE_BYTES_MAX;
    packet_encode_begin(&transfer->encoder, transfer->attributes.items, count, flowfile->size,
                        &transfer->bytes);
    transfer->loaded_bytes += flowfile->size;
    totals_add(&transfer->totals, (struct totals){1, flowfile->size});
}

static void add_flowfile(struct transfer *transfer) {
    const struct flowring_flowfile *flowfile = next_flowfile(transfer);

    transfer->is_complete = flowfile == NULL;
    if (transfer->has_separators && transfer->totals.flowfiles > 0)
        wire_add_response(&transfer->bytes, transfer->is_complete ? RESPONSE_FINISH : RESPONSE_CONTINUE, "");
    if (flowfile == NULL)
        return;
    add_head(transfer, flowfile);
    if (flowfile->size > flowfile->content.size) {
        transfer->streamed = flowfile;
        return;
    }
    packet_encode_content(&transfer->encoder, flowfile->content, &transfer->bytes);
    packet_encode_end(&transfer->encoder, &transfer->bytes);
}

static void add_piece(struct transfer *transfer) {
    struct flowring_slice piece;
    enum flowring_status status =
        flowring_read(transfer->processor->session, transfer->streamed, &piece, PROCESSOR_TICK_MS);

    if (status == FLOWRING_END) {
        packet_encode_end(&transfer->encoder, &transfer->bytes);
        transfer->streamed = NULL;
    } else if (succeeded(transfer, status)) {
        packet_encode_content(&transfer->encoder, piece, &transfer->bytes);
    }
}

bool transfer_produce(void *context, struct flowring_slice *bytes) {
    struct transfer *transfer = context;
    struct processor *processor = transfer->processor;

    for (transfer->bytes.size = 0; !transfer->is_complete && transfer->bytes.size < PRODUCED_BYTES;) {
        (transfer->streamed != NULL ? add_piece : add_flowfile)(transfer);
        if (transfer->bytes.failed)
            fail(&processor->failure, "out of memory");
        if (processor_is_stopping(processor) || has_failed(&processor->failure))
            return false;
    }
    *bytes = encoder_slice(&transfer->bytes);
    return true;
}

bool transfer_matches(const struct transfer *transfer, struct flowring_slice checksum,
                      struct failure *failure) {
    struct formatted own = checksum_to_text(transfer->encoder.checksum);

    return (transfer->is_complete && slice_equal(checksum, flowring_text(own.text))) ||
           fail(failure, "its checksum is not that of what was sent; check the network between the two");
}

void transfer_fini(struct transfer *transfer) {
    packet_encoder_fini(&transfer->encoder);
    ARRAY_FINI(&transfer->attributes);
    encoder_fini(&transfer->bytes);
}
