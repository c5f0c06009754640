/* Text that is shown again and again in one place on a terminal. It leaves no mode to be restored. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct screen_size {
    size_t columns;
    size_t rows;
};

/* Of standard output. Returns false unless that is a terminal that can be drawn on. */
bool screen_measure(struct screen_size *size);

/*
 * Wraps and cuts printable text to fit, and writes it over what is there. Flush standard output to show it.
 */
void screen_draw(const char *text, struct screen_size size);

/* The columns that printable UTF-8 takes. */
size_t text_width(const char *text);

/* How many bytes of its first line fit in so many columns. */
size_t text_fit(const char *text, size_t columns);
