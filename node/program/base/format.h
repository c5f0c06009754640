/* Text for people. Results are returned by value, for use as in printf("%s", format_bytes(n).text). */
#pragma once

#include "transport/base/basics.h"

#include <limits.h>
#include <locale.h>
#include <stdio.h>

struct formatted {
    char text[40];
};

struct formatted format_count(uint64_t count);          /* 1,234,567 */
struct formatted format_flowfiles(uint64_t count);      /* 1 flowfile, 1,234 flowfiles */
struct formatted format_bytes(uint64_t bytes);          /* 512 B, 1.50 MiB */
struct formatted format_duration(uint64_t nanoseconds); /* 85.0 us, 1.25 s, 3 min 20 s */
struct formatted format_seconds(uint64_t seconds);      /* 7 s, 3 min 20 s */
struct formatted format_time(uint64_t nanoseconds);     /* 2024-05-01T12:00:00.000Z, since 1970 */

/* As printf() would print it. It has room for a path and a sentence about that, and is cut beyond. */
struct long_text {
    char text[2 * PATH_MAX];
};
PRINTF_LIKE(1) struct long_text text_format(const char *format, ...);

/* An id or a path, as one word of a command that the operator may paste into a shell. */
struct long_text shell_word(const char *text);

bool ends_with(const char *text, const char *suffix);

/* For uselocale(), and 0 if the system has none. It is loaded once, which is slow, and never freed. */
locale_t utf8_locale(void);

/*
 * Writes control characters, those that turn the direction of text, and broken UTF-8 as \xNN. `out` takes
 * ESCAPE_BYTES for each byte, and a NUL.
 */
enum { ESCAPE_BYTES = 4 };
void escape_unprintable(const char *text, char *out);
void escape_bytes(struct flowring_slice bytes, char *out);

/*
 * Prints "flowring: MESSAGE" and a newline to standard error, in one write. Control characters and broken
 * UTF-8 are escaped, since a message may quote a file's name and a terminal would obey them.
 */
PRINTF_LIKE(1) void complain(const char *format, ...);

/* Like fprintf() and a newline, for text from elsewhere: what a terminal would obey is escaped. */
PRINTF_LIKE(2) void print_line(FILE *stream, const char *format, ...);

/* Whether systemd's journal reads standard error. It takes "<3>" before a line for the level of an error. */
bool stderr_is_journal(void);
