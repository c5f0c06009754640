#include "node/program/processors/records/encoding.h"

#include "transport/base/basics.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#define REPLACEMENT "\xef\xbf\xbd"

/* Room that decoding keeps for a replacement, and for a letter that iconv holds back in case of an accent. */
enum { SPARE_BYTES = 32 };

/* Returns NULL on failure. */
static iconv_t open_converter(const char *to, const char *from) {
    iconv_t converter = iconv_open(to, from);
    return (intptr_t)converter == -1 ? NULL : converter;
}

static void close_converter(iconv_t converter) {
    int cause = errno;

    if (converter != NULL)
        (void)iconv_close(converter); /* It fails only for one that is not open. */
    errno = cause;
}

/* Moves `input` and `*room` on. Without input, it writes what returns the converter to its first state. */
static bool convert(iconv_t converter, struct flowring_slice *input, char **room, const char *room_end) {
    size_t room_size = (size_t)(room_end - *room);
    char *bytes;

    if (input == NULL)
        return iconv(converter, NULL, NULL, room, &room_size) != (size_t)-1;
    memcpy(&bytes, &input->data, sizeof bytes); /* iconv() only reads it, but does not say so. */
    size_t result = iconv(converter, &bytes, &input->size, room, &room_size);
    input->data = bytes;
    return result != (size_t)-1;
}

/* Returns the size of the text once it is converted, or 0. */
static size_t measure(iconv_t converter, struct flowring_slice *text) {
    char bytes[SPARE_BYTES];
    char *end = bytes;

    return convert(converter, text, &end, bytes + sizeof bytes) ? (size_t)(end - bytes) : 0;
}

static size_t measure_text(iconv_t converter, const char *text) {
    return measure(converter, &(struct flowring_slice){text, strlen(text)});
}

/* Such an encoding has to shift back after a letter that is not ASCII. */
static bool has_shifts(iconv_t writer) {
    static const char *const letters[] = {"\u4e2d", "\uac00", "\u00e9"};

    for (size_t index = 0; index < COUNT_OF(letters); index++)
        if (measure_text(writer, letters[index]) > 0 && measure(writer, NULL) > 0)
            return true;
    return false;
}

bool encoding_parse(const char *name, void *field, struct failure *cause) {
    struct encoding *encoding = field;
    bool is_name = *name != '\0' && strlen(name) < sizeof encoding->name && strchr(name, '/') == NULL &&
                   isalnum((unsigned char)*name);
    iconv_t writer = is_name ? open_converter(name, "UTF-8") : NULL;

    if (writer == NULL)
        return fail(cause,
                    "\"%.100s\" is no encoding that this machine knows; write one such as windows-1252, "
                    "UTF-16LE or Shift_JIS, or another that `iconv -l` lists",
                    name);
    snprintf(encoding->name, sizeof encoding->name, "%s", name);
    size_t first_size = measure_text(writer, "\n");
    encoding->unit_size = measure_text(writer, "\n");
    encoding->needs_mark = first_size > encoding->unit_size;
    bool is_fit =
        encoding->unit_size > 0 && encoding->unit_size <= ENCODING_UNIT_BYTES_MAX && !has_shifts(writer);
    close_converter(writer);
    return is_fit ||
           fail(cause,
                "text in %s cannot be read on from the end of a line, as it must be after a restart; convert "
                "it with iconv first",
                name);
}

const struct byte_order_mark *mark_find(struct flowring_slice start, bool *is_sure) {
    /* The first begins like the second. */
    static const struct byte_order_mark marks[] = {
        {"\xff\xfe\0\0", 4, {"UTF-32LE", 4, false}}, {"\xff\xfe", 2, {"UTF-16LE", 2, false}},
        {"\0\0\xfe\xff", 4, {"UTF-32BE", 4, false}}, {"\xfe\xff", 2, {"UTF-16BE", 2, false}},
        {"\xef\xbb\xbf", 3, {"UTF-8", 1, false}},
    };

    *is_sure = true;
    for (const struct byte_order_mark *mark = marks; mark < marks + COUNT_OF(marks); mark++) {
        if (memcmp(start.data, mark->bytes, MIN(start.size, mark->size)) != 0)
            continue;
        if (start.size >= mark->size)
            return mark;
        *is_sure = false;
    }
    return NULL;
}

size_t encoding_write(const struct encoding *encoding, struct flowring_slice text, char *room,
                      size_t room_size) {
    iconv_t writer = open_converter(encoding->name, "UTF-8");
    char *end = room;

    /* A mark comes with the first character, so that one is thrown away. */
    bool is_written = writer != NULL && measure_text(writer, "\n") > 0 &&
                      convert(writer, &text, &end, room + room_size) &&
                      convert(writer, NULL, &end, room + room_size);
    close_converter(writer);
    return is_written ? (size_t)(end - room) : 0;
}

bool encoding_can_continue_with(const struct encoding *encoding, char byte) {
    iconv_t reader = encoding->unit_size == 1 ? open_converter("UTF-8", encoding->name) : NULL;
    bool can = false;

    for (int first = 0x80; reader != NULL && first <= 0xff && !can; first++) {
        const char pair[] = {(char)first, byte};
        errno = 0;
        /* GB18030 has a digit as the second of four bytes. */
        if (measure(reader, &(struct flowring_slice){pair, 1}) == 0 && errno == EINVAL)
            can = measure(reader, &(struct flowring_slice){pair, 2}) > 0 ||
                  (errno == EINVAL && isdigit((unsigned char)byte));
    }
    close_converter(reader);
    return can;
}

bool text_decoder_open(struct text_decoder *decoder, const struct encoding *encoding) {
    decoder->unit_size = encoding->unit_size;
    return (decoder->converter = open_converter("UTF-8", encoding->name)) != NULL;
}

void text_decoder_close(struct text_decoder *decoder) {
    close_converter(decoder->converter);
    decoder->converter = NULL;
}

size_t text_decode(struct text_decoder *decoder, struct flowring_slice *input, bool is_last, char *room,
                   size_t room_size) {
    const char *full = room + room_size - SPARE_BYTES;
    char *end = room;

    while (input->size > 0 && end < full && !convert(decoder->converter, input, &end, full) &&
           errno != E2BIG && (errno != EINVAL || is_last)) {
        size_t size = MIN(input->size, decoder->unit_size);
        (void)convert(decoder->converter, NULL, &end, room + room_size); /* There is room. */
        end = mempcpy(end, REPLACEMENT, strlen(REPLACEMENT));
        *input = (struct flowring_slice){(const char *)input->data + size, input->size - size};
        decoder->met_invalid = true;
    }
    (void)convert(decoder->converter, NULL, &end, room + room_size); /* Likewise. */
    return (size_t)(end - room);
}
