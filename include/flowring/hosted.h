/* For a host with its own membership and leadership. */
#ifndef FLOWRING_HOSTED_H
#define FLOWRING_HOSTED_H

#include <flowring/watch.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/*
 * Where cluster state lives: values with versions, kept as safely as the node's journal. The calls come
 * one at a time from a thread of the node's. They may block, but flowring_close() waits for them.
 */
struct flowring_provider {
    size_t size; /* sizeof(struct flowring_provider) */
    void *context;

    /*
     * Gives the latest value and its version, which is 0 for a key never written. It must first make
     * sure that no earlier write by this node, even before a restart, can still land. The value must
     * last until the provider's next call. After an error it is called again later.
     */
    enum flowring_status (*read_state)(void *context, const char *key, struct flowring_slice *value,
                                       uint64_t *version, struct flowring_error *error);

    /*
     * Stores the value only if `epoch` is still the primary's and *version is still the key's, and
     * sets *version to the new one. Returns FLOWRING_NOT_PRIMARY if not. After any other error the
     * node assumes nothing, and reads to find out.
     */
    enum flowring_status (*write_state)(void *context, const char *key, struct flowring_slice value,
                                        uint64_t epoch, uint64_t *version, struct flowring_error *error);
};

/*
 * Like flowring_open(), but the host says who the members are and who leads. `secret-file` is required.
 * `provider` may be NULL if no session uses cluster state. It is copied, and its context must outlast the
 * node. Nothing is balanced before the first flowring_set_members().
 */
enum flowring_status flowring_open_hosted(const struct flowring_setting *settings,
                                          const struct flowring_provider *provider,
                                          struct flowring_node **node, struct flowring_error *error);

/* For a host that has more to say than settings can. */
struct flowring_host {
    size_t size;                              /* sizeof(struct flowring_host) */
    bool has_membership;                      /* As for flowring_open_hosted(), */
    const struct flowring_provider *provider; /* and then with this. */
    flowring_recovery recover;                /* May be NULL. */
    void *context;                            /* For that. It must outlast the node. */
};

/* Like flowring_open() or flowring_open_hosted(). */
enum flowring_status flowring_open_with(const struct flowring_setting *settings,
                                        const struct flowring_host *host, struct flowring_node **node,
                                        struct flowring_error *error);

struct flowring_member {
    size_t size; /* sizeof(struct flowring_member) */
    const char *id;
    const char *host;
    uint16_t balance_port;
    bool send_only;
    enum flowring_node_state state; /* To offload, tell every node so until its own status says done. */
    const struct flowring_copy_plan *copy_plan; /* NULL for none. */
};

/*
 * Replaces the list of members, up or down. This node is one whether listed or not. Leaving a member
 * out removes it: what waited for it goes elsewhere, and what was in doubt goes as possible duplicates.
 * Blocks to resolve host names.
 */
enum flowring_status flowring_set_members(struct flowring_node *node, const struct flowring_member *members,
                                          size_t member_count, struct flowring_error *error);

/* Says who holds a role; NULL for nobody. The epoch grows with each election. */
enum flowring_status flowring_set_leader(struct flowring_node *node, enum flowring_role role, const char *id,
                                         uint64_t epoch, struct flowring_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
