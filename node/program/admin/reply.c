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

struct http_reply reply_unknown(const char *kind, const struct suggestion *suggestion, const char *lister) {
    if (suggestion->best != NULL)
        return reply_error(MHD_HTTP_NOT_FOUND, "there is no %s \"%.255s\"; did you mean \"%s\"?", kind,
                           suggestion->typed, suggestion->best);
    return reply_error(MHD_HTTP_NOT_FOUND, "there is no %s \"%.255s\"; %s lists them", kind,
                       suggestion->typed, lister);
}

struct http_reply reply_unknown_member(struct flowring_node *node, const char *id) {
    struct flowring_member_status member = {.size = sizeof member}, best;
    struct suggestion suggestion = {.typed = id};

    for (size_t index = 0; flowring_member_status_at(node, index, &member); index++) {
        suggestion_consider(&suggestion, member.id);
        if (suggestion.best == member.id) {
            best = member;
            suggestion.best = best.id;
        }
    }
    return reply_unknown("member", &suggestion, "the status");
}
