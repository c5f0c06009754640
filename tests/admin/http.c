#include "tests/admin/http.h"

#include "tests/admin/cluster.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { MESSAGE_BYTES_MAX = 256 * 1024 };

static struct sockaddr_in loopback(unsigned port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static bool is_readable(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

int http_connect(unsigned port) {
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    cr_assert_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0, "%s", strerror(errno));
    return fd;
}

void http_write(int fd, const char *text) {
    ssize_t size = send(fd, text, strlen(text), MSG_NOSIGNAL);
    cr_assert(size >= 0 || errno == EPIPE || errno == ECONNRESET, "%s", strerror(errno));
}

/* Up to `end`, or if that is NULL until the other end hangs up. */
static char *receive(int fd, const char *end) {
    char text[MESSAGE_BYTES_MAX] = "";
    ssize_t size = 1;

    for (size_t used = 0; size > 0 && (end == NULL || strstr(text, end) == NULL); used += (size_t)size) {
        cr_assert(is_readable(fd, PATIENCE_MS), "nothing more came after:\n%s", text);
        size = read(fd, text + used, sizeof text - 1 - used);
    }
    return scratch_text("%s", text);
}

struct answer http_finish(int fd) {
    char *text = receive(fd, NULL);
    char *gap = strstr(text, "\r\n\r\n");

    close(fd);
    if (gap == NULL)
        return (struct answer){0, text, ""};
    gap[2] = '\0';
    return (struct answer){(int)strtol(text + strlen("HTTP/1.1"), NULL, 10), text, gap + 4};
}

int http_begin(const struct member *member, const char *request, const char *headers, const char *body) {
    int fd = http_connect(member->web_port);

    http_write(fd,
               scratch_text("%s HTTP/1.1\r\nHost: test\r\nConnection: close\r\n%s%s\r\n%s", request, headers,
                            body != NULL ? scratch_text("Content-Length: %zu\r\n", strlen(body)) : "",
                            body != NULL ? body : ""));
    return fd;
}

struct answer http_ask(const struct member *member, const char *request, const char *headers,
                       const char *body) {
    return http_finish(http_begin(member, request, headers, body));
}

const char *token(void) {
    const char *line = run(0, ARGV("secret", "token", "--secret-file", member_secret_path())).out;
    return scratch_text("%.*s", (int)strcspn(line, "\n"), line);
}

const char *authorization(void) {
    return scratch_text("Authorization: Bearer %s\r\n", token());
}

struct answer api(const struct member *member, const char *request, const char *body) {
    return http_ask(member, request, authorization(), body);
}

void expect_error(struct answer answer, int status, const char *text) {
    cr_assert_eq(answer.status, status, "wanted %d and \"%s\":\n%s%s", status, text, answer.head,
                 answer.body);
    expect_text(answer.head, "Content-Type: application/json");
    expect_text(field(answer.body, "error"), text);
}

struct stranger stranger_start(void) {
    struct sockaddr_in address = loopback(0);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    cr_assert(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 8) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    return (struct stranger){fd, scratch_text("http://127.0.0.1:%u", ntohs(address.sin_port))};
}

int stranger_accept(const struct stranger *stranger) {
    cr_assert(is_readable(stranger->listener, PATIENCE_MS), "nobody called");
    return accept4(stranger->listener, NULL, NULL, SOCK_CLOEXEC);
}

char *http_read(int fd) {
    char *text = receive(fd, "\r\n\r\n");
    const char *length = strstr(text, "Content-Length: ");

    if (length == NULL)
        return text;
    size_t size = (size_t)(strstr(text, "\r\n\r\n") + 4 - text) + strtoul(strchr(length, ' '), NULL, 10);
    while (strlen(text) < size) {
        char more[4096] = "";
        cr_assert(is_readable(fd, PATIENCE_MS) && read(fd, more, sizeof more - 1) > 0, "cut short: %s", text);
        text = scratch_text("%s%s", text, more);
    }
    return text;
}

const char *stranger_serve(const struct stranger *stranger, const char *reply) {
    int fd = stranger_accept(stranger);
    const char *request = receive(fd, "\r\n\r\n");

    http_write(fd, reply);
    close(fd);
    return request;
}

bool stranger_was_called(const struct stranger *stranger) {
    return is_readable(stranger->listener, 0);
}
