/* What kind of cluster the settings ask for, and how the node becomes part of it. */
#include "node/library/core/channels.h"
#include "node/library/core/membership.h"
#include "transport/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static enum flowring_status choose_membership(struct flowring_node *node, struct flowring_error *error) {
    const struct node_config *config = &node->config;
    bool is_local = config->cluster_dir[0] != '\0';
    bool has_zookeeper = config->zookeeper[0] != '\0';
    if (is_local && has_zookeeper)
        return FAIL(error, FLOWRING_INVALID,
                    "a cluster meets in one place; set cluster-dir or zookeeper, not both");
    if (node->kind == NODE_HOSTED && (is_local || has_zookeeper))
        return FAIL(error, FLOWRING_INVALID, "a hosted node hears of its cluster from the host; remove %s",
                    is_local ? "cluster-dir" : "zookeeper");
    if (is_local || has_zookeeper)
        node->kind = NODE_ELECTED;
    if (node->kind != NODE_ALONE && !is_local && config->secret_file[0] == '\0')
        return FAIL(error, FLOWRING_INVALID, "this node needs the cluster's secret; set secret-file");
    if (node->kind == NODE_ALONE && (config->send_only || config->min_nodes > 1))
        return FAIL(error, FLOWRING_INVALID,
                    "%s needs other nodes; set cluster-dir or zookeeper, or remove it",
                    config->send_only ? "send-only" : "min-nodes");
    return FLOWRING_OK;
}

static enum flowring_status choose_copies(struct flowring_node *node, struct flowring_error *error) {
    struct node_config *config = &node->config;
    bool is_on_disk = config->durability != DURABILITY_MEMORY;
    if (config->copies == COPIES_AUTO)
        config->copies = config->zookeeper[0] != '\0' && is_on_disk ? COPIES_TWO : COPIES_ONE;
    if (config->copies == COPIES_TWO && !is_on_disk)
        return FAIL(error, FLOWRING_INVALID,
                    "a second copy is of the journal, and durability memory has none; set copies to 1, or "
                    "durability to sync or buffered");
    if (config->copies == COPIES_TWO && node->kind == NODE_ALONE)
        return FAIL(error, FLOWRING_INVALID,
                    "a second copy needs another node; set cluster-dir or zookeeper, or copies to 1");
    if (config->copies == COPIES_ONE && config->min_copies > 1)
        return FAIL(error, FLOWRING_INVALID,
                    "min-copies is 2, but this node keeps one copy; set copies to 2");
    return FLOWRING_OK;
}

/* Each node resolves its own name, once, so that no heartbeat or link waits for a name server. */
static enum flowring_status find_addresses(struct flowring_node *node, struct flowring_error *error) {
    const struct node_config *config = &node->config;
    char machine[NAME_SIZE] = "127.0.0.1";
    enum flowring_status status =
        address_resolve(config->host, (uint16_t)config->balance_port, &node->address, error);
    node->advertised = node->address;
    if (status != FLOWRING_OK || (config->advertise_host[0] == '\0' && !address_is_wildcard(&node->address)))
        return status;
    if (config->advertise_host[0] != '\0')
        return address_resolve(config->advertise_host, 0, &node->advertised, error);

    bool has_zookeeper = config->zookeeper[0] != '\0';
    if (has_zookeeper && gethostname(machine, sizeof machine) < 0)
        return FAIL_SYSTEM(error, errno, "cannot get the host name");
    if (address_resolve(machine, 0, &node->advertised, NULL) != FLOWRING_OK ||
        (has_zookeeper && address_is_loopback(&node->advertised)))
        return FAIL(error, FLOWRING_INVALID,
                    "the host name %s gives no address that other machines could dial; set advertise-host",
                    machine);
    return FLOWRING_OK;
}

enum flowring_status node_prepare_to_join(struct flowring_node *node, struct flowring_error *error) {
    struct node_config *config = &node->config;
    enum flowring_status status = choose_membership(node, error);
    if (status != FLOWRING_OK || (status = choose_copies(node, error)) != FLOWRING_OK ||
        (status = channels_check(config, error)) != FLOWRING_OK || node->kind == NODE_ALONE ||
        (status = find_addresses(node, error)) != FLOWRING_OK)
        return status;
    if (config->cluster_dir[0] != '\0' &&
        (status = local_open(config->cluster_dir, config->id, config->durability == DURABILITY_SYNC,
                             &node->election, error)) != FLOWRING_OK)
        return status;
    if (config->secret_file[0] == '\0' &&
        snprintf(config->secret_file, PATH_MAX, "%s/secret", config->cluster_dir) >= PATH_MAX)
        return FAIL(error, FLOWRING_INVALID, "cluster-dir: the path is too long");
    return secret_load(config->secret_file, address_is_loopback(&node->address), &node->keyring, error);
}

/* ---- Once the store is open ---- */

static enum flowring_status find_place(const struct membership *membership, struct flowring_id *place,
                                       struct flowring_error *error) {
    struct encoder boot = {0};
    struct stat directory = {0};
    int result = file_read_whole(AT_FDCWD, BOOT_ID_PATH, KIB, &boot, NULL);
    if (result == 0 && fstat(membership->directory.fd, &directory) < 0)
        result = -errno;
    *place = (struct flowring_id){checksum(boot.data, boot.size, directory.st_dev), directory.st_ino};
    encoder_fini(&boot);
    return result < 0 ? FAIL_SYSTEM(error, -result, "cannot tell this boot from the last") : FLOWRING_OK;
}

static enum flowring_status open_zookeeper(struct flowring_node *node, struct flowring_error *error) {
    const struct node_config *config = &node->config;
    struct zookeeper_config zookeeper = {.servers = config->zookeeper,
                                         .root = config->zookeeper_root,
                                         .session_timeout_ns = config->session_timeout_ns,
                                         .access = config->zookeeper_access,
                                         .node_id = config->id,
                                         .secret_file = config->secret_file,
                                         .directory = node->membership->directory,
                                         .has_past = node->store.opened_number > 0,
                                         .alert = election_alert,
                                         .warn = election_warn,
                                         .context = node->membership};
    enum flowring_status status = find_place(node->membership, &zookeeper.place, error);
    return status == FLOWRING_OK ? zookeeper_open(&zookeeper, &node->election, error) : status;
}

static enum flowring_status take_membership(struct flowring_node *node, struct flowring_error *error) {
    enum flowring_status status = membership_open(node, error);
    if (status == FLOWRING_OK && node->config.zookeeper[0] != '\0')
        status = open_zookeeper(node, error);
    return status == FLOWRING_OK ? election_thread_start(node->membership, error) : status;
}

/* A member's directory may be opened alone to empty it. Its sources would start over, so if it has any, it
 * must leave its cluster with move-from. */
static enum flowring_status go_without_roster(struct flowring_node *node, struct flowring_error *error) {
    const struct node_config *config = &node->config;
    struct local_directory directory = {config->data_dir, -1};
    struct cluster_record file = {0};
    enum flowring_status status = FLOWRING_OK;
    if (config->durability != DURABILITY_MEMORY &&
        (directory.fd = open(config->data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return FAIL_SYSTEM(error, errno, "cannot open %s", config->data_dir);
    const struct meeting_place nowhere = {"", ""};
    if (directory.fd >= 0)
        status = cluster_record_read(&file, &directory, &nowhere, config->move_from, error);

    node_lock(node);
    bool leaves = file.may_move && !node->store.journal.gate.is_held;
    if (file.kind == RECORD_KEPT && !file.may_move && sources_are_remembered(&node->sources))
        status = cluster_record_refuse(&file, file.roster.lineage, &nowhere, "this node is opened without it",
                                       error);
    roster_fini(&file.roster);
    sources_set_cluster(&node->sources, &(struct cluster_view){.is_known = true, .is_current = true});
    if (leaves) {
        sources_leave_cluster(&node->sources);
        status = node_await_safety(node, error);
    }
    node_unlock(node);
    if (leaves && status == FLOWRING_OK)
        status = cluster_record_write(&directory, &(struct encoder){0}, error);
    if (directory.fd >= 0)
        (void)close(directory.fd);
    return status;
}

static void go_without_provider(struct flowring_node *node) {
    struct leader self = {.epoch = 1};
    name_copy(self.id, node->config.id);
    node_lock(node);
    if (node->kind == NODE_ALONE) {
        copies_doubt_if_mirrored(node);
        node_hear_members(node, NULL, 0, FLOWRING_CONNECTED);
        node_hear_leader(node, FLOWRING_PRIMARY, &self);
        node_hear_leader(node, FLOWRING_COORDINATOR, &self);
    }
    if (!sources_are_settled(&node->sources))
        RUNTIME_BULLETIN(
            &node->runtime,
            "%s holds commits that only its cluster can settle; they stay hidden until this node is "
            "opened with that cluster's election provider",
            node->config.data_dir);
    node_unlock(node);
}

enum flowring_status node_join(struct flowring_node *node, struct flowring_error *error) {
    enum flowring_status status =
        node->kind == NODE_ELECTED ? take_membership(node, error) : go_without_roster(node, error);
    if (status != FLOWRING_OK)
        return status;
    if (node->election.state[FLOWRING_PRIMARY].read_state != NULL)
        return state_thread_start(node, error);
    go_without_provider(node);
    return FLOWRING_OK;
}
