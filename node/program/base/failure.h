/* Why something could not be done, as a sentence with cause and remedy. The first one set stays. */
#pragma once

#include "node/program/base/format.h"
#include "transport/base/error.h"

enum { FAILURE_BYTES_MAX = 2048 };

struct failure {
    char message[FAILURE_BYTES_MAX]; /* Empty while nothing has failed. */
};

/* Both return false, for `return fail(...)`. The second adds what errno means and what to do about it. */
PRINTF_LIKE(2) bool fail(struct failure *failure, const char *format, ...);
PRINTF_LIKE(2) bool fail_errno(struct failure *failure, const char *format, ...);

static inline bool has_failed(const struct failure *failure) {
    return failure->message[0] != '\0';
}
