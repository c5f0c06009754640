/* What a node knows of the network beyond its cluster, and the one rule on who may send to its inputs. */
#pragma once

#include "node/program/net/certificates.h"

enum { IDENTITY_FILES_MAX = 2 };

struct network_config {
    const char *input_host;
    struct certificates *certificates; /* NULL unless it has one of the next two. */
    bool has_identity;
    bool has_authorities;
    const char
        *private_paths[IDENTITY_FILES_MAX]; /* Borrowed: where the key and its password are, or NULLs. */
    bool allows_anonymous_senders;
};

/* What a port asks of those who connect. It borrows from the network. */
struct port_security {
    struct certificates *certificates; /* NULL for clear text. */
    bool needs_certificate;            /* One of the authorities must have signed the client's. */
};

enum tls_mode {
    TLS_AUTO, /* TLS given a certificate, and mutual TLS unless senders may be anonymous. */
    TLS_OFF,
    TLS_MUTUAL,
};

/* Chooses it for an input on `host`. Off loopback, anonymous senders must be allowed by name. */
bool port_security_choose(const struct network_config *network, const char *host, enum tls_mode tls_mode,
                          struct port_security *security, struct failure *failure);
