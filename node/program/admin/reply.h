#pragma once

#include "node/program/admin/api.h"
#include "node/program/base/spelling.h"

/* Takes over `body`, which may be NULL for lack of memory. */
struct http_reply reply_json(unsigned status, json_t *body);

/* {"error": "cause; remedy"} */
PRINTF_LIKE(2) struct http_reply reply_error(unsigned status, const char *format, ...);

/* For a request to the coordinator that gave anything but FLOWRING_OK. */
struct http_reply reply_not_done(enum flowring_status status, const struct flowring_error *outcome);

/* 404 for a name that does not exist. `lister` is the command that lists those that do. */
struct http_reply reply_unknown(const char *kind, const struct suggestion *suggestion, const char *lister);
struct http_reply reply_unknown_member(struct flowring_node *node, const char *id);
