/* Opens the port, and sorts requests. The work is on the connections' threads; the processor's only waits. */
#include "node/program/processors/listen_http/listen_http.h"

#include "node/program/base/log.h"
#include "node/program/processors/listen_http/upload.h"
#include "node/program/processors/package/format.h"

struct http_listener {
    struct processor *processor;
    const struct listen_http_config *config;
    struct flowring_slice path; /* Without slashes at its ends. */
    struct splitter_group *splitters;
};

enum listener_route { ROUTE_NONE, ROUTE_UPLOAD, ROUTE_HEALTH };

struct listener_call {
    enum listener_route route;
    struct upload upload; /* Only of a POST. */
};

static struct flowring_slice without_end_slashes(const char *path) {
    path += strspn(path, "/");
    size_t size = strlen(path);

    while (size > 0 && path[size - 1] == '/')
        size--;
    return (struct flowring_slice){path, size};
}

static enum listener_route find_route(const struct http_listener *listener, const char *path) {
    struct flowring_slice base = listener->path;

    path += strspn(path, "/");
    if (strncmp(path, base.data, base.size) != 0)
        return ROUTE_NONE;
    const char *rest = path + base.size;
    if (rest[strspn(rest, "/")] == '\0')
        return ROUTE_UPLOAD;
    return strcmp(rest, base.size > 0 ? "/healthcheck" : "healthcheck") == 0 ? ROUTE_HEALTH : ROUTE_NONE;
}

static bool has_method(const struct http_request *request, const char *method) {
    return strcmp(request->method, method) == 0;
}

static struct http_reply read_head(const struct http_request *request) {
    const struct http_listener *listener = request->context;
    struct listener_call *call = request->call;

    if ((call->route = find_route(listener, request->path)) == ROUTE_NONE)
        return reply_text(MHD_HTTP_NOT_FOUND, "there is no such path; post to /%.*s",
                          (int)listener->path.size, (const char *)listener->path.data);
    const char *method = call->route == ROUTE_UPLOAD ? MHD_HTTP_METHOD_POST : MHD_HTTP_METHOD_GET;
    if (!has_method(request, method) && !has_method(request, MHD_HTTP_METHOD_HEAD))
        return reply_with_header(
            reply_text(MHD_HTTP_METHOD_NOT_ALLOWED, "this path takes only %s and HEAD", method),
            MHD_HTTP_HEADER_ALLOW, call->route == ROUTE_UPLOAD ? "POST, HEAD" : "GET, HEAD");
    if (!has_method(request, MHD_HTTP_METHOD_POST))
        return HTTP_GO_ON;
    call->upload = (struct upload){
        .processor = listener->processor, .config = listener->config, .guest.group = listener->splitters};
    struct http_reply refusal = upload_begin(&call->upload, request);
    if (refusal.status == 0)
        http_admit(request);
    return refusal;
}

static struct http_reply read_piece(const struct http_request *request, struct flowring_slice piece) {
    struct listener_call *call = request->call;

    if (!has_method(request, MHD_HTTP_METHOD_POST))
        return reply_text(MHD_HTTP_BAD_REQUEST, "only a POST takes a body; send this without one");
    return upload_add(&call->upload, piece);
}

static struct http_reply reply_empty(void) {
    return reply_bytes(MHD_HTTP_OK, "text/plain", NULL, 0);
}

/* PostHTTP asks this first, and sends packages or gzip only to a server that names them. */
static struct http_reply tell_what_is_taken(void) {
    struct http_reply reply =
        reply_with_header(reply_empty(), MHD_HTTP_HEADER_ACCEPT, PACKAGE_MEDIA_TYPE ",*/*;q=0.8");

    reply = reply_with_header(reply, MHD_HTTP_HEADER_ACCEPT_ENCODING, "gzip");
    return reply_with_header(reply, "x-nifi-transfer-protocol-version", "3");
}

static struct http_reply answer(const struct http_request *request) {
    struct listener_call *call = request->call;

    if (call->route == ROUTE_HEALTH)
        return reply_text(MHD_HTTP_OK, "OK");
    if (has_method(request, MHD_HTTP_METHOD_HEAD))
        return tell_what_is_taken();
    struct http_reply refusal = upload_commit(&call->upload);
    return refusal.status != 0 ? refusal : reply_empty();
}

static void forget(const struct http_request *request) {
    upload_fini(&((struct listener_call *)request->call)->upload);
}

void listen_http_main(struct processor *processor, const void *own_config) {
    static const struct http_handler handler = {.call_size = sizeof(struct listener_call),
                                                .read_head = read_head,
                                                .read_piece = read_piece,
                                                .answer = answer,
                                                .forget = forget};
    const struct listen_http_config *config = own_config;
    const struct network_config *network = processor->host->network;
    struct splitter_group splitters = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct http_listener listener = {processor, config, without_end_slashes(config->path), &splitters};
    struct http_config http = {
        .address = {network->input_host, config->port, processor->name, LISTEN_HTTP_ADDRESS_OPTIONS},
        .is_input = true,
        .drains_refused = true,
        .handler = &handler,
        .context = &listener,
    };
    struct http_server *server;

    if (!port_security_choose(network, http.address.host, TLS_AUTO, &http.security, &processor->failure) ||
        (server = http_start(&http, &processor->failure)) == NULL)
        return;
    log_info("%s takes %s on %s port %u, at /%.*s, from %s", processor->name,
             http.security.certificates != NULL ? "HTTPS" : "HTTP", http.address.host, config->port,
             (int)listener.path.size, (const char *)listener.path.data,
             http.security.needs_certificate ? "senders with a certificate" : "anyone");
    processor_wait(processor, -1, -1);
    http_stop(server);
}
