/*
 * The body of one request, on its way into a session of its own: gunzip -> unpack or split -> put. It holds
 * no more than a piece of it, and all of it is one commit. Each step gives HTTP_GO_ON or a refusal.
 */
#pragma once

#include "node/program/net/http.h"
#include "node/program/processors/listen_http/listen_http.h"
#include "node/program/processors/records/splitter.h"

#include <netdb.h>

#define ZLIB_CONST
#include <zlib.h>

/* The caller sets the first two fields and the guest's group, and zeroes the rest. */
struct upload {
    struct processor *processor; /* Its thread is another, so its session and failure are not for us. */
    const struct listen_http_config *config;
    struct splitter_guest guest;

    struct flowring_session *session;
    /* A splitter holds a window's worth back, so a body that needs none is put as it comes. */
    struct splitter *splitter;
    struct record_format format;
    struct package_reader *package; /* Without either, the body is one flowfile's content. */
    char host[NI_MAXHOST];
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
