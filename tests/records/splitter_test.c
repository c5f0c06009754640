#include "tests/records/rig.h"
#include "tests/support/scratch.h"

#include <xxhash.h>

#define BYTES(text) ((struct flowring_slice){text, sizeof(text) - 1})

struct settings {
    enum split split;
    const char *start;
    const char *encoding;
    const char *delimiter;
    const char *extract;
};

static struct record_format format;

static void forget_format(void) {
    extractor_destroy(format.record_start);
    extractor_destroy(format.extractor);
    format = (struct record_format){0};
}

TestSuite(splitter, .fini = forget_format);

/* Returns why they are refused, or "". */
static const char *try_settings(struct settings settings) {
    struct failure why = {""};

    forget_format();
    format.split = settings.split;
    if ((settings.start == NULL || extractor_add_test(&format.record_start, "start", settings.start, &why)) &&
        (settings.encoding == NULL || encoding_parse(settings.encoding, &format.encoding, &why)) &&
        (settings.delimiter == NULL || delimiter_parse(settings.delimiter, &format.delimiter, &why)) &&
        (settings.extract == NULL || extractor_add(&format.extractor, BYTES("key"), settings.extract, &why)))
        record_format_find_conflict(&format, &why);
    return scratch_text("%s", why.message);
}

#define USE(...) cr_assert_str_empty(try_settings((struct settings){__VA_ARGS__}))
#define EXPECT_REFUSAL(text, ...) cr_expect(strstr(try_settings((struct settings){__VA_ARGS__}), text), text)

static void expect_put(struct flowring_slice records, unsigned seed) {
    const struct reading *reading = rig_reading();

    cr_assert(slice_equal(encoder_slice(&reading->records), records),
              "with seed %u it put %zu bytes, not %zu: %.*s %s", seed, reading->records.size, records.size,
              (int)MIN(reading->records.size, 300), (const char *)reading->records.data,
              reading->failure.message);
}

/* The last reading is the one in a single pass. */
static struct reading *expect_records(struct flowring_slice input, struct flowring_slice records) {
    for (unsigned seed = input.size < MIB / 4 ? 40 : 4; seed-- > 0;) {
        cr_assert_str_empty(rig_read(&format, input, seed)->failure.message);
        expect_put(records, seed);
    }
    return rig_reading();
}

#define EXPECT(input, records) expect_records(BYTES(input), BYTES(records))

static void expect_misread(struct flowring_slice input, const char *advice) {
    for (unsigned seed = 0; seed < 8; seed++) {
        const struct reading *reading = rig_read(&format, input, seed);
        cr_assert(reading->is_misread && reading->records.size == 0 &&
                      strstr(reading->failure.message, advice),
                  "%s", reading->failure.message);
    }
    cr_assert(!splitter_probe(rig_open(&format, input), "in", rig_content()) || format.split == SPLIT_CSV);
}

static const char *repeated(const char *text, size_t count) {
    char *all = scratch_text("%*s", (int)(strlen(text) * count), "");

    for (char *end = all; count > 0; count--)
        end = stpcpy(end, text);
    return all;
}

/* ---- Lines and encodings ---- */

Test(splitter, a_mark_says_the_encoding_and_is_no_part_of_the_first_line) {
    EXPECT("\xef\xbb\xbfx\r\n\xff\n", "[x][\xff]");
    EXPECT("\xff\xfex\0\r\0\n\0\nN\0\n\0\1\n\0", "[x][\u4e0a\u0a00\u0100]");
    EXPECT("\xfe\xff\0x\0\n\xd8\x3d\xde\0", "[x][\U0001f600]");
    EXPECT("\xff\xfe\0\0x\0\0\0\n\0\0\0y\0\0\0", "[x][y]");
    EXPECT("\0\0\xfe\xff\0\0\0x\0\0\0\n\0\0\0y", "[x][y]");
    EXPECT("\xef\xbb\xbf", "");
    EXPECT("\xef\xbb", "[\xef\xbb]");
    USE(.encoding = "latin1");
    EXPECT("\xef\xbb\xbf\u00e9\n\u00e9", "[\u00e9][\u00e9]");
}

Test(splitter, a_named_encoding_becomes_utf8) {
    USE(.encoding = "windows-1252", .extract = "\u20ac(.)");
    EXPECT("caf\xe9\r\n\x80x\n", "[caf\u00e9]<x>[\u20acx]");
    USE(.encoding = "Shift_JIS");
    EXPECT("\x95\x5c\n\x83\x7c", "[\u8868][\u30dd]");
    USE(.encoding = "IBM037");
    EXPECT("\x81\x0d\x25\x82", "[a][b]");
    USE(.encoding = "CP1258");
    EXPECT("a\nba", "[a][ba]");
    USE(.encoding = "UTF-16");
    EXPECT("\xfe\xff\0x\0\n\0y", "[x][y]");
    expect_misread(BYTES("x\0\n\0"), "set encoding");
}

Test(splitter, bytes_that_are_no_character_are_replaced_and_reported_once) {
    USE(.encoding = "UTF-8");
    struct reading *reading = EXPECT("x\xffy\nfine\n\xe4\xb8\n", "[x\ufffdy][fine][\ufffd\ufffd]");
    cr_expect(reading->flaw_count == 2 && reading->report_count == 1);
    USE(.encoding = "UTF-16LE");
    EXPECT("\0\xd8x\0\n\0y", "[\ufffdx][\ufffd]");
}

Test(splitter, settings_that_cannot_work_are_refused) {
    EXPECT_REFUSAL("iconv -l", .encoding = "klingon");
    EXPECT_REFUSAL("iconv -l", .encoding = "UTF-8//IGNORE");
    for (const char *const *name = CHOICES("ISO-2022-JP", "ISO-2022-KR", "ISO-2022-CN", "UTF-7", "IBM930");
         *name; name++)
        EXPECT_REFUSAL("after a restart", .encoding = *name);
    EXPECT_REFUSAL("part of a character", .encoding = "Shift_JIS", .delimiter = "|");
    EXPECT_REFUSAL("cannot be written", .encoding = "latin1", .delimiter = "\u20ac");
    EXPECT_REFUSAL("1 to 64 bytes", .delimiter = repeated("x", 65));
    EXPECT_REFUSAL("remove encoding", .split = SPLIT_FILES, .encoding = "latin1");
    EXPECT_REFUSAL("remove record-start", .split = SPLIT_CSV, .start = "x");
    EXPECT_REFUSAL("parts the fields", .split = SPLIT_CSV, .delimiter = ";");
    USE(.encoding = "UTF-8", .delimiter = "|");
    USE(.encoding = "BIG5-HKSCS");
}

Test(splitter, a_delimiter_is_any_short_text) {
    USE(.delimiter = "\\r");
    EXPECT("x\ry\n\r", "[x][y\n]");
    EXPECT("\xff\xfex\0\r\0y\0", "[x][y]");
    USE(.delimiter = "\\0");
    EXPECT("\0x\0y", "[][x][y]");
    USE(.delimiter = "--\\x21");
    EXPECT("x---!y--", "[x-][y--]");
}

Test(splitter, only_crs_are_misread_and_a_progress_bar_is_not) {
    expect_misread(BYTES("one\rtwo\r"), "set delimiter");
    expect_misread(flowring_text(repeated("one\r", MIB)), "set delimiter");
    EXPECT("1%\r2%\rdone\n3%\r4%", "[1%\r2%\rdone][3%\r4%]");
    EXPECT("one\r", "[one\r]");

    struct splitter *splitter = rig_open(&format, BYTES("1%\r2%\n"));
    cr_assert(rig_begin(0) && rig_feed(5) && !splitter_flush(splitter) && splitter->is_misread);
    cr_assert(rig_begin(splitter->split_offset) && rig_feed(6));
    expect_put(BYTES("[1%\r2%]"), 0);
    USE(.delimiter = "\\n");
    EXPECT("1%\r2%", "[1%\r2%]");
}

Test(splitter, archives_are_misread_unless_files_are_taken_whole) {
    char tar[1024] = "name";

    strcpy(tar + 257, "ustar");
    strcpy(tar + 512, "one\ntwo\n");
    expect_misread((struct flowring_slice){tar, sizeof tar}, "set split");
    expect_misread(BYTES("PK\3\4\n\0"), "set split");
    expect_misread(BYTES("\x1f\x8b\x08\n"), "decompress");
    EXPECT("PK and BZh\n", "[PK and BZh]");
    USE(.split = SPLIT_NAMES);
    cr_assert_str_empty(rig_read(&format, BYTES("\xef\xbb\xbfx\r\n"), 0)->failure.message);
    expect_put(BYTES("[\xef\xbb\xbfx\r\n]"), 0);
}

Test(splitter, a_position_within_a_wide_line_end_goes_on_after_it) {
    struct splitter *splitter = rig_open(&format, BYTES("\xff\xfex\0\n\0y\0\n\0"));

    cr_assert(rig_begin(5) && splitter_flush(splitter) && rig_feed(10));
    expect_put(BYTES("[y]"), 0);
    cr_expect(splitter_zeros_max(splitter) == 2 && record_format_zeros_max(&format) == 0);
}

Test(splitter, the_last_boundary_is_after_a_whole_line) {
    const char *text = scratch_text("one\n%s", repeated("x", 100000));
    uint64_t offset;

    cr_expect(splitter_last_boundary(rig_open(&format, flowring_text(text)), rig_content(), strlen(text),
                                     &offset) &&
              offset == 4);
    cr_expect(splitter_last_boundary(rig_open(&format, flowring_text(text)), rig_content(), 3, &offset) &&
              offset == 0);
    cr_expect(
        splitter_last_boundary(rig_open(&format, BYTES("\xff\xfe\n\0\0\n\0\1")), rig_content(), 8, &offset) &&
        offset == 4);
}

/* ---- Records of several lines ---- */

Test(splitter, lines_that_do_not_match_belong_to_the_record_before) {
    USE(.start = "^(x)?\\d");
    EXPECT("lost\n1 a\r\n at b\r\n\n at c\r\n2 d\n3", "[lost][1 a\r\n at b\r\n\n at c][2 d][3]");

    const char *trace = repeated("\n at somewhere", MIB / 4);
    const char *line = repeated("y", 2 * MIB);
    expect_records(flowring_text(scratch_text("1%s\n2%s\r\n%s\n3\n", trace, line, line)),
                   flowring_text(scratch_text("[1%s][2%s\r\n%s][3]", trace, line, line)));
}

Test(splitter, a_pause_ends_a_record_only_after_a_whole_line) {
    USE(.start = "^\\d");
    struct splitter *splitter = rig_open(&format, BYTES("1\n at\n"));

    cr_assert(rig_begin(0) && rig_feed(4) && splitter_flush(splitter) && splitter->split_offset == 0);
    cr_assert(rig_feed(6) && splitter_has_pending(splitter));
    cr_assert(splitter_flush(splitter) && !splitter_has_pending(splitter));
    expect_put(BYTES("[1\n at]"), 0);
}

Test(splitter, a_record_of_any_size_can_be_passed_over) {
    const char *text = scratch_text("h\n%s\nx\n", repeated("y", 3 * MIB));

    for (int is_csv = 0; is_csv <= 1; is_csv++) {
        USE(.split = is_csv ? SPLIT_CSV : SPLIT_LINES);
        struct splitter *splitter = rig_open(&format, flowring_text(text));
        cr_assert(rig_begin(is_csv ? 0 : 2));
        splitter->skips_record = true;
        cr_assert(rig_feed(2 * MIB) && !splitter->streaming && splitter->split_offset == 2);
        cr_assert(rig_feed(strlen(text)) && !splitter->skips_record);
        expect_put(flowring_text(is_csv ? "{h}[x]" : "[x]"), 0);
    }
}

Test(splitter, a_pattern_that_gives_up_stops_nothing) {
    const char *hard = scratch_text("%060d!", 0);
    struct flowring_slice input = flowring_text(scratch_text("0\n%s\n%s\n0\n", hard, hard));

    USE(.extract = "^(0|00)+$");
    struct reading *reading = rig_read(&format, input, 0);
    expect_put(flowring_text(scratch_text("<0>[0][%s][%s]<0>[0]", hard, hard)), 0);
    cr_expect(reading->flaw_count == 2 && reading->report_count == 1);
    USE(.start = "^(0|00)+$");
    cr_expect_eq(rig_read(&format, input, 0)->flaw_count, 2);
    expect_put(flowring_text(scratch_text("[0\n%s\n%s][0]", hard, hard)), 0);
}

Test(splitter, csv_is_read_as_spreadsheets_save_it) {
    USE(.split = SPLIT_CSV);
    EXPECT("\xef\xbb\xbfi;n\r\n1;\"two\r\nlines\";3,5\r\n\r\n2;\"said \"\"no\"\"; left\"\r\n3;a 5\" "
           "disk,\"x\r\n4",
           "{i;n}[1;\"two\r\nlines\";3,5]{i;n}[2;\"said \"\"no\"\"; left\"]{i;n}[3;a 5\" disk,\"x]{i;n}[4]");
    EXPECT("\n\"i\n1\",n\n\"\n\",\"\"\n", "{\"i\n1\",n}[\"\n\",\"\"]");
    EXPECT("sep=:\r\ni:n\n1:\"\n\"\n2,\"\n", "{i:n}[1:\"\n\"]{i:n}[2,\"]");
    EXPECT("\xff\xfei\0\t\0n\0\n\0\t\0\"\0\n\0\"\0\n\0x\0", "{i\tn}[\t\"\n\"]{i\tn}[x]");
    EXPECT("i,n\n", "");
    EXPECT("title\n1,\"\n\"\n", "{title}[1,\"\n\"]");
    expect_misread(BYTES("i,n\r1,\"x\ny\"\r"), "set delimiter");
    expect_misread(flowring_text(repeated("h", 2 * MIB)), "set split");
}

Test(splitter, a_quote_that_is_not_closed_costs_no_other_record) {
    USE(.split = SPLIT_CSV);
    cr_expect_eq(EXPECT("h\n\"1\n2\n3", "{h}[\"1]{h}[2]{h}[3]")->report_count, 1);
    expect_records(flowring_text(scratch_text("h\n\"1\n%s\"\n\"", repeated("row\n", MIB / 2))),
                   flowring_text(scratch_text("{h}[\"1]%s{h}[\"\n\"]", repeated("{h}[row]", MIB / 2))));
    /* Each of these lines closes a quote and opens one. */
    expect_records(flowring_text(scratch_text(",\n%s", repeated("x\",\"y\n", MIB / 4))),
                   flowring_text(repeated("{,}[x\",\"y]", MIB / 4)));
}

/* ---- Cutting ---- */

static void write_random(struct encoder *input, struct generator *generator, const struct encoding *encoding,
                         bool is_large) {
    static const char *const words[] = {"\n", "\n", "\r\n", "\r", "\"", "\"\"",   ",",
                                        ";",  "1",  "x",    "-",  "--", "\u4e0a", "sep=;\n"};
    static struct {
        char bytes[32];
        size_t size;
    } written[COUNT_OF(words)];

    for (size_t index = 0; index < COUNT_OF(words); index++)
        written[index].size = encoding_write(encoding, flowring_text(words[index]), written[index].bytes, 32);
    for (size_t count = generator_below(generator, 60); count > 0; count--) {
        size_t word = generator_below(generator, COUNT_OF(words));
        size_t run =
            is_large && generator_below(generator, 12) == 0 && word > 7 ? generator_below(generator, MIB) : 0;
        for (size_t size = 0; size <= run; size += written[word].size)
            encode_raw(input, written[word].bytes, written[word].size);
        if (generator_below(generator, 40) == 0)
            encode_raw(input, "\xd8\xd8\xd8\xd8", encoding->unit_size);
    }
}

Test(splitter, random_inputs_give_the_same_records_wherever_they_are_cut) {
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE", "GB18030"};
    struct encoder input = {0};

    for (unsigned seed = 1; seed <= 4000; seed++) {
        struct generator generator = {.state = seed};
        size_t kind = generator_below(&generator, 3);
        size_t written_in = generator_below(&generator, 2) * generator_below(&generator, COUNT_OF(encodings));
        bool has_mark = written_in < 4 && generator_below(&generator, 2);
        struct encoding encoding;
        char mark[4];

        USE(.split = kind == 2 ? SPLIT_CSV : SPLIT_LINES, .start = kind == 1 ? "^1|x$" : NULL,
            .encoding = has_mark || (written_in == 0 && seed % 2) ? NULL : encodings[written_in],
            .delimiter = (const char *[]){NULL, NULL, NULL, "\\r", "-\\n"}[generator_below(&generator, 5)],
            .extract = seed % 3 == 0 ? "(.)$" : NULL);
        cr_assert(encoding_parse(encodings[written_in], &encoding, &(struct failure){""}));
        input.size = 0;
        encode_raw(&input, mark,
                   has_mark ? encoding_write(&encoding, BYTES("\ufeff"), mark, sizeof mark) : 0);
        write_random(&input, &generator, &encoding, seed % 25 == 0);

        struct reading *reading = rig_read(&format, encoder_slice(&input), 0);
        bool is_misread = reading->is_misread;
        cr_assert(is_misread ? reading->records.size == 0 : !has_failed(&reading->failure), "seed %u", seed);
        uint64_t digest = XXH3_64bits(reading->records.data, reading->records.size);
        cr_assert_eq(rig_read(&format, encoder_slice(&input), seed)->is_misread, is_misread, "seed %u", seed);
        cr_assert_eq(XXH3_64bits(reading->records.data, reading->records.size), digest, "seed %u", seed);
    }
    encoder_fini(&input);
}
