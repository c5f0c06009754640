/* Finds the queue and the route of a request under /api/queues/. A queue's name may hold slashes. */
#include "node/program/admin/api_queues.h"

#include "node/program/admin/reply.h"

#define FLOWFILES "/flowfiles"

struct http_reply queue_check(const struct queue_request *request, const char *name) {
    struct suggestion suggestion = {.typed = name};
    bool is_known = false;

    if (request->flow != NULL)
        for (const char *const *other = flow_queue_names(request->flow); *other != NULL; other++) {
            if (strcmp(*other, name) == 0)
                return HTTP_GO_ON;
            suggestion_consider(&suggestion, *other);
        }
    json_t *queues = describe_queues(request->api->node, request->flow);
    for (size_t index = 0; index < json_array_size(queues); index++)
        is_known |= strcmp(text_field(json_array_get(queues, index), "name"), name) == 0;
    json_decref(queues);
    return is_known && strlen(name) <= FLOWRING_NAME_BYTES_MAX
               ? HTTP_GO_ON
               : reply_unknown("queue", &suggestion, "flowring queues");
}

static struct http_reply run(const struct api_request *api, const char *name_end, const char *uuid,
                             queue_handler *handler) {
    struct long_text name = text_format("%.*s", (int)(name_end - api->subpath), api->subpath);
    struct flow *flow = read_current_flow(api->node);
    const struct queue_request request = {api, flow, name.text, uuid};
    struct http_reply reply = queue_check(&request, name.text);

    if (reply.status == 0)
        reply = handler(&request);
    flow_destroy(flow);
    return reply;
}

static struct http_reply refuse_path(void) {
    return reply_error(MHD_HTTP_NOT_FOUND,
                       "there is no such path; under /api/queues/QUEUE/, GET flowfiles or "
                       "flowfiles/UUID, or POST to drop, purge or move");
}

struct http_reply api_read_queue(const struct api_request *request) {
    const char *one = strstr(request->subpath, FLOWFILES "/");

    if (one != NULL)
        return run(request, one, one + strlen(FLOWFILES "/"), queue_content);
    if (ends_with(request->subpath, FLOWFILES))
        return run(request, strrchr(request->subpath, '/'), NULL, queue_list);
    return refuse_path();
}

struct http_reply api_change_queue(const struct api_request *request) {
    queue_handler *handler = ends_with(request->subpath, "/drop")    ? queue_drop
                             : ends_with(request->subpath, "/purge") ? queue_purge
                             : ends_with(request->subpath, "/move")  ? queue_move
                                                                     : NULL;
    if (handler == NULL)
        return refuse_path();

    /* A purge that was meant to be narrowed must not go ahead. */
    if (handler != queue_move && api_parameter(request, "to") != NULL)
        return reply_error(MHD_HTTP_BAD_REQUEST, "only a move takes the parameter to; leave it out");
    if (handler != queue_drop && request->body.size > 0)
        return reply_error(MHD_HTTP_BAD_REQUEST, "only a drop takes a body; send this without one");
    return run(request, strrchr(request->subpath, '/'), NULL, handler);
}
