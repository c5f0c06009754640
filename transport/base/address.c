#include "transport/base/address.h"

#include "transport/base/error.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

static bool is_v6(const struct address *address) {
    return address->any.sa_family == AF_INET6;
}

int address_look_up(const char *host, uint16_t port, struct address *address) {
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int code = getaddrinfo(host, NULL, &hints, &found);
    if (code != 0)
        return code;

    /* Both ends of a link must choose alike, whatever order their resolvers prefer. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next != NULL)
        chosen = chosen->ai_next;
    if (chosen->ai_family != AF_INET)
        chosen = found;
    memset(address, 0, sizeof *address);
    memcpy(address, chosen->ai_addr, MIN(chosen->ai_addrlen, sizeof *address));
    freeaddrinfo(found);
    address_set_port(address, port);
    return 0;
}

enum flowring_status address_resolve(const char *host, uint16_t port, struct address *address,
                                     struct flowring_error *error) {
    int code = address_look_up(host, port, address);
    return code == 0 ? FLOWRING_OK
                     : FAIL(error, FLOWRING_INVALID,
                            "cannot find the host \"%s\": %s; check the name, or give an address", host,
                            gai_strerror(code));
}

static struct flowring_slice host_bytes(const struct address *address) {
    return is_v6(address) ? (struct flowring_slice){&address->v6.sin6_addr, sizeof address->v6.sin6_addr}
                          : (struct flowring_slice){&address->v4.sin_addr, sizeof address->v4.sin_addr};
}

void address_encode(struct encoder *encoder, const struct address *address) {
    encode_slice(encoder, host_bytes(address));
    encode_number(encoder, address_port(address));
}

struct address address_decode(struct decoder *decoder) {
    struct address address;
    struct flowring_slice host = decode_slice(decoder);
    memset(&address, 0, sizeof address);
    address.any.sa_family = host.size == sizeof address.v6.sin6_addr ? AF_INET6 : AF_INET;
    if (host.size == host_bytes(&address).size)
        memcpy((void *)host_bytes(&address).data, host.data, host.size);
    else
        decoder_fail(decoder);
    address_set_port(&address, (uint16_t)decode_u32(decoder, UINT16_MAX));
    return address;
}

void address_set_port(struct address *address, uint16_t port) {
    *(is_v6(address) ? &address->v6.sin6_port : &address->v4.sin_port) = htons(port);
}

socklen_t address_size(const struct address *address) {
    return is_v6(address) ? sizeof address->v6 : sizeof address->v4;
}

uint16_t address_port(const struct address *address) {
    return ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
}

bool address_equal(const struct address *a, const struct address *b) {
    return memcmp(&a->any, &b->any, address_size(a)) == 0;
}

bool address_same_host(const struct address *a, const struct address *b) {
    return slice_equal(host_bytes(a), host_bytes(b));
}

bool address_is_loopback(const struct address *address) {
    if (!is_v6(address))
        return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

bool address_is_wildcard(const struct address *address) {
    return is_v6(address) ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)
                          : address->v4.sin_addr.s_addr == 0;
}

struct address_text address_format_host(const struct address *address) {
    struct address_text host;
    if (inet_ntop(address->any.sa_family, host_bytes(address).data, host.text, sizeof host.text) == NULL)
        return (struct address_text){"nowhere"};
    return host;
}

struct address_text address_format(const struct address *address) {
    struct address_text whole;
    (void)snprintf(whole.text, sizeof whole.text, is_v6(address) ? "[%.45s]:%u" : "%.45s:%u",
                   address_format_host(address).text, address_port(address));
    return whole;
}
