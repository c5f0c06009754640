#pragma once

#include "transport/base/basics.h"

#include <microhttpd.h>

struct http_reply {
    unsigned status;
    struct MHD_Response *response; /* NULL without memory. */
    struct flowring_slice body;    /* The response owns it. */
};

/* Takes over `bytes`, which came from malloc(). */
struct http_reply reply_bytes(unsigned status, const char *content_type, char *bytes, size_t size);

struct http_reply reply_copy(unsigned status, const char *content_type, struct flowring_slice body);

/* One line of plain text. */
PRINTF_LIKE(2) struct http_reply reply_text(unsigned status, const char *format, ...);

struct http_reply reply_with_header(struct http_reply reply, const char *name, const char *value);
