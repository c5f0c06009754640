/* The words of NiFi's Site-to-Site protocol, and how RAW spells them. Nothing here does I/O of its own. */
#pragma once

#include "node/program/base/format.h"
#include "transport/base/codec.h"

#define RAW_MAGIC "NiFi"
#define RAW_PROTOCOL "SocketFlowFileProtocol"
#define RAW_CODEC "StandardFlowFileCodec"

#define SITE_HEADER(name) "x-nifi-site-to-site-" name

enum site_transport { SITE_RAW, SITE_HTTP };

enum { RAW_PROTOCOL_VERSION = 6, RAW_CODEC_VERSION = 1, HTTP_PROTOCOL_VERSION = 1 };

/* The bare byte that answers an offer of a protocol or a codec. */
enum offer_answer { OFFER_ACCEPTED = 20, OFFER_OTHER_VERSION = 21, OFFER_REFUSED = 255 };

enum response_code {
    RESPONSE_PROPERTIES_OK = 1,
    RESPONSE_CONTINUE = 10,
    RESPONSE_FINISH = 11,
    RESPONSE_CONFIRM = 12,
    RESPONSE_FINISHED = 13,
    RESPONSE_FINISHED_BUT_FULL = 14,
    RESPONSE_CANCEL = 15,
    RESPONSE_BAD_CHECKSUM = 19,
    RESPONSE_UNKNOWN_PORT = 200,
    RESPONSE_PORT_STOPPED = 201,
    RESPONSE_DESTINATION_FULL = 202,
    RESPONSE_UNKNOWN_PROPERTY = 230,
    RESPONSE_ILLEGAL_PROPERTY = 231,
    RESPONSE_MISSING_PROPERTY = 232,
    RESPONSE_UNAUTHORIZED = 240,
    RESPONSE_ABORT = 250,
};

/* A longer text is cut. Texts keep Java's modified UTF-8, which has no NUL and leaves ASCII alone. */
struct wire_text {
    char text[512];
};

struct response {
    enum response_code code;
    struct wire_text message; /* Empty for the codes that have none. */
};

void wire_add_byte(struct encoder *out, uint8_t byte);
void wire_add_i32(struct encoder *out, uint32_t number);
void wire_add_text(struct encoder *out, const char *text);

/* `message` goes only with the codes that have one. */
void wire_add_response(struct encoder *out, enum response_code code, const char *message);

struct wire_source {
    bool (*read)(void *context, void *bytes, size_t size); /* All of them, or false. */
    void *context;
};

/* These return false if the source does. The last also does for bytes that are no response. */
bool wire_read_byte(const struct wire_source *source, uint8_t *byte);
bool wire_read_i32(const struct wire_source *source, uint32_t *number);
bool wire_read_text(const struct wire_source *source, struct wire_text *text);
bool wire_read_response(const struct wire_source *source, struct response *response);

/* The two sides compare checksums as text. */

struct formatted checksum_to_text(uint32_t checksum);
