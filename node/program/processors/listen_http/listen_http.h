/* The source that takes flowfiles from HTTP requests, as NiFi's ListenHTTP does. */
#pragma once

#include "node/program/processors/processor.h"

#define LISTEN_HTTP_PATH_PRESET "contentListener"
#define LISTEN_HTTP_BODY_BYTES_PRESET (UINT64_C(16) << 30)

/* For messages: the settings that decide where it listens. */
#define LISTEN_HTTP_ADDRESS_OPTIONS "the flow's port or the node's input-host"

struct listen_http_config {
    struct flowring_queue *to;
    uint16_t port;
    const char *path;        /* Slashes at its ends do not count. */
    uint64_t body_bytes_max; /* Once it is decompressed. */
};

processor_main listen_http_main;
