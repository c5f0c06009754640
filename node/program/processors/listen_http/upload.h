/*
 * The body of one request, on its way into a session of its own: gunzip -> unpack -> put. It holds no more
 * than a piece of it, and all of it is one commit. Each step gives HTTP_GO_ON or a refusal.
 */
#pragma once

#include "node/program/net/http.h"
#include "node/program/processors/listen_http/listen_http.h"
#include "node/program/processors/package/reader.h"

#define ZLIB_CONST
#include <zlib.h>

/* The caller sets the first two fields, and zeroes the rest. */
struct upload {
    struct processor *processor; /* Its thread is another, so its session and failure are not for us. */
    const struct listen_http_config *config;

    struct flowring_session *session;
    struct package_reader *package; /* NULL if the body is one flowfile's content. */
    z_stream gzip;
    bool is_gzipped;
    bool is_gzip_whole; /* It could end here. */
    bool has_put;
    bool is_streaming;
    uint64_t size;
};

struct http_reply upload_begin(struct upload *upload, const struct http_request *request);
struct http_reply upload_add(struct upload *upload, struct flowring_slice piece);

/* Gives HTTP_GO_ON only once the flowfiles are stored. */
struct http_reply upload_commit(struct upload *upload);

/* Drops whatever was not committed. */
void upload_fini(struct upload *upload);
