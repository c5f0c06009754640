#include "node/program/cli/manage/screen.h"

#include "node/program/base/format.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#define GO_HOME "\033[H"
#define ERASE_REST_OF_LINE "\033[K"
#define ERASE_REST_OF_SCREEN "\033[J"

enum { USUAL_COLUMNS = 80, USUAL_ROWS = 24 };

/* The last column and the last row stay empty, since writing there makes a terminal wrap or scroll. */
bool screen_measure(struct screen_size *size) {
    const char *kind = getenv("TERM");
    struct winsize window;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || (kind != NULL && strcmp(kind, "dumb") == 0))
        return false;
    size->columns = (size_t)(window.ws_col == 0 ? USUAL_COLUMNS : MAX(window.ws_col, 3)) - 1;
    size->rows = (size_t)(window.ws_row == 0 ? USUAL_ROWS : MAX(window.ws_row, 2)) - 1;
    return true;
}

/* Goes along the first line for as long as it fits, and returns the bytes that it has passed. */
static size_t measure(const char *text, size_t columns_max, size_t *columns) {
    locale_t previous = uselocale(utf8_locale());
    size_t line_size = strcspn(text, "\n");
    size_t passed = 0;

    for (*columns = 0; passed < line_size;) {
        wchar_t character;
        size_t size = mbrtowc(&character, text + passed, line_size - passed, &(mbstate_t){0});
        bool is_valid = size <= line_size - passed;
        size_t width = is_valid ? (size_t)MAX(wcwidth(character), 0) : 1;
        if (width > columns_max - *columns)
            break;
        *columns += width;
        passed += is_valid ? size : 1;
    }
    uselocale(previous);
    return passed;
}

size_t text_width(const char *text) {
    size_t columns;

    measure(text, SIZE_MAX, &columns);
    return columns;
}

size_t text_fit(const char *text, size_t columns) {
    size_t taken;
    return measure(text, columns, &taken);
}

static bool is_break(char character) {
    return character == ' ' || character == '\n' || character == '\0';
}

/* A row ends between two words, unless one word fills it. */
static size_t row_size(const char *text, size_t columns) {
    size_t fit = text_fit(text, columns);
    size_t size = fit;

    while (size > 0 && !is_break(text[size]))
        size--;
    return size > 0 ? size : fit;
}

/* Clearing first would flicker, so each row is overwritten, and only what is left of the old is erased. */
void screen_draw(const char *text, struct screen_size size) {
    fputs(GO_HOME, stdout);
    for (size_t row = 1; row <= size.rows && *text != '\0'; row++) {
        size_t shown = row_size(text, size.columns);
        const char *rest = text + shown + (text[shown] == ' ' || text[shown] == '\n');
        if (row == size.rows && *rest != '\0')
            printf("%.*s" ERASE_REST_OF_LINE "\n", (int)size.columns, "(more in a taller window)");
        else
            printf("%.*s" ERASE_REST_OF_LINE "\n", (int)shown, text);
        text = rest;
    }
    fputs(ERASE_REST_OF_SCREEN, stdout);
}
