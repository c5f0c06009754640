/*
 * Text encodings, by way of iconv. Nothing here guesses: an encoding is named, or a byte order mark says it.
 */
#pragma once

#include "node/program/base/failure.h"

#include <flowring/flowring.h>

#include <iconv.h>

enum { ENCODING_UNIT_BYTES_MAX = 4, MARK_BYTES_MAX = 4 };

struct encoding {
    char name[48];    /* Empty where bytes pass as they are. */
    size_t unit_size; /* Every character is a multiple of it. 0 without a name. */
    bool needs_mark;  /* The name leaves the byte order open. */
};

/* Takes a struct encoding. Refuses one whose text cannot be read from the middle. */
bool encoding_parse(const char *name, void *encoding, struct failure *cause);

struct byte_order_mark {
    const char *bytes;
    size_t size;
    struct encoding encoding;
};

/* Returns the mark that `start` begins with, or NULL. `is_sure` is false if more bytes could change that. */
const struct byte_order_mark *mark_find(struct flowring_slice start, bool *is_sure);

/* Writes UTF-8 text in the encoding, without a mark. Returns its size, or 0 with errno set. */
size_t encoding_write(const struct encoding *encoding, struct flowring_slice text, char *room,
                      size_t room_size);

/* Whether a character of several bytes can have this one after its first. */
bool encoding_can_continue_with(const struct encoding *encoding, char byte);

/* Zeroed is closed. */
struct text_decoder {
    iconv_t converter;
    size_t unit_size;
    bool met_invalid; /* It has written U+FFFD for bytes that are no character. */
};

bool text_decoder_open(struct text_decoder *decoder, const struct encoding *encoding);
void text_decoder_close(struct text_decoder *decoder);

/*
 * Turns `input` into UTF-8 as far as there is room, moves it on, and returns the size of the text. Unless
 * `is_last`, it leaves a character that is cut short.
 */
size_t text_decode(struct text_decoder *decoder, struct flowring_slice *input, bool is_last, char *room,
                   size_t room_size);
