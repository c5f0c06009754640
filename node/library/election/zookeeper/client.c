/* The session: connecting, connecting again, and this node's hold on its id. */
#include "node/library/election/zookeeper/client.h"

#include "transport/io/linux.h"

#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>

/* The server ends a session at its next tick, and a tick is at most half the timeout. */
#define EXPIRY_NS(timeout_ns) ((timeout_ns)*3 / 2 + SECOND_NS)

#define GREETING_NS_MIN (2 * SECOND_NS)

enum { RESOLVE_ONLY_WHEN_LOST = -1 };

struct znode_path client_path(const struct client *client, const char *format, ...) {
    struct znode_path path;
    const char *root = client->config.root;
    size_t size =
        (size_t)snprintf(path.text, sizeof path.text, "%s/flowring", strcmp(root, "/") == 0 ? "" : root);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path.text + size, sizeof path.text - size, format, arguments);
    va_end(arguments);
    return path;
}

/* A blocking call on a handle that is not connected would wait for the next attempt to fail. */
bool client_is_connected(const struct client *client) {
    return client->handle != NULL && zoo_state(client->handle) == ZOO_CONNECTED_STATE;
}

static bool client_owns(const struct client *client, const struct Stat *znode) {
    return znode->ephemeralOwner == zoo_client_id(client->handle)->client_id;
}

int client_get(struct client *client, const char *path, bool watches, struct flowring_slice *value,
               struct Stat *znode) {
    int size = sizeof client->data;
    int code = zoo_get(client->handle, path, watches, client->data, &size, znode);
    *value = (struct flowring_slice){client->data, code == ZOK && size > 0 ? (size_t)size : 0};
    return code;
}

enum flowring_status client_explain(const struct client *client, int code, struct flowring_error *error) {
    const char *servers = client->config.servers;
    struct znode_path tree = client_path(client, "%s", "");
    if (code == ZNOAUTH && zoo_exists(client->handle, tree.text, 0, NULL) == ZNONODE)
        return FAIL(
            error, FLOWRING_SYSTEM,
            "ZooKeeper denies access to the parent of %s; let anyone create znodes there, or choose another "
            "zookeeper-root",
            tree.text);
    if (code == ZNOAUTH)
        return FAIL(
            error, FLOWRING_SYSTEM,
            "ZooKeeper denies access to %.100s: the cluster has another secret, so this node neither joins "
            "nor stands for election; copy the cluster's to %.200s, or for a new cluster choose another "
            "zookeeper-root",
            tree.text, client->config.secret_file);
    if (code == ZAUTHFAILED)
        return FAIL(
            error, FLOWRING_SYSTEM,
            "ZooKeeper at %.200s cannot keep a cluster creator-only; enable its digest authentication "
            "with SHA-1, SHA-2 or SHA-3, or set zookeeper-access to open",
            servers);
    if (code == ZINVALIDACL)
        return FAIL(
            error, FLOWRING_SYSTEM,
            "ZooKeeper does not let this node make %s creator-only; delete that znode, choose another "
            "zookeeper-root, or set zookeeper-access to open",
            tree.text);
    if (code == ZSESSIONCLOSEDREQUIRESASLAUTH)
        return FAIL(error, FLOWRING_SYSTEM,
                    "ZooKeeper at %.200s requires SASL, which this client lacks; use an ensemble without it",
                    servers);
    if (code == ZCONNECTIONLOSS || code == ZOPERATIONTIMEOUT || code == ZSESSIONEXPIRED ||
        code == ZINVALIDSTATE)
        return FAIL(error, FLOWRING_SYSTEM,
                    "ZooKeeper at %.200s is out of reach, so primary-only sources are paused", servers);
    return FAIL(error, FLOWRING_SYSTEM, "ZooKeeper at %.200s answered: %s", servers, zerror(code));
}

/* ---- Waiting for an answer ---- */

struct answer {
    sem_t has_come;
    int code;
};

static void on_answer(int code, const void *context) {
    struct answer *answer = (struct answer *)context;
    answer->code = code;
    ASSERT(sem_post(&answer->has_come) == 0);
}

static void on_synced(int code, const char *path, const void *context) {
    (void)path;
    on_answer(code, context);
}

/* The client answers every request that it has accepted, if only with an error. */
static int await_answer(struct answer *answer, int request_code) {
    while (request_code == ZOK && sem_wait(&answer->has_come) < 0)
        continue;
    ASSERT(sem_destroy(&answer->has_come) == 0);
    return request_code == ZOK ? answer->code : request_code;
}

/* The client has no blocking form of this. */
int client_sync(struct client *client, const char *path) {
    struct answer answer;
    ASSERT(sem_init(&answer.has_come, 0, 0) == 0);
    return await_answer(&answer, zoo_async(client->handle, path, on_synced, &answer));
}

/* The blocking form of this leaks its steps if the connection is lost before the answer. */
int client_multi(struct client *client, const zoo_op_t *steps, int count) {
    zoo_op_result_t results[MULTI_STEPS_MAX];
    struct answer answer;
    ASSERT(count <= MULTI_STEPS_MAX && sem_init(&answer.has_come, 0, 0) == 0);
    return await_answer(&answer, zoo_amulti(client->handle, count, steps, results, on_answer, &answer));
}

/* ---- Connecting ---- */

/* Every event, of the session or of a watch, only means: look again. */
static void on_event(zhandle_t *handle, int type, int state, const char *path, void *context) {
    const struct client *client = context;
    (void)handle;
    (void)type;
    (void)state;
    (void)path;
    client->config.alert(client->config.context);
}

/* The client would print, and what matters of it comes back as codes. */
static void on_log(const char *message) {
    (void)message;
}

void client_close(struct client *client) {
    if (client->handle != NULL)
        (void)zookeeper_close(client->handle); /* If the server does not hear of it, the session expires. */
    client->handle = NULL;
    client->is_registered = client->is_sole = client->access.is_tried = false;
    keyring_wipe(&client->access.proved);
}

/*
 * A lone server that is dialled as it starts may neither answer nor hang up (ZOOKEEPER-5051), and the client
 * would wait for most of a session timeout. The wait doubles each time, in case the server is merely slow.
 */
static bool is_left_hanging(struct client *client, uint64_t now_ns) {
    if (zoo_state(client->handle) != ZOO_ASSOCIATING_STATE || strchr(client->config.servers, ',') != NULL) {
        client->greeted_ns = 0;
        return false;
    }
    if (client->greeted_ns == 0)
        client->greeted_ns = now_ns;
    if (now_ns - client->greeted_ns < client->greeting_timeout_ns)
        return false;
    client->greeted_ns = 0;
    client->greeting_timeout_ns *= 2;
    return true;
}

/* An expired handle is dead for good, and a server that has lost its data never takes an old one back. */
static enum flowring_status keep_dialled(struct client *client, struct flowring_error *error) {
    const struct zookeeper_config *config = &client->config;
    uint64_t now_ns = linux_now_ns();
    if (client->handle == NULL || client_is_connected(client)) {
        client->in_touch_ns = now_ns;
        client->greeting_timeout_ns = GREETING_NS_MIN;
    }
    lease_note_dialling(client, now_ns);
    if (client->handle != NULL && is_unrecoverable(client->handle) == ZOK &&
        !is_left_hanging(client, now_ns) &&
        now_ns - client->in_touch_ns < EXPIRY_NS(config->session_timeout_ns))
        return FLOWRING_OK;

    client->access.is_refused = client->handle != NULL && zoo_state(client->handle) == ZOO_AUTH_FAILED_STATE;
    client_close(client);
    client->in_touch_ns = now_ns;
    lease_note_dialling(client, now_ns);
    client->handle =
        zookeeper_init2(config->servers, on_event, (int)(config->session_timeout_ns / MILLISECOND_NS), NULL,
                        client, 0, on_log);
    if (client->handle == NULL)
        return FAIL(error, FLOWRING_SYSTEM, "cannot find the ZooKeeper servers %.200s; check their names",
                    config->servers);
    /* Or names are resolved on every turn of the thread that must send the pings. */
    int code = zoo_set_servers_resolution_delay(client->handle, RESOLVE_ONLY_WHEN_LOST);
    if (code == ZOK)
        return FLOWRING_OK;
    client_close(client);
    return client_explain(client, code, error);
}

/* ---- Registering ---- */

/* Asking first spares the need for a right to create. A znode that may not even be looked at is there. */
static int make_znode(struct client *client, const char *path, const struct ACL_vector *acl) {
    int code = zoo_exists(client->handle, path, 0, NULL);
    if (code == ZNONODE)
        code = zoo_create(client->handle, path, NULL, -1, acl, 0, NULL, 0);
    else if (code == ZNOAUTH)
        code = ZOK;
    return code == ZNODEEXISTS ? ZOK : code;
}

/* These may be shared with NiFi, so they stay open. Their ACLs give no right to what is inside the tree. */
static int make_parents(struct client *client) {
    struct znode_path path = client_path(client, "%s", "");
    int code = ZOK;
    for (char *end = path.text; code == ZOK && (end = strchr(end + 1, '/')) != NULL; *end = '/') {
        *end = '\0';
        code = make_znode(client, path.text, &ZOO_OPEN_ACL_UNSAFE);
    }
    return code;
}

static int make_tree(struct client *client) {
    static const char *const NAMES[] = {"",
                                        "/nodes",
                                        "/primary",
                                        "/primary/candidates",
                                        "/primary/state",
                                        "/coordinator",
                                        "/coordinator/candidates",
                                        "/coordinator/state"};
    int code = make_parents(client);
    if (code == ZOK)
        code = access_try(client);
    for (size_t i = 0; code == ZOK && i < COUNT_OF(NAMES); i++)
        code = make_znode(client, client_path(client, "%s", NAMES[i]).text, client_acl(client));
    return code;
}

/* Gives ZNODEEXISTS while the id may be a living node's. */
static int reserve_id(struct client *client) {
    struct znode_path path = client_path(client, "/nodes/%s", client->own_name.text);
    const struct flowring_slice place = {&client->config.place, sizeof client->config.place};
    struct flowring_slice holder;
    struct Stat znode;
    int code = client_get(client, path.text, true, &holder, &znode);
    if (code == ZOK && client_owns(client, &znode))
        return ZOK;
    if (code == ZOK)
        code =
            slice_equal(holder, place) ? zoo_delete(client->handle, path.text, znode.version) : ZNODEEXISTS;
    if (code != ZOK && code != ZNONODE)
        return code;
    return zoo_create(client->handle, path.text, place.data, (int)place.size, client_acl(client),
                      ZOO_EPHEMERAL, NULL, 0);
}

static enum flowring_status contest(struct client *client, struct flowring_error *error) {
    uint64_t timeout_ns = (uint64_t)zoo_recv_timeout(client->handle) * MILLISECOND_NS;
    if (client->contested_ns == 0)
        client->contested_ns = linux_now_ns();
    if (linux_now_ns() - client->contested_ns < EXPIRY_NS(timeout_ns))
        return FAIL(error, FLOWRING_SYSTEM,
                    "ZooKeeper has a node with the id \"%s\"; waiting to see if that is an earlier run, "
                    "which would expire",
                    client->config.node_id);
    return FAIL(error, FLOWRING_IN_USE,
                "another node with the id \"%s\" is running; stop it, or choose another id",
                client->config.node_id);
}

enum flowring_status client_register(struct client *client, const struct keyring *keyring,
                                     struct flowring_error *error) {
    enum flowring_status status = keep_dialled(client, error);
    if (status != FLOWRING_OK)
        return status;
    int code = client_is_connected(client) ? access_choose(client, keyring) : ZCONNECTIONLOSS;
    if (code == ZOK && !client->is_registered && (code = make_tree(client)) == ZOK &&
        (code = reserve_id(client)) == ZNODEEXISTS)
        return contest(client, error);
    client->contested_ns = 0;
    if (code != ZOK)
        return client_explain(client, code, error);
    client->is_registered = true;
    return FLOWRING_OK;
}
