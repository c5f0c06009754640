/*
 * The node's certificate and the authorities that it trusts, which may be renewed while they are in use. A
 * connection holds the edition that it began with. Any thread may call these.
 */
#pragma once

#include "node/program/base/failure.h"

#include <gnutls/gnutls.h>
#include <stdatomic.h>

/* For GnuTLS. */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* In PEM. */
struct tls_identity {
    char *chain; /* The holder's own certificate comes first. */
    char *key;   /* Not encrypted. */
};

void tls_identity_free(struct tls_identity *identity);

/* It never changes. */
struct tls_edition {
    struct tls_identity identity;                 /* NULLs if the node has no certificate. */
    char *authorities;                            /* In PEM, or NULL. */
    gnutls_certificate_credentials_t credentials; /* Both, for a server. NULL without a certificate. */
    atomic_uint holder_count;
};

/* Takes over both either way. The caller holds the result, which is NULL on failure. */
struct tls_edition *tls_edition_create(struct tls_identity identity, char *authorities,
                                       struct failure *failure);
void tls_edition_release(struct tls_edition *edition); /* NULL is allowed. */

struct certificates;

/* Takes over the caller's hold either way. NULL without memory. */
struct certificates *certificates_create(struct tls_edition *first);
void certificates_destroy(struct certificates *certificates); /* NULL is allowed. */

/* The latest edition, for the caller to release. */
struct tls_edition *certificates_hold(struct certificates *certificates);

/* Takes over the caller's hold. Returns whether the edition differs from the last. */
bool certificates_renew(struct certificates *certificates, struct tls_edition *edition);
