/* Which links may carry streams, and the way of those that are for a stand-in. */
#include "node/library/core/node.h"
#include "node/library/source/commit.h"
#include "transport/link/tcp.h"

enum { HANDED_COUNT_MAX = 256 };

/* ---- Addresses ---- */

struct address copies_address_of(const struct flowring_node *node, const struct member *member) {
    const struct member *buddy = member->plan.takeover == FLOWRING_TAKEOVER_UNDER_WAY
                                     ? copies_find(&node->copies, member->plan.whole.id)
                                     : NULL;
    return (buddy != NULL ? buddy : member)->address;
}

const struct address *copies_own_address_of(const struct flowring_node *node, const struct member *member) {
    const struct member *listed =
        member->plan.takeover == FLOWRING_TAKEOVER_UNDER_WAY ? copies_find(&node->copies, member->id) : NULL;
    return &(listed != NULL ? listed : member)->address;
}

/* ---- Stand-ins, which have no port of their own ---- */

static void hand_over(struct link *link, struct flowring_node *stand_in) {
    struct flowring_slice hello = link_heard_hello(link);
    struct handed_socket handed = {.caller = *link_address(link)};
    struct copies *copies = &stand_in->copies;
    encode_raw(&handed.hello, hello.data, hello.size);

    node_lock(stand_in);
    bool is_taken = !handed.hello.failed && stand_in->runtime.failure == FLOWRING_OK &&
                    copies->handed.count < HANDED_COUNT_MAX && ARRAY_APPEND(&copies->handed, handed);
    if (is_taken) {
        ARRAY_LAST(&copies->handed)->fd = tcp_give_up_socket(link->channel);
        runtime_wake(&stand_in->runtime);
    }
    node_unlock(stand_in);
    if (!is_taken)
        encoder_fini(&handed.hello);
}

void screen_adopt_handed(struct flowring_node *node) {
    ARRAY_EACH (handed, &node->copies.handed) {
        struct link *link = listener_adopt(&node->network.listener, handed->fd, &handed->caller);
        if (link != NULL)
            link_hear_hello(link, encoder_slice(&handed->hello));
        encoder_fini(&handed->hello);
    }
    node->copies.handed.count = 0;
}

void screen_drop_handed(struct flowring_node *node) {
    ARRAY_EACH (handed, &node->copies.handed) {
        io_close(node->runtime.io, &handed->fd);
        encoder_fini(&handed->hello);
    }
    ARRAY_FINI(&node->copies.handed);
}

/* ---- Screening ---- */

/* A held store may yet be replaced, and its id would tell peers that this node has lost its data. */
static void screen_streams(const struct flowring_node *node, struct link *link) {
    if (link == NULL || link->state == LINK_REFUSING || link->version == 0 || link_is_for_mirror(link))
        return;
    const struct link_config *own = network_config(&node->network);
    const struct member *peer = copies_find(&node->copies, link->peer.node_id);
    if (node->store.journal.gate.is_held)
        link_break(link, "this node is still comparing its data with its second copy");
    else if (!id_equal(link->own.store_id, own->store_id) || link->own.incarnation != own->incarnation)
        link_break(link, "it was begun before this node knew its store");
    else if (peer != NULL && link->peer.incarnation != peer->plan.incarnation)
        link_break(link, "one end has yet to hear of a takeover");
    else if (peer == NULL && is_retired(sources_retired(&node->sources), link->peer.store_id))
        link_break(link, "it has been removed, and what it holds may have been taken over");
}

void screen_link(struct link *link) {
    struct flowring_node *node = CONTAINER_OF(link->context, struct flowring_node, network.context);
    const struct member *wanted = link->is_dialler ? NULL : copies_find(&node->copies, link->peer.dialled_id);
    /* The caller may have heard of a takeover before this node has. */
    bool may_stand_in = wanted != NULL && (wanted->plan.takeover != FLOWRING_TAKEOVER_NONE ||
                                           strcmp(wanted->plan.whole.id, node->config.id) == 0);
    if (!may_stand_in || node->kind == NODE_STAND_IN || strcmp(wanted->id, node->config.id) == 0) {
        screen_streams(node, link);
        return;
    }
    const struct takeover *takeover = takeover_find(&node->copies, wanted->id);
    if (takeover != NULL && takeover->stand_in != NULL)
        hand_over(link, takeover->stand_in);
    link_break(link, "it is for a stand-in");
}

void screen_open_links(struct flowring_node *node) {
    LIST_EACH (link, &node->network.listener.links, struct link, entry)
        screen_streams(node, link);
    LIST_EACH (outbound, &node->network.outbounds, struct outbound, entry)
        screen_streams(node, outbound->link);
}
