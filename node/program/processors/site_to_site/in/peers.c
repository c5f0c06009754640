#include "node/program/processors/site_to_site/in/peers.h"

#include "node/program/base/log.h"
#include "node/program/net/metadata.h"

#include <stdlib.h>

/* Its words are "tls" or "clear", and a host and a port for each transport. More may follow. */
void peers_publish(struct flowring_node *node, const struct endpoints *own) {
    char text[FLOWRING_METADATA_SIZE] = "";

    if (own != NULL)
        snprintf(text, sizeof text, "%s %s %u %s %u", own->is_secure ? "tls" : "clear",
                 own->over[SITE_RAW].host, own->over[SITE_RAW].port, own->over[SITE_HTTP].host,
                 own->over[SITE_HTTP].port);
    if (!metadata_publish(node, METADATA_SITE_TO_SITE, text))
        log_warning("Site-to-Site: this node is missing from the list of peers; give it shorter host names");
}

static bool read_peer(const struct flowring_member_status *member, enum site_transport transport,
                      struct listed_peer *peer) {
    const char *words[1 + 2 * TRANSPORT_COUNT];
    struct metadata_value value = metadata_read(member, METADATA_SITE_TO_SITE);
    char *rest = value.text;

    for (size_t index = 0; index < COUNT_OF(words); index++)
        if ((words[index] = strsep(&rest, " ")) == NULL)
            return false;
    unsigned long port = strtoul(words[2 + 2 * transport], NULL, 10);
    *peer = (struct listed_peer){.endpoint.port = (uint16_t)port,
                                 .is_secure = strcmp(words[0], "tls") == 0,
                                 .flowfile_count = (uint32_t)MIN(member->held_count, INT32_MAX)};
    snprintf(peer->endpoint.host, sizeof peer->endpoint.host, "%s", words[1 + 2 * transport]);
    return port > 0 && port <= UINT16_MAX;
}

void peers_visit(struct flowring_node *node, enum site_transport transport, peer_visitor *visit,
                 void *context) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_member_status member = {.size = sizeof member};
    struct listed_peer peer, own = {.endpoint.port = 0};
    bool has_visited = false;

    if (flowring_node_status_get(node, &status, NULL) != FLOWRING_OK)
        return;
    for (size_t index = 0; flowring_member_status_at(node, index, &member); index++) {
        if (!read_peer(&member, transport, &peer))
            continue;
        peer.is_this_node = strcmp(member.id, status.id) == 0;
        if (member.state == FLOWRING_CONNECTED) {
            visit(context, &peer);
            has_visited = true;
        } else if (peer.is_this_node) {
            own = peer;
        }
    }
    if (!has_visited && own.endpoint.port != 0)
        visit(context, &own);
}
