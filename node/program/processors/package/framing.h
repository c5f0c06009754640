/* Tells whether a package may be appended to. Unlike a reader, it keeps nothing, and so has no limits. */
#pragma once

#include "node/program/processors/package/check.h"

/* Like package_check_readable(). */
enum package_verdict package_check_framing(const struct processor *processor, int fd, uint64_t offset,
                                           uint64_t end, const char *name, struct failure *damage);
