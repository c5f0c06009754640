#include "node/program/processors/site_to_site/protocol.h"

#include <endian.h>
#include <inttypes.h>

static bool has_message(enum response_code code) {
    switch (code) {
    case RESPONSE_CONFIRM:
    case RESPONSE_CANCEL:
    case RESPONSE_PORT_STOPPED:
    case RESPONSE_UNKNOWN_PROPERTY:
    case RESPONSE_ILLEGAL_PROPERTY:
    case RESPONSE_MISSING_PROPERTY:
    case RESPONSE_UNAUTHORIZED:
    case RESPONSE_ABORT:
        return true;
    default:
        return false;
    }
}

void wire_add_byte(struct encoder *out, uint8_t byte) {
    encode_raw(out, &byte, sizeof byte);
}

void wire_add_i32(struct encoder *out, uint32_t number) {
    uint32_t encoded = htobe32(number);
    encode_raw(out, &encoded, sizeof encoded);
}

/* Java throws on bytes that are not its own kind of UTF-8, and the protocol's own texts need only ASCII. */
void wire_add_text(struct encoder *out, const char *text) {
    size_t size = strnlen(text, UINT16_MAX);
    uint16_t encoded = htobe16((uint16_t)size);

    encode_raw(out, &encoded, sizeof encoded);
    for (const uint8_t *byte = (const uint8_t *)text; size > 0; size--, byte++)
        wire_add_byte(out, *byte < 0x80 ? *byte : '?');
}

void wire_add_response(struct encoder *out, enum response_code code, const char *message) {
    encode_raw(out, "RC", 2);
    wire_add_byte(out, (uint8_t)code);
    if (has_message(code))
        wire_add_text(out, message);
}

bool wire_read_byte(const struct wire_source *source, uint8_t *byte) {
    return source->read(source->context, byte, sizeof *byte);
}

bool wire_read_i32(const struct wire_source *source, uint32_t *number) {
    if (!source->read(source->context, number, sizeof *number))
        return false;
    *number = be32toh(*number);
    return true;
}

bool wire_read_text(const struct wire_source *source, struct wire_text *text) {
    uint16_t encoded;
    char excess[sizeof text->text];

    if (!source->read(source->context, &encoded, sizeof encoded))
        return false;
    size_t size = be16toh(encoded);
    size_t kept = MIN(size, sizeof text->text - 1);
    text->text[kept] = '\0';
    if (!source->read(source->context, text->text, kept))
        return false;
    for (size_t done = kept; done < size; done += sizeof excess)
        if (!source->read(source->context, excess, MIN(size - done, sizeof excess)))
            return false;
    return true;
}

bool wire_read_response(const struct wire_source *source, struct response *response) {
    uint8_t bytes[3];

    if (!source->read(source->context, bytes, sizeof bytes) || memcmp(bytes, "RC", 2) != 0)
        return false;
    response->code = bytes[2];
    response->message.text[0] = '\0';
    return !has_message(response->code) || wire_read_text(source, &response->message);
}

struct formatted checksum_to_text(uint32_t checksum) {
    struct formatted digits;

    snprintf(digits.text, sizeof digits.text, "%" PRIu32, checksum);
    return digits;
}
