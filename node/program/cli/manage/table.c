#include "node/program/cli/manage/table.h"

#include "node/program/cli/manage/screen.h"

#include <stdlib.h>

enum { COLUMN_COUNT_MAX = 16, GAP = 2, CELL_BYTES_MAX = FLOWRING_STRATEGY_SIZE };

struct cell {
    char text[CELL_BYTES_MAX * ESCAPE_BYTES];
};

struct layout {
    const struct column *columns;
    size_t count;
    size_t widths[COLUMN_COUNT_MAX]; /* 0 for one that is left out. */
    size_t total;
};

/* Without a row it gives the title. */
static struct cell cell_of(const struct column *column, const json_t *row) {
    char text[CELL_BYTES_MAX];
    struct cell cell;

    if (row != NULL && column->format != NULL)
        snprintf(text, sizeof text, "%s", column->format(row, column->field).text);
    else
        snprintf(text, sizeof text, "%s", row != NULL ? text_field(row, column->field) : column->title);
    escape_unprintable(*text == '\0' && column->applies != NULL ? "-" : text, cell.text);
    return cell;
}

static bool is_needed(const struct column *column, const json_t *rows) {
    for (size_t index = 0; column->applies != NULL && index < json_array_size(rows); index++)
        if (column->applies(json_array_get(rows, index)))
            return true;
    return column->applies == NULL;
}

static struct layout lay_out(const struct column *columns, const json_t *rows) {
    struct layout layout = {.columns = columns};

    for (const struct column *column = columns; column->title != NULL; column++) {
        size_t width = MAX(strlen(column->title), (size_t)abs(column->width));
        for (size_t index = 0; column->width != FREE_WIDTH && index < json_array_size(rows); index++) {
            size_t needed = text_width(cell_of(column, json_array_get(rows, index)).text);
            width = MAX(width, needed);
        }
        ASSERT(layout.count < COLUMN_COUNT_MAX);
        layout.widths[layout.count++] = is_needed(column, rows) ? width : 0;
        if (layout.widths[layout.count - 1] > 0)
            layout.total += width + (column > columns ? GAP : 0);
    }
    return layout;
}

static bool leave_one_out(struct layout *layout) {
    size_t least = 0;

    for (size_t index = 1; index < layout->count; index++)
        if (layout->widths[index] > 0 && layout->columns[index].rank > layout->columns[least].rank)
            least = index;
    if (least == 0)
        return false;
    layout->total -= layout->widths[least] + GAP;
    layout->widths[least] = 0;
    return true;
}

static void print_row(FILE *stream, const struct layout *layout, const json_t *row) {
    size_t blanks = 0; /* They wait for a text, so that no line ends in any. */

    for (size_t index = 0; index < layout->count; index++) {
        size_t width = layout->widths[index];
        if (width == 0)
            continue;
        if (layout->columns[index].width == FREE_WIDTH) {
            const char *text =
                row != NULL ? text_field(row, layout->columns[index].field) : layout->columns[index].title;
            print_line(stream, "%*s%s", *text != '\0' ? (int)blanks : 0, "", text);
            return;
        }
        struct cell cell = cell_of(&layout->columns[index], row);
        if (text_width(cell.text) > width)
            memcpy(cell.text + text_fit(cell.text, width - strlen(CUT_MARK)), CUT_MARK, sizeof CUT_MARK);
        size_t padding = width - text_width(cell.text);
        bool aligns_left = layout->columns[index].width < 0;
        fprintf(stream, "%*s%s", (int)(blanks + (aligns_left ? 0 : padding)), "", cell.text);
        blanks = GAP + (aligns_left ? padding : 0);
    }
    fputc('\n', stream);
}

void table_print(FILE *stream, const struct column *columns, const json_t *rows, size_t width_max) {
    struct layout layout = lay_out(columns, rows);

    while (layout.total > width_max && leave_one_out(&layout))
        continue;
    if (layout.total > width_max)
        layout.widths[0] -= MIN(layout.total - width_max, layout.widths[0] - strlen(columns->title));
    print_row(stream, &layout, NULL);
    for (size_t index = 0; index < json_array_size(rows); index++)
        print_row(stream, &layout, json_array_get(rows, index));
}

size_t table_width(void) {
    struct screen_size size;
    return screen_measure(&size) ? size.columns : SIZE_MAX;
}

/* ---- Cells ---- */

struct formatted count_of(const json_t *row, const char *field) {
    return json_is_integer(json_object_get(row, field)) ? format_count(count_field(row, field))
                                                        : (struct formatted){"-"};
}

struct formatted bytes_of(const json_t *row, const char *field) {
    return format_bytes(count_field(row, field));
}

struct formatted seconds_of(const json_t *row, const char *field) {
    return json_is_integer(json_object_get(row, field)) ? format_seconds(count_field(row, field))
                                                        : (struct formatted){"-"};
}
