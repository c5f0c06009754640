/* GET / and /page/FILE. They need no token, since they hold nothing of the cluster. */
#include "node/program/admin/page.h"

#include "node/program/admin/reply.h"

/* Only the node's own files run, no string can become markup, and no other site can frame the buttons. */
static const char POLICY[] = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                             "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors "
                             "'none'; require-trusted-types-for 'script'; trusted-types 'none'";

static const char *content_type(const char *name) {
    const char *extension = strrchr(name, '.');

    return strcmp(extension, ".html") == 0  ? "text/html; charset=utf-8"
           : strcmp(extension, ".css") == 0 ? "text/css; charset=utf-8"
           : strcmp(extension, ".js") == 0  ? "text/javascript; charset=utf-8"
                                            : "image/svg+xml";
}

static struct http_reply reply_file(const char *name) {
    const struct page_file *file = PAGE_FILES;

    while (file->name != NULL && strcmp(file->name, name) != 0)
        file++;
    if (file->name == NULL)
        return reply_error(MHD_HTTP_NOT_FOUND, "the page has no such file; load it again from /");
    struct http_reply reply =
        reply_copy(MHD_HTTP_OK, content_type(name), (struct flowring_slice){file->bytes, file->size});
    reply = reply_with_header(reply, "Cross-Origin-Opener-Policy", "same-origin");
    return reply_with_header(reply, MHD_HTTP_HEADER_CONTENT_SECURITY_POLICY, POLICY);
}

struct http_reply api_page(const struct api_request *request) {
    (void)request;
    return reply_file("index.html");
}

struct http_reply api_page_file(const struct api_request *request) {
    return reply_file(request->subpath);
}
