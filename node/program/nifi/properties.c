#include "node/program/nifi/properties.h"

#include "node/program/base/files.h"

#include <ctype.h>
#include <stdlib.h>

#define BLANKS " \t\f"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* NiFi ships about 300. */
enum { PROPERTIES_MAX = 5000 };

enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATE_MASK = 0xfc00 };

struct properties_reader {
    const char *path;
    const char *key_prefix;
    const char *at;
    unsigned line;
    struct failure *failure;
};

/* ---- Characters ---- */

static char *put_utf8(char *out, uint32_t code) {
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    *out++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

static bool is_continuation(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* Java reads ISO-8859-1, and editors write UTF-8. */
static char *copy_character(const char **from, char *out) {
    uint8_t first = (uint8_t)(*from)[0];

    ++*from;
    if (first < 0xc2 || !is_continuation(**from))
        return put_utf8(out, first);
    for (*out++ = (char)first; is_continuation(**from);)
        *out++ = *(*from)++;
    return out;
}

/* Reads \uXXXX, or gives 0. */
static uint32_t escaped_unit(const char *text) {
    if (strncmp(text, "\\u", 2) != 0 || strspn(text + 2, "0123456789abcdefABCDEF") < 4)
        return 0;
    return (uint32_t)strtoul((char[]){text[2], text[3], text[4], text[5], '\0'}, NULL, 16);
}

static bool unescape(char *text) {
    static const char letters[] = "tnrf";
    const size_t unit_size = strlen("\\uXXXX");
    char *out = text;

    while (*text != '\0') {
        if (text[0] != '\\' || text[1] == '\0') {
            *out++ = *text++;
        } else if (text[1] != 'u') {
            const char *letter = strchr(letters, text[1]);
            *out++ = letter != NULL ? "\t\n\r\f"[letter - letters] : text[1];
            text += 2;
        } else {
            uint32_t code = escaped_unit(text);
            if (code == 0)
                return false;
            uint32_t low = escaped_unit(text += unit_size);
            if ((code & SURROGATE_MASK) == HIGH_SURROGATE && (low & SURROGATE_MASK) == LOW_SURROGATE) {
                code = 0x10000 + ((code - HIGH_SURROGATE) << 10) + (low - LOW_SURROGATE);
                text += unit_size;
            }
            out = put_utf8(out, code);
        }
    }
    *out = '\0';
    return true;
}

/* ---- Lines ---- */

static bool is_comment(const char *line) {
    line += strspn(line, BLANKS);
    return *line == '#' || *line == '!' || strncmp(line, "//", 2) == 0;
}

/* Copies the next line, and those that continue it, to `line`. Returns the end of the copy. */
static char *take_line(struct properties_reader *reader, char *line) {
    bool may_continue = !is_comment(reader->at);
    char *out = line;

    for (bool continues = true; continues; reader->line++) {
        continues = false;
        reader->at += strspn(reader->at, BLANKS);
        while (*reader->at != '\0' && *reader->at != '\r' && *reader->at != '\n') {
            continues = may_continue && *reader->at == '\\' && !continues;
            out = copy_character(&reader->at, out);
        }
        reader->at += *reader->at == '\r';
        reader->at += *reader->at == '\n';
        out -= continues;
    }
    *out = '\0';
    return out;
}

static bool starts_remark(const char *value, const char *at) {
    bool follows_blank = at > value && isspace((unsigned char)at[-1]);

    if (strncmp(at, "//", 2) == 0)
        return follows_blank || isblank((unsigned char)at[2]);
    return *at == '#' && (follows_blank || (at == value && at[1] == ' '));
}

/* Text copied from a web page has them. */
static void replace_no_break_spaces(char *text) {
    char *out = text;

    for (; *text != '\0'; text++) {
        bool is_no_break = starts_with(text, NO_BREAK_SPACE);
        *out++ = is_no_break ? ' ' : *text;
        text += is_no_break;
    }
    *out = '\0';
}

static char *unquote(char *value) {
    char *closing = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    if (closing == NULL)
        return value;
    const char *rest = closing + 1 + strspn(closing + 1, BLANKS "\r\n");
    if (*rest != '\0' && !starts_remark(value, rest))
        return value;
    *closing = '\0';
    return value + 1;
}

char *value_tidy(char *value) {
    replace_no_break_spaces(value);
    value = unquote(value + strspn(value, BLANKS "\r\n"));
    char *end = value;
    while (*end != '\0' && !starts_remark(value, end))
        end++;
    while (end > value && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return value;
}

static bool is_key_character(char character) {
    return isalnum((unsigned char)character) || character == '.' || character == '-' || character == '_';
}

/* Finds a "KEY=" within a value. Remarks count too: a line break lost after one would hide a setting. */
static const char *find_further_key(const char *value, const char *key_prefix, int *key_size) {
    for (const char *equals = value; (equals = strchr(equals, '=')) != NULL; equals++) {
        const char *end = equals;
        while (end > value && end[-1] == ' ')
            end--;
        const char *start = end;
        while (start > value && is_key_character(start[-1]))
            start--;
        while (key_prefix != NULL && start < end && strncasecmp(start, key_prefix, strlen(key_prefix)) != 0)
            start++;
        *key_size = (int)(end - start);
        if (start < end && (key_prefix != NULL || (start > value && isspace((unsigned char)start[-1]))))
            return start;
    }
    return NULL;
}

/* A password may be any text, so as in NiFi only the blanks around it are dropped. */
static bool is_password(const char *key) {
    const char *dot = strrchr(key, '.');
    return dot != NULL && strcasestr(dot, "passw") != NULL;
}

static char *trim(char *text) {
    for (char *end = text + strlen(text); end > text && (uint8_t)end[-1] <= ' ';)
        *--end = '\0';
    while (*text != '\0' && (uint8_t)*text <= ' ')
        text++;
    return text;
}

static bool split(const struct properties_reader *reader, char *line, struct property *property) {
    char *key_end = line;
    while (*key_end != '\0' && strchr("=:" BLANKS, *key_end) == NULL)
        key_end += key_end[0] == '\\' && key_end[1] != '\0' ? 2 : 1;
    char *value = key_end + strspn(key_end, BLANKS);
    value += *value == '=' || *value == ':';
    *key_end = '\0';

    int further_size;
    bool is_literal = is_password(line);
    const char *further = is_literal && reader->key_prefix == NULL
                              ? NULL
                              : find_further_key(value, reader->key_prefix, &further_size);
    if (further != NULL)
        return fail(reader->failure,
                    "%s:%u: several settings have run together on one line (%.200s and %.*s); put each "
                    "on a line of its own",
                    reader->path, property->line, line, further_size, further);
    if (!is_literal)
        value = value_tidy(value);
    if (!unescape(line) || !unescape(value))
        return fail(reader->failure, "%s:%u: \\u needs four hexadecimal digits; write a backslash as \\\\",
                    reader->path, property->line);
    property->key = line;
    property->value = is_literal ? trim(value) : value;
    return true;
}

static bool parse(struct properties *properties, struct properties_reader *reader, size_t size) {
    char *line = properties->strings = calloc(2 * size + 1, 1); /* At worst every byte doubles. */
    properties->items = calloc(PROPERTIES_MAX, sizeof *properties->items);
    if (line == NULL || properties->items == NULL)
        return fail(reader->failure, "out of memory");

    if (starts_with(reader->at, BYTE_ORDER_MARK))
        reader->at += strlen(BYTE_ORDER_MARK);
    while (*reader->at != '\0') {
        struct property property = {.line = reader->line};
        char *end = take_line(reader, line);
        replace_no_break_spaces(line);
        line += strspn(line, BLANKS);
        if (*line != '\0' && !is_comment(line)) {
            if (properties->count == PROPERTIES_MAX)
                return fail(reader->failure,
                            "%s:%u: there are more than %d settings; check that it is the right file",
                            reader->path, property.line, PROPERTIES_MAX);
            if (!split(reader, line, &property))
                return false;
            properties->items[properties->count++] = property;
        }
        line = end + 1;
    }
    return true;
}

bool properties_read(struct properties *properties, const char *path, const char *key_prefix,
                     struct failure *failure) {
    size_t size;
    char *text = text_file_read(path, &size, failure);

    *properties = (struct properties){0};
    if (text == NULL)
        return false;
    bool parsed =
        strlen(text) == size
            ? parse(properties, &(struct properties_reader){path, key_prefix, text, 1, failure}, size)
            : fail(failure, "%s is not plain text, and may be UTF-16; save it as UTF-8", path);
    free(text);
    return parsed;
}

const struct property *properties_find(const struct properties *properties, const char *key) {
    for (size_t index = properties->count; index-- > 0;)
        if (strcasecmp(properties->items[index].key, key) == 0)
            return &properties->items[index];
    return NULL;
}

const struct property *properties_find_rival(const struct properties *properties,
                                             const struct property *property) {
    for (const struct property *other = properties->items; other < property; other++)
        if (strcasecmp(other->key, property->key) == 0 && *other->value != '\0' &&
            strcmp(other->value, property->value) != 0)
            return other;
    return NULL;
}

void properties_free(struct properties *properties) {
    free(properties->items);
    free(properties->strings);
    *properties = (struct properties){0};
}
