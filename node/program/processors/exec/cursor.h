/* The file in which a source's command finds its cursor, and leaves the next. */
#pragma once

#include "node/program/processors/processor.h"
#include "transport/base/codec.h"

#include <limits.h>

enum { CURSOR_BYTES_MAX = 256 * 1024 };

struct cursor_file {
    char directory[PATH_MAX]; /* The processor's own, so that the command may replace the file by a rename. */
    char path[PATH_MAX + sizeof "/cursor.XXXXXX"];
};

/* Each has a new name, which nothing that is left of an earlier run can know. */
bool cursor_file_create(struct cursor_file *file, struct processor *processor, struct flowring_slice cursor);

/* While the command runs, a file that is missing or being written reads as empty. */
bool cursor_file_read(const struct cursor_file *file, struct processor *processor, bool has_ended,
                      struct encoder *cursor);

void cursor_file_remove(const struct cursor_file *file);
