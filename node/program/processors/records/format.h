/* How bytes are made into records: the settings that every reader of files, bodies and output shares. */
#pragma once

#include "node/program/processors/records/encoding.h"
#include "node/program/processors/records/extract.h"
#include "node/program/processors/type.h"

/* These values are stored. Only `directory` offers the last, which the splitter takes for SPLIT_FILES. */
enum split { SPLIT_LINES, SPLIT_FILES, SPLIT_PACKAGE, SPLIT_CSV, SPLIT_NAMES };

#define CSV_HEADER_ATTRIBUTE "csv.header"

#define SPLIT_WORDS "lines", "files", "flowfile-v3", "csv"
#define SPLIT_CHOICES CHOICES(SPLIT_WORDS)

static inline bool split_is_text(enum split split) {
    return split == SPLIT_LINES || split == SPLIT_CSV;
}

enum { DELIMITER_BYTES_MAX = 64 };

struct delimiter {
    char bytes[DELIMITER_BYTES_MAX];
    size_t size; /* 0 for the default, which is LF or CR LF. */
};

/* Takes a struct delimiter. It knows \n, \r, \t, \0, \xHH and \\, however the text was quoted. */
bool delimiter_parse(const char *text, void *delimiter, struct failure *cause);

/* Zeroed is plain lines. */
struct record_format {
    enum split split;
    struct extractor *record_start; /* See extractor_add_test(). */
    struct encoding encoding;
    struct delimiter delimiter;
    struct extractor *extractor;
};

/* The rows for all of a struct record_format at `offset` but `split`, whose choices differ by type. */
/* clang-format off */
#define RECORD_FORMAT_KEYS(offset)                                                                           \
    {"record-start", KEY_PATTERN, (offset) + offsetof(struct record_format, record_start),                   \
     .example = "'^\\d{4}-'",                                                                                \
     .help = "A line that does not match this PCRE2 pattern belongs to the record before it, as the lines "  \
             "of a stack trace do. Without this key, each line is a record."},                               \
    {"encoding", KEY_CUSTOM, (offset) + offsetof(struct record_format, encoding),                            \
     .example = "windows-1252", .parse = encoding_parse,                                                     \
     .help = "Text is turned from this encoding, which `iconv -l` must list, into UTF-8. A byte order mark " \
             "overrides it. With neither, bytes pass as they are."},                                         \
    {"delimiter", KEY_CUSTOM, (offset) + offsetof(struct record_format, delimiter),                          \
     .example = "'\\r'", .parse = delimiter_parse,                                                           \
     .help = "This text of up to 64 bytes ends a line, in place of LF or CR LF. It may hold `\\r`, `\\n`, "  \
             "`\\t`, `\\0`, `\\xHH` and `\\\\`."},                                                           \
    {"extract", KEY_EXTRACT, (offset) + offsetof(struct record_format, extractor),                           \
     .example = "{host: '^(\\S+)'}",                                                                         \
     .help = "Each entry `NAME: REGEX` sets an attribute from the first group of a PCRE2 pattern, or from "  \
             "the whole match if it has no group. Without a match the attribute is not set."}
/* clang-format on */

/* Returns the key that makes no sense with the others and says why, or returns NULL. */
const char *record_format_find_conflict(const struct record_format *format, struct failure *why);

/* The same, for a type's `check`. */
bool record_format_check(const struct processor_spec *spec, struct objection *objection,
                         const struct record_format *format);

/*
 * The longest run of NUL bytes that text in this format can hold: 0 for plain lines, and SIZE_MAX where there
 * is no bound. A byte order mark overrides the format, so for one input ask splitter_zeros_max().
 */
size_t record_format_zeros_max(const struct record_format *format);

/* The same, for text whose characters are multiples of `unit_size`. */
size_t record_format_zeros_max_in(const struct record_format *format, size_t unit_size);
