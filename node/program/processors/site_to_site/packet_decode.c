#define ZLIB_CONST

#include "node/program/processors/site_to_site/packet.h"

#include <zlib.h>

#define NO_MEMORY "out of memory"

enum { CHUNK_HEAD_BYTES = 12 };

struct unpacker {
    enum { AT_CHUNK_HEAD, AT_CHUNK_BODY, AT_CHUNK_TAIL } place;
    struct encoder head;
    uint64_t plain_left;
    uint64_t packed_left;
    z_stream stream;
    struct flowring_slice plain; /* What of `window` is yet to be parsed. */
    Bytef window[CHUNK_BYTES];
};

static enum packet_event refuse(struct packet_decoder *decoder, const char *fault) {
    decoder->fault = fault;
    return PACKET_REFUSED;
}

static uint64_t big_endian(const uint8_t *bytes, size_t size) {
    uint64_t number = 0;

    for (size_t index = 0; index < size; index++)
        number = number << 8 | bytes[index];
    return number;
}

/* ---- Plain packets ------------------------------------------------------------------------------ */

static struct flowring_slice take_summed(struct packet_decoder *decoder, struct flowring_slice *input,
                                         uint64_t size_max) {
    struct flowring_slice front = slice_take(input, size_max);

    if (front.size > 0)
        decoder->checksum = (uint32_t)crc32_z(decoder->checksum, front.data, front.size);
    return front;
}

static bool take_number(struct packet_decoder *decoder, struct flowring_slice *input, size_t size,
                        uint64_t *number) {
    struct flowring_slice part = take_summed(decoder, input, size - decoder->field.size);

    encode_raw(&decoder->field, part.data, part.size);
    if (decoder->field.size < size)
        return false;
    *number = big_endian(decoder->field.data, size);
    decoder->field.size = 0;
    return true;
}

static struct flowring_slice *text_at(const struct packet_decoder *decoder, size_t index) {
    struct flowring_attribute *attribute = &decoder->attributes.items[index / 2];
    return index % 2 == 0 ? &attribute->name : &attribute->value;
}

static void expect_text(struct packet_decoder *decoder, size_t index) {
    decoder->text_index = index;
    decoder->place = index < 2 * decoder->attributes.count ? AT_TEXT_SIZE : AT_CONTENT_SIZE;
}

static const char *expect_attributes(struct packet_decoder *decoder, uint64_t count) {
    if (count > FLOWRING_ATTRIBUTE_COUNT_MAX)
        return "a flowfile has more than 4096 attributes";
    if (!ARRAY_RESERVE(&decoder->attributes, count + 1))
        return NO_MEMORY;
    decoder->attributes.count = count;
    decoder->texts.size = 0;
    expect_text(decoder, 0);
    return NULL;
}

/* The texts may move for as long as they grow. */
static void point_at_texts(struct packet_decoder *decoder) {
    const char *next = decoder->texts.data != NULL ? encoder_text(&decoder->texts) : "";

    for (size_t index = 0; index < 2 * decoder->attributes.count; index++) {
        text_at(decoder, index)->data = next;
        next += text_at(decoder, index)->size;
    }
}

static enum packet_event parse(struct packet_decoder *decoder, struct flowring_slice *input) {
    uint64_t number;

    while (input->size > 0 && decoder->place != AT_END) {
        if (decoder->field.failed || decoder->texts.failed)
            return refuse(decoder, NO_MEMORY);
        switch (decoder->place) {
        case AT_COUNT:
            if (take_number(decoder, input, 4, &number) &&
                (decoder->fault = expect_attributes(decoder, number)) != NULL)
                return PACKET_REFUSED;
            break;
        case AT_TEXT_SIZE:
            if (!take_number(decoder, input, 4, &decoder->left_bytes))
                break;
            if (decoder->left_bytes > (size_t)FLOWRING_ATTRIBUTE_BYTES_MAX - decoder->texts.size)
                return refuse(decoder, "a flowfile has more than 1 MiB of attributes");
            text_at(decoder, decoder->text_index)->size = decoder->left_bytes;
            decoder->place = AT_TEXT;
            break;
        case AT_TEXT:
            decoder->piece = take_summed(decoder, input, decoder->left_bytes);
            encode_raw(&decoder->texts, decoder->piece.data, decoder->piece.size);
            if ((decoder->left_bytes -= decoder->piece.size) == 0)
                expect_text(decoder, decoder->text_index + 1);
            break;
        case AT_CONTENT_SIZE:
            if (!take_number(decoder, input, 8, &number))
                break;
            if (number > INT64_MAX)
                return refuse(decoder, "a flowfile's size is negative");
            point_at_texts(decoder);
            decoder->content_size = decoder->left_bytes = number;
            decoder->place = number > 0 ? AT_CONTENT : AT_END;
            return PACKET_BEGIN;
        default:
            decoder->piece = take_summed(decoder, input, decoder->left_bytes);
            if ((decoder->left_bytes -= decoder->piece.size) == 0)
                decoder->place = AT_END;
            return PACKET_CONTENT;
        }
    }
    return PACKET_STARVED;
}

static enum packet_event end_packet(struct packet_decoder *decoder) {
    decoder->place = AT_COUNT;
    decoder->is_amid_packet = false;
    return PACKET_END;
}

/* ---- Chunks ------------------------------------------------------------------------------------- */

static struct unpacker *unpacker_create(void) {
    struct unpacker *unpacker = calloc(1, sizeof *unpacker);

    if (unpacker == NULL || inflateInit(&unpacker->stream) == Z_OK)
        return unpacker;
    free(unpacker);
    return NULL;
}

/* Returns a fault or NULL, as does the next. */
static const char *take_chunk_head(struct unpacker *unpacker, struct flowring_slice *input) {
    struct encoder *head = &unpacker->head;
    struct flowring_slice part = slice_take(input, CHUNK_HEAD_BYTES - head->size);

    encode_raw(head, part.data, part.size);
    if (head->size < CHUNK_HEAD_BYTES)
        return head->failed ? NO_MEMORY : NULL;
    head->size = 0;
    if (memcmp(head->data, "SYNC", 4) != 0)
        return "compression was asked for, but a chunk does not start with SYNC";
    unpacker->plain_left = big_endian(head->data + 4, 4);
    unpacker->packed_left = big_endian(head->data + 8, 4);
    if (unpacker->plain_left == 0 || MAX(unpacker->plain_left, unpacker->packed_left) > CHUNK_BYTES_MAX)
        return "a compressed chunk is empty, or larger than 16 MiB";
    unpacker->place = AT_CHUNK_BODY;
    return inflateReset(&unpacker->stream) == Z_OK ? NULL : NO_MEMORY;
}

/* A stream ends with its own checksum, so zlib never holds output back once it has had all of the input. */
static const char *take_chunk_body(struct unpacker *unpacker, struct flowring_slice *input) {
    z_stream *stream = &unpacker->stream;
    uInt offered = (uInt)MIN(input->size, unpacker->packed_left);

    stream->next_in = input->data;
    stream->avail_in = offered;
    stream->next_out = unpacker->window;
    stream->avail_out = sizeof unpacker->window;
    int result = inflate(stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END)
        return result == Z_MEM_ERROR ? NO_MEMORY : "a compressed chunk is damaged";

    size_t plain_size = sizeof unpacker->window - stream->avail_out;
    unpacker->packed_left -= slice_take(input, offered - stream->avail_in).size;
    if (plain_size > unpacker->plain_left ||
        (result == Z_STREAM_END && (plain_size < unpacker->plain_left || unpacker->packed_left > 0)))
        return "a compressed chunk is not of the size that it states";
    unpacker->plain_left -= plain_size;
    unpacker->plain = (struct flowring_slice){unpacker->window, plain_size};
    if (result == Z_STREAM_END)
        unpacker->place = AT_CHUNK_TAIL;
    return NULL;
}

static enum packet_event unpack(struct packet_decoder *decoder, struct flowring_slice *input) {
    struct unpacker *unpacker = decoder->unpacker;

    while (decoder->fault == NULL) {
        enum packet_event event = parse(decoder, &unpacker->plain);
        if (event != PACKET_STARVED)
            return event;
        if (unpacker->plain.size > 0)
            return refuse(decoder, "a compressed chunk goes on past the end of its flowfile");
        if (input->size == 0)
            return PACKET_STARVED;
        if (unpacker->place == AT_CHUNK_HEAD) {
            decoder->fault = take_chunk_head(unpacker, input);
        } else if (unpacker->place == AT_CHUNK_BODY) {
            decoder->fault = take_chunk_body(unpacker, input);
        } else {
            uint8_t has_more = *(const uint8_t *)slice_take(input, 1).data;
            unpacker->place = AT_CHUNK_HEAD;
            if (has_more != (decoder->place != AT_END))
                return refuse(decoder, "the compressed chunks do not end where their flowfile does");
            if (!has_more)
                return end_packet(decoder);
        }
    }
    return PACKET_REFUSED;
}

enum packet_event packet_decode(struct packet_decoder *decoder, struct flowring_slice *input) {
    decoder->is_amid_packet |= input->size > 0;
    if (decoder->fault != NULL)
        return PACKET_REFUSED;
    if (!decoder->is_compressed)
        return decoder->place == AT_END ? end_packet(decoder) : parse(decoder, input);
    if (decoder->unpacker == NULL && (decoder->unpacker = unpacker_create()) == NULL)
        return refuse(decoder, NO_MEMORY);
    return unpack(decoder, input);
}

void packet_decoder_fini(struct packet_decoder *decoder) {
    if (decoder->unpacker != NULL) {
        inflateEnd(&decoder->unpacker->stream);
        encoder_fini(&decoder->unpacker->head);
        free(decoder->unpacker);
    }
    ARRAY_FINI(&decoder->attributes);
    encoder_fini(&decoder->field);
    encoder_fini(&decoder->texts);
    *decoder = (struct packet_decoder){0};
}
