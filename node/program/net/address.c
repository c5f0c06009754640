#include "node/program/net/address.h"

#include "node/program/base/files.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <strings.h>

bool host_is_loopback(const char *host) {
    struct in_addr v4;
    struct in6_addr v6;

    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(host, "localhost") == 0;
}

bool host_is_wildcard(const char *host) {
    return host[strspn(host, "0.:")] == '\0';
}

static int open_socket(struct listen_address *wanted, bool listens, struct failure *failure) {
    struct address address;
    int code = address_look_up(wanted->host, wanted->port, &address);

    if (code != 0) {
        fail(failure, "%s cannot listen on %s: %s; check %s", wanted->user, wanted->host, gai_strerror(code),
             wanted->options);
        errno = EADDRNOTAVAIL;
        return -1;
    }
    int fd = listens ? socket_listen(&address) : socket_bind(&address);
    int cause = errno;
    if (fd >= 0)
        wanted->port = address_port(&address);
    else
        fail(failure, "%s cannot listen on %s:%u: %s; %s %s", wanted->user, wanted->host, wanted->port,
             strerror(cause), cause == EADDRINUSE ? "stop what has that port, or change" : "check",
             wanted->options);
    errno = cause;
    return fd;
}

int address_listen(struct listen_address *address, struct failure *failure) {
    return open_socket(address, true, failure);
}

bool address_check(struct listen_address address, struct failure *failure) {
    int fd = open_socket(&address, false, failure);
    bool is_free = fd >= 0;

    close_fd(&fd);
    return is_free;
}
