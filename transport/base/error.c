#include "transport/base/error.h"

#include <errno.h>
#include <stdlib.h>

const char *error_remedy(int code) {
    switch (code) {
    case ENOSPC:
    case EDQUOT:
        return "; free some space, or choose a directory on another disk";
    case EACCES:
    case EPERM:
        return "; check the permissions";
    case EROFS:
        return "; choose a place that can be written";
    case ENOTDIR:
    case EISDIR:
    case EEXIST:
    case ELOOP:
        return "; move what is in the way, or choose another place";
    case EFBIG:
        return "; raise the limit on file size (ulimit -f)";
    case EMFILE:
        return "; raise the limit on open files (ulimit -n)";
    case EADDRNOTAVAIL:
        return "; name an address of this machine";
    default:
        return "";
    }
}

void error_write(struct flowring_error *error, const char *format, ...) {
    char message[sizeof error->message];
    if (error == NULL)
        return;
    FORMAT_ARGUMENTS(message, format);
    memcpy(error->message, message, strlen(message) + 1);
}

void error_write_system(struct flowring_error *error, int code, const char *format, ...) {
    char attempt[360];
    char cause[64];
    FORMAT_ARGUMENTS(attempt, format);
    error_write(error, "%s: %s%s", attempt, strerror_r(code, cause, sizeof cause), error_remedy(code));
}

void assertion_failed(const char *file, int line, const char *condition, const char *rule) {
    (void)fprintf(stderr, "flowring: %s:%d: the assertion \"%s\" has failed%s%s; please report this bug\n",
                  file, line, condition, rule[0] != '\0' ? ": " : "", rule);
    abort();
}
