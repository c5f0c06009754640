/* The source that takes flowfiles from HTTP requests, as NiFi's ListenHTTP does. */
#pragma once

#include "node/program/processors/records/format.h"

/* For messages: the settings that decide where it listens. */
#define LISTEN_HTTP_ADDRESS_OPTIONS "the flow's port or the node's input-host"

struct listen_http_config {
    struct named_queue to;
    uint16_t port;
    const char *path;        /* Slashes at its ends do not count. */
    uint64_t body_bytes_max; /* Once it is decompressed. */
    struct record_format format;
};

extern const struct processor_type LISTEN_HTTP_TYPE;

processor_main listen_http_main;
