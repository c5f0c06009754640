#include "node/program/admin/reply.h"

struct http_reply reply_json(unsigned status, json_t *body) {
    char *text = json_dumps(body, JSON_FOR_OUTPUT);

    json_decref(body);
    if (text == NULL)
        return (struct http_reply){.status = status};
    size_t size = strlen(text);
    text[size] = '\n';
    return reply_bytes(status, "application/json", text, size + 1);
}

struct http_reply reply_error(unsigned status, const char *format, ...) {
    char message[FAILURE_BYTES_MAX];

    FORMAT_ARGUMENTS(message, format);
    return reply_json(status, json_pack("{so}", "error", text_to_json(message)));
}

struct http_reply reply_not_done(enum flowring_status status, const struct flowring_error *outcome) {
    switch (status) {
    case FLOWRING_INVALID:
        return reply_error(MHD_HTTP_CONFLICT, "%s", outcome->message);
    case FLOWRING_AGAIN:
        return reply_error(MHD_HTTP_GATEWAY_TIMEOUT, "%s", outcome->message);
    case FLOWRING_CLOSED:
        return reply_error(MHD_HTTP_SERVICE_UNAVAILABLE,
                           "this node is stopping; see in another's status whether the change was made");
    default:
        return reply_error(MHD_HTTP_INTERNAL_SERVER_ERROR, "%s", outcome->message);
    }
}
