/* What a node knows of the network beyond its cluster, and the one rule on who may send to its inputs. */
#pragma once

#include "node/program/base/failure.h"

/* For GnuTLS. */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

enum { IDENTITY_FILES_MAX = 2 };

/* In PEM. */
struct tls_identity {
    char *chain; /* The holder's own certificate comes first. */
    char *key;   /* Not encrypted. */
    const char
        *private_paths[IDENTITY_FILES_MAX]; /* Borrowed: where the key and its password are, or NULLs. */
};

struct network_config {
    const char *input_host;
    struct tls_identity identity; /* NULLs if the node has no certificate. */
    char *authorities;            /* In PEM, or NULL. */
    bool allows_anonymous_senders;
};

/* What a port asks of those who connect. It borrows from the network. */
struct port_security {
    const struct tls_identity *identity; /* NULL for clear text. */
    const char *authorities; /* One must have signed the client's certificate. NULL lets anyone in. */
};

enum tls_mode {
    TLS_AUTO, /* TLS given a certificate, and mutual TLS unless senders may be anonymous. */
    TLS_OFF,
    TLS_MUTUAL,
};

/* Chooses it for an input on `host`. Off loopback, anonymous senders must be allowed by name. */
bool port_security_choose(const struct network_config *network, const char *host, enum tls_mode tls_mode,
                          struct port_security *security, struct failure *failure);
