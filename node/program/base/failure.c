#include "node/program/base/failure.h"

#include <errno.h>

bool fail(struct failure *failure, const char *format, ...) {
    if (!has_failed(failure))
        FORMAT_ARGUMENTS(failure->message, format);
    return false;
}

/* The program's paths are typed by its user, so a missing file has a remedy that it lacks in the library. */
bool fail_errno(struct failure *failure, const char *format, ...) {
    int cause = errno;
    char attempt[FAILURE_BYTES_MAX - 256]; /* However long a path is, the cause still fits. */

    FORMAT_ARGUMENTS(attempt, format);
    return fail(failure, "%s: %s%s", attempt, strerror(cause),
                cause == ENOENT ? "; check the name" : error_remedy(cause));
}
