/* Tells whether a file is a whole package, by reading its records' heads and stepping over their content. */
#pragma once

#include "node/program/processors/processor.h"

enum package_verdict {
    PACKAGE_WHOLE,
    PACKAGE_DAMAGED,    /* `damage` says how, and calls the file `name`. */
    PACKAGE_UNREADABLE, /* errno says why. */
    PACKAGE_STOPPED,    /* The processor was asked to stop. */
};

enum package_scrutiny {
    PACKAGE_READABLE, /* A reader would take it. */
    PACKAGE_FRAMED,   /* It may be appended to, though its attributes may be beyond a reader's limits. */
};

/* Checks the bytes from `offset`, where a record begins, to `end`. */
enum package_verdict package_check(const struct processor *processor, enum package_scrutiny scrutiny, int fd,
                                   uint64_t offset, uint64_t end, const char *name, struct failure *damage);
