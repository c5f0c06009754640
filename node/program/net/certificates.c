#include "node/program/net/certificates.h"

#include "transport/base/threads.h"

#include <stdlib.h>

struct certificates {
    pthread_mutex_t lock;
    struct tls_edition *latest;
};

void tls_identity_free(struct tls_identity *identity) {
    if (identity->key != NULL)
        explicit_bzero(identity->key, strlen(identity->key));
    free(identity->key);
    free(identity->chain);
    *identity = (struct tls_identity){0};
}

/* ---- An edition ---- */

static gnutls_datum_t datum_of(char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static bool load_credentials(struct tls_edition *edition, struct failure *failure) {
    gnutls_datum_t chain = datum_of(edition->identity.chain), key = datum_of(edition->identity.key);
    int result = gnutls_certificate_allocate_credentials(&edition->credentials);

    if (result >= 0)
        result = gnutls_certificate_set_x509_key_mem(edition->credentials, &chain, &key, GNUTLS_X509_FMT_PEM);
    if (result >= 0 && edition->authorities != NULL) {
        gnutls_datum_t authorities = datum_of(edition->authorities);
        result =
            gnutls_certificate_set_x509_trust_mem(edition->credentials, &authorities, GNUTLS_X509_FMT_PEM);
    }
    return result >= 0 ||
           fail(failure, "cannot use the node's certificates: %s Check that the key is RSA, ECDSA or Ed25519",
                gnutls_strerror(result));
}

struct tls_edition *tls_edition_create(struct tls_identity identity, char *authorities,
                                       struct failure *failure) {
    struct tls_edition *edition = malloc(sizeof *edition);

    if (edition == NULL) {
        tls_identity_free(&identity);
        free(authorities);
        fail(failure, "cannot read certificates: out of memory");
        return NULL;
    }
    *edition = (struct tls_edition){identity, authorities, .holder_count = 1};
    if (identity.key == NULL || load_credentials(edition, failure))
        return edition;
    tls_edition_release(edition);
    return NULL;
}

void tls_edition_release(struct tls_edition *edition) {
    if (edition == NULL || atomic_fetch_sub(&edition->holder_count, 1) > 1)
        return;
    if (edition->credentials != NULL)
        gnutls_certificate_free_credentials(edition->credentials);
    tls_identity_free(&edition->identity);
    free(edition->authorities);
    free(edition);
}

/* ---- The latest ---- */

struct certificates *certificates_create(struct tls_edition *first) {
    struct certificates *certificates = malloc(sizeof *certificates);

    if (certificates != NULL)
        *certificates = (struct certificates){PTHREAD_MUTEX_INITIALIZER, first};
    else
        tls_edition_release(first);
    return certificates;
}

void certificates_destroy(struct certificates *certificates) {
    if (certificates != NULL)
        tls_edition_release(certificates->latest);
    free(certificates);
}

struct tls_edition *certificates_hold(struct certificates *certificates) {
    mutex_lock(&certificates->lock);
    struct tls_edition *edition = certificates->latest;
    atomic_fetch_add(&edition->holder_count, 1);
    mutex_unlock(&certificates->lock);
    return edition;
}

static bool differ(const char *one, const char *other) {
    return one != NULL && other != NULL && strcmp(one, other) != 0;
}

/* A key cannot change without its certificate. */
bool certificates_renew(struct certificates *certificates, struct tls_edition *edition) {
    mutex_lock(&certificates->lock);
    struct tls_edition *last = certificates->latest;
    bool is_new = differ(last->identity.chain, edition->identity.chain) ||
                  differ(last->authorities, edition->authorities);
    certificates->latest = edition;
    mutex_unlock(&certificates->lock);
    tls_edition_release(last);
    return is_new;
}
