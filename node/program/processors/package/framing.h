/* Tells whether a package may be appended to. Unlike a reader, it keeps nothing, and so has no limits. */
#pragma once

#include "node/program/processors/package/survey.h"

/* Like package_survey(). */
enum package_verdict package_check_framing(const struct processor *processor, int fd, uint64_t offset,
                                           uint64_t end, const char *name, struct failure *damage);
