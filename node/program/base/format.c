#include "node/program/base/format.h"

#include "transport/base/error.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

enum { MESSAGE_BYTES_MAX = 4096 };

struct long_text text_format(const char *format, ...) {
    struct long_text result;

    FORMAT_ARGUMENTS(result.text, format);
    return result;
}

struct formatted format_count(uint64_t count) {
    struct formatted result = {{0}};
    char digits[24];
    int digit_count = snprintf(digits, sizeof digits, "%" PRIu64, count);
    char *out = result.text;

    for (int index = 0; index < digit_count; index++) {
        if (index > 0 && (digit_count - index) % 3 == 0)
            *out++ = ',';
        *out++ = digits[index];
    }
    return result;
}

struct formatted format_flowfiles(uint64_t count) {
    struct formatted result;

    snprintf(result.text, sizeof result.text, "%.26s flowfile%s", format_count(count).text,
             count == 1 ? "" : "s");
    return result;
}

/* Gives three significant digits in the largest unit that fits, and none after the point in the first. */
static struct formatted format_scaled(double value, double step, const char *const *units) {
    struct formatted result;
    const char *const *unit = units;

    for (; value >= step && unit[1] != NULL; unit++)
        value /= step;
    int decimals = unit == units || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, value, *unit);
    return result;
}

struct formatted format_bytes(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL};
    return format_scaled((double)bytes, 1024, units);
}

struct formatted format_duration(uint64_t nanoseconds) {
    static const char *const units[] = {"ns", "us", "ms", "s", NULL};
    uint64_t seconds = nanoseconds / 1000000000;
    struct formatted result;

    if (seconds < 60)
        return format_scaled((double)nanoseconds, 1000, units);
    if (seconds < 3600)
        snprintf(result.text, sizeof result.text, "%" PRIu64 " min %" PRIu64 " s", seconds / 60,
                 seconds % 60);
    else
        snprintf(result.text, sizeof result.text, "%" PRIu64 " h %" PRIu64 " min", seconds / 3600,
                 seconds / 60 % 60);
    return result;
}

struct formatted format_seconds(uint64_t seconds) {
    struct formatted result;

    snprintf(result.text, sizeof result.text, "%" PRIu64 " s", seconds);
    return seconds < 60 ? result : format_duration(seconds * SECOND_NS);
}

struct formatted format_time(uint64_t nanoseconds) {
    time_t seconds = (time_t)(nanoseconds / 1000000000);
    struct formatted result;
    struct tm utc = {0};

    gmtime_r(&seconds, &utc);
    size_t size = strftime(result.text, sizeof result.text, "%FT%T", &utc);
    snprintf(result.text + size, sizeof result.text - size, ".%03" PRIu64 "Z", nanoseconds / 1000000 % 1000);
    return result;
}

struct long_text shell_word(const char *text) {
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.:@/";
    const char *quote = text[strspn(text, plain)] == '\0' ? "" : "'";
    struct long_text word;
    const char *limit = word.text + sizeof word.text - 6; /* An escaped quote, the closing one and the NUL. */
    char *out = stpcpy(word.text, quote);

    for (; *text != '\0' && out <= limit; text++)
        out = *text == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, text, 1);
    stpcpy(out, quote);
    return word;
}

bool ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

static locale_t utf8;

static void load_utf8(void) {
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

locale_t utf8_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    ASSERT(pthread_once(&once, load_utf8) == 0);
    return utf8;
}

/* The C library calls these printable, but they reverse the rest of a line. */
static bool turns_text(wchar_t character) {
    return (character >= 0x202a && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}

void escape_unprintable(const char *text, char *out) {
    escape_bytes((struct flowring_slice){text, strlen(text)}, out);
}

void escape_bytes(struct flowring_slice bytes, char *out) {
    const char *text = bytes.data;
    locale_t previous = uselocale(utf8_locale());

    for (const char *end = text + bytes.size; text < end;) {
        wchar_t character;
        size_t size = mbrtowc(&character, text, (size_t)(end - text), &(mbstate_t){0});
        if (size <= (size_t)(end - text) && iswprint((wint_t)character) && !turns_text(character)) {
            out = mempcpy(out, text, size);
            text += size;
        } else {
            out += snprintf(out, ESCAPE_BYTES + 1, "\\x%02x", (unsigned char)*text++);
        }
    }
    *out = '\0';
    uselocale(previous);
}

/* The variable is inherited by processes whose standard error is something else. */
bool stderr_is_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;

    return stream != NULL && fstat(STDERR_FILENO, &status) == 0 &&
           strcmp(stream, text_format("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino).text) ==
               0;
}

void print_line(FILE *stream, const char *format, ...) {
    struct long_text line;
    char escaped[sizeof line * ESCAPE_BYTES];

    FORMAT_ARGUMENTS(line.text, format);
    escape_unprintable(line.text, escaped);
    fprintf(stream, "%s\n", escaped);
}

void complain(const char *format, ...) {
    char message[MESSAGE_BYTES_MAX];

    FORMAT_ARGUMENTS(message, format);
    print_line(stderr, "%sflowring: %s", stderr_is_journal() ? "<3>" : "", message);
}
