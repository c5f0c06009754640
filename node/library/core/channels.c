#include "node/library/core/channels.h"

#include "node/library/core/membership.h"
#include "node/library/core/sized.h"
#include "transport/base/checksum.h"
#include "transport/base/files.h"
#include "transport/mirror/shipper.h"

/* ---- Settings ---- */

/* Where the boot cannot be told, any two that fail alike will try, and find out. */
uint64_t channels_host_mark(void) {
    struct encoder boot = {0};
    (void)file_read_whole(AT_FDCWD, BOOT_ID_PATH, KIB, &boot, NULL);
    uint64_t mark = checksum(boot.data, boot.size, 0) | 1;
    encoder_fini(&boot);
    return mark;
}

enum flowring_status channels_check(const struct node_config *config, struct flowring_error *error) {
    if (config->link == CHANNEL_SHM && config->tls == TLS_ON)
        return FAIL(error, FLOWRING_INVALID,
                    "tls on keeps links on TCP; set link to auto or tcp, or tls to auto");
    if (config->link == CHANNEL_RDMA && config->tls != TLS_OFF)
        return FAIL(
            error, FLOWRING_INVALID,
            "link rdma is not encrypted; set tls to off if the fabric is trusted, or choose another link");
    return FLOWRING_OK;
}

enum flowring_status channels_prepare(const struct node_config *config, struct rdma_context *rdma,
                                      struct buffer_pool *pool, struct flowring_error *error) {
    struct flowring_error cause;
    if ((config->link == CHANNEL_SHM && buffer_pool_share(pool, &cause) == NULL) ||
        (config->link == CHANNEL_RDMA && !rdma_prepare(rdma, pool, &cause)))
        return FAIL(error, FLOWRING_SYSTEM, "link %s cannot be had: %.450s", channel_kind_name(config->link),
                    cause.message);
    return FLOWRING_OK;
}

enum flowring_status flowring_link_check(const struct flowring_setting *settings,
                                         struct flowring_error *error) {
    struct node_config config;
    struct rdma_context rdma = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct buffer_pool pool;
    enum flowring_status status = node_config_parse(settings, &config, error);
    if (status != FLOWRING_OK || (status = channels_check(&config, error)) != FLOWRING_OK)
        return status;
    (void)address_look_up(config.advertise_host[0] != '\0' ? config.advertise_host : config.host, 0,
                          &rdma.address);
    buffer_pool_init(&pool, 0);
    status = channels_prepare(&config, &rdma, &pool, error);
    rdma_context_fini(&rdma);
    buffer_pool_fini(&pool);
    return status;
}

/* ---- The status ---- */

static void add_link(struct activity *activity, const char *peer_id, const struct link *link,
                     const char *refusal) {
    struct link_summary summary = {0};
    if (link != NULL && link_is_open(link))
        summary = (struct link_summary){.channel = link->channel->kind,
                                        .is_encrypted = link_is_encrypted(link),
                                        .is_for_mirror = link_is_for_mirror(link)};
    else
        (void)snprintf(summary.refusal, sizeof summary.refusal, "%.255s", refusal);
    name_copy(summary.peer_id, peer_id);
    if (summary.channel != CHANNEL_AUTO || summary.refusal[0] != '\0')
        activity_add_link(activity, &summary);
}

/* One link stands for all to its peer, since they are set up alike. */
void node_add_links(const struct flowring_node *node, struct activity *activity) {
    for (size_t i = 0; i < node->balancer.peer_count; i++) {
        const struct outbound *first = node->balancer.peers[i].links[0];
        if (first != NULL)
            add_link(activity, first->peer_id, outbound_may_lack_path(first) ? NULL : first->link,
                     first->refusal.message);
    }
    LIST_EACH (shipper, &node->copies.shippers, struct shipper, entry)
        add_link(activity, shipper->buddy_link.buddy.id, shipper->buddy_link.link, "");
}

static bool find_link(struct flowring_node *node, const char *id, size_t index, struct link_summary *link) {
    struct activity own = {0};
    bool exists = false;
    if (strcmp(id, node->config.id) == 0) {
        node_lock(node);
        node_add_links(node, &own);
        node_unlock(node);
        exists = activity_link_at(&own, index, link);
        activity_fini(&own);
    } else if (node->membership != NULL) {
        monitor_lock(&node->membership->monitor);
        const struct roster_row *row = roster_find(&node->membership->cluster.agent.roster, id);
        exists = row != NULL && activity_link_at(&row->activity, index, link);
        monitor_unlock(&node->membership->monitor);
    }
    return exists;
}

bool flowring_link_status_at(struct flowring_node *node, const char *member_id, size_t index,
                             struct flowring_link_status *status) {
    if (!node_can_fill(node, status, "flowring_link_status"))
        return false;
    struct link_summary link;
    if (!find_link(node, member_id, index, &link))
        return false;
    struct flowring_link_status now = {
        .size = sizeof now, .encrypted = link.is_encrypted, .carries_copy = link.is_for_mirror};
    name_copy(now.peer, link.peer_id);
    memcpy(now.refusal, link.refusal, sizeof now.refusal);
    if (link.channel != CHANNEL_AUTO)
        (void)snprintf(now.link, sizeof now.link, "%s", channel_kind_name(link.channel));
    sized_copy(status, &now);
    return true;
}
