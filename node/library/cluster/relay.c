/* Members have links only to the coordinator, so it relays their messages to each other. It may drop any. */
#include "node/library/cluster/internal.h"

#define UNSENT_BYTES_MAX (2 * MIB)

static void send_relayed(struct cluster *cluster, struct link *link, const struct relayed_message *relayed) {
    if (link_unsent_bytes(link) >= UNSENT_BYTES_MAX)
        return;
    relayed_encode(encoder_reset(&cluster->scratch), relayed);
    message_send(link, MESSAGE_RELAY, &cluster->scratch);
}

void relay_send(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    struct relayed_message relayed;
    for (struct decoder messages = relay_queue_messages(&agent->relay_out);
         relayed_decode(&messages, &relayed);)
        send_relayed(cluster, agent->link, &relayed);
    relay_queue_clear(&agent->relay_out);
}

void relay_pass_on(struct cluster *cluster, const struct member_link *sender, struct decoder *body) {
    struct relayed_message relayed;
    char addressee[NAME_SIZE];
    if (!relayed_decode(body, &relayed) || sender->gets_no_row)
        return;
    name_copy(addressee, relayed.node_id);
    name_copy(relayed.node_id, sender->link.peer.node_id);
    EACH_MEMBER_LINK (member_link, cluster)
        if (member_link != sender && member_link->has_spoken && !member_link->gets_no_row &&
            link_is_open(&member_link->link) &&
            (addressee[0] == '\0' || strcmp(addressee, member_link->link.peer.node_id) == 0))
            send_relayed(cluster, &member_link->link, &relayed);
}

void relay_receive(struct agent *agent, struct decoder *body) {
    struct relayed_message relayed;
    if (!relayed_decode(body, &relayed) || !agent->is_served)
        return;
    relay_queue_add(&agent->relay_in, &relayed);
    agent->has_news = true;
}
