#include "node/program/net/address.h"

#include "node/program/base/files.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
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

static int refuse_address(const struct address *address, int fd, struct failure *failure) {
    int cause = errno;

    fail(failure, "%s cannot listen on %s:%u: %s; %s %s", address->user, address->host, address->port,
         strerror(cause), cause == EADDRINUSE ? "stop what has that port, or change" : "check",
         address->options);
    close_fd(&fd);
    errno = cause;
    return -1;
}

static int bind_to(const struct address *address, struct failure *failure) {
    struct addrinfo *found;
    char service[8];

    snprintf(service, sizeof service, "%u", address->port);
    int code = getaddrinfo(address->host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code != 0) {
        fail(failure, "%s cannot listen on %s: %s; check %s", address->user, address->host,
             gai_strerror(code), address->options);
        errno = EADDRNOTAVAIL;
        return -1;
    }

    const struct addrinfo *chosen = found; /* Java prefers IPv4, and the commands' default URL is in it. */
    while (chosen->ai_family != AF_INET && chosen->ai_next != NULL)
        chosen = chosen->ai_next;
    int fd = socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, chosen->ai_addr, chosen->ai_addrlen) != 0)
        fd = refuse_address(address, fd, failure);
    freeaddrinfo(found);
    return fd;
}

int address_listen(struct address *address, struct failure *failure) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {.v6 = {0}};
    int fd = bind_to(address, failure);

    if (fd < 0)
        return -1;
    if (listen(fd, SOMAXCONN) != 0 || getsockname(fd, &bound.any, &(socklen_t){sizeof bound}) != 0)
        return refuse_address(address, fd, failure);
    address->port = ntohs(bound.any.sa_family == AF_INET6 ? bound.v6.sin6_port : bound.v4.sin_port);
    return fd;
}

bool address_check(const struct address *address, struct failure *failure) {
    int fd = bind_to(address, failure);
    bool is_free = fd >= 0;

    close_fd(&fd);
    return is_free;
}
