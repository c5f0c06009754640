/*
 * The secret file. During a rotation it has a last line "next SECRET". Two nodes can link while they have any
 * secret in common, so each step of a rotation may reach the nodes in any order.
 */

#include "node/library/core/membership.h"
#include "transport/base/files.h"
#include "transport/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT "\nnext "

enum { FILE_BYTES_MAX = (SECRET_COUNT_MAX + 1) * SECRET_BYTES_MAX };

/* ---- Writing ---- */

static int add_fresh_secret(struct keyring *keyring) {
    struct key key;
    char text[2 * KEY_BYTES + 1];
    if (getentropy(key.bytes, sizeof key.bytes) < 0)
        return -errno;
    key_format(&key, text);
    return keyring_add(keyring, flowring_text(text)) ? 0 : -ENOMEM;
}

/* Writes a whole file beside `path`, and gives its name. */
static int write_temporary(const char *path, const struct secret *secrets, size_t count,
                           char temporary[PATH_MAX]) {
    if (snprintf(temporary, PATH_MAX, "%s.XXXXXX", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    char parent[PATH_MAX];
    int result = file_make_directory(dirname(memcpy(parent, temporary, sizeof parent)));
    if (result < 0)
        return result;

    const struct flowring_slice parts[] = {secret_slice(secrets), flowring_text(count > 1 ? NEXT : "\n"),
                                           secret_slice(&secrets[count - 1]), flowring_text("\n")};
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if ((result = file_fill_and_close(fd, parts, 2 * count, true)) < 0)
        (void)unlink(temporary);
    return result;
}

/* Nodes may start together. Each links a whole file into place, and the first one's stays. */
static int create(const char *path) {
    struct keyring keyring = {0};
    char temporary[PATH_MAX];
    int result = add_fresh_secret(&keyring);
    if (result == 0)
        result = write_temporary(path, keyring.secrets, 1, temporary);
    keyring_wipe(&keyring);
    if (result < 0)
        return result;
    if (link(temporary, path) < 0)
        result = -errno;
    if (unlink(temporary) < 0 && result == 0)
        result = -errno;
    return result < 0 ? result : file_sync_name(path);
}

/* The file keeps its owner, since root may be doing this for a node's user, and any link that leads to it. */
static int replace(const char *name, const struct secret *secrets, size_t count) {
    char path[PATH_MAX], temporary[PATH_MAX];
    struct stat old;
    if (realpath(name, path) == NULL || stat(path, &old) < 0)
        return -errno;
    int result = write_temporary(path, secrets, count, temporary);
    if (result < 0)
        return result;
    if ((old.st_uid == geteuid() || lchown(temporary, old.st_uid, old.st_gid) == 0) &&
        rename(temporary, path) == 0)
        return file_sync_name(path);
    result = -errno;
    (void)unlink(temporary);
    return result;
}

/* ---- Reading ---- */

static enum flowring_status refuse_size(const char *path, struct flowring_error *error) {
    return FAIL(error, FLOWRING_INVALID,
                "the secret in %s must have %d to %d bytes; copy the cluster's there", path, SECRET_BYTES_MIN,
                SECRET_BYTES_MAX);
}

static enum flowring_status parse(const char *path, struct flowring_slice text, struct keyring *keyring,
                                  struct flowring_error *error) {
    const char *start = text.data;
    const char *next = text.size > 0 ? memmem(start, text.size, NEXT, strlen(NEXT)) : NULL;
    struct flowring_slice secrets[SECRET_COUNT_MAX] = {text};
    if (next != NULL) {
        secrets[0].size = (size_t)(next - start);
        secrets[1] = (struct flowring_slice){next + strlen(NEXT), text.size - secrets[0].size - strlen(NEXT)};
    }
    for (size_t i = 0; i < (next != NULL ? 2 : 1); i++) {
        struct flowring_slice secret = secrets[i].size > 0 ? slice_trim(secrets[i]) : secrets[i];
        if (secret.size < SECRET_BYTES_MIN || secret.size > SECRET_BYTES_MAX)
            return refuse_size(path, error);
        if (!keyring_add(keyring, secret))
            return FAIL_NO_MEMORY(error);
    }
    return FLOWRING_OK;
}

static enum flowring_status read_file(const char *path, bool may_create, struct encoder *text,
                                      struct flowring_error *error) {
    mode_t mode = 0;
    int result = file_read_whole(AT_FDCWD, path, FILE_BYTES_MAX, text, &mode);
    if (result == -ENOENT && may_create) {
        /* A service's /etc is read-only on purpose, and its secret is simply missing. */
        if ((result = create(path)) < 0 && result != -EEXIST && result != -EROFS)
            return FAIL_SYSTEM(error, -result, "cannot create the secret %s", path);
        result = file_read_whole(AT_FDCWD, path, FILE_BYTES_MAX, text, &mode);
    }
    if (result == -ENOENT)
        return FAIL(error, FLOWRING_INVALID,
                    "there is no secret in %s; copy the cluster's there, or for a new cluster run flowring "
                    "secret create",
                    path);
    if (result < 0 && result != -EFBIG)
        return FAIL_SYSTEM(error, -result, "cannot read the secret %s", path);
    if ((mode & 077) != 0)
        return FAIL(error, FLOWRING_INVALID, "other users can reach the secret; run chmod 600 %s", path);
    return result < 0 ? refuse_size(path, error) : FLOWRING_OK;
}

enum flowring_status secret_load(const char *path, bool may_create, struct keyring *keyring,
                                 struct flowring_error *error) {
    struct encoder text = {0};
    keyring->count = 0;
    enum flowring_status status = read_file(path, may_create, &text, error);
    if (status == FLOWRING_OK)
        status = parse(path, encoder_slice(&text), keyring, error);
    if (text.data != NULL)
        explicit_bzero(text.data, text.capacity);
    encoder_fini(&text);
    return status;
}

/* ---- The file's life ---- */

enum flowring_status flowring_secret_create(const char *path, struct flowring_error *error) {
    int result = create(path);
    if (result == -EEXIST)
        return FAIL(
            error, FLOWRING_IN_USE,
            "%s exists; a cluster has one secret, so copy that, or change it with flowring secret rotate",
            path);
    return result < 0 ? FAIL_SYSTEM(error, -result, "cannot create the secret %s", path) : FLOWRING_OK;
}

enum flowring_status flowring_secret_rotate(const char *path, struct flowring_error *error) {
    struct keyring keyring;
    int result = 0;
    enum flowring_status status = secret_load(path, false, &keyring, error);
    if (status == FLOWRING_OK && keyring.count > 1)
        status = FAIL(error, FLOWRING_IN_USE,
                      "%s already holds a new secret; copy it to every node, then run flowring secret retire",
                      path);
    if (status == FLOWRING_OK && (result = add_fresh_secret(&keyring)) == 0)
        result = replace(path, keyring.secrets, keyring.count);
    keyring_wipe(&keyring);
    return result < 0 ? FAIL_SYSTEM(error, -result, "cannot rewrite the secret %s", path) : status;
}

enum flowring_status flowring_secret_retire(const char *path, struct flowring_error *error) {
    struct keyring keyring;
    enum flowring_status status = secret_load(path, false, &keyring, error);
    if (status == FLOWRING_OK && keyring.count == 1)
        status = FAIL(error, FLOWRING_INVALID,
                      "%s holds only one secret; a rotation begins with flowring secret rotate", path);
    int result = status == FLOWRING_OK ? replace(path, &keyring.secrets[1], 1) : 0;
    keyring_wipe(&keyring);
    return result < 0 ? FAIL_SYSTEM(error, -result, "cannot rewrite the secret %s", path) : status;
}

/* Each thread that reads the keyring holds one of the two locks. */
static void adopt(struct flowring_node *node, const struct keyring *keyring) {
    if (node->membership != NULL)
        monitor_lock(&node->membership->monitor);
    node->keyring = *keyring;
    if (node->membership != NULL) {
        runtime_wake(&node->membership->runtime);
        monitor_unlock(&node->membership->monitor);
    }
    runtime_wake(&node->runtime);
    runtime_post(&node->runtime, FLOWRING_EVENT_BULLETIN,
                 "the secret file has changed: this node now accepts %s",
                 keyring->count > 1 ? "both the old secret and the new" : "only the secret that it holds");
}

enum flowring_status flowring_secret_reload(struct flowring_node *node, struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    if (node->kind == NODE_ALONE)
        return FAIL(error, FLOWRING_INVALID, "a node without a cluster has no secret");
    struct keyring keyring;
    enum flowring_status status = secret_load(node->config.secret_file, false, &keyring, error);
    node_lock(node);
    if (status == FLOWRING_OK && !keyring_equal(&keyring, &node->keyring))
        adopt(node, &keyring);
    node_unlock(node);
    keyring_wipe(&keyring);
    return status;
}

const char *flowring_private_path(const struct flowring_node *node, size_t index) {
    const char *const paths[] = {node->config.secret_file, node->config.data_dir, node->config.cluster_dir};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i][0] != '\0' && index-- == 0)
            return paths[i];
    return NULL;
}

void keyring_describe(const struct keyring *keyring, char id[FLOWRING_SECRET_ID_SIZE]) {
    char mark[FLOWRING_TOKEN_SIZE] = "";
    if (keyring->count > 0)
        key_format(&keyring->secrets[keyring->count - 1].mark, mark);
    (void)snprintf(id, FLOWRING_SECRET_ID_SIZE, "%.16s", mark);
}

enum flowring_status flowring_secret_id(const char *path, char id[FLOWRING_SECRET_ID_SIZE],
                                        struct flowring_error *error) {
    struct keyring keyring;
    enum flowring_status status = secret_load(path, false, &keyring, error);
    if (status == FLOWRING_OK)
        keyring_describe(&keyring, id);
    keyring_wipe(&keyring);
    return status;
}

/* ---- The token ---- */

static bool derive_token(const struct secret *secret, char token[FLOWRING_TOKEN_SIZE]) {
    struct key key;
    if (!key_derive(secret_slice(secret), flowring_text("administration"), &key))
        return false;
    key_format(&key, token);
    return true;
}

enum flowring_status flowring_secret_token(const char *path, char token[FLOWRING_TOKEN_SIZE],
                                           struct flowring_error *error) {
    struct keyring keyring;
    enum flowring_status status = secret_load(path, false, &keyring, error);
    if (status == FLOWRING_OK && !derive_token(keyring.secrets, token))
        status = FAIL_NO_MEMORY(error);
    keyring_wipe(&keyring);
    return status;
}

bool flowring_token_at(struct flowring_node *node, size_t index, char token[FLOWRING_TOKEN_SIZE]) {
    if (node_is_inherited(node))
        return false;
    node_lock(node);
    bool exists = index < node->keyring.count && derive_token(&node->keyring.secrets[index], token);
    node_unlock(node);
    return exists;
}

bool flowring_token_is_valid(struct flowring_node *node, struct flowring_slice token) {
    if (node_is_inherited(node))
        return false;
    char expected[FLOWRING_TOKEN_SIZE];
    bool is_valid = false;
    if (token.size != sizeof expected - 1)
        return false;
    node_lock(node);
    for (size_t i = 0; i < node->keyring.count; i++)
        is_valid |= derive_token(&node->keyring.secrets[i], expected) &&
                    CRYPTO_memcmp(expected, token.data, token.size) == 0;
    node_unlock(node);
    return is_valid;
}
