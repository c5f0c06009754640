#include "transport/link/keyring.h"

#include "transport/base/codec.h"

bool keyring_add(struct keyring *keyring, struct flowring_slice secret) {
    ASSERT(keyring->count < SECRET_COUNT_MAX && secret.size <= SECRET_BYTES_MAX);
    struct secret *added = &keyring->secrets[keyring->count++];
    bytes_copy(added->bytes, secret);
    added->size = secret.size;
    return key_derive(secret, flowring_text("mark"), &added->mark);
}

const struct secret *keyring_find(const struct keyring *keyring, const void *mark) {
    for (size_t i = 0; i < keyring->count; i++)
        if (memcmp(keyring->secrets[i].mark.bytes, mark, KEY_BYTES) == 0)
            return &keyring->secrets[i];
    return NULL;
}

bool keyring_equal(const struct keyring *a, const struct keyring *b) {
    bool is_equal = a->count == b->count;
    for (size_t i = 0; is_equal && i < a->count; i++)
        is_equal = memcmp(&a->secrets[i].mark, &b->secrets[i].mark, KEY_BYTES) == 0;
    return is_equal;
}

void keyring_wipe(struct keyring *keyring) {
    explicit_bzero(keyring, sizeof *keyring);
}
