#include "node/program/base/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *remedy_for(int cause) {
    switch (cause) {
    case ENOENT:
        return "; check the name";
    case EACCES:
    case EPERM:
        return "; check the permissions";
    case EROFS:
        return "; choose a place that can be written";
    case ENOSPC:
    case EDQUOT:
        return "; free some space there";
    case EFBIG:
        return "; raise the limit on file size (ulimit -f)";
    case EMFILE:
        return "; raise the limit on open files (ulimit -n)";
    case ENOTDIR:
    case EISDIR:
    case EEXIST:
    case ELOOP:
        return "; move what is in the way, or choose another place";
    default:
        return "";
    }
}

bool fail(struct failure *failure, const char *format, ...) {
    va_list values;

    if (has_failed(failure))
        return false;
    va_start(values, format);
    vsnprintf(failure->message, sizeof failure->message, format, values);
    va_end(values);
    return false;
}

bool fail_errno(struct failure *failure, const char *format, ...) {
    int cause = errno;
    char attempt[FAILURE_BYTES_MAX - 256]; /* However long a path is, the cause still fits. */
    va_list values;

    va_start(values, format);
    vsnprintf(attempt, sizeof attempt, format, values);
    va_end(values);
    return fail(failure, "%s: %s%s", attempt, strerror(cause), remedy_for(cause));
}
