#pragma once

#include "transport/base/basics.h"

#include <stdarg.h>
#include <stdio.h>

/* In a function like printf(): prints its arguments into the array `text`, cut to fit. */
#define FORMAT_ARGUMENTS(text, format)                          \
    do {                                                        \
        va_list arguments;                                      \
        va_start(arguments, format);                            \
        (void)vsnprintf(text, sizeof(text), format, arguments); \
        va_end(arguments);                                      \
    } while (0)

/* What to do about an errno, as the end of a message: "; free some space". Empty if nothing is known. */
const char *error_remedy(int code);

/* Writes the message, unless `error` is NULL. The arguments may quote the message that it replaces. */
PRINTF_LIKE(2) void error_write(struct flowring_error *error, const char *format, ...);

/* Writes "what was tried: why the system refused", and the remedy where one is known. */
PRINTF_LIKE(3) void error_write_system(struct flowring_error *error, int code, const char *format, ...);

/* For `return FAIL(...)`. As macros, they let analysers see which status comes back. */
#define FAIL(error, status, ...) (error_write(error, __VA_ARGS__), (status))
#define FAIL_SYSTEM(error, code, ...) (error_write_system(error, code, __VA_ARGS__), FLOWRING_SYSTEM)
#define FAIL_NO_MEMORY(error) FAIL(error, FLOWRING_NO_MEMORY, "out of memory")
