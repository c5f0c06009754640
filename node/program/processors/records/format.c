#include "node/program/processors/records/format.h"

#include <ctype.h>
#include <stdlib.h>

/* Reads one byte or one escape. A backslash that begins no escape stands for itself. */
static char read_byte(const char **text) {
    static const char letters[] = "nrt0\\";
    const char *at = *text;
    const char *letter = at[0] == '\\' && at[1] != '\0' ? strchr(letters, at[1]) : NULL;

    if (letter != NULL) {
        *text += 2;
        return "\n\r\t\0\\"[letter - letters];
    }
    if (at[0] == '\\' && at[1] == 'x' && isxdigit((unsigned char)at[2]) && isxdigit((unsigned char)at[3])) {
        *text += 4;
        return (char)strtoul((const char[]){at[2], at[3], '\0'}, NULL, 16);
    }
    return *(*text)++;
}

bool delimiter_parse(const char *text, void *field, struct failure *cause) {
    struct delimiter *delimiter = field;

    for (delimiter->size = 0; *text != '\0' && delimiter->size < DELIMITER_BYTES_MAX;)
        delimiter->bytes[delimiter->size++] = read_byte(&text);
    return (delimiter->size > 0 && *text == '\0') ||
           fail(cause, "what ends a line takes 1 to %d bytes; write it like '\\r'", DELIMITER_BYTES_MAX);
}

static bool check_delimiter(const struct record_format *format, struct failure *why) {
    const struct encoding *encoding = &format->encoding;
    struct flowring_slice text = {format->delimiter.bytes, format->delimiter.size};
    char bytes[DELIMITER_BYTES_MAX * ENCODING_UNIT_BYTES_MAX];

    if (format->split == SPLIT_CSV && text.size == 1 &&
        strchr(",;\t|\"", format->delimiter.bytes[0]) != NULL && format->delimiter.bytes[0] != '\0')
        return fail(why,
                    "delimiter is what ends a line, and the header shows what parts the fields; remove it");
    if (encoding->unit_size == 0)
        return true;
    if (encoding_write(encoding, text, bytes, sizeof bytes) == 0)
        return fail(why, "this delimiter cannot be written in %s; check both", encoding->name);
    return !encoding_can_continue_with(encoding, bytes[0]) ||
           fail(why,
                "in %s this delimiter can also be part of a character; convert the text with iconv first",
                encoding->name);
}

const char *record_format_find_conflict(const struct record_format *format, struct failure *why) {
    const char *text_key = format->record_start != NULL     ? "record-start"
                           : format->encoding.unit_size > 0 ? "encoding"
                           : format->delimiter.size > 0     ? "delimiter"
                                                            : NULL;

    if (text_key != NULL && !split_is_text(format->split))
        fail(why, "%s applies only where text is split; set split to lines, or remove %s", text_key,
             text_key);
    else if (format->record_start != NULL && format->split == SPLIT_CSV)
        fail(why, "in CSV the quotes say where a record ends; set split to lines, or remove record-start");
    else
        return format->delimiter.size == 0 || check_delimiter(format, why) ? NULL : "delimiter";
    return text_key;
}

bool record_format_check(const struct processor_spec *spec, struct objection *objection,
                         const struct record_format *format) {
    struct failure why = {""};
    const char *key = record_format_find_conflict(format, &why);

    return key == NULL || spec_forbid(spec, objection, key, why.message);
}

size_t record_format_zeros_max_in(const struct record_format *format, size_t unit_size) {
    if (!split_is_text(format->split) || memchr(format->delimiter.bytes, 0, format->delimiter.size) != NULL)
        return SIZE_MAX;
    /* One character may end with zeros, and the next begin with some. */
    return unit_size > 1 ? 2 * (unit_size - 1) : 0;
}

size_t record_format_zeros_max(const struct record_format *format) {
    return record_format_zeros_max_in(format, format->encoding.unit_size);
}
