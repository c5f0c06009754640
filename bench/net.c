#include "bench/net.h"

#include "bench/wait.h"
#include "node/program/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>

#define CONNECT_TIMEOUT_NS (10 * SECOND_NS)

bool host_port_parse(struct host_port *address, const char *text, size_t size, struct flowring_error *error) {
    const char *end = text + size;
    bool bracketed = size > 0 && text[0] == '[';
    const char *host = text + bracketed;
    const char *host_end = memchr(host, bracketed ? ']' : ':', (size_t)(end - host));
    bool valid = host_end != NULL || !bracketed;

    if (host_end == NULL)
        host_end = end;
    const char *rest = host_end + (valid && bracketed);
    if (rest < end) {
        unsigned long port = strtoul(rest + 1, NULL, 10);
        valid = *rest == ':' && rest + 1 + strspn(rest + 1, "0123456789") == end && port > 0 &&
                port <= UINT16_MAX;
        address->port = (uint16_t)port;
    }
    if (!valid || host == host_end || host_end - host >= (ptrdiff_t)sizeof address->host)
        return FAIL(error, false, "\"%.*s\" is not an address; write HOST:PORT, or [HOST]:PORT for IPv6",
                    (int)size, text);
    *(char *)mempcpy(address->host, host, (size_t)(host_end - host)) = '\0';
    return true;
}

static void describe(const struct address *address, struct host_port *described) {
    snprintf(described->host, sizeof described->host, "%s", address_format_host(address).text);
    described->port = address_port(address);
}

/* Explains errno, closes `fd` if it is open, and returns -1. */
static int give_up(int fd, const char *verb, const struct host_port *where, struct flowring_error *error) {
    error_write(error, "cannot %s %s: %s", verb, host_port_format(where->host, where->port).text,
                strerror(errno));
    close_fd(&fd);
    return -1;
}

/* A send to a machine that has vanished must not block for ever. */
static bool set_connection_options(int fd) {
    struct timeval timeout = {.tv_sec = STALL_TIMEOUT_NS / SECOND_NS};

    return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0;
}

static bool connect_in_time(int fd, const struct address *address) {
    struct pollfd writable = {.fd = fd, .events = POLLOUT};
    int cause = ETIMEDOUT;

    if (connect(fd, &address->any, address_size(address)) != 0 && errno != EINPROGRESS)
        return false;
    if (!poll_until(&writable, 1, monotonic_ns() + CONNECT_TIMEOUT_NS, NULL))
        cause = EINTR;
    else if (writable.revents != 0 &&
             getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) != 0)
        return false;
    errno = cause;
    return cause == 0 && fcntl(fd, F_SETFL, 0) == 0 && set_connection_options(fd);
}

int net_listen(struct host_port *where, struct flowring_error *error) {
    struct address address;

    if (address_resolve(where->host, where->port, &address, error) != FLOWRING_OK)
        return -1;
    int fd = socket_listen(&address);
    if (fd < 0)
        return give_up(fd, "listen on", where, error);
    describe(&address, where);
    return fd;
}

int net_accept(int listener, struct host_port *from, struct flowring_error *error) {
    struct address address = {.v6 = {0}};
    int fd = accept4(listener, &address.any, &(socklen_t){sizeof address}, SOCK_CLOEXEC);

    if (fd < 0 || !set_connection_options(fd)) {
        error_write(error, "cannot accept a connection: %s", strerror(errno));
        close_fd(&fd);
    } else {
        describe(&address, from);
    }
    return fd;
}

int net_connect(const struct host_port *where, struct flowring_error *error) {
    struct address address;

    if (address_resolve(where->host, where->port, &address, error) != FLOWRING_OK)
        return -1;
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd >= 0 && connect_in_time(fd, &address) ? fd : give_up(fd, "connect to", where, error);
}
