#pragma once

#include "node/program/base/failure.h"

#include <stddef.h>

enum { TEXT_FILE_BYTES_MAX = 1024 * 1024 };

/* Reads a whole file of settings, which may be a pipe. Returns it with a NUL after it, to free(), or NULL. */
char *text_file_read(const char *path, size_t *size, struct failure *failure);
