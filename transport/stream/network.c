#include "transport/stream/network.h"

#include "transport/io/workers.h"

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
        if (other->store != NULL && other->link.peer.link_index == peer->link_index &&
            id_equal(other->link.peer.store_id, peer->store_id)) {
            link_break(&other->link, "it has dialled again");
            inbound_retire(other);
        }
    }
    inbound->store = network->store;
    inbound->intake = network->intake;
    store_note_peer(network->store, peer->node_id, peer->store_id);

    /* That peer is up, so our own links to it need not wait out their pause. */
    LIST_EACH (outbound, &network->outbounds, struct outbound, entry)
        if (strcmp(outbound->peer_id, peer->node_id) == 0)
            outbound_retry_now(outbound);
}

static void receive_from(struct network *network, struct inbound *inbound) {
    struct link *link = &inbound->link;
    if (inbound->store != NULL)
        inbound_set_intake(inbound, network->intake);
    for (bool has_frame = true; has_frame;) {
        struct frame frame;
        has_frame = link_read(link, &frame);
        if (link_is_open(link) && link_is_for_mirror(link)) {
            if (has_frame)
                link_unread(link, &frame);
            listener_let_go(&network->listener, link);
            list_append(&network->mirror_links, &link->entry);
            return;
        }
        if (link_is_open(link) && inbound->store == NULL)
            admit(network, inbound);
        if (has_frame && !inbound_take_frame(inbound, frame)) {
            link_unread(link, &frame);
            break;
        }
    }
    if (link_is_broken(link))
        inbound_destroy(network, inbound);
}

/* ---- The whole ---- */

void network_init(struct network *network, struct store *store, const struct link_config *config) {
    *network =
        (struct network){store,
                         {.runtime = store->runtime, .config = *config, .batch_is_intact = batch_is_intact},
                         .intake = INTAKE_OPEN};
    list_init(&network->outbounds);
    list_init(&network->mirror_links);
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
    *outbound = (struct outbound){
        .context = &network->context, .store = network->store, .link_index = link_index, .address = *address};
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

    /* The link that is read first gets what room the disk has, so links take turns at being first. */
    struct list *first = network->listener.links.next;
    if (!store_has_room(network->store, ROOM_FOR_DELIVERY, 0) && first != &network->listener.links) {
        list_remove(first);
        list_append(&network->listener.links, first);
    }

    LIST_EACH_SAFE (outbound, &network->outbounds, struct outbound, entry) {
        outbound_receive(outbound);
        if (outbound->is_abandoned && outbound->link == NULL)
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
            is_sending |= link_is_open(&inbound->link) && !link_is_flushed(&inbound->link);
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
    LIST_EACH_SAFE (link, &network->mirror_links, struct link, entry)
        link_destroy(link);
    list_init(&network->mirror_links);
    workers_drain(network->context.runtime->io);
}

void network_fini(struct network *network) {
    network_close(network);
    LIST_EACH_SAFE (outbound, &network->outbounds, struct outbound, entry)
        outbound_destroy(outbound);
    link_context_fini(&network->context);
}
