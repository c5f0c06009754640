#include "transport/journal/record.h"

#include "transport/base/checksum.h"

/*
 * A locator is a sum of bytes, each times a weight. A weight's low bits are 1 and its high bits are the
 * byte's index, so one wrong byte changes the sum in a way that tells by how much it is wrong, and where.
 */
enum { WEIGHT_STEP = 512 };

#define LOCATED_HEADER_BYTES offsetof(struct record_header, header_locator)

static uint32_t weight_at(size_t index) {
    return (uint32_t)index * WEIGHT_STEP + 1;
}

static uint32_t weighted_sum(struct flowring_slice bytes, size_t first_index) {
    uint32_t sum = 0;
    for (size_t i = 0; i < bytes.size; i++)
        sum += ((const uint8_t *)bytes.data)[i] * weight_at(first_index + i);
    return sum;
}

/* The batch's own checksum stands in for its bytes, which are therefore hashed only once. */
static struct flowring_slice stand_in(const struct record *record) {
    return (struct flowring_slice){record->batch.data, MIN(record->batch.size, sizeof(uint64_t))};
}

static uint32_t body_locator(const struct record *record) {
    return weighted_sum(stand_in(record), 0) + weighted_sum(record->operations, sizeof(uint64_t));
}

struct record_header record_header_of(const struct record *record, const struct record_place *place) {
    struct {
        struct record_place place;
        struct record_header header;
    } covered = {*place,
                 {.magic = RECORD_MAGIC,
                  .synced = record->synced,
                  .batch_bytes = (uint32_t)record->batch.size | (record->has_spare ? RECORD_HAS_SPARE : 0),
                  .operation_bytes = (uint32_t)record->operations.size}};
    struct record_header *header = &covered.header;

    bytes_copy((uint8_t *)&header->checksum, stand_in(record));
    header->checksum =
        checksum(record->operations.data, record->operations.size, checksum(&covered, sizeof covered, 0));
    header->header_locator = weighted_sum((struct flowring_slice){header, LOCATED_HEADER_BYTES}, 0);
    header->body_locator = body_locator(record);
    return *header;
}

/* Takes the header at its word. Returns false if the record would not fit. */
static bool outline(struct flowring_slice segment, uint64_t offset, struct record_header *header,
                    struct record *record) {
    struct decoder decoder = decoder_of(segment);
    *header = (struct record_header){0};
    decode_raw(&decoder, offset);
    bytes_copy((uint8_t *)header, decode_raw(&decoder, sizeof *header));
    record->synced = header->synced;
    record->has_spare = (header->batch_bytes & RECORD_HAS_SPARE) != 0;
    record->batch = decode_raw(&decoder, header->batch_bytes & ~RECORD_HAS_SPARE);
    record->operations = decode_raw(&decoder, header->operation_bytes);
    return !decoder.failed && header->magic == RECORD_MAGIC;
}

bool record_parse(struct flowring_slice segment, const struct record_place *place, struct record *record) {
    struct record_header found;
    /* The header's own locator turns most false starts away, before their claimed bodies are hashed. */
    if (!outline(segment, place->offset, &found, record) ||
        found.header_locator != weighted_sum((struct flowring_slice){&found, LOCATED_HEADER_BYTES}, 0))
        return false;
    struct record_header expected = record_header_of(record, place);
    return memcmp(&found, &expected, sizeof found) == 0;
}

bool record_is_cut_off(struct flowring_slice segment, uint64_t offset) {
    struct record_header header;
    struct record record;
    return offset + sizeof header > segment.size ||
           (!outline(segment, offset, &header, &record) && header.magic == RECORD_MAGIC &&
            header.header_locator == weighted_sum((struct flowring_slice){&header, LOCATED_HEADER_BYTES}, 0));
}

bool record_search(struct flowring_slice segment, struct record_place *place, struct record *record) {
    const uint8_t *start = segment.data;
    for (; place->offset < segment.size; place->offset++) {
        const uint8_t *found =
            memchr(start + place->offset, RECORD_MAGIC & 0xff, segment.size - place->offset);
        if (found == NULL)
            break;
        place->offset = (uint64_t)(found - start);
        if (record_parse(segment, place, record))
            return true;
    }
    return false;
}

/* ---- Mending. A locator only suggests, and the checksum decides. ---- */

static const uint8_t *try_byte(struct encoder *segment, const struct record_place *place, const uint8_t *at,
                               uint8_t value) {
    uint8_t *byte = segment->data + (at - segment->data);
    uint8_t found = *byte;
    struct record record;
    *byte = value;
    if (record_parse(encoder_slice(segment), place, &record))
        return byte;
    *byte = found;
    return NULL;
}

static const uint8_t *try_located(struct encoder *segment, const struct record_place *place,
                                  struct flowring_slice bytes, size_t first_index, uint32_t shortfall) {
    uint32_t error = (shortfall + WEIGHT_STEP / 2) % WEIGHT_STEP - WEIGHT_STEP / 2;
    const uint8_t *mended = NULL;
    for (size_t i = 0; error != 0 && mended == NULL && i < bytes.size; i++) {
        const uint8_t *at = (const uint8_t *)bytes.data + i;
        if (error * weight_at(first_index + i) == shortfall)
            mended = try_byte(segment, place, at, (uint8_t)(*at + error));
    }
    return mended;
}

const uint8_t *record_mend(struct encoder *segment, const struct record_place *place) {
    struct record_header found;
    struct record record;
    if (place->offset + sizeof found > segment->size)
        return NULL;
    const uint8_t *start = segment->data + place->offset;
    struct flowring_slice fields = {start, LOCATED_HEADER_BYTES};
    bool fits = outline(encoder_slice(segment), place->offset, &found, &record);

    const uint8_t *mended =
        try_located(segment, place, fields, 0, found.header_locator - weighted_sum(fields, 0));
    if (mended != NULL || !fits)
        return mended;
    uint32_t shortfall = found.body_locator - body_locator(&record);
    if ((mended = try_located(segment, place, stand_in(&record), 0, shortfall)) != NULL ||
        (mended = try_located(segment, place, record.operations, sizeof(uint64_t), shortfall)) != NULL)
        return mended;

    struct record_header expected = record_header_of(&record, place);
    for (size_t i = LOCATED_HEADER_BYTES; i < sizeof expected; i++)
        if (start[i] != ((const uint8_t *)&expected)[i])
            return try_byte(segment, place, start + i, ((const uint8_t *)&expected)[i]);
    return NULL;
}

/* ---- Preambles ---- */

void preamble_encode(struct encoder *encoder, const struct segment_preamble *preamble) {
    encode_id(encoder, preamble->directory_id);
    encode_name(encoder, preamble->node_id);
    encode_id(encoder, preamble->store_id);
    encode_number(encoder, preamble->previous_end);
    encode_number(encoder, preamble->has_checkpoint);
}

struct segment_preamble preamble_decode(struct decoder *decoder) {
    struct segment_preamble preamble = {.directory_id = decode_id(decoder)};
    decode_name(decoder, preamble.node_id);
    preamble.store_id = decode_id(decoder);
    preamble.previous_end = decode_number(decoder);
    preamble.has_checkpoint = decode_number(decoder) != 0;
    return preamble;
}
