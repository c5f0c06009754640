/*
 * Takes each request through its checks to a route. All that can be refused by its head is, so no body is
 * read from a client without the token.
 */
#include "node/program/admin/server.h"

#include "node/program/admin/auth.h"
#include "node/program/admin/reply.h"

#include <stdlib.h>

struct admin {
    struct flowring_node *node;
    struct flow_snapshot *processors;
    struct http_server *server;
    struct auth auth;
    bool is_for_this_machine; /* Plain HTTP on loopback. */
};

static const struct admin_route {
    const char *path; /* One that ends in a slash, but for the root, takes all that lies under it. */
    const char *methods;
    api_handler *get;
    api_handler *put;
    api_handler *post;
    const char *parameter; /* That a change may have, or NULL. */
    bool may_be_forced;
} ROUTES[] = {
    {"/", "GET, HEAD", .get = api_page},
    {"/page/", "GET, HEAD", .get = api_page_file},
    {"/healthz", "GET, HEAD", .get = api_health},
    {"/metrics", "GET, HEAD", .get = api_metrics},
    {"/api/status", "GET, HEAD", .get = api_status},
    {"/api/flow", "GET, HEAD, PUT", .get = api_get_flow, .put = api_put_flow, .may_be_forced = true},
    {"/api/nodes/", "POST", .post = api_act, .parameter = "strand", .may_be_forced = true},
    {"/api/queues/", "GET, HEAD, POST", .get = api_read_queue, .post = api_change_queue, .parameter = "to"},
    {"/api/processors", "GET, HEAD", .get = api_processors},
    {"/api/processors/", "POST", .post = api_pause},
    {NULL},
};

/* A request whose head was accepted. */
struct admin_call {
    const struct admin_route *route;
    api_handler *handler;
    struct api_request request;
    struct encoder body;
    size_t body_size_max;
    struct request_proof proof;
};

/* ---- Requests ----------------------------------------------------------------------------------- */

static const struct admin_route *find_route(const char *path) {
    for (const struct admin_route *route = ROUTES; route->path != NULL; route++) {
        size_t length = strlen(route->path);
        if (starts_with(path, route->path) &&
            (path[length] == '\0' || (length > 1 && path[length - 1] == '/')))
            return route;
    }
    return NULL;
}

static api_handler *find_handler(const struct admin_route *route, const char *method) {
    if (strcmp(method, MHD_HTTP_METHOD_GET) == 0 || strcmp(method, MHD_HTTP_METHOD_HEAD) == 0)
        return route->get;
    if (strcmp(method, MHD_HTTP_METHOD_PUT) == 0)
        return route->put;
    return strcmp(method, MHD_HTTP_METHOD_POST) == 0 ? route->post : NULL;
}

const char *api_parameter(const struct api_request *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

bool api_count_parameter(const struct api_request *request, const char *name, uint64_t *count) {
    const char *text = api_parameter(request, name);

    if (text != NULL)
        *count = strtoull(text, NULL, 10);
    return text == NULL || (*text != '\0' && text[strspn(text, "0123456789")] == '\0');
}

static enum MHD_Result read_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value) {
    struct admin_call *call = context;
    const struct admin_route *route = call->route;
    bool is_understood = route->parameter != NULL && strcmp(name, route->parameter) == 0 && value != NULL;

    (void)kind;
    if (route->may_be_forced && strcmp(name, "force") == 0) {
        call->request.force = value == NULL || strcmp(value, "true") == 0;
        is_understood = call->request.force || strcmp(value, "false") == 0;
    }
    if (!is_understood)
        call->handler = NULL;
    return MHD_YES;
}

static struct http_reply refuse_parameters(const struct admin_route *route) {
    if (route->may_be_forced && route->parameter != NULL)
        return reply_error(MHD_HTTP_BAD_REQUEST,
                           "the only parameters are force, which is true or false, and %s=N",
                           route->parameter);
    if (route->may_be_forced)
        return reply_error(MHD_HTTP_BAD_REQUEST, "the only parameter is force; give it true or false");
    if (route->parameter != NULL)
        return reply_error(MHD_HTTP_BAD_REQUEST,
                           "the only parameter is %s; give it a value, and leave others out",
                           route->parameter);
    return reply_error(MHD_HTTP_BAD_REQUEST, "this request takes no parameter; send it without one");
}

static struct http_reply refuse_size(const struct admin_call *call) {
    if (call->body_size_max == 0)
        return reply_error(MHD_HTTP_CONTENT_TOO_LARGE, "this request takes no body; send it without one");
    return reply_error(MHD_HTTP_CONTENT_TOO_LARGE, "a %s takes at most %zu KiB; shorten it",
                       call->handler == api_put_flow ? "flow" : "body", call->body_size_max / 1024);
}

static bool asks_for_proof(const struct http_request *request) {
    return strcmp(request->path, PROOF_PATH) == 0 && strcmp(request->method, MHD_HTTP_METHOD_GET) == 0;
}

static struct http_reply check_head(const struct http_request *head) {
    struct admin *admin = head->context;
    const char *length = http_header(head, MHD_HTTP_HEADER_CONTENT_LENGTH);
    const char *path = head->path;
    struct admin_call *call = head->call;

    if (asks_for_proof(head))
        return HTTP_GO_ON;
    const char *fault = auth_check(&admin->auth, head, &call->proof);
    if (fault == NULL)
        http_admit_operator(head);
    else if (starts_with(path, "/api/"))
        return reply_with_header(reply_error(MHD_HTTP_UNAUTHORIZED, "%s", fault),
                                 MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    else if (admin->is_for_this_machine && strcmp(path, "/healthz") != 0 && origin_may_be_rebound(head))
        return reply_error(MHD_HTTP_FORBIDDEN, "this port is on loopback, and the Host header names another "
                                               "machine; use localhost, or have the proxy send that");

    const struct admin_route *route = call->route = find_route(path);
    if (route == NULL)
        return reply_error(
            MHD_HTTP_NOT_FOUND,
            "there is no such path; use /api/status, /api/flow, "
            "/api/nodes/ID/ACTION, /api/queues/QUEUE/flowfiles, /api/processors, /metrics or /healthz");
    if ((call->handler = find_handler(route, head->method)) == NULL)
        return reply_with_header(
            reply_error(MHD_HTTP_METHOD_NOT_ALLOWED, "this path takes only %s", route->methods),
            MHD_HTTP_HEADER_ALLOW, route->methods);
    call->request = (struct api_request){.node = admin->node,
                                         .processors = admin->processors,
                                         .subpath = path + strlen(route->path),
                                         .connection = head->connection,
                                         .proof = &call->proof};

    /* A change must not go ahead on a parameter that was misunderstood. A read can pass them over. */
    if (call->handler != route->get) {
        if (origin_is_another_site(head))
            return reply_error(MHD_HTTP_FORBIDDEN,
                               "another site's page may change nothing; use this node's own");
        MHD_get_connection_values(head->connection, MHD_GET_ARGUMENT_KIND, read_parameter, call);
        if (call->handler == NULL)
            return refuse_parameters(route);
        call->body_size_max = (size_t)FLOWRING_FLOW_BYTES_MAX;
    }
    if (length != NULL && strtoull(length, NULL, 10) > call->body_size_max)
        return refuse_size(call);
    return HTTP_GO_ON;
}

static struct http_reply read_head(const struct http_request *head) {
    struct admin_call *call = head->call;
    return auth_sign_reply(&call->proof, check_head(head));
}

static struct http_reply read_piece(const struct http_request *request, struct flowring_slice piece) {
    struct admin_call *call = request->call;

    if (piece.size > call->body_size_max - call->body.size)
        return auth_sign_reply(&call->proof, refuse_size(call));
    encode_raw(&call->body, piece.data, piece.size);
    return call->body.failed
               ? auth_sign_reply(&call->proof, reply_error(MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory"))
               : HTTP_GO_ON;
}

static struct http_reply answer(const struct http_request *request) {
    struct admin *admin = request->context;
    struct admin_call *call = request->call;

    if (asks_for_proof(request))
        return auth_prove(&admin->auth, request);
    call->request.body = call->body.size > 0 ? encoder_slice(&call->body) : flowring_text("");
    return auth_sign_reply(
        &call->proof,
        auth_covers_body(&call->proof, call->request.body)
            ? call->handler(&call->request)
            : reply_error(MHD_HTTP_BAD_REQUEST,
                          "the body was changed on its way, so nothing was done; check what lies between"));
}

static void forget_call(const struct http_request *request) {
    encoder_fini(&((struct admin_call *)request->call)->body);
}

/* ---- Listening ---------------------------------------------------------------------------------- */

bool admin_start(const struct admin_config *config, struct admin **admin, struct failure *failure) {
    static const struct http_handler handler = {.call_size = sizeof(struct admin_call),
                                                .read_head = read_head,
                                                .read_piece = read_piece,
                                                .answer = answer,
                                                .forget = forget_call};
    struct admin *started = calloc(1, sizeof *started);

    if (started == NULL || !auth_init(&started->auth, config->node)) {
        free(started);
        return fail_errno(failure, "cannot serve the web port");
    }
    started->node = config->node;
    started->processors = config->processors;
    started->is_for_this_machine = config->certificates == NULL && host_is_loopback(config->address.host);

    const struct http_config http = {.address = config->address,
                                     .security = {.certificates = config->certificates},
                                     .serves_browsers = true,
                                     .handler = &handler,
                                     .context = started,
                                     .guest = config->guest};
    if ((started->server = http_start(&http, failure)) == NULL) {
        free(started);
        return false;
    }
    *admin = started;
    return true;
}

uint16_t admin_port(const struct admin *admin) {
    return http_port(admin->server);
}

void admin_stop(struct admin *admin) {
    if (admin == NULL)
        return;
    http_stop(admin->server);
    free(admin);
}
