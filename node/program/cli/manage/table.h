/* A list of JSON objects as a table that fits a width. */
#pragma once

#include "node/program/base/format.h"
#include "node/program/base/json.h"

#define CUT_MARK "~"

/* For a last column of text, which runs on for as long as it is. */
enum { FREE_WIDTH = 0 };

struct column {
    const char *title;
    const char *field;
    struct formatted (*format)(const json_t *row, const char *field); /* NULL for a field that is text. */
    int width;     /* At least, so that columns stay put as values change. Negative to align left. */
    unsigned rank; /* The highest is the first to be left out, and 0 never is. */
    bool (*applies)(const json_t *row); /* Unless it is NULL, the column needs a row that it holds for. */
};

/* `columns` ends with a NULL title. If those of rank 0 are too wide, the text of the first is cut. */
void table_print(FILE *stream, const struct column *columns, const json_t *rows, size_t width_max);

/* Of standard output, or SIZE_MAX unless that is a terminal. */
size_t table_width(void);

/* Formats for a column. */
struct formatted count_of(const json_t *row, const char *field);
struct formatted bytes_of(const json_t *row, const char *field);
struct formatted seconds_of(const json_t *row, const char *field);
