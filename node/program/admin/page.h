/* The files of node/program/admin/page, which embed.cmake builds into the program. */
#pragma once

#include <stddef.h>

struct page_file {
    const char *name; /* NULL after the last. */
    size_t size;
    const unsigned char *bytes;
};

extern const struct page_file PAGE_FILES[];
