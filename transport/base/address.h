#pragma once

#include "transport/base/codec.h"

#include <netinet/in.h>

/* Zeroed apart from what is set, so two can be compared as bytes. */
struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

/*
 * Both prefer IPv4. They may block on a name server, so never call them on the I/O thread. The first returns
 * what getaddrinfo() does.
 */
int address_look_up(const char *host, uint16_t port, struct address *address);
enum flowring_status address_resolve(const char *host, uint16_t port, struct address *address,
                                     struct flowring_error *error);

/* As the bytes of the host, behind their length, and the port. */
void address_encode(struct encoder *encoder, const struct address *address);
struct address address_decode(struct decoder *decoder);

void address_set_port(struct address *address, uint16_t port);
socklen_t address_size(const struct address *address);
uint16_t address_port(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
bool address_same_host(const struct address *a, const struct address *b);
bool address_is_loopback(const struct address *address);
bool address_is_wildcard(const struct address *address);
struct address_text address_format(const struct address *address);
struct address_text address_format_host(const struct address *address);
