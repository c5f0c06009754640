/* What the program's two users of libcurl share. A false result means that memory ran out. */
#pragma once

#include "transport/base/codec.h"

#include <curl/curl.h>

struct web_body {
    struct encoder bytes; /* For the owner to free. */
    size_t size_max;
    bool is_too_large; /* Then the transfer ends with CURLE_WRITE_ERROR, as it does without memory. */
};

/* Sets up a request whose reply is gathered in `body`. All that it is given must outlast the transfer. */
bool web_prepare(CURL *curl, const char *method, struct curl_slist *headers, struct web_body *body);

/* What that has libcurl call with each part of the body. `context` is the struct web_body. */
size_t web_gather(char *bytes, size_t one, size_t size, void *context);

/* Trusts the authorities in `pem`, and not the system's. It copies the text. */
bool web_trust_only(CURL *curl, char *pem);

/* A header of the reply, or NULL. It lasts until the next call. */
const char *web_header(CURL *curl, const char *name);
