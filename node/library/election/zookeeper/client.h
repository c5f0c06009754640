/* What the files of the ZooKeeper provider share. Calls that give an int give one of the client's codes. */
#pragma once

#include "node/library/election/zookeeper.h"

#define THREADED                /* Or the header hides the blocking calls. */
#define buffer zookeeper_buffer /* It has a struct of that name too. */
#include <zookeeper/zookeeper.h>
#undef buffer

/* A larger request gets no answer, only a dropped connection. */
enum { ZNODE_BYTES_MAX = 1000 * 1000 };

enum { MULTI_STEPS_MAX = 4 };

struct znode_path {
    char text[NAME_SIZE + 160];
};

/* One role, as this node is involved in it. */
struct candidate {
    struct client *client;
    enum flowring_role role;
    struct znode_path path; /* Of its znode, while it leads. */
    uint64_t epoch;         /* 0 unless it leads. */
};

#define ACCESS_USER "flowring:"
enum {
    ACCESS_ID_SIZE = sizeof ACCESS_USER + 88, /* With 512 bits in Base64. */
    ACCESS_DIGEST_COUNT = 7,
    ACCESS_ID_COUNT_MAX = SECRET_COUNT_MAX * ACCESS_DIGEST_COUNT,
};

/* The values are on disk. */
enum tree_kind { TREE_MISSING = 1, TREE_OPEN = 2, TREE_CLOSED = 3 };

struct access {
    enum tree_kind known; /* What the tree was when this node was last admitted to it. */
    enum tree_kind noted, announced;
    bool closes; /* The znodes are to have the ACL below. */

    struct keyring proved; /* To this session. */
    bool is_refused;       /* The server takes no digest identities, and ended the last session for one. */
    bool is_tried;         /* The server is known to understand the ACL. */
    bool is_imposed;       /* On the znodes that there are. */
    struct ACL_vector acl;
    struct ACL entries[ACCESS_ID_COUNT_MAX];
    char ids[ACCESS_ID_COUNT_MAX][ACCESS_ID_SIZE];
};

struct lease {
    uint64_t reported_ns; /* The ensemble's leader has heard of the session since then. */
    uint64_t contact_ns;  /* This node's server has since then, */
    uint64_t report_ns;   /* and will have said so by this time. */
};

struct client {
    struct zookeeper_config config;
    struct local_name own_name;
    struct candidate candidates[ROLE_COUNT];

    zhandle_t *handle;
    struct access access;
    struct lease lease;
    uint64_t in_touch_ns; /* When the handle was made, or last worked. */
    uint64_t greeted_ns;  /* Since when a server has owed it a session, or 0. */
    uint64_t greeting_timeout_ns;
    bool is_registered;
    bool is_sole; /* No earlier run of this node is still a candidate, so none of its writes can land. */
    uint64_t contested_ns; /* Since when another has had this node's id, or 0. */

    struct encoder scratch;
    char data[ZNODE_BYTES_MAX]; /* Of the last get. */
};

/* client.c */
PRINTF_LIKE(2) struct znode_path client_path(const struct client *client, const char *format, ...);
bool client_is_connected(const struct client *client);
int client_get(struct client *client, const char *path, bool watches, struct flowring_slice *value,
               struct Stat *znode);
int client_sync(struct client *client, const char *path);
int client_multi(struct client *client, const zoo_op_t *steps, int count);
enum flowring_status client_explain(const struct client *client, int code, struct flowring_error *error);

/* Connects, and reserves the node's id, unless that is done. */
enum flowring_status client_register(struct client *client, const struct keyring *keyring,
                                     struct flowring_error *error);
void client_close(struct client *client);

/* access.c: a look chooses, tries before it creates znodes, and enforces once the node is admitted. */
void access_recall(struct client *client);
int access_choose(struct client *client, const struct keyring *keyring);
int access_try(struct client *client);
int access_enforce(struct client *client);
const struct ACL_vector *client_acl(const struct client *client);

/* lease.c: renewing ends the look that began at `start_ns`, and fills in the times of its news. */
void lease_note_dialling(struct client *client, uint64_t now_ns);
int lease_renew(struct client *client, uint64_t start_ns, struct election_news *news);

/* candidacy.c */
int candidate_observe(struct candidate *candidate, const struct candidacy *candidacy, struct leader *leader);
