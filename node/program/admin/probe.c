#include "node/program/admin/probe.h"

#include "node/program/base/files.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>

enum { CLIENT_PORT = 2181, SRVR_ANSWER_SIZE = 1024, MNTR_ANSWER_SIZE = 256 * 1024 };

const char *server_mode_name(enum server_mode mode) {
    static const char *const NAMES[] = {"unknown",  "unreachable", "no quorum",  "stopping", "leader",
                                        "follower", "observer",    "standalone", "serving"};
    return NAMES[mode];
}

bool server_list_next(const char **list, struct host_port *target) {
    char port[8] = "";

    if (sscanf(*list, " %255[^ \t:,] : %7[0-9]", target->host, port) < 1)
        return false;
    target->port = *port != '\0' ? (uint16_t)strtoul(port, NULL, 10) : CLIENT_PORT;
    *list += strcspn(*list, ",");
    *list += **list == ',';
    return true;
}

/* Returns a socket on which no call waits long, or -1. */
static int dial(const struct host_port *target, struct probe *probe) {
    const struct timeval timeout = {.tv_sec = PROBE_SECONDS_MAX};
    struct addrinfo *addresses;
    int fd = -1;

    int code = getaddrinfo(target->host, text_format("%u", target->port).text,
                           &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (code != 0) {
        snprintf(probe->fault, sizeof probe->fault, "cannot be found: %s; check its name",
                 gai_strerror(code));
        return -1;
    }
    for (const struct addrinfo *address = addresses; address != NULL && fd < 0; address = address->ai_next) {
        if (getnameinfo(address->ai_addr, address->ai_addrlen, probe->address, sizeof probe->address, NULL, 0,
                        NI_NUMERICHOST) != 0)
            probe->address[0] = '\0';
        fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
            setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0 ||
            connect(fd, address->ai_addr, address->ai_addrlen) != 0)
            close_fd(&fd);
    }
    if (fd < 0)
        snprintf(probe->fault, sizeof probe->fault,
                 "is out of reach: %s; start it, or check its address and the firewall",
                 strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
    freeaddrinfo(addresses);
    return fd;
}

/* The answer starts as zeros, and is whatever came in time. Returns whether the server could be dialled. */
static bool ask(const struct host_port *target, const char *word, char *answer, size_t size,
                struct probe *probe) {
    int fd = dial(target, probe);

    if (fd < 0)
        return false;
    if (send(fd, word, strlen(word), MSG_NOSIGNAL) > 0 && recv(fd, answer, size - 1, MSG_WAITALL) < 0)
        *answer = '\0';
    close_fd(&fd);
    return true;
}

static enum server_mode mode_in(const char *answer) {
    static const char label[] = "\nMode: ";
    const char *name = strstr(answer, label);

    if (strstr(answer, "not currently serving") != NULL || strstr(answer, "\nMode: read-only") != NULL)
        return SERVER_WITHOUT_QUORUM;
    if (name == NULL)
        return strstr(answer, "not in the whitelist") != NULL ? SERVER_SERVING : SERVER_UNREACHABLE;
    enum server_mode mode = SERVER_LEADER;
    while (mode < SERVER_SERVING && !starts_with(name + strlen(label), server_mode_name(mode)))
        mode++;
    return mode;
}

struct probe probe_server(const struct host_port *target) {
    struct probe probe = {.mode = SERVER_UNREACHABLE};
    char answer[SRVR_ANSWER_SIZE] = "";

    if (ask(target, "srvr", answer, sizeof answer, &probe) &&
        !server_mode_serves(probe.mode = mode_in(answer)))
        snprintf(probe.fault, sizeof probe.fault, "%s",
                 probe.mode == SERVER_WITHOUT_QUORUM
                     ? "has no quorum; start a majority of its ensemble"
                     : "does not answer like ZooKeeper; give the server's client port, or restart it");
    return probe;
}

static bool read_figure(const char *answer, const char *label, unsigned *figure) {
    const char *at = strstr(answer, label);

    *figure = at != NULL ? (unsigned)strtoul(at + strlen(label), NULL, 10) : 0;
    return at != NULL;
}

bool probe_leader(const struct host_port *target, unsigned *voter_count, unsigned *serving_count) {
    char *answer = calloc(1, MNTR_ANSWER_SIZE);
    bool has_told = answer != NULL && ask(target, "mntr", answer, MNTR_ANSWER_SIZE, &(struct probe){0}) &&
                    read_figure(answer, "\nzk_quorum_size\t", voter_count) &&
                    read_figure(answer, "\nzk_synced_followers\t", serving_count);

    free(answer);
    if (has_told)
        ++*serving_count;
    return has_told;
}
