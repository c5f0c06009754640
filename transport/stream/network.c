#include "transport/stream/network.h"

#include <stdlib.h>

#define FAREWELL_NS (200 * MILLISECOND_NS)

/* ---- Callers ---- */

static void inbound_destroy(struct network *network, struct inbound *inbound) {
    inbound_retire(inbound);
    listener_drop(&network->listener, &inbound->link);
}

/* A peer that dials again has given up its old link, although we may not have noticed that end. */
static void admit(struct network *network, struct inbound *inbound) {
    const struct hello *peer = &inbound->link.peer;
    LIST_EACH (other, &network->listener.links, struct inbound, link.entry) {
        if (other->admitted && other->link.peer.link_index == peer->link_index &&
            id_equal(other->link.peer.store_id, peer->store_id)) {
            connection_break(&other->link.connection, "it has dialled again");
            inbound_retire(other);
        }
    }
    inbound->admitted = true;
    inbound->intake = network->intake;
    store_note_peer(network->context.store, peer->node_id, peer->store_id);

    /* It is evidently up. */
    LIST_EACH (outbound, &network->outbounds, struct outbound, entry)
        if (strcmp(outbound->peer_id, peer->node_id) == 0)
            outbound->retry_ns = 0;
}

static void receive_from(struct network *network, struct inbound *inbound) {
    struct link *link = &inbound->link;
    if (inbound->admitted)
        inbound_set_intake(inbound, network->intake);
    for (bool has_frame = true; has_frame;) {
        struct frame frame;
        has_frame = link_read(link, &frame);
        if (link_is_open(link) && !inbound->admitted)
            admit(network, inbound);
        if (has_frame)
            inbound_on_frame(inbound, &frame);
    }
    if (connection_is_over(&link->connection))
        inbound_destroy(network, inbound);
}

/* ---- The whole ---- */

void network_init(struct network *network, struct store *store, const struct link_config *config) {
    *network = (struct network){.context = {.runtime = store->runtime,
                                            .store = store,
                                            .takes_batch = inbound_takes_batch,
                                            .config = *config},
                                .intake = INTAKE_OPEN};
    list_init(&network->outbounds);
    listener_init(&network->listener, &network->context, sizeof(struct inbound));
}

bool network_is_settled_by(const struct network *network, const char *peer_id) {
    LIST_EACH (inbound, &network->listener.links, struct inbound, link.entry)
        if (inbound->is_settled && strcmp(inbound->link.peer.node_id, peer_id) == 0)
            return true;
    return false;
}

struct outbound *network_dial(struct network *network, const char *peer_id, uint32_t link_index,
                              const struct address *address) {
    struct outbound *outbound = runtime_allocate(network->context.runtime, sizeof *outbound);
    if (outbound == NULL)
        return NULL;
    *outbound =
        (struct outbound){.context = &network->context, .link_index = link_index, .address = *address};
    name_copy(outbound->peer_id, peer_id);
    list_append(&network->outbounds, &outbound->entry);
    runtime_wake(network->context.runtime);
    return outbound;
}

static void outbound_destroy(struct outbound *outbound) {
    outbound_hang_up(outbound);
    list_remove(&outbound->entry);
    free(outbound);
}

void network_receive(struct network *network) {
    listener_step(&network->listener);
    LIST_EACH_SAFE (inbound, &network->listener.links, struct inbound, link.entry)
        receive_from(network, inbound);

    /* Whoever comes first gets the disk, so they take turns. */
    struct list *first = network->listener.links.next;
    if (!journal_accepts(&network->context.store->journal) && first != &network->listener.links) {
        list_remove(first);
        list_append(&network->listener.links, first);
    }

    LIST_EACH_SAFE (outbound, &network->outbounds, struct outbound, entry) {
        outbound_receive(outbound);
        if (outbound->abandoned && outbound->link == NULL)
            outbound_destroy(outbound);
    }
}

void network_send(struct network *network) {
    LIST_EACH (inbound, &network->listener.links, struct inbound, link.entry)
        inbound_send(inbound);
    LIST_EACH (outbound, &network->outbounds, struct outbound, entry)
        outbound_send(outbound);
}

void network_take_leave(struct network *network) {
    struct runtime *runtime = network->context.runtime;
    struct io *io = runtime->io;
    uint64_t deadline_ns = io->system->now_ns(io) + FAREWELL_NS;
    while (runtime->failure == FLOWRING_OK && io->system->now_ns(io) < deadline_ns) {
        bool is_sending = false;
        LIST_EACH (inbound, &network->listener.links, struct inbound, link.entry) {
            inbound_send(inbound);
            is_sending |= inbound->link.connection.send.pending;
        }
        if (!is_sending || io->wait(io, deadline_ns) < 0)
            return;
        io->complete(io);
    }
}

void network_close(struct network *network) {
    listener_close(&network->listener);
    LIST_EACH_SAFE (inbound, &network->listener.links, struct inbound, link.entry)
        inbound_destroy(network, inbound);
    LIST_EACH (outbound, &network->outbounds, struct outbound, entry)
        outbound_hang_up(outbound);
}

void network_fini(struct network *network) {
    network_close(network);
    LIST_EACH_SAFE (outbound, &network->outbounds, struct outbound, entry)
        outbound_destroy(outbound);
    link_context_fini(&network->context);
}
