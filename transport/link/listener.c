#include "transport/link/listener.h"

#include "transport/link/tcp.h"

#include <errno.h>
#include <stdlib.h>

#define ACCEPT_RETRY_NS (100 * MILLISECOND_NS)
#define COMPLAINT_PAUSE_NS (10 * SECOND_NS)

enum { ANSWERED_COUNT_MAX = 8192, STRANGER_COUNT_MAX = 256 };

struct crowd {
    struct link *oldest;
    size_t count;
};

static void crowd_add(struct crowd *crowd, struct link *link) {
    if (crowd->count++ == 0)
        crowd->oldest = link;
}

/*
 * The oldest makes way, so callers that say nothing cannot keep a real peer out. A host with half of the
 * places displaces its own, so however fast it calls, a peer elsewhere has the time for its handshake.
 */
static void limit_strangers(struct listener *listener, const struct address *caller) {
    struct crowd all = {0};
    struct crowd neighbours = {0};
    LIST_EACH (link, &listener->links, struct link, entry) {
        if (link->state == LINK_OPEN || link->channel->is_broken)
            continue;
        crowd_add(&all, link);
        if (address_same_host(link_address(link), caller))
            crowd_add(&neighbours, link);
    }
    struct link *oldest =
        neighbours.count > listener->stranger_count_max / 2 ? neighbours.oldest : all.oldest;
    if (oldest != NULL &&
        (all.count > listener->stranger_count_max || listener->link_count > ANSWERED_COUNT_MAX))
        link_break(oldest, "too many others are calling");
}

struct link *listener_adopt(struct listener *listener, int fd, const struct address *caller) {
    struct runtime *runtime = listener->context->runtime;
    struct link *link = fd >= 0 ? calloc(1, listener->caller_bytes) : NULL;
    struct channel *channel = link != NULL ? tcp_adopt(runtime, fd, caller) : NULL;
    if (channel == NULL) {
        free(link);
        io_close(runtime->io, &fd);
        return NULL;
    }
    link_answer(link, listener->context, channel);
    list_append(&listener->links, &link->entry);
    listener->link_count++;
    limit_strangers(listener, caller);
    return link;
}

static void on_accepted(struct io_request *request) {
    struct listener *listener = CONTAINER_OF(request, struct listener, accept);
    if (listener_adopt(listener, request->result, &listener->caller) == NULL)
        listener->retry_ns = listener->context->runtime->now_ns + ACCEPT_RETRY_NS;
}

void listener_init(struct listener *listener, struct link_context *context, size_t caller_bytes) {
    *listener = (struct listener){
        .context = context,
        .caller_bytes = caller_bytes,
        .stranger_count_max = STRANGER_COUNT_MAX,
        .accept = {.kind = IO_ACCEPT, .fd = -1, .address = &listener->caller, .done = on_accepted},
    };
    list_init(&listener->links);
}

void listener_spare_descriptors(struct listener *listener, uint64_t descriptor_count_max) {
    listener->stranger_count_max = MIN(descriptor_count_max / 8, STRANGER_COUNT_MAX);
}

enum flowring_status listener_open(struct listener *listener, struct address *address,
                                   struct flowring_error *error) {
    struct io *io = listener->context->runtime->io;
    int fd = listener->accept.fd = io->system->listen(io, address);
    if (fd == -EADDRINUSE)
        return FAIL(error, FLOWRING_IN_USE,
                    "another program is listening on %s; stop it, or choose another %s",
                    address_format(address).text,
                    listener->context->config.purpose == LINK_FOR_BALANCE ? "balance-port" : "cluster-port");
    return fd < 0 ? FAIL_SYSTEM(error, -fd, "cannot listen on %s", address_format(address).text)
                  : FLOWRING_OK;
}

void listener_step(struct listener *listener) {
    struct runtime *runtime = listener->context->runtime;
    if (listener->accept.fd >= 0 && !listener->accept.pending &&
        runtime_reached(runtime, listener->retry_ns)) {
        memset(&listener->caller, 0, sizeof listener->caller);
        io_submit(runtime->io, &listener->accept);
    }
}

void listener_drop(struct listener *listener, struct link *link) {
    struct runtime *runtime = listener->context->runtime;
    runtime->counters.links_refused += link->state != LINK_OPEN;
    /* Whoever has not proved the secret is no peer, and could otherwise fill the log. */
    bool is_violator = link->state == LINK_OPEN && link->channel->was_violated;
    uint64_t *complaint_ns = is_violator ? &listener->violation_ns : &listener->refusal_ns;
    if ((is_violator || link->state == LINK_REFUSING) && runtime->now_ns >= *complaint_ns) {
        *complaint_ns = runtime->now_ns + COMPLAINT_PAUSE_NS;
        runtime_post_as(runtime, FLOWRING_SEVERITY_WARNING,
                        is_violator ? FLOWRING_EVENT_MEMBERS : FLOWRING_EVENT_BULLETIN,
                        "%s a link from %s at %s: %s", is_violator ? "ended" : "refused", link->peer.node_id,
                        address_format_host(link_address(link)).text, link_trouble(link));
    }
    listener_let_go(listener, link);
    link_destroy(link);
}

void listener_close(struct listener *listener) {
    struct io *io = listener->context->runtime->io;
    io_cancel(io, &listener->accept);
    (void)io_await(io, &listener->accept);
    io_close(io, &listener->accept.fd);
}
