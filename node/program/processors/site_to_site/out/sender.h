/* Pushes a queue to an input port of a NiFi site, and acknowledges what the site has confirmed. */
#pragma once

#include "node/program/processors/site_to_site/out/site.h"
#include "node/program/processors/type.h"

struct site_sender_config {
    struct named_queue from;
    struct site_urls urls;
    const char *port_name; /* NULL if the port is named by its id. */
    struct site_id port_id;
    enum site_transport transport;
    bool compresses;
    uint64_t timeout_ns;
};

processor_main site_sender_main;
