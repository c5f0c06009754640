/* Pushes a queue to an input port of a NiFi site, and acknowledges what the site has confirmed. */
#pragma once

#include "node/program/base/clock.h"
#include "node/program/processors/processor.h"
#include "node/program/processors/site_to_site/out/site.h"

#define SITE_TIMEOUT_NS_PRESET (30 * SECOND_NS)

struct site_sender_config {
    struct flowring_queue *from;
    const struct site_urls *urls;
    const char *port_name; /* One of these two is NULL. */
    const char *port_id;
    enum site_transport transport;
    bool compresses;
    uint64_t timeout_ns;
};

void site_sender_main(struct processor *processor, const struct site_sender_config *config);
