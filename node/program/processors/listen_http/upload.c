#include "node/program/processors/listen_http/upload.h"

#include "node/program/base/format.h"
#include "node/program/processors/package/format.h"

#include <stdlib.h>
#include <strings.h>

enum {
    ROOM_TIMEOUT_MS = 250,  /* For a first put, which is where a full queue refuses. */
    DISK_TIMEOUT_MS = 5000, /* For the others, which wait only for the disk. */
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    INFLATED_BYTES_MAX = 32 * 1024,
};

/* What the node says of the request. A package cannot say otherwise. */
enum { FACT_HOST, FACT_URI, FACT_SUBJECT, FACT_COUNT };
static const char *const FACT_NAMES[FACT_COUNT] = {"restlistener.remote.source.host",
                                                   "restlistener.request.uri", "restlistener.remote.user.dn"};

/* ---- Refusals ----------------------------------------------------------------------------------- */

static struct http_reply refuse_for_now(const char *cause) {
    return reply_with_header(
        reply_text(MHD_HTTP_SERVICE_UNAVAILABLE, "%s; send it again later, or to another node", cause),
        MHD_HTTP_HEADER_RETRY_AFTER, "1");
}

static struct http_reply judge(const struct upload *upload, enum flowring_status status) {
    if (status == FLOWRING_OK)
        return HTTP_GO_ON;
    if (status == FLOWRING_CLOSED || status == FLOWRING_TAKEN_OVER ||
        processor_is_stopping(upload->processor))
        return refuse_for_now("this input is stopping");
    if (status == FLOWRING_FULL || status == FLOWRING_AGAIN)
        return refuse_for_now("the queue or the disk is full");
    if (status == FLOWRING_SYSTEM)
        return refuse_for_now(flowring_session_error(upload->session));
    return reply_text(status == FLOWRING_TOO_LARGE ? MHD_HTTP_CONTENT_TOO_LARGE
                                                   : MHD_HTTP_INTERNAL_SERVER_ERROR,
                      "%s", flowring_session_error(upload->session));
}

static struct http_reply refuse_size(const struct upload *upload) {
    return reply_text(MHD_HTTP_CONTENT_TOO_LARGE,
                      "a body takes at most %s; send less, or raise max-body-bytes",
                      format_bytes(upload->config->body_bytes_max).text);
}

static struct http_reply refuse_package(const struct upload *upload) {
    struct failure damage = {""};

    package_fail(upload->package, "the body", &damage);
    return reply_text(MHD_HTTP_BAD_REQUEST, "%s; nothing of it was stored", damage.message);
}

static struct http_reply refuse_gzip(void) {
    return reply_text(MHD_HTTP_BAD_REQUEST, "the body is damaged gzip, or none; nothing of it was stored");
}

/* ---- Putting ------------------------------------------------------------------------------------ */

static enum flowring_status begin_flowfile(struct upload *upload) {
    struct package_reader *package = upload->package;

    for (size_t fact = 0; package != NULL && fact < FACT_COUNT; fact++)
        package_remove_attribute(package, flowring_text(FACT_NAMES[fact]));
    return flowring_put_begin(
        upload->session, upload->config->to.handle, package != NULL ? package->attributes : NULL,
        package != NULL ? package->attribute_count : 0, upload->has_put ? DISK_TIMEOUT_MS : ROOM_TIMEOUT_MS);
}

static enum flowring_status put_content(struct upload *upload, struct flowring_slice content, bool is_last) {
    enum flowring_status status = upload->is_streaming ? FLOWRING_OK : begin_flowfile(upload);

    upload->has_put = true;
    upload->is_streaming = !is_last;
    processor_count(upload->processor, is_last);
    if (status == FLOWRING_OK)
        status = flowring_put_write(upload->session, content, DISK_TIMEOUT_MS);
    return status == FLOWRING_OK && is_last ? flowring_put_end(upload->session) : status;
}

static struct http_reply unpack(struct upload *upload, struct flowring_slice rest) {
    struct package_reader *package = upload->package;

    for (bool is_last = true; is_last && package_find_content(package, &rest);) {
        struct flowring_slice content = {rest.data, MIN(rest.size, package->left_size)};
        is_last = content.size == package->left_size;
        enum flowring_status status = put_content(upload, content, is_last);
        if (status != FLOWRING_OK)
            return judge(upload, status);
        package_pass_content(package, content.size);
        rest = (struct flowring_slice){(const char *)rest.data + content.size, rest.size - content.size};
    }
    return package->damage != NULL ? refuse_package(upload) : HTTP_GO_ON;
}

static struct http_reply refuse_split(const struct upload *upload) {
    if (upload->guest.status != FLOWRING_OK)
        return judge(upload, upload->guest.status);
    if (!upload->splitter->is_misread && upload->format.split != SPLIT_PACKAGE)
        return refuse_for_now(upload->guest.failure.message);
    return reply_text(MHD_HTTP_BAD_REQUEST, "%s; nothing of it was stored", upload->guest.failure.message);
}

static struct http_reply split_piece(struct upload *upload, struct flowring_slice rest) {
    while (rest.size > 0) {
        size_t size;
        char *room = splitter_room(upload->splitter, &size);
        size = MIN(size, rest.size);
        memcpy(room, rest.data, size);
        if (!splitter_advance(upload->splitter, size))
            return refuse_split(upload);
        rest = (struct flowring_slice){(const char *)rest.data + size, rest.size - size};
    }
    return HTTP_GO_ON;
}

static struct http_reply add_plain(struct upload *upload, struct flowring_slice piece) {
    if (processor_is_stopping(upload->processor))
        return judge(upload, FLOWRING_CLOSED);
    if ((upload->size += piece.size) > upload->config->body_bytes_max)
        return refuse_size(upload);
    if (upload->splitter != NULL)
        return split_piece(upload, piece);
    return upload->package != NULL ? unpack(upload, piece) : judge(upload, put_content(upload, piece, false));
}

static struct http_reply add_gzipped(struct upload *upload, struct flowring_slice piece) {
    unsigned char inflated[INFLATED_BYTES_MAX];
    struct http_reply refusal;
    z_stream *gzip = &upload->gzip;

    gzip->next_in = piece.data;
    gzip->avail_in = (unsigned)piece.size;
    do {
        if (upload->is_gzip_whole && inflateReset(gzip) != Z_OK) /* Another member follows. */
            return refuse_gzip();
        gzip->next_out = inflated;
        gzip->avail_out = sizeof inflated;
        int result = inflate(gzip, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR)
            return refuse_for_now("out of memory");
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return refuse_gzip();
        upload->is_gzip_whole = result == Z_STREAM_END;
        refusal = add_plain(upload, (struct flowring_slice){inflated, sizeof inflated - gzip->avail_out});
    } while (refusal.status == 0 && (gzip->avail_in > 0 || (gzip->avail_out == 0 && !upload->is_gzip_whole)));
    return refusal;
}

struct http_reply upload_add(struct upload *upload, struct flowring_slice piece) {
    return (upload->is_gzipped ? add_gzipped : add_plain)(upload, piece);
}

/* ---- Beginning ---------------------------------------------------------------------------------- */

/* Parameters such as a charset do not count. */
static bool header_is(const struct http_request *request, const char *name, const char *word) {
    const char *value = http_header(request, name);
    return value != NULL && strcspn(value, "; \t") == strlen(word) &&
           strncasecmp(value, word, strlen(word)) == 0;
}

static struct http_reply choose_decoding(struct upload *upload, const struct http_request *request) {
    static const char any_package[] = "application/flowfile";
    const char *type = http_header(request, MHD_HTTP_HEADER_CONTENT_TYPE);
    bool is_package = header_is(request, MHD_HTTP_HEADER_CONTENT_TYPE, PACKAGE_MEDIA_TYPE);
    bool is_gzip = header_is(request, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");

    /* NiFi would take these apart, so to store them whole would surprise the sender. */
    if (header_is(request, MHD_HTTP_HEADER_CONTENT_TYPE, "multipart/form-data") ||
        (!is_package && type != NULL && strncasecmp(type, any_package, strlen(any_package)) == 0))
        return reply_text(
            MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
            "forms and older packages are not taken; send the content itself, or " PACKAGE_MEDIA_TYPE);
    if (!is_gzip && http_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING) != NULL &&
        !header_is(request, MHD_HTTP_HEADER_CONTENT_ENCODING, "identity"))
        return reply_text(MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                          "the only Content-Encoding is gzip; use that, or none");

    upload->format = upload->config->format;
    if (is_package)
        upload->format.split = SPLIT_PACKAGE;
    if (split_is_text(upload->format.split) || upload->format.extractor != NULL) {
        if ((upload->splitter = calloc(1, sizeof *upload->splitter)) == NULL)
            return refuse_for_now("out of memory");
    } else if (upload->format.split == SPLIT_PACKAGE) {
        if ((upload->package = malloc(sizeof *upload->package)) == NULL)
            return refuse_for_now("out of memory");
        package_reader_init(upload->package, 0);
    }
    if (is_gzip || header_is(request, "flowfile-gzipped", "true")) {
        if (inflateInit2(&upload->gzip, GZIP_WINDOW_BITS) != Z_OK)
            return refuse_for_now("out of memory");
        upload->is_gzipped = true;
    }
    return HTTP_GO_ON;
}

static bool begin_splitting(struct upload *upload) {
    upload->guest.session = upload->session;
    upload->guest.timeout_ms = DISK_TIMEOUT_MS;
    upload->splitter->processor = upload->processor;
    upload->splitter->queue = upload->config->to.handle;
    upload->splitter->format = &upload->format;
    upload->splitter->guest = &upload->guest;
    return splitter_begin(upload->splitter, "the body", "", "", 0);
}

/* A splitter borrows the values, which last as long as the request. */
static enum flowring_status describe_request(struct upload *upload, const struct http_request *request) {
    const struct sockaddr *client =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    socklen_t client_size =
        client->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    const char *filename = http_header(request, "filename");
    char *host = upload->host;

    if (getnameinfo(client, client_size, host, sizeof upload->host, NULL, 0, NI_NUMERICHOST) != 0)
        host[0] = '\0';
    const struct flowring_attribute common[] = {
        {flowring_text("filename"),
         flowring_text(filename != NULL && *filename != '\0' ? filename : upload->processor->name)},
        {flowring_text("path"), flowring_text("./")},
        {flowring_text(FACT_NAMES[FACT_HOST]), flowring_text(host)},
        {flowring_text(FACT_NAMES[FACT_URI]), flowring_text(request->path)},
        {flowring_text(FACT_NAMES[FACT_SUBJECT]),
         flowring_text(request->subject != NULL ? request->subject : "none")},
    };
    return upload->splitter != NULL
               ? splitter_set_common(upload->splitter, common, COUNT_OF(common))
               : flowring_set_common_attributes(upload->session, common, COUNT_OF(common));
}

/* A client that asks before it sends is spared sending to a full queue, and a splitter waiting for one. */
static enum flowring_status try_for_room(const struct upload *upload) {
    enum flowring_status status =
        flowring_put_begin(upload->session, upload->config->to.handle, NULL, 0, ROOM_TIMEOUT_MS);

    flowring_rollback(upload->session);
    return status;
}

struct http_reply upload_begin(struct upload *upload, const struct http_request *request) {
    const char *length = http_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    struct http_reply refusal = choose_decoding(upload, request);
    struct flowring_error error;

    if (refusal.status != 0)
        return refusal;
    if (length != NULL && !upload->is_gzipped && strtoull(length, NULL, 10) > upload->config->body_bytes_max)
        return refuse_size(upload);
    if (flowring_session_create(upload->processor->host->node, &upload->session, &error) != FLOWRING_OK)
        return refuse_for_now(error.message);
    if (upload->splitter != NULL && !begin_splitting(upload))
        return refuse_split(upload);
    enum flowring_status status = describe_request(upload, request);
    bool tries_first = upload->splitter != NULL || http_client_asks_first(request);
    return judge(upload, status == FLOWRING_OK && tries_first ? try_for_room(upload) : status);
}

/* ---- Ending ------------------------------------------------------------------------------------- */

struct http_reply upload_commit(struct upload *upload) {
    if (upload->is_gzipped && !upload->is_gzip_whole)
        return refuse_gzip();
    if (upload->package != NULL && !package_end(upload->package))
        return refuse_package(upload);
    if (upload->splitter != NULL && !splitter_end(upload->splitter))
        return refuse_split(upload);

    enum flowring_status status = upload->package == NULL && upload->splitter == NULL
                                      ? put_content(upload, flowring_text(""), true)
                                      : FLOWRING_OK;
    if (status != FLOWRING_OK)
        return judge(upload, status);
    /* Once the commit is under way, a refusal would have the same sent twice. */
    if ((status = flowring_commit(upload->session, DISK_TIMEOUT_MS)) == FLOWRING_AGAIN)
        status = processor_commit(upload->processor, upload->session);
    return judge(upload, status);
}

void upload_fini(struct upload *upload) {
    flowring_session_destroy(upload->session);
    free(upload->package);
    free(upload->splitter);
    if (upload->is_gzipped)
        (void)inflateEnd(&upload->gzip); /* It fails only for a stream that was never begun. */
}
