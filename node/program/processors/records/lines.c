/*
 * Lines are found in the input's own bytes, by the delimiter as the input's encoding writes it, so offsets
 * are exact. Only a record that is being put, or a line that record-start looks at, is decoded.
 *
 * No decision depends on how the bytes were cut into reads, or on what came before the record in hand, but
 * for the byte order mark and the CSV header. That is why an input can be begun again at any record.
 */
#include "node/program/processors/records/lines.h"

#include "node/program/processors/records/put.h"

#include <errno.h>

enum {
    START_BYTES_MAX = 64 * 1024, /* How much of a line record-start sees. */
    /* Of a CSV record of several lines. It is half the window, so giving a quote up never needs a slide. */
    QUOTED_BYTES_MAX = SPLITTER_WINDOW_BYTES / 2,
    TAR_MAGIC_OFFSET = 257,
};

static struct flowring_slice bytes_between(const struct splitter *splitter, uint64_t from, uint64_t to) {
    return (struct flowring_slice){splitter->window + (from - splitter->window_offset), to - from};
}

static uint32_t code_of(const void *bytes, size_t unit_size) {
    uint32_t code = *(const uint8_t *)bytes;

    if (unit_size > 1)
        memcpy(&code, bytes, unit_size);
    return code;
}

static uint32_t code_at(const struct splitter *splitter, uint64_t offset) {
    return code_of(splitter->window + (offset - splitter->window_offset), splitter->dialect.unit_size);
}

static uint64_t align_up(const struct splitter *splitter, uint64_t offset) {
    return offset + (-offset & (splitter->dialect.unit_size - 1));
}

static void start_record(struct line_scan *scan, uint64_t offset) {
    scan->record = scan->unput = scan->quoting_offset = offset;
    scan->quoting = CSV_FIELD_START;
}

static void start_line(struct line_scan *scan, uint64_t offset) {
    scan->line = scan->scanned = offset;
    scan->is_line_placed = false;
}

/* ---- Inputs that are something else ------------------------------------------------------------- */

static bool misread(struct splitter *splitter, const char *what, const char *remedy) {
    splitter->is_misread = true;
    return fail(splitter->failure, "%s %s; %s", splitter->input_name, what, remedy);
}

static bool refuse_crs(struct splitter *splitter) {
    return misread(splitter, "has only CRs for line ends",
                   "set delimiter to '\\r' to end lines there, or to '\\n' to keep them within a line");
}

static bool has_at(const struct splitter *splitter, size_t offset, const char *magic, size_t size) {
    return splitter->filled >= offset + size && memcmp(splitter->window + offset, magic, size) == 0;
}

/* None of these magic numbers comes after an LF, so they are seen before anything is put. */
static bool check_is_text(struct splitter *splitter) {
    bool is_tar = (has_at(splitter, TAR_MAGIC_OFFSET, "ustar\0", 6) ||
                   has_at(splitter, TAR_MAGIC_OFFSET, "ustar  \0", 8)) &&
                  memchr(splitter->window, '\n', TAR_MAGIC_OFFSET) == NULL;

    if (is_tar || has_at(splitter, 0, "PK\3\4", 4) || has_at(splitter, 0, "PK\5\6", 4) ||
        has_at(splitter, 0, "7z\xbc\xaf\x27\x1c", 6))
        return misread(splitter, "is an archive, not text", "unpack it first, or set split to files");
    return compression_of((struct flowring_slice){splitter->window, splitter->filled}) == NULL ||
           misread(splitter, "is compressed, not text", "decompress it first, or set split to files");
}

/* A CR at the very end proves nothing: it may be half of a CR LF, or end the only line. */
static bool check_has_no_crs(struct splitter *splitter) {
    size_t unit_size = splitter->dialect.unit_size;

    if (splitter->scan.has_line_end || splitter->format->delimiter.size > 0 || splitter->streaming ||
        splitter->skips_record)
        return true;
    for (uint64_t at = splitter->scan.unput; at + 2 * unit_size <= fed_offset(splitter); at += unit_size)
        if (code_at(splitter, at) == splitter->dialect.cr_code)
            return refuse_crs(splitter);
    return true;
}

/* ---- Encodings ---------------------------------------------------------------------------------- */

static bool cannot_decode(struct splitter *splitter) {
    return fail_errno(splitter->failure, "cannot decode %s from %s", splitter->input_name,
                      splitter->dialect.encoding->name);
}

static size_t write_text(const struct dialect *dialect, struct flowring_slice text, char *room, size_t size) {
    if (dialect->encoding != NULL)
        return encoding_write(dialect->encoding, text, room, size);
    memcpy(room, text.data, text.size);
    return text.size;
}

static bool choose_dialect(struct splitter *splitter, const struct encoding *encoding) {
    const struct delimiter *given = &splitter->format->delimiter;
    struct flowring_slice delimiter =
        given->size > 0 ? (struct flowring_slice){given->bytes, given->size} : flowring_text("\n");
    struct dialect *dialect = &splitter->dialect;
    size_t unit_size = dialect->unit_size = MAX(encoding->unit_size, 1);
    char codes[6 * ENCODING_UNIT_BYTES_MAX] = "";

    dialect->encoding = encoding->unit_size > 0 ? encoding : NULL;
    dialect->ends_with_lf = slice_equal(delimiter, flowring_text("\n"));
    dialect->delimiter_size = write_text(dialect, delimiter, dialect->delimiter, sizeof dialect->delimiter);
    if (dialect->delimiter_size == 0 && (errno == EILSEQ || errno == EINVAL))
        return misread(splitter, "has an encoding in which the delimiter cannot be written",
                       "set delimiter to text");
    /* Some national sets have no bar. */
    size_t size = write_text(dialect, flowring_text("\r\",;\t|"), codes, sizeof codes);
    if (size == 0 && errno == EILSEQ)
        size = write_text(dialect, flowring_text("\r\",;\t"), codes, sizeof codes);
    if (size == 0 || dialect->delimiter_size == 0)
        return cannot_decode(splitter);

    dialect->cr_code = code_of(codes, unit_size);
    dialect->quote_code = code_of(codes + unit_size, unit_size);
    dialect->separator_count = MIN(size / unit_size - 2, COUNT_OF(dialect->separator_codes));
    for (size_t index = 0; index < dialect->separator_count; index++)
        dialect->separator_codes[index] = code_of(codes + (index + 2) * unit_size, unit_size);
    return true;
}

/* An offset that was stored by a reader of single bytes may lie within the last character of a line end. */
void lines_seek(struct splitter *splitter, uint64_t offset) {
    splitter->split_offset = splitter->window_offset = offset;
    splitter->filled = 0;
    splitter->scan.awaits_mark = offset == 0;
    splitter->scan.has_line_end = offset > 0;
    splitter->scan.open_line = 0;
    start_record(&splitter->scan, align_up(splitter, offset));
    start_line(&splitter->scan, splitter->scan.record);
}

bool lines_begin(struct splitter *splitter) {
    bool is_chosen = choose_dialect(splitter, &splitter->format->encoding);

    lines_seek(splitter, splitter->split_offset);
    return is_chosen;
}

bool lines_heed_mark(struct splitter *splitter, struct flowring_slice start) {
    const struct encoding *named = &splitter->format->encoding;
    const struct byte_order_mark *mark = mark_find(start, &(bool){false});

    if (mark == NULL)
        return !named->needs_mark || start.size == 0 ||
               misread(splitter, "has no byte order mark",
                       "set encoding to a name that says the order, such as UTF-16LE or UTF-16BE");
    return (mark->encoding.unit_size == 1 && named->unit_size == 0) ||
           choose_dialect(splitter, &mark->encoding);
}

/* Leaves `awaits_mark` set if it cannot tell yet. */
static bool pass_mark(struct splitter *splitter, enum input_state state) {
    struct flowring_slice start = {splitter->window, splitter->filled};
    bool is_sure;
    const struct byte_order_mark *mark = mark_find(start, &is_sure);

    if (!is_sure && state != INPUT_ENDED)
        return true;
    splitter->scan.awaits_mark = false;
    start_record(&splitter->scan, mark != NULL ? mark->size : 0);
    start_line(&splitter->scan, splitter->scan.record);
    return lines_heed_mark(splitter, start);
}

/* Gives as much of `bytes` in UTF-8 as there is room for, and moves them on. */
static bool decode(struct splitter *splitter, struct flowring_slice *bytes, bool is_last,
                   struct flowring_slice *text) {
    const struct encoding *encoding = splitter->dialect.encoding;

    if (encoding == NULL) {
        *text = *bytes;
        bytes->size = 0;
        return true;
    }
    *text = (struct flowring_slice){splitter->decoded, 0};
    if (splitter->decoder.converter == NULL && !text_decoder_open(&splitter->decoder, encoding))
        return cannot_decode(splitter);
    text->size = text_decode(&splitter->decoder, bytes, is_last, splitter->decoded, sizeof splitter->decoded);
    return true;
}

/* ---- Records ------------------------------------------------------------------------------------ */

/* Puts the record in hand up to `end`, or nearly so if that is within a character and more is to come. */
static bool put_text(struct splitter *splitter, uint64_t end, bool is_last) {
    struct flowring_slice bytes = bytes_between(splitter, splitter->scan.unput, end);
    struct flowring_slice text;

    do
        if (!decode(splitter, &bytes, is_last, &text) ||
            !(is_last && bytes.size == 0 ? put_final : put_piece)(splitter, text))
            return false;
    while (is_last && bytes.size > 0);
    splitter->scan.unput = end - bytes.size;
    return true;
}

static void pass_record(struct splitter *splitter, uint64_t next) {
    if (splitter->decoder.met_invalid)
        note_flaw(splitter, FLAW_ENCODING,
                  "bytes that are no character were replaced with U+FFFD; check the encoding");
    splitter->decoder.met_invalid = false;
    splitter->split_offset = next;
    start_record(&splitter->scan, next);
}

static bool put_record(struct splitter *splitter, uint64_t end, uint64_t next) {
    if (!put_text(splitter, end, true))
        return false;
    pass_record(splitter, next);
    return true;
}

/* Under record-start: ends the record in hand if the line in hand, which reaches `end`, begins another. */
static bool place_line(struct splitter *splitter, uint64_t end) {
    struct line_scan *scan = &splitter->scan;
    bool is_whole = end - scan->line <= START_BYTES_MAX;
    bool met_invalid = splitter->decoder.met_invalid;
    struct flowring_slice text;

    if (scan->is_line_placed || scan->line == scan->record)
        return true;
    scan->is_line_placed = true;
    struct flowring_slice bytes = bytes_between(splitter, scan->line, MIN(end, scan->line + START_BYTES_MAX));
    if (!decode(splitter, &bytes, is_whole, &text))
        return false;
    splitter->decoder.met_invalid = met_invalid; /* It counts when the line is put. */
    return !starts_record(splitter, text, is_whole) || put_record(splitter, scan->previous_end, scan->line);
}

/* ---- CSV ---------------------------------------------------------------------------------------- */

/* Returns the index of a separator, or their count. */
static size_t find_separator(const struct dialect *dialect, uint32_t code) {
    size_t index = 0;

    while (index < dialect->separator_count && dialect->separator_codes[index] != code)
        index++;
    return index;
}

/* A quote opens only at the start of a field. Anywhere else it is a character like any other. */
static enum csv_quoting quoting_after(const struct dialect *dialect, enum csv_quoting before, uint32_t code) {
    if (before == CSV_QUOTED)
        return code == dialect->quote_code ? CSV_AFTER_QUOTE : CSV_QUOTED;
    if (code == dialect->quote_code)
        return before == CSV_UNQUOTED ? CSV_UNQUOTED : CSV_QUOTED;
    return find_separator(dialect, code) < dialect->separator_count ? CSV_FIELD_START : CSV_UNQUOTED;
}

static void follow_quotes(struct splitter *splitter, uint64_t end) {
    struct line_scan *scan = &splitter->scan;
    size_t unit_size = splitter->dialect.unit_size;

    for (; scan->quoting_offset + unit_size <= end; scan->quoting_offset += unit_size)
        scan->quoting =
            quoting_after(&splitter->dialect, scan->quoting, code_at(splitter, scan->quoting_offset));
}

/* Keeps the separators that the header has outside quotes, so that no other makes a stray quote open. */
static bool learn_separators(struct splitter *splitter, uint64_t end) {
    struct dialect *dialect = &splitter->dialect;
    bool is_used[COUNT_OF(dialect->separator_codes)] = {false};
    enum csv_quoting quoting = CSV_FIELD_START;
    size_t count = 0;

    for (uint64_t at = splitter->scan.record; at + dialect->unit_size <= end; at += dialect->unit_size) {
        uint32_t code = code_at(splitter, at);
        quoting = quoting_after(dialect, quoting, code);
        if (quoting == CSV_FIELD_START)
            is_used[find_separator(dialect, code)] = true;
        if (quoting != CSV_QUOTED && code == dialect->cr_code && at + dialect->unit_size < end &&
            splitter->format->delimiter.size == 0)
            return refuse_crs(splitter);
    }
    for (size_t index = 0; index < dialect->separator_count; index++)
        if (is_used[index] || splitter->scan.has_sep_line)
            dialect->separator_codes[count++] = dialect->separator_codes[index];
    /* A line without any may be a title, which says nothing of the rows. */
    dialect->separator_count = count > 0 ? count : dialect->separator_count;
    return true;
}

static bool refuse_header(struct splitter *splitter) {
    return misread(splitter, "begins with more than 64 KiB that would be its CSV header",
                   "set split to lines or files, or delimiter to what ends its lines");
}

static bool take_header(struct splitter *splitter, uint64_t end) {
    struct line_scan *scan = &splitter->scan;
    struct dialect *dialect = &splitter->dialect;
    struct flowring_slice bytes = bytes_between(splitter, scan->record, end);
    struct flowring_slice text;

    if (!decode(splitter, &bytes, true, &text))
        return false;
    if (!scan->has_sep_line && text.size == strlen("sep=;") && memcmp(text.data, "sep=", 4) == 0) {
        dialect->separator_codes[0] = code_at(splitter, end - dialect->unit_size);
        dialect->separator_count = 1;
        return scan->has_sep_line = true;
    }
    if (!learn_separators(splitter, end))
        return false;
    if (text.size > CSV_HEADER_BYTES_MAX)
        return refuse_header(splitter);
    scan->has_header = true;
    splitter->common[splitter->common_count] =
        (struct flowring_attribute){flowring_text(CSV_HEADER_ATTRIBUTE), text};
    return put_succeeded(splitter, flowring_set_common_attributes(splitter->session, splitter->common,
                                                                  splitter->common_count + 1));
}

static bool end_csv_record(struct splitter *splitter, uint64_t end, uint64_t next) {
    bool is_blank = end == splitter->scan.record;

    start_line(&splitter->scan, next);
    if (!is_blank && splitter->scan.has_header)
        return put_record(splitter, end, next);
    if (!is_blank && !take_header(splitter, end))
        return false;
    pass_record(splitter, next);
    return true;
}

static bool take_csv_line(struct splitter *splitter, uint64_t end, uint64_t next) {
    struct line_scan *scan = &splitter->scan;

    follow_quotes(splitter, end);
    if (scan->quoting != CSV_QUOTED)
        return end_csv_record(splitter, end, next);
    if (scan->line == scan->record) {
        scan->first_end = end;
        scan->second_line = next;
    }
    start_line(scan, next);
    /* A scan that was within quotes here has been further, and to repeat it for each line would take long. */
    if (scan->open_line >= next) {
        scan->line = scan->open_line;
        scan->scanned = scan->open_scanned;
    }
    scan->quoting_offset = scan->line;
    return true;
}

/* The first line is then a record by itself, and the lines after it are read afresh. */
static bool give_up_quote(struct splitter *splitter) {
    struct line_scan *scan = &splitter->scan;

    note_flaw(splitter, FLAW_QUOTE,
              "a quote is not closed within 512 KiB or by the end, so the record ends with its first line");
    scan->open_line = scan->line;
    scan->open_scanned = scan->scanned;
    return end_csv_record(splitter, scan->first_end, scan->second_line);
}

/* ---- Lines -------------------------------------------------------------------------------------- */

/* Moves `scanned` to the next delimiter and returns true, or to where one may yet begin. */
static bool find_delimiter(struct splitter *splitter) {
    const struct dialect *dialect = &splitter->dialect;
    uint64_t *scanned = &splitter->scan.scanned;
    uint64_t fed = fed_offset(splitter);

    while (*scanned + dialect->delimiter_size <= fed) {
        struct flowring_slice rest = bytes_between(splitter, *scanned, fed);
        const char *found = memmem(rest.data, rest.size, dialect->delimiter, dialect->delimiter_size);
        uint64_t offset = found != NULL ? *scanned + (size_t)(found - (const char *)rest.data)
                                        : fed - dialect->delimiter_size + 1;
        *scanned = align_up(splitter, offset);
        if (found != NULL && *scanned == offset)
            return splitter->scan.has_line_end = true;
    }
    return false;
}

/* The line in hand ends at `scanned`. */
static bool take_line(struct splitter *splitter, bool has_delimiter) {
    const struct dialect *dialect = &splitter->dialect;
    struct line_scan *scan = &splitter->scan;
    uint64_t end = scan->scanned;
    uint64_t next = has_delimiter ? end + dialect->delimiter_size : end;

    if (has_delimiter && dialect->ends_with_lf && end > scan->line &&
        code_at(splitter, end - dialect->unit_size) == dialect->cr_code)
        end -= dialect->unit_size;
    if (splitter->format->split == SPLIT_CSV)
        return take_csv_line(splitter, end, next);
    if (!(splitter->format->record_start != NULL ? place_line(splitter, end)
                                                 : put_record(splitter, end, next)))
        return false;
    scan->previous_end = end;
    start_line(scan, next);
    return true;
}

static bool take_lines(struct splitter *splitter, bool has_ended) {
    struct line_scan *scan = &splitter->scan;
    uint64_t fed = fed_offset(splitter);
    bool goes_on = true;

    while (goes_on && !(scan->goal == GOAL_HEADER && scan->has_header)) {
        bool is_found = find_delimiter(splitter);
        bool is_over = has_ended && scan->line >= fed;
        if (has_ended && !is_found) {
            if (!check_has_no_crs(splitter))
                return false;
            scan->scanned = MAX(fed, scan->line);
        }
        if (splitter->format->split == SPLIT_CSV && scan->line > scan->record &&
            (is_over || scan->scanned - scan->record > QUOTED_BYTES_MAX))
            goes_on = give_up_quote(splitter);
        else if (is_found || (has_ended && !is_over))
            goes_on = take_line(splitter, is_found);
        else
            break;
    }
    return goes_on;
}

/* Nearly all input is like this, and has a loop of its own. */
static bool is_plain(const struct splitter *splitter) {
    return splitter->format->split == SPLIT_LINES && splitter->format->record_start == NULL &&
           splitter->dialect.encoding == NULL && splitter->dialect.ends_with_lf && !splitter->skips_record &&
           splitter->scan.unput == splitter->split_offset;
}

static bool take_plain_lines(struct splitter *splitter) {
    struct line_scan *scan = &splitter->scan;

    if (!put_plain_lines(splitter, splitter->window + (scan->scanned - splitter->window_offset)))
        return false;
    scan->has_line_end |= splitter->split_offset > 0;
    start_record(scan, splitter->split_offset);
    start_line(scan, splitter->split_offset);
    scan->scanned = fed_offset(splitter);
    return true;
}

/* Streams out what is surely part of the record in hand, which fills the window. */
static bool make_room(struct splitter *splitter) {
    struct line_scan *scan = &splitter->scan;
    uint64_t end = scan->scanned - splitter->dialect.unit_size; /* That may be the CR of a CR LF. */

    if (!check_has_no_crs(splitter))
        return false;
    if (splitter->format->split == SPLIT_CSV) {
        if (!scan->has_header)
            return refuse_header(splitter);
        follow_quotes(splitter, end);
    }
    if (splitter->format->record_start != NULL && scan->line > scan->record && !scan->is_line_placed)
        end = scan->previous_end;
    if (!put_text(splitter, end, false))
        return false;
    slide_window(splitter, scan->unput);
    return true;
}

static bool split(struct splitter *splitter, enum input_state state) {
    struct line_scan *scan = &splitter->scan;
    bool joins_lines = splitter->format->record_start != NULL;

    if (splitter->window_offset == 0 &&
        (!check_is_text(splitter) || (scan->awaits_mark && !pass_mark(splitter, state))))
        return false;
    if (scan->awaits_mark)
        return true;
    if (scan->goal == GOAL_LINE_END)
        return find_delimiter(splitter) ||
               (state == INPUT_GOES_ON && splitter->filled < sizeof splitter->window) ||
               check_has_no_crs(splitter);
    if (!(state == INPUT_GOES_ON && is_plain(splitter) ? take_plain_lines(splitter)
                                                       : take_lines(splitter, state == INPUT_ENDED)))
        return false;
    if (joins_lines && scan->scanned - scan->line > START_BYTES_MAX + splitter->dialect.unit_size &&
        !place_line(splitter, scan->scanned))
        return false;
    if (state == INPUT_PAUSED && !check_has_no_crs(splitter))
        return false;
    if (state != INPUT_GOES_ON && joins_lines && scan->line > scan->record &&
        scan->line == fed_offset(splitter) && !put_record(splitter, scan->previous_end, scan->line))
        return false;
    if (state == INPUT_ENDED)
        splitter->split_offset = fed_offset(splitter);
    slide_window(splitter, scan->unput);
    return splitter->filled < sizeof splitter->window || make_room(splitter);
}

bool lines_split(struct splitter *splitter, enum input_state state) {
    bool is_split = split(splitter, state);

    text_decoder_close(&splitter->decoder);
    return is_split;
}
