#include "tests/sim/world/network.h"

#include "tests/sim/world/vectors.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>

/* One of no bytes is the end of the stream. */
struct packet {
    struct list entry;
    uint64_t arrival_ns;
    size_t size;
    size_t read_size;
    uint8_t bytes[];
};

struct socket {
    struct list entry; /* Among the listeners, or in one's backlog. */
    struct machine *machine;
    struct address address;
    const void *waiter;
    struct list backlog;

    struct socket *peer;
    struct list packets; /* On their way to this end. */
    size_t packet_bytes;
    bool is_reset;
    bool is_closed;
};

uint64_t cut_until_ns[ENSEMBLE + 1][ENSEMBLE + 1];
size_t window_bytes;

static struct list listeners = {&listeners, &listeners};

static struct socket *socket_on(struct machine *machine) {
    struct socket *socket = allocate(sizeof *socket);
    socket->machine = machine;
    socket->address.v4.sin_family = AF_INET;
    ASSERT(inet_pton(AF_INET, machine->host, &socket->address.v4.sin_addr) == 1);
    list_init(&socket->entry);
    list_init(&socket->backlog);
    list_init(&socket->packets);
    return socket;
}

struct socket *socket_create(void) {
    return socket_on(this_machine());
}

static struct socket *listener_at(const struct address *address) {
    LIST_EACH (listener, &listeners, struct socket, entry)
        if (address_equal(&listener->address, address))
            return listener;
    return NULL;
}

int socket_listen(struct socket *socket, const struct address *address) {
    if (listener_at(address) != NULL)
        return -EADDRINUSE;
    socket->address = *address;
    list_append(&listeners, &socket->entry);
    return 0;
}

static uint64_t reopens_ns(const struct machine *from, const struct machine *to) {
    return cut_until_ns[from->index][to->index];
}

/* ---- Sending ---- */

static struct packet *post(struct socket *to, size_t size) {
    const struct packet *last = LIST_LAST(&to->packets, struct packet, entry);
    struct packet *packet = reallocate(NULL, sizeof *packet + size);
    uint64_t arrival_ns = now_ns + roll_magnitude(10 * MICROSECOND_NS, latencies.network_ns);
    *packet =
        (struct packet){.arrival_ns = MAX(arrival_ns, last != NULL ? last->arrival_ns : 0), .size = size};
    list_append(&to->packets, &packet->entry);
    to->packet_bytes += size;
    fiber_notify(to->waiter, packet->arrival_ns);
    return packet;
}

static int send_some(struct socket *socket, const struct io_request *request) {
    size_t wanted = vectors_size(request->vectors, request->vector_count);
    if (socket->peer->is_closed)
        return (int)wanted;
    size_t size = MIN(wanted, window_bytes - socket->peer->packet_bytes);
    if (roll_one_in(16))
        size = roll_between(1, size);
    feats.sends_short += size < wanted;
    vectors_gather(request->vectors, post(socket->peer, size)->bytes, size);
    return (int)size;
}

void socket_close(struct socket *socket, bool says_goodbye) {
    LIST_EACH_SAFE (caller, &socket->backlog, struct socket, entry)
        socket_close(caller, says_goodbye);
    list_remove(&socket->entry);
    socket->is_closed = true;
    socket->waiter = NULL;
    if (socket->peer != NULL && says_goodbye && !socket->is_reset)
        post(socket->peer, 0);
    if (socket->peer != NULL)
        fiber_notify(socket->peer->waiter, now_ns);
}

/* ---- Receiving ---- */

/* The other end may never hear of it. */
static void reset(struct socket *socket) {
    feats.resets++;
    socket->is_reset = true;
    socket->peer->is_reset |= !roll_one_in(4);
    fiber_notify(socket->peer->waiter, now_ns);
}

static int receive_some(struct socket *socket, const struct io_request *request) {
    struct packet *packet = LIST_FIRST(&socket->packets, struct packet, entry);
    size_t size =
        MIN(packet->size - packet->read_size, vectors_size(request->vectors, request->vector_count));
    if (size == 0)
        return 0;
    if (suffers(socket->machine, LINKS_FLAKY) && roll_one_in(8)) {
        reset(socket);
        size = roll_between(1, size);
    }
    vectors_scatter(request->vectors, packet->bytes + packet->read_size, size);
    if (socket->packet_bytes == window_bytes)
        fiber_notify(socket->peer->waiter, now_ns);
    socket->packet_bytes -= size;
    if ((packet->read_size += size) == packet->size) {
        list_remove(&packet->entry);
        free(packet);
    }
    return (int)size;
}

/* ---- Connecting ---- */

static int connect_to(struct socket *socket, const struct address *address) {
    struct socket *listener = listener_at(address);
    if (listener == NULL)
        return -ECONNREFUSED;
    socket->peer = socket_on(listener->machine);
    socket->peer->peer = socket;
    list_append(&listener->backlog, &socket->peer->entry);
    fiber_notify(listener->waiter, now_ns);
    return 0;
}

static int accept_one(struct socket *listener, struct address *address) {
    struct socket *socket = LIST_FIRST(&listener->backlog, struct socket, entry);
    list_remove(&socket->entry);
    *address = socket->peer->address;
    return descriptor_open((struct descriptor){DESCRIBES_SOCKET, .socket = socket});
}

/* ---- Requests ---- */

uint64_t socket_due_ns(struct socket *socket, const struct io_request *request, const void *waiter) {
    socket->waiter = waiter;
    if (socket->is_reset)
        return 0;
    if (request->kind == IO_ACCEPT)
        return list_is_empty(&socket->backlog) ? NEVER : 0;
    if (request->kind == IO_SEND)
        return socket->peer->is_closed || socket->peer->packet_bytes < window_bytes ? 0 : NEVER;
    if (request->kind == IO_RECEIVE) {
        const struct packet *packet = LIST_FIRST(&socket->packets, struct packet, entry);
        return packet == NULL ? NEVER
                              : MAX(packet->arrival_ns, reopens_ns(socket->peer->machine, socket->machine));
    }
    const struct socket *listener = listener_at(request->address);
    return listener == NULL ? 0
                            : MAX(reopens_ns(socket->machine, listener->machine),
                                  reopens_ns(listener->machine, socket->machine));
}

int socket_perform(struct socket *socket, const struct io_request *request) {
    if (socket->is_reset)
        return -ECONNRESET;
    if (request->kind == IO_ACCEPT)
        return accept_one(socket, request->address);
    if (request->kind == IO_CONNECT)
        return connect_to(socket, request->address);
    return request->kind == IO_SEND ? send_some(socket, request) : receive_some(socket, request);
}
