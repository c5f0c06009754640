#include "tests/library/proxy.h"

#include "tests/support/scratch.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CONNECTIONS_MAX = 64, BUFFER_BYTES = 65536 };
#define NEVER UINT64_MAX

/* One direction of a connection: bytes from `socket`, on their way to the other lane's. */
struct lane {
    int socket;
    size_t start;
    size_t end;
    char buffer[BUFFER_BYTES];
};

struct connection {
    struct lane lanes[DIRECTIONS];
};

struct proxy {
    pthread_t thread;
    int listener;
    int wakeup;
    uint16_t port;

    pthread_mutex_t lock; /* For all that follows. */
    bool stopping;
    uint16_t target_port;
    struct connection *connections[CONNECTIONS_MAX];
    unsigned connection_count;
    uint64_t passed_bytes[DIRECTIONS];
    uint64_t hold_at[DIRECTIONS];
    uint64_t damage_at[DIRECTIONS];
    const char *watched_text;
    bool text_seen;
};

static struct sockaddr_in loopback_address(uint16_t port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static int connect_to(struct sockaddr_in address) {
    int connected = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connected >= 0 && connect(connected, (struct sockaddr *)&address, sizeof address) != 0) {
        close(connected);
        return -1;
    }
    return connected;
}

int loopback_connect(uint16_t port) {
    return connect_to(loopback_address(port));
}

static bool send_without_delay(int socket) {
    return setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0;
}

static void drop_connection(struct proxy *proxy, unsigned index) {
    struct connection *connection = proxy->connections[index];
    close(connection->lanes[INBOUND].socket);
    close(connection->lanes[RETURNING].socket);
    free(connection);
    proxy->connections[index] = proxy->connections[--proxy->connection_count];
}

static void accept_connection(struct proxy *proxy) {
    int dialer = accept4(proxy->listener, NULL, NULL, SOCK_CLOEXEC);
    if (dialer < 0)
        return;
    bool welcome = proxy->target_port != 0 && proxy->connection_count < CONNECTIONS_MAX;
    struct sockaddr_in address = loopback_address(proxy->target_port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK + (proxy->target_port == proxy->port));
    int target = welcome ? connect_to(address) : -1;
    if (target < 0) {
        close(dialer);
        return;
    }
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection || !send_without_delay(dialer) || !send_without_delay(target))
        abort();
    connection->lanes[INBOUND].socket = dialer;
    connection->lanes[RETURNING].socket = target;
    proxy->connections[proxy->connection_count++] = connection;
}

static size_t allowance(const struct proxy *proxy, enum direction direction) {
    uint64_t bytes = proxy->hold_at[direction] - proxy->passed_bytes[direction];
    return bytes < BUFFER_BYTES ? bytes : BUFFER_BYTES;
}

static void inspect(struct proxy *proxy, enum direction direction, struct lane *lane) {
    uint64_t damage_offset = proxy->damage_at[direction] - proxy->passed_bytes[direction];
    if (damage_offset < lane->end) {
        lane->buffer[damage_offset] ^= 0x10;
        proxy->damage_at[direction] = NEVER;
    }
    if (proxy->watched_text &&
        memmem(lane->buffer, lane->end, proxy->watched_text, strlen(proxy->watched_text)))
        proxy->text_seen = true;
    proxy->passed_bytes[direction] += lane->end;
}

/* Returns false once the connection has ended. */
static bool forward(struct proxy *proxy, struct connection *connection, enum direction direction) {
    struct lane *lane = &connection->lanes[direction];
    if (lane->start == lane->end) {
        if (allowance(proxy, direction) == 0)
            return true;
        ssize_t received = recv(lane->socket, lane->buffer, allowance(proxy, direction), MSG_DONTWAIT);
        if (received <= 0)
            return received < 0 && errno == EAGAIN;
        lane->start = 0;
        lane->end = (size_t)received;
        inspect(proxy, direction, lane);
    }
    ssize_t sent = send(connection->lanes[!direction].socket, lane->buffer + lane->start,
                        lane->end - lane->start, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;
    lane->start += (size_t)sent;
    return true;
}

static void wait_for_work(struct proxy *proxy) {
    struct pollfd waits[2 + (CONNECTIONS_MAX * DIRECTIONS)] = {{proxy->wakeup, POLLIN, 0},
                                                               {proxy->listener, POLLIN, 0}};
    nfds_t count = 2;
    for (unsigned i = 0; i < proxy->connection_count; i++) {
        const struct lane *lanes = proxy->connections[i]->lanes;
        for (enum direction direction = INBOUND; direction < DIRECTIONS; direction++) {
            if (lanes[direction].start < lanes[direction].end)
                waits[count++] = (struct pollfd){lanes[!direction].socket, POLLOUT, 0};
            else if (allowance(proxy, direction) > 0)
                waits[count++] = (struct pollfd){lanes[direction].socket, POLLIN, 0};
        }
    }
    pthread_mutex_unlock(&proxy->lock);
    eventfd_t wakeups;
    if ((poll(waits, count, -1) < 0 && errno != EINTR) ||
        (waits[0].revents && eventfd_read(proxy->wakeup, &wakeups) != 0))
        abort();
    pthread_mutex_lock(&proxy->lock);
}

static void *serve(void *argument) {
    struct proxy *proxy = argument;
    pthread_mutex_lock(&proxy->lock);
    while (!proxy->stopping) {
        accept_connection(proxy);
        for (unsigned i = proxy->connection_count; i-- > 0;)
            if (!forward(proxy, proxy->connections[i], INBOUND) ||
                !forward(proxy, proxy->connections[i], RETURNING))
                drop_connection(proxy, i);
        wait_for_work(proxy);
    }
    pthread_mutex_unlock(&proxy->lock);
    return NULL;
}

static void unlock_and_wake(struct proxy *proxy) {
    pthread_mutex_unlock(&proxy->lock);
    cr_assert_eq(eventfd_write(proxy->wakeup, 1), 0);
}

struct proxy *proxy_create(void) {
    struct proxy *proxy = malloc(sizeof *proxy);
    if (!proxy)
        abort();
    *proxy = (struct proxy){
        .listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
        .wakeup = eventfd(0, EFD_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .hold_at = {NEVER, NEVER},
        .damage_at = {NEVER, NEVER},
    };
    struct sockaddr_in address = loopback_address(0);
    cr_assert(proxy->listener >= 0 && proxy->wakeup >= 0);
    cr_assert_eq(bind(proxy->listener, (struct sockaddr *)&address, sizeof address), 0);
    cr_assert_eq(getsockname(proxy->listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    cr_assert_eq(listen(proxy->listener, CONNECTIONS_MAX), 0);
    proxy->port = ntohs(address.sin_port);
    cr_assert_eq(pthread_create(&proxy->thread, NULL, serve, proxy), 0);
    return proxy;
}

void proxy_destroy(struct proxy *proxy) {
    if (!proxy)
        return;
    pthread_mutex_lock(&proxy->lock);
    proxy->stopping = true;
    unlock_and_wake(proxy);
    cr_assert_eq(pthread_join(proxy->thread, NULL), 0);
    proxy_cut(proxy);
    close(proxy->listener);
    close(proxy->wakeup);
    free(proxy);
}

uint16_t proxy_port(const struct proxy *proxy) {
    return proxy->port;
}

void proxy_lead_to(struct proxy *proxy, uint16_t port) {
    pthread_mutex_lock(&proxy->lock);
    proxy->target_port = port;
    unlock_and_wake(proxy);
}

void proxy_hold_after(struct proxy *proxy, enum direction direction, uint64_t bytes) {
    pthread_mutex_lock(&proxy->lock);
    proxy->hold_at[direction] = proxy->passed_bytes[direction] + bytes;
    unlock_and_wake(proxy);
}

bool proxy_is_holding(struct proxy *proxy, enum direction direction) {
    pthread_mutex_lock(&proxy->lock);
    bool holding = allowance(proxy, direction) == 0;
    pthread_mutex_unlock(&proxy->lock);
    return holding;
}

void proxy_damage_after(struct proxy *proxy, enum direction direction, uint64_t bytes) {
    pthread_mutex_lock(&proxy->lock);
    proxy->damage_at[direction] = proxy->passed_bytes[direction] + bytes;
    pthread_mutex_unlock(&proxy->lock);
}

void proxy_cut(struct proxy *proxy) {
    pthread_mutex_lock(&proxy->lock);
    while (proxy->connection_count > 0)
        drop_connection(proxy, 0);
    proxy->hold_at[INBOUND] = proxy->hold_at[RETURNING] = NEVER;
    unlock_and_wake(proxy);
}

void proxy_watch_for(struct proxy *proxy, const char *text) {
    pthread_mutex_lock(&proxy->lock);
    proxy->watched_text = text;
    proxy->text_seen = false;
    pthread_mutex_unlock(&proxy->lock);
}

bool proxy_has_seen_text(struct proxy *proxy) {
    pthread_mutex_lock(&proxy->lock);
    bool seen = proxy->text_seen;
    pthread_mutex_unlock(&proxy->lock);
    return seen;
}

uint64_t proxy_passed_bytes(struct proxy *proxy, enum direction direction) {
    pthread_mutex_lock(&proxy->lock);
    uint64_t bytes = proxy->passed_bytes[direction];
    pthread_mutex_unlock(&proxy->lock);
    return bytes;
}

unsigned proxy_connection_count(struct proxy *proxy) {
    pthread_mutex_lock(&proxy->lock);
    unsigned count = proxy->connection_count;
    pthread_mutex_unlock(&proxy->lock);
    return count;
}
