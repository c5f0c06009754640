/* Tells whether a file is a whole package, by reading its records' heads and stepping over their content. */
#pragma once

#include "node/program/processors/processor.h"

enum package_verdict {
    PACKAGE_WHOLE,
    PACKAGE_DAMAGED,    /* `damage` says how, and calls the file `name`. */
    PACKAGE_UNREADABLE, /* errno says why. */
    PACKAGE_STOPPED,    /* The processor was asked to stop. */
};

/* Tells whether a reader would take the bytes from `offset`, where a record begins, to `end`. */
enum package_verdict package_check_readable(const struct processor *processor, int fd, uint64_t offset,
                                            uint64_t end, const char *name, struct failure *damage);

/* Likewise, to tell whether it may be appended to. This keeps no attributes, so a reader's limits do not
 * apply. */
enum package_verdict package_check_framing(const struct processor *processor, int fd, uint64_t offset,
                                           uint64_t end, const char *name, struct failure *damage);
