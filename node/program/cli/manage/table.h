/* A list of JSON objects as a table that fits a width. */
#pragma once

#include "node/program/base/format.h"

#include <jansson.h>
#include <stdio.h>

struct column {
    const char *title;
    const char *field;
    struct formatted (*format)(const json_t *row, const char *field); /* NULL for a field that is text. */
    int width;     /* At least, so that columns stay put as values change. Negative to align left. */
    unsigned rank; /* The highest is the first to be left out, and 0 never is. */
};

/* `columns` ends with a NULL title. If those of rank 0 are too wide, the text of the first is cut. */
void table_print(FILE *stream, const struct column *columns, const json_t *rows, size_t width_max);
