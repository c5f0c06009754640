#include "node/program/base/sockets.h"

#include "node/program/base/files.h"

struct long_text host_port_format(const char *host, unsigned port) {
    return text_format(strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, port);
}

int socket_bind(const struct address *address) {
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, &address->any, address_size(address)) != 0)
        close_fd(&fd);
    return fd;
}

int socket_listen(struct address *address) {
    int fd = socket_bind(address);

    if (fd < 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address->any, &(socklen_t){sizeof *address}) != 0)
        close_fd(&fd);
    return fd;
}
