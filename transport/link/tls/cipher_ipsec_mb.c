/* It is loaded when the first link needs it, so that no program that embeds flowring depends on it. */
#include "transport/link/tls/cipher.h"

#if __has_include(<intel-ipsec-mb.h>)

#include <dlfcn.h>
#include <intel-ipsec-mb.h>
#include <openssl/crypto.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

/* These keep nothing in the library's manager, so any thread may call them. */
struct ipsec_mb {
    void *handle;
    aes_gcm_pre_t expand_key;
    aes_gcm_init_t begin;
    aes_gcm_enc_dec_update_t updates[2]; /* By direction. */
    aes_gcm_enc_dec_finalize_t ends[2];
};

struct ipsec_mb_cipher {
    struct cipher cipher;
    const struct ipsec_mb *library;
    enum cipher_direction direction;
    struct gcm_context_data message;
    alignas(64) struct gcm_key_data key;
};

#define CIPHER_OF(pointer) CONTAINER_OF(pointer, struct ipsec_mb_cipher, cipher)
#define FIND(library, name) ((__typeof__(&(name)))dlsym((library)->handle, #name))

/* The manager's layout changes between minor versions, so only the header's own will do. */
static bool find_functions(struct ipsec_mb *library) {
    __auto_type get_version = FIND(library, imb_get_version);
    __auto_type create_manager = FIND(library, alloc_mb_mgr);
    __auto_type choose_functions = FIND(library, init_mb_mgr_auto);
    __auto_type destroy_manager = FIND(library, free_mb_mgr);
    if (get_version == NULL || create_manager == NULL || choose_functions == NULL ||
        destroy_manager == NULL || get_version() >> 8 != IMB_VERSION_NUM >> 8)
        return false;
    IMB_MGR *manager = create_manager(0);
    if (manager == NULL)
        return false;
    choose_functions(manager, NULL);
    bool is_fast = manager->imb_errno == 0 && (manager->features & IMB_FEATURE_VAES) != 0;
    *library = (struct ipsec_mb){library->handle,
                                 manager->gcm128_pre,
                                 manager->gcm128_init,
                                 {manager->gcm128_dec_update, manager->gcm128_enc_update},
                                 {manager->gcm128_dec_finalize, manager->gcm128_enc_finalize}};
    destroy_manager(manager);
    return is_fast;
}

struct ipsec_mb *ipsec_mb_load(void) {
    char name[32];
    (void)snprintf(name, sizeof name, "libIPSec_MB.so.%d", IMB_VERSION_NUM >> 16);
    struct ipsec_mb *library = calloc(1, sizeof *library);
    if (library != NULL && (library->handle = dlopen(name, RTLD_NOW)) != NULL && find_functions(library))
        return library;
    ipsec_mb_unload(library);
    return NULL;
}

void ipsec_mb_unload(struct ipsec_mb *library) {
    if (library != NULL && library->handle != NULL)
        (void)dlclose(library->handle); /* Then it merely stays loaded. */
    free(library);
}

static bool begin(struct cipher *cipher, const uint8_t nonce[CIPHER_NONCE_BYTES],
                  struct flowring_slice associated) {
    struct ipsec_mb_cipher *gcm = CIPHER_OF(cipher);
    gcm->library->begin(&gcm->key, &gcm->message, nonce, associated.data, associated.size);
    return true;
}

static bool update(struct cipher *cipher, uint8_t *to, struct flowring_slice from) {
    struct ipsec_mb_cipher *gcm = CIPHER_OF(cipher);
    gcm->library->updates[gcm->direction](&gcm->key, &gcm->message, to, from.data, from.size);
    return true;
}

static bool write_tag(struct cipher *cipher, uint8_t tag[CIPHER_TAG_BYTES]) {
    struct ipsec_mb_cipher *gcm = CIPHER_OF(cipher);
    gcm->library->ends[gcm->direction](&gcm->key, &gcm->message, tag, CIPHER_TAG_BYTES);
    return true;
}

static bool check_tag(struct cipher *cipher, uint8_t tag[CIPHER_TAG_BYTES]) {
    uint8_t expected[CIPHER_TAG_BYTES];
    return write_tag(cipher, expected) && CRYPTO_memcmp(expected, tag, CIPHER_TAG_BYTES) == 0;
}

static void destroy(struct cipher *cipher) {
    OPENSSL_cleanse(cipher, sizeof(struct ipsec_mb_cipher));
    free(cipher);
}

struct cipher *ipsec_mb_cipher_create(const struct ipsec_mb *library, enum cipher_direction direction,
                                      const uint8_t *key) {
    struct ipsec_mb_cipher *gcm = aligned_alloc(alignof(struct ipsec_mb_cipher), sizeof *gcm);
    if (gcm == NULL)
        return NULL;
    gcm->cipher = (struct cipher){begin, update, direction == CIPHER_SEALS ? write_tag : check_tag, destroy};
    gcm->library = library;
    gcm->direction = direction;
    library->expand_key(key, &gcm->key);
    return &gcm->cipher;
}

#else

struct ipsec_mb *ipsec_mb_load(void) {
    return NULL;
}

void ipsec_mb_unload(struct ipsec_mb *library) {
    (void)library;
}

struct cipher *ipsec_mb_cipher_create(const struct ipsec_mb *library, enum cipher_direction direction,
                                      const uint8_t *key) {
    (void)library, (void)direction, (void)key;
    return NULL;
}

#endif
