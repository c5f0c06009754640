#pragma once

#include <stdbool.h>
#include <stdint.h>

struct uuid {
    char text[sizeof "3f2b8c1e-0a4d-4e7b-9c55-7d1f6a2b9e10"]; /* In lower case. */
};

struct uuid uuid_from(const uint8_t bytes[16]);

/* The same on every node, and in every release. */
struct uuid uuid_of_name(const char *name);

bool uuid_parse(const char *text, struct uuid *uuid);
