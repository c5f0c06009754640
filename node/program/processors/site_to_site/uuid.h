#pragma once

#include <stdbool.h>
#include <stdint.h>

struct uuid {
    char text[sizeof "3f2b8c1e-0a4d-4e7b-9c55-7d1f6a2b9e10"]; /* In lower case. */
};

/* A random one. Returns false with errno set. */
bool uuid_draw(struct uuid *uuid);

/* The same on every node, and in every release. */
struct uuid uuid_of_name(const char *name);

bool uuid_parse(const char *text, struct uuid *uuid);
