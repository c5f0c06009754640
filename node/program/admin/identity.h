/*
 * Certificates and keys, from PEM or PKCS12 files into the PEM text that libmicrohttpd and libcurl take. A
 * file's format is told by its content, and one of Java's own gets the command that converts it.
 */
#pragma once

#include "node/program/net/certificates.h"

struct store_file {
    const char *path;
    const char *password;      /* May be NULL. */
    const char *password_path; /* Or NULL. Its first line wins over `password`. */
};

struct identity_files {
    struct store_file store;
    const char *key_path; /* NULL if the key is in the store. Otherwise it has the same password, if any. */
};

/* Takes an identity of all zeros. Call tls_identity_free() either way. */
bool tls_identity_load(struct tls_identity *identity, const struct identity_files *files,
                       struct failure *failure);

/* Every certificate in the store, to free(), or NULL. */
char *authorities_load(const struct store_file *store, struct failure *failure);
