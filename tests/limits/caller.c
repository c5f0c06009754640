#include "tests/limits/caller.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

int call(enum host from, unsigned port) {
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK - 1 + from)}};
    struct sockaddr_in node = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const struct timeval timeout = {.tv_sec = PATIENCE_MS / 1000};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
        setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&own, sizeof own) != 0 ||
        connect(fd, (struct sockaddr *)&node, sizeof node) != 0)
        cr_assert_fail("cannot call port %u: %s", port, strerror(errno));
    return fd;
}

void say(int fd, const void *data, size_t size) {
    if (send(fd, data, size, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET)
        cr_assert_fail("cannot send: %s", strerror(errno));
}

bool hear(int fd, void *data, size_t size) {
    ssize_t heard = size > 0 ? recv(fd, data, size, MSG_WAITALL) : 0;

    cr_assert(heard >= 0 || errno == ECONNRESET, "cannot receive: %s", strerror(errno));
    return heard == (ssize_t)size;
}

bool is_hung_up(int fd) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) == 1;
}

int http_get(int fd, const char *path, const char *headers) {
    const char *request = scratch_text("GET %s HTTP/1.1\r\nHost: test\r\n%s\r\n", path, headers);
    char reply[sizeof "HTTP/1.1 200"] = "";

    say(fd, request, strlen(request));
    return hear(fd, reply, sizeof reply - 1) ? (int)strtol(reply + strlen("HTTP/1.1"), NULL, 10) : 0;
}
