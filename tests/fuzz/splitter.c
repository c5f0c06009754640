/* Text in each format, which must give the same records wherever it is cut and begun again. */
#include "tests/fuzz/fuzz.h"
#include "tests/records/rig.h"

#include <xxhash.h>

enum { FORMAT_COUNT = 3 * 4 * 3 };

/* Made once, since to compile a pattern takes longer than a try. */
static const struct record_format *format_at(unsigned choice) {
    static const char *const encodings[] = {NULL, "UTF-8", "UTF-16BE", "Shift_JIS"};
    static const char *const delimiters[] = {NULL, "\\0", "--"};
    static struct record_format formats[FORMAT_COUNT];
    struct record_format *format = &formats[choice];
    const char *encoding = encodings[choice / 3 % 4];
    const char *delimiter = delimiters[choice / 12];
    struct failure why = {""};

    if (format->extractor != NULL)
        return format;
    format->split = choice % 3 == 2 ? SPLIT_CSV : SPLIT_LINES;
    REQUIRE(extractor_add(&format->extractor, flowring_text("last"), ".$", &why));
    REQUIRE(choice % 3 != 1 || extractor_add_test(&format->record_start, "start", "^\\d", &why));
    REQUIRE(encoding == NULL || encoding_parse(encoding, &format->encoding, &why));
    REQUIRE(delimiter == NULL || delimiter_parse(delimiter, &format->delimiter, &why));
    return format;
}

static uint64_t digest_of(const struct reading *reading) {
    REQUIRE(reading->is_misread ? reading->records.size == 0 : !has_failed(&reading->failure));
    return XXH3_64bits(reading->records.data, reading->records.size);
}

bool fuzz_try(struct flowring_slice input) {
    const struct record_format *format = format_at(fuzz_choose(&input, FORMAT_COUNT));
    uint64_t whole = digest_of(rig_read(format, input, 0));

    if (rig_reading()->is_misread)
        return false;
    REQUIRE(digest_of(rig_read(format, input, (unsigned)whole | 1)) == whole);
    return true;
}

void fuzz_make_seeds(void) {
    static const char wide[] = "\xff\xfe"
                               "1\0,\0\r\0\n\0\"\0\n\0\"\0";

    for (unsigned choice = 0; choice < FORMAT_COUNT; choice++) {
        fuzz_plant_choice(choice,
                          flowring_text("\xef\xbb\xbfsep=;\nid;note\n1;\"two\n\"\"lines\"--\n at 5\" x\n"));
        fuzz_plant_choice(choice, (struct flowring_slice){wide, sizeof wide - 1});
    }
}
