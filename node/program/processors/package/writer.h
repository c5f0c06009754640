#pragma once

#include "node/program/base/record.h"

/* NiFi has no marks, so a possible duplicate gets this attribute. */
#define POSSIBLE_DUPLICATE_ATTRIBUTE \
    ((struct flowring_attribute){flowring_text("flowring.possible.duplicate"), flowring_text("true")})

/* Appends all of the flowfile's record but its content, which must follow. A failure shows in `package`. */
void package_append_head(struct encoder *package, const struct flowring_flowfile *flowfile);
