/* Holds a test, and each program that it starts, to little memory and processor time. */
#pragma once

#include "tests/support/member.h"
#include "tests/support/scratch.h"

#include <string.h>

#define ASSERT_CONTAINS(text, part) cr_assert(strstr(text, part) != NULL, "\"%s\" is not in:\n%s", part, text)

/* Each is a suite's .init. A program that passes a cap fails to allocate, or is killed. */
void cap_for_commands(void);
void cap_for_nodes(void);
void cap_for_full_state(void);

/* Starts a member that may open only so many descriptors. */
void member_start_within(unsigned descriptor_count, struct member *member, const char *id,
                         const char *const *extra);

/* `unit` so many times over. It lasts until the test ends. */
const char *repeated(const char *unit, size_t count);
