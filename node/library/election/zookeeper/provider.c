/* The provider's calls: observing both roles, and state under their fences. */
#include "node/library/election/zookeeper/client.h"

#include "transport/io/linux.h"

#include <stdlib.h>

#define RETRY_NS (500 * MILLISECOND_NS)

static enum flowring_status observe(void *context, const struct candidacy *candidacy,
                                    struct election_news *news, struct flowring_error *error) {
    struct client *client = context;
    uint64_t start_ns = linux_now_ns();
    news->pause_ns = RETRY_NS;
    enum flowring_status status = client_register(client, candidacy->keyring, error);
    if (status != FLOWRING_OK)
        return status;
    int code = candidacy->is_admitted ? access_enforce(client) : ZOK;
    for (enum flowring_role role = 0; code == ZOK && role <= FLOWRING_COORDINATOR; role++)
        code = candidate_observe(&client->candidates[role], candidacy, &news->leaders[role]);
    if (code == ZOK)
        code = lease_renew(client, start_ns, news);
    client->is_registered &= code != ZNONODE; /* Someone has deleted the tree. */
    if (code != ZOK)
        return client_explain(client, code, error);
    client->is_sole = true;
    return FLOWRING_OK;
}

static struct znode_path state_path(const struct candidate *candidate, const char *key) {
    return client_path(candidate->client, "/%s/state/%s", role_name(candidate->role),
                       local_name_for("key", key).text);
}

/* Earlier sessions cannot write any more, because their candidacies are gone. */
static enum flowring_status read_state(void *context, const char *key, struct flowring_slice *value,
                                       uint64_t *version, struct flowring_error *error) {
    const struct candidate *candidate = context;
    struct client *client = candidate->client;
    struct znode_path path = state_path(candidate, key);
    struct Stat znode;
    int code =
        client->is_sole && client_is_connected(client) ? client_sync(client, path.text) : ZCONNECTIONLOSS;
    if (code == ZOK)
        code = client_get(client, path.text, false, value, &znode);
    if (code != ZOK && code != ZNONODE)
        return client_explain(client, code, error);
    *version = code == ZOK ? (uint64_t)(uint32_t)znode.version + 1 : 0;
    return FLOWRING_OK;
}

static enum flowring_status write_state(void *context, const char *key, struct flowring_slice value,
                                        uint64_t epoch, uint64_t *version, struct flowring_error *error) {
    const struct candidate *candidate = context;
    struct client *client = candidate->client;
    struct znode_path path = state_path(candidate, key);
    zoo_op_t steps[2];
    if (value.size > ZNODE_BYTES_MAX)
        return FAIL(error, FLOWRING_TOO_LARGE, "it is larger than the %d bytes that a znode holds",
                    ZNODE_BYTES_MAX);
    if (!client->is_sole || !client_is_connected(client))
        return client_explain(client, ZCONNECTIONLOSS, error);
    if (candidate->epoch == 0 || epoch != candidate->epoch)
        return FLOWRING_NOT_PRIMARY;

    zoo_check_op_init(&steps[0], candidate->path.text, -1);
    if (*version == 0)
        zoo_create_op_init(&steps[1], path.text, value.data, (int)value.size, client_acl(client), 0, NULL, 0);
    else
        zoo_set_op_init(&steps[1], path.text, value.data, (int)value.size, (int)(uint32_t)(*version - 1),
                        NULL);
    int code = client_multi(client, steps, COUNT_OF(steps));
    client->is_registered &= code != ZNONODE; /* Someone may have deleted the tree. */
    if (code == ZNONODE || code == ZNODEEXISTS || code == ZBADVERSION)
        return FLOWRING_NOT_PRIMARY;
    if (code != ZOK)
        return client_explain(client, code, error);
    ++*version;
    return FLOWRING_OK;
}

static void leave(void *context) {
    struct client *client = context;
    client_close(client);
    encoder_fini(&client->scratch);
    free(client);
}

enum flowring_status zookeeper_open(const struct zookeeper_config *config, struct election *election,
                                    struct flowring_error *error) {
    struct client *client = calloc(1, sizeof *client);
    if (client == NULL)
        return FAIL_NO_MEMORY(error);
    client->config = *config;
    client->own_name = local_name_for("node", config->node_id);
    access_recall(client);
    *election = (struct election){.observe = observe, .leave = leave, .context = client};
    for (enum flowring_role role = 0; role <= FLOWRING_COORDINATOR; role++) {
        client->candidates[role] = (struct candidate){.client = client, .role = role};
        election->state[role] = (struct flowring_provider){sizeof *election->state, &client->candidates[role],
                                                           read_state, write_state};
    }
    return FLOWRING_OK;
}
