#include "node/program/net/reply.h"

#include "node/program/base/failure.h"

#include <stdlib.h>

struct http_reply reply_with_header(struct http_reply reply, const char *name, const char *value) {
    if (reply.response != NULL && MHD_add_response_header(reply.response, name, value) != MHD_YES) {
        MHD_destroy_response(reply.response);
        reply.response = NULL;
    }
    return reply;
}

struct http_reply reply_bytes(unsigned status, const char *content_type, char *bytes, size_t size) {
    struct http_reply reply = {
        status, MHD_create_response_from_buffer(size, bytes, MHD_RESPMEM_MUST_FREE), {bytes, size}};

    if (reply.response == NULL)
        free(bytes);
    reply = reply_with_header(reply, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    reply = reply_with_header(reply, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    return reply_with_header(reply, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
}

struct http_reply reply_copy(unsigned status, const char *content_type, struct flowring_slice body) {
    char *bytes = malloc(body.size);

    return bytes != NULL ? reply_bytes(status, content_type, memcpy(bytes, body.data, body.size), body.size)
                         : (struct http_reply){.status = status};
}

struct http_reply reply_text(unsigned status, const char *format, ...) {
    char line[2 * FAILURE_BYTES_MAX];

    FORMAT_ARGUMENTS(line, format);
    return reply_copy(status, "text/plain; charset=utf-8", flowring_text(text_format("%s\n", line).text));
}
