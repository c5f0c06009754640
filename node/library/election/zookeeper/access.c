/*
 * Who may use the cluster's znodes. A closed tree, creator-only, admits a digest identity for each of the
 * node's secrets. ZooKeeper's own "creator" would name all that the session has ever proved, and a session
 * cannot take a proof back.
 *
 * The tree itself says which it is, by the ACL of "nodes", so one node closes it and the others follow.
 * Nothing opens it again. Each node notes on disk what it found, for the day when the tree is gone.
 */
#include "node/library/election/zookeeper/client.h"

#include <openssl/evp.h>
#include <stdio.h>

#define NOTE_NAME "zookeeper-access"

/* ROLE/state/HASH, below the root. */
enum { TREE_DEPTH = 3 };

/* A server hashes an identity with its digestAlg, and does not say which that is. An ACL names them all. */
static const char *const DIGESTS[ACCESS_DIGEST_COUNT] = {"SHA1",     "SHA256",   "SHA384",  "SHA512",
                                                         "SHA3-256", "SHA3-384", "SHA3-512"};

/* ---- The note ---- */

/* A disk that has no room for it must not keep the node from its cluster. The next look tries again. */
static void note(struct client *client, enum tree_kind kind) {
    if (client->access.noted == kind)
        return;
    encode_number(encoder_reset(&client->scratch), kind);
    if (local_file_replace(&client->config.directory, NOTE_NAME, &client->scratch, true, NULL) == FLOWRING_OK)
        client->access.noted = kind;
}

/* A store with a past and no note is from 0.1.0, whose peers may have no identity. */
void access_recall(struct client *client) {
    struct flowring_slice bytes;
    (void)local_file_read(&client->config.directory, NOTE_NAME, &client->scratch, &bytes, NULL);
    struct decoder decoder = decoder_of(bytes);
    uint64_t kind = decode_number(&decoder);
    bool has_note = !decoder.failed && kind >= TREE_MISSING && kind <= TREE_CLOSED;
    if (has_note)
        client->access.known = client->access.noted = (enum tree_kind)kind;
    else
        client->access.known = client->config.has_past ? TREE_OPEN : TREE_MISSING;
    note(client, client->access.known);
}

/* ---- Identities ---- */

static int prove_secret(struct client *client, const struct secret *secret) {
    struct access *access = &client->access;
    struct key key;
    char credentials[sizeof ACCESS_USER + 2 * sizeof key] = ACCESS_USER;
    if (!key_derive(secret_slice(secret), flowring_text("zookeeper"), &key))
        return ZSYSTEMERROR;
    key_format(&key, credentials + strlen(ACCESS_USER));

    for (size_t i = 0; i < ACCESS_DIGEST_COUNT; i++) {
        uint8_t digest[EVP_MAX_MD_SIZE];
        size_t size;
        if (!EVP_Q_digest(NULL, DIGESTS[i], NULL, credentials, strlen(credentials), digest, &size))
            return ZSYSTEMERROR;
        char *id = access->ids[access->acl.count];
        EVP_EncodeBlock((uint8_t *)stpcpy(id, ACCESS_USER), digest, (int)size);
        access->entries[access->acl.count++] = (struct ACL){ZOO_PERM_ALL, {(char *)"digest", id}};
    }
    return zoo_add_auth(client->handle, "digest", credentials, (int)strlen(credentials), NULL, NULL);
}

/* Even to an open tree, so that another node may close it at any moment. */
static int prove(struct client *client, const struct keyring *keyring) {
    struct access *access = &client->access;
    if (access->is_refused || keyring_equal(&access->proved, keyring))
        return ZOK;
    access->is_imposed = false;
    access->acl = (struct ACL_vector){0, access->entries};
    int code = ZOK;
    for (size_t i = 0; code == ZOK && i < keyring->count; i++)
        code = prove_secret(client, &keyring->secrets[i]);
    if (code == ZOK)
        access->proved = *keyring;
    return code;
}

/* ---- What the tree is, and is to be ---- */

static int has_children(struct client *client, const char *name, bool *has) {
    struct Stat znode;
    int code = zoo_exists(client->handle, client_path(client, "%s", name).text, 0, &znode);
    *has |= code == ZOK && znode.numChildren > 0;
    return code == ZNONODE ? ZOK : code;
}

static bool is_own_acl(const struct access *access, const struct ACL_vector *acl) {
    bool is_same = acl->count == access->acl.count;
    for (int32_t i = 0; is_same && i < acl->count; i++)
        is_same = strcmp(acl->data[i].id.id, access->ids[i]) == 0;
    return is_same;
}

/* To a new node, open znodes that no cluster has used are as good as missing: anyone may have made them. */
static int survey(struct client *client, enum tree_kind *kind) {
    struct ACL_vector acl = {0};
    struct Stat znode;
    int code = zoo_get_acl(client->handle, client_path(client, "/nodes").text, &acl, &znode);
    *kind = code == ZOK ? TREE_CLOSED : TREE_MISSING;
    for (int32_t i = 0; i < acl.count; i++)
        if (strcmp(acl.data[i].id.scheme, "digest") != 0)
            *kind = TREE_OPEN;
    /* A node that lags in a rotation may have set the ACL last, so the coordinator sets it again. */
    if (client->candidates[FLOWRING_COORDINATOR].epoch != 0 && !is_own_acl(&client->access, &acl))
        client->access.is_imposed = false;
    deallocate_ACL_vector(&acl);

    if (*kind == TREE_OPEN && client->access.known == TREE_MISSING) {
        bool is_used = znode.numChildren > 0;
        code = has_children(client, "/coordinator/state", &is_used);
        *kind = is_used ? TREE_OPEN : TREE_MISSING;
    }
    return code == ZNONODE ? ZOK : code;
}

static bool is_to_be_closed(const struct client *client, enum tree_kind found) {
    enum tree_kind known = client->access.known;
    if (found == TREE_CLOSED || client->config.access != ZOOKEEPER_AUTO)
        return found == TREE_CLOSED || client->config.access == ZOOKEEPER_CREATOR_ONLY;
    return known == TREE_CLOSED ||
           (known == TREE_MISSING && (found == TREE_MISSING || client->access.closes));
}

int access_choose(struct client *client, const struct keyring *keyring) {
    struct access *access = &client->access;
    enum tree_kind found;
    int code = prove(client, keyring);
    if (code != ZOK || (code = survey(client, &found)) != ZOK)
        return code;
    access->closes = is_to_be_closed(client, found);
    access->is_imposed &= found == TREE_CLOSED;
    access->is_tried |= found == TREE_CLOSED;
    client->is_registered &= found != TREE_MISSING;
    return access->closes && access->is_refused ? ZAUTHFAILED : ZOK;
}

const struct ACL_vector *client_acl(const struct client *client) {
    return client->access.closes ? &client->access.acl : &ZOO_OPEN_ACL_UNSAFE;
}

/* ---- Closing it ---- */

/* Creates a closed znode, or one inside another, and deletes them in the same transaction. */
static int rehearse(struct client *client, const struct znode_path *paths, int depth) {
    zoo_op_t steps[MULTI_STEPS_MAX];
    for (int i = 0; i < depth; i++) {
        zoo_create_op_init(&steps[i], paths[i].text, NULL, -1, &client->access.acl, 0, NULL, 0);
        zoo_delete_op_init(&steps[2 * depth - 1 - i], paths[i].text, -1);
    }
    return client_multi(client, steps, 2 * depth);
}

/* A server that hashes identities in some other way would accept the ACL, and then admit nobody. */
int access_try(struct client *client) {
    if (!client->access.closes || client->access.is_tried)
        return ZOK;
    const char *name =
        zoo_exists(client->handle, client_path(client, "%s", "").text, 0, NULL) == ZOK ? "/trial" : "";
    const struct znode_path paths[] = {client_path(client, "%s", name),
                                       client_path(client, "%s/trial", name)};
    int code = rehearse(client, paths, 2);
    if (code == ZNOAUTH && rehearse(client, paths, 1) == ZOK)
        return ZAUTHFAILED;
    client->access.is_tried = code == ZOK;
    return code == ZNODEEXISTS ? ZOK : code;
}

/*
 * A znode may go meanwhile, or be that of a node with another secret. One that can be read but not closed is
 * a stranger's, unless it is the root, which an administrator may have made.
 */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int impose_on(struct client *client, const char *path, unsigned depth) {
    struct String_vector names = {0};
    int code = zoo_set_acl(client->handle, path, -1, &client->access.acl);
    bool is_foreign = code == ZNOAUTH;
    if (is_foreign || (code == ZOK && depth < TREE_DEPTH))
        code = zoo_get_children(client->handle, path, 0, &names);
    if (is_foreign && code == ZOK && depth > 0)
        code = ZINVALIDACL;
    for (int32_t i = 0; code == ZOK && i < names.count; i++) {
        struct znode_path child;
        if (snprintf(child.text, sizeof child.text, "%s/%s", path, names.data[i]) < (int)sizeof child.text)
            code = impose_on(client, child.text, depth + 1);
    }
    deallocate_String_vector(&names);
    return code == ZNONODE || code == ZNOAUTH ? ZOK : code;
}

static int impose(struct client *client) {
    int code = access_try(client);
    if (code == ZOK)
        code = impose_on(client, client_path(client, "%s", "").text, 0);
    client->access.is_imposed = code == ZOK;
    return code;
}

static void announce(struct client *client, enum tree_kind kind) {
    const struct zookeeper_config *config = &client->config;
    if (kind == TREE_OPEN && config->access == ZOOKEEPER_AUTO)
        config->warn(config->context,
                     "any client of ZooKeeper can change this cluster's znodes; once no node runs 0.1.0, "
                     "restart one with zookeeper-access creator-only");
    if (kind == TREE_CLOSED && config->access == ZOOKEEPER_OPEN)
        config->warn(config->context,
                     "zookeeper-access is open, but the cluster is creator-only and stays so");
}

int access_enforce(struct client *client) {
    struct access *access = &client->access;
    int code = access->closes && !access->is_imposed ? impose(client) : ZOK;
    if (code != ZOK)
        return code;
    access->known = access->closes ? TREE_CLOSED : TREE_OPEN;
    if (access->announced != access->known)
        announce(client, access->announced = access->known);
    note(client, access->known);
    return ZOK;
}
