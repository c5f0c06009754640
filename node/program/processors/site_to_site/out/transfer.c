#include "node/program/processors/site_to_site/out/transfer.h"

#include "node/program/processors/package/writer.h"
#include "node/program/processors/site_to_site/protocol.h"

enum { PRODUCED_BYTES = 128 * 1024, LENGTHS_BYTES = 8 };

static bool succeeded(const struct shipment *shipment, enum flowring_status status) {
    return processor_check(shipment->processor, shipment->processor->session, status);
}

bool shipment_begin(struct shipment *shipment, int timeout_ms) {
    shipment->encoder.checksum = 0;
    shipment->totals = (struct totals){0};
    shipment->loaded_bytes = 0;
    shipment->streamed = NULL;
    shipment->is_complete = shipment->is_oversized = false;
    return succeeded(shipment,
                     processor_take(shipment->processor, shipment->queue, shipment->count_max, timeout_ms));
}

/* It never waits for more: transactions grow by themselves while the one before is under way. */
static const struct flowring_flowfile *next_flowfile(struct shipment *shipment) {
    struct flowring_session *session = shipment->processor->session;
    size_t room = shipment->count_max - shipment->totals.flowfiles;

    if (room == 0 || shipment->loaded_bytes >= SHIPMENT_BYTES_MAX)
        return NULL;
    const struct flowring_flowfile *flowfile = flowring_next(session);
    if (flowfile == NULL && succeeded(shipment, flowring_take(session, shipment->queue, room, 0)))
        flowfile = flowring_next(session);
    return flowfile;
}

static void add_head(struct shipment *shipment, const struct flowring_flowfile *flowfile) {
    struct encoder *attributes = &shipment->attributes;
    struct flowring_attribute attribute;
    uint64_t loaded_before = shipment->loaded_bytes;

    attributes->size = 0;
    for (size_t cursor = 0; flowring_attribute_next(flowfile, &cursor, &attribute);) {
        encode_raw(attributes, &attribute, sizeof attribute);
        shipment->loaded_bytes += attribute.name.size + attribute.value.size;
    }
    if (flowfile->marks & FLOWRING_POSSIBLE_DUPLICATE) {
        attribute = POSSIBLE_DUPLICATE_ATTRIBUTE;
        encode_raw(attributes, &attribute, sizeof attribute);
    }
    size_t count = attributes->size / sizeof attribute;
    shipment->is_oversized |=
        count > FLOWRING_ATTRIBUTE_COUNT_MAX ||
        shipment->loaded_bytes - loaded_before + count * LENGTHS_BYTES > (size_t)FLOWRING_ATTRIBUTE_BYTES_MAX;
    shipment->bytes.failed |= attributes->failed;
    packet_encode_begin(&shipment->encoder, (const void *)attributes->data, count, flowfile->size,
                        &shipment->bytes);
    shipment->loaded_bytes += flowfile->size;
    totals_add(&shipment->totals, (struct totals){1, flowfile->size});
}

static void add_flowfile(struct shipment *shipment) {
    const struct flowring_flowfile *flowfile = next_flowfile(shipment);

    shipment->is_complete = flowfile == NULL;
    if (shipment->has_separators && shipment->totals.flowfiles > 0)
        wire_add_response(&shipment->bytes, shipment->is_complete ? RESPONSE_FINISH : RESPONSE_CONTINUE, "");
    if (flowfile == NULL)
        return;
    add_head(shipment, flowfile);
    if (flowfile->size > flowfile->content.size) {
        shipment->streamed = flowfile;
        return;
    }
    packet_encode_content(&shipment->encoder, flowfile->content, &shipment->bytes);
    packet_encode_end(&shipment->encoder, &shipment->bytes);
}

static void add_piece(struct shipment *shipment) {
    struct flowring_slice piece;
    enum flowring_status status =
        flowring_read(shipment->processor->session, shipment->streamed, &piece, PROCESSOR_TICK_MS);

    if (status == FLOWRING_END) {
        packet_encode_end(&shipment->encoder, &shipment->bytes);
        shipment->streamed = NULL;
    } else if (succeeded(shipment, status)) {
        packet_encode_content(&shipment->encoder, piece, &shipment->bytes);
    }
}

bool shipment_produce(void *context, struct flowring_slice *bytes) {
    struct shipment *shipment = context;
    struct processor *processor = shipment->processor;

    for (shipment->bytes.size = 0; !shipment->is_complete && shipment->bytes.size < PRODUCED_BYTES;) {
        (shipment->streamed != NULL ? add_piece : add_flowfile)(shipment);
        if (shipment->bytes.failed)
            fail(&processor->failure, "out of memory");
        if (processor_is_stopping(processor) || has_failed(&processor->failure))
            return false;
    }
    *bytes = encoder_slice(&shipment->bytes);
    return true;
}

bool shipment_matches(const struct shipment *shipment, struct flowring_slice checksum,
                      struct failure *failure) {
    struct checksum_text own = checksum_to_text(shipment->encoder.checksum);

    return (shipment->is_complete && checksum.size == strlen(own.text) &&
            memcmp(checksum.data, own.text, checksum.size) == 0) ||
           fail(failure, "its checksum is not that of what was sent; check the network between the two");
}

void shipment_fini(struct shipment *shipment) {
    packet_encoder_fini(&shipment->encoder);
    encoder_fini(&shipment->attributes);
    encoder_fini(&shipment->bytes);
}
