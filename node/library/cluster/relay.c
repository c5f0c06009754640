/* Members have links only to the coordinator, so it passes on their mail to each other. It may drop any. */
#include "node/library/cluster/internal.h"

#define UNSENT_BYTES_MAX (2 * MIB)

static void send_letter(struct cluster *cluster, struct link *link, const struct letter *letter) {
    if (link_unsent_bytes(link) >= UNSENT_BYTES_MAX)
        return;
    letter_encode(encoder_reset(&cluster->scratch), letter);
    message_send(link, MESSAGE_RELAY, &cluster->scratch);
}

void relay_send(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    struct letter letter;
    for (struct decoder letters = mail_letters(&agent->mail_out); letter_decode(&letters, &letter);)
        send_letter(cluster, agent->link, &letter);
    mail_clear(&agent->mail_out);
}

void relay_pass_on(struct cluster *cluster, const struct member_link *sender, struct decoder *body) {
    struct letter letter;
    char addressee[NAME_SIZE];
    if (!letter_decode(body, &letter) || sender->gets_no_row)
        return;
    name_copy(addressee, letter.node_id);
    name_copy(letter.node_id, sender->link.peer.node_id);
    EACH_MEMBER_LINK (member_link, cluster)
        if (member_link != sender && member_link->has_spoken && !member_link->gets_no_row &&
            link_is_open(&member_link->link) &&
            (addressee[0] == '\0' || strcmp(addressee, member_link->link.peer.node_id) == 0))
            send_letter(cluster, &member_link->link, &letter);
}

void relay_receive(struct agent *agent, struct decoder *body) {
    struct letter letter;
    if (letter_decode(body, &letter) && agent->is_served)
        mail_add(&agent->mail_in, &letter);
}
