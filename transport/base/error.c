#include "transport/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const char *remedy_for(int code) {
    switch (code) {
    case ENOSPC:
    case EDQUOT:
        return "; free some space, or choose a directory on another disk";
    case EACCES:
    case EROFS:
        return "; check its permissions, or choose another";
    case EFBIG:
        return "; raise the file size limit (ulimit -f)";
    case EMFILE:
        return "; raise the descriptor limit (ulimit -n)";
    case EADDRNOTAVAIL:
        return "; name an address of this machine";
    default:
        return "";
    }
}

void error_write(struct flowring_error *error, const char *format, ...) {
    if (error == NULL)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_write_system(struct flowring_error *error, int code, const char *format, ...) {
    char attempt[360];
    char cause[64];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(attempt, sizeof attempt, format, arguments);
    va_end(arguments);
    error_write(error, "%s: %s%s", attempt, strerror_r(code, cause, sizeof cause), remedy_for(code));
}

void assertion_failed(const char *file, int line, const char *condition, const char *rule) {
    (void)fprintf(stderr, "flowring: %s:%d: the assertion \"%s\" has failed%s%s; please report this bug\n", file, line,
                  condition, rule[0] != '\0' ? ": " : "", rule);
    abort();
}
