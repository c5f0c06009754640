/*
 * The election of one role. Each look starts from the list of candidates and remembers nothing, so a lost
 * reply, a merged watch or a znode that someone deleted needs no handling of its own.
 */
#include "node/library/election/zookeeper/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LOOK_COUNT_MAX = 8 };

/* A change got in between two calls. Not one of the client's codes, which are never positive. */
enum { LOOK_AGAIN = 1 };

static struct znode_path candidate_path(const struct candidate *candidate, const char *name) {
    return client_path(candidate->client, "/%s/candidates/%s", role_name(candidate->role), name);
}

static struct znode_path leader_path(const struct candidate *candidate) {
    return client_path(candidate->client, "/%s/leader", role_name(candidate->role));
}

/* The suffix is a 32-bit counter, which may wrap. */
static bool comes_before(const char *a, const char *b) {
    const char *a_suffix = strrchr(a, '_');
    const char *b_suffix = strrchr(b, '_');
    return a_suffix != NULL && b_suffix != NULL &&
           (int32_t)((uint32_t)strtol(a_suffix + 1, NULL, 10) - (uint32_t)strtol(b_suffix + 1, NULL, 10)) < 0;
}

static int as_change(int code) {
    return code == ZOK || code == ZNONODE || code == ZNODEEXISTS ? LOOK_AGAIN : code;
}

static int confirm(struct candidate *candidate, const struct leader *self, bool replaces) {
    struct client *client = candidate->client;
    struct znode_path path = leader_path(candidate);
    struct encoder *value = encoder_reset(&client->scratch);
    zoo_op_t steps[MULTI_STEPS_MAX];
    int count = 0;

    leader_encode(value, self);
    zoo_check_op_init(&steps[count++], candidate->path.text, -1);
    if (replaces)
        zoo_delete_op_init(&steps[count++], path.text, -1);
    zoo_create_op_init(&steps[count++], path.text, (const char *)value->data, (int)value->size,
                       client_acl(client), ZOO_EPHEMERAL, NULL, 0);
    return value->failed ? ZSYSTEMERROR : as_change(client_multi(client, steps, count));
}

/* Watches only the candidate just ahead, so that one departure wakes one node. The first watches itself. */
static int queue_up(struct candidate *candidate, const struct String_vector *names, const char *own) {
    const char *ahead = NULL;
    for (int32_t i = 0; i < names->count; i++)
        if (comes_before(names->data[i], own) && (ahead == NULL || comes_before(ahead, names->data[i])))
            ahead = names->data[i];

    struct znode_path path = candidate_path(candidate, ahead != NULL ? ahead : own);
    struct flowring_slice nothing;
    struct Stat znode;
    int code = client_get(candidate->client, path.text, true, &nothing, &znode);
    if (code == ZOK && ahead == NULL) {
        candidate->path = path;
        candidate->epoch = (uint64_t)znode.czxid;
    }
    return code == ZOK ? ZOK : as_change(code);
}

/* Any candidate of this id but another session is an earlier run's, since this one holds the id. */
static int stand(struct candidate *candidate, const struct String_vector *names, bool stands) {
    struct client *client = candidate->client;
    char prefix[sizeof client->own_name + sizeof "-0123456789abcdef_"];
    (void)snprintf(prefix, sizeof prefix, "%s-%016" PRIx64 "_", client->own_name.text,
                   (uint64_t)zoo_client_id(client->handle)->client_id);

    const char *own = NULL;
    for (int32_t i = 0; i < names->count; i++) {
        const char *name = names->data[i];
        if (stands && own == NULL && starts_with(name, prefix))
            own = name;
        else if (starts_with(name, client->own_name.text))
            return as_change(zoo_delete(client->handle, candidate_path(candidate, name).text, -1));
    }
    if (own != NULL)
        return queue_up(candidate, names, own);
    if (!stands)
        return ZOK;
    return as_change(zoo_create(client->handle, candidate_path(candidate, prefix).text, NULL, -1,
                                client_acl(client), ZOO_EPHEMERAL_SEQUENTIAL, NULL, 0));
}

static int hear_leader(struct candidate *candidate, const struct candidacy *candidacy,
                       struct leader *leader) {
    struct client *client = candidate->client;
    struct znode_path path = leader_path(candidate);
    struct flowring_slice value;
    struct Stat znode;
    int code = client_get(client, path.text, true, &value, &znode);
    if (code != ZOK && code != ZNONODE)
        return code;
    *leader = leader_decode(value);

    if (candidate->epoch != 0) {
        struct leader self = {.epoch = candidate->epoch, .address = candidacy->address};
        name_copy(self.id, client->config.node_id);
        return code == ZOK && leader->epoch == self.epoch ? ZOK : confirm(candidate, &self, code == ZOK);
    }
    if (strcmp(leader->id, client->config.node_id) == 0)
        return as_change(zoo_delete(client->handle, path.text, -1));
    if (code == ZOK)
        return ZOK;
    code = zoo_exists(client->handle, path.text, true, NULL); /* A get leaves no watch on what is missing. */
    return code == ZNONODE ? ZOK : as_change(code);
}

int candidate_observe(struct candidate *candidate, const struct candidacy *candidacy, struct leader *leader) {
    struct znode_path candidates =
        client_path(candidate->client, "/%s/candidates", role_name(candidate->role));
    int code = LOOK_AGAIN;
    for (int look = 0; code == LOOK_AGAIN && look < LOOK_COUNT_MAX; look++) {
        struct String_vector names;
        candidate->epoch = 0;
        if ((code = zoo_get_children(candidate->client->handle, candidates.text, 0, &names)) != ZOK)
            return code;
        code = stand(candidate, &names, candidacy->stands[candidate->role]);
        deallocate_String_vector(&names);
        if (code == ZOK)
            code = hear_leader(candidate, candidacy, leader);
    }
    return code == LOOK_AGAIN ? ZOPERATIONTIMEOUT : code;
}
