/* The membership thread: its start, its turn, and its farewell to the coordinator. */
#include "node/library/core/membership.h"

#include "transport/base/files.h"
#include "transport/io/linux.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define FAREWELL_NS (500 * MILLISECOND_NS)
#define LINK_TIMEOUT_NS_MIN SECOND_NS

static void turn(void *context) {
    struct membership *membership = context;
    struct cluster *cluster = &membership->cluster;
    cluster_step(cluster);
    fitness_review(membership);

    enum task_kind disk_task = task_due(cluster, ON_DISK); /* A retry falls due by the clock alone. */
    if (cluster->agent.has_news || disk_task != membership->disk_task ||
        membership->runtime.events_taken < membership->runtime.events_posted)
        membership_call_for_exchange(membership);
    cluster->agent.has_news = false;
    membership->disk_task = disk_task;
}

static enum flowring_status run_on_ring(struct membership *membership, struct flowring_error *error) {
    struct heartbeat *heartbeat = &membership->cluster.agent.heartbeat;
    const struct flowring_node *node = membership->node;
    heartbeat->address = node->advertised;
    heartbeat->send_only = node->config.send_only;
    heartbeat->wants_copy = node->config.copies == COPIES_TWO;
    name_copy(heartbeat->zone, node->config.zone);
    heartbeat->asks_to_stay_out = node->config.start_disconnected;
    memcpy(heartbeat->version, FLOWRING_VERSION, sizeof FLOWRING_VERSION);

    enum flowring_status status = cluster_load(&membership->cluster, &membership->directory, error);
    if (status == FLOWRING_OK)
        status = listener_open(&membership->cluster.coordinator.listener, &membership->address, error);
    if (status == FLOWRING_OK)
        thread_serve(&membership->thread, &membership->monitor, turn, membership);
    cluster_close(&membership->cluster);
    return status;
}

static void *run(void *argument) {
    struct membership *membership = argument;
    struct flowring_error *error = &membership->thread.launch_error;
    monitor_lock(&membership->monitor);
    struct io_config plain = {.back_end = membership->node->config.io.back_end};
    enum flowring_status status = workers_create(&plain, 1, &membership->runtime.io, error);
    if (status == FLOWRING_OK) {
        status = run_on_ring(membership, error);
        membership->runtime.io->stop(membership->runtime.io);
    }
    if (!membership->thread.has_launched)
        membership->thread.launch_status = status;
    membership->thread.has_launched = true;
    monitor_unlock(&membership->monitor);
    return NULL;
}

/* The flow is kept there even in memory mode, where no journal locks the directory. */
static enum flowring_status open_directory(const struct node_config *config, int *fd,
                                           struct flowring_error *error) {
    if (config->durability == DURABILITY_MEMORY)
        return journal_explain_lock(*fd = linux_system.lock_directory(NULL, config->data_dir),
                                    config->data_dir, error);
    int result = file_make_directory(config->data_dir);
    if (result == 0 &&
        (*fd = keep_from_children(open(config->data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC))) < 0)
        result = -errno;
    return journal_explain_lock(result, config->data_dir, error);
}

static enum flowring_status init(struct membership *membership, struct flowring_node *node,
                                 struct flowring_error *error) {
    membership->node = node;
    membership->directory = (struct local_directory){node->config.data_dir, -1};
    membership->address = node->address;
    address_set_port(&membership->address, (uint16_t)node->config.cluster_port);
    membership->eligibility.state = FLOWRING_CONNECTING;
    membership->runtime.now_ns = linux_now_ns();
    buffer_pool_init(&membership->runtime.buffers, MIB);
    monitor_init(&membership->monitor, &membership->runtime, NULL);
    if (node->config.cluster_dir[0] != '\0' &&
        realpath(node->config.cluster_dir, membership->cluster_dir) == NULL)
        return FAIL_SYSTEM(error, errno, "cannot find the cluster directory %s", node->config.cluster_dir);
    return open_directory(&node->config, &membership->directory.fd, error);
}

static enum flowring_status start(struct membership *membership, struct flowring_error *error) {
    const struct node_config *config = &membership->node->config;
    struct cluster_config cluster = {*network_config(&membership->node->network),
                                     config->heartbeat_interval_ns,
                                     config->heartbeat_misses,
                                     {config->zookeeper, membership->cluster_dir[0] != '\0'
                                                             ? membership->cluster_dir
                                                             : config->zookeeper_root},
                                     config->move_from,
                                     config->takeover_after_ns};
    cluster.link.purpose = LINK_FOR_CLUSTER;
    cluster.link.timeout_ns =
        MIN(MAX(config->heartbeat_interval_ns * config->heartbeat_misses, LINK_TIMEOUT_NS_MIN),
            86400 * SECOND_NS);
    cluster_init(&membership->cluster, &membership->runtime, &cluster);
    listener_spare_descriptors(&membership->cluster.coordinator.listener, linux_descriptor_count_max());
    return thread_launch(&membership->thread, &membership->monitor, run, membership, "flowring-beat", error);
}

enum flowring_status membership_open(struct flowring_node *node, struct flowring_error *error) {
    struct membership *membership = calloc(1, sizeof *membership);
    if (membership == NULL)
        return FAIL_NO_MEMORY(error);
    enum flowring_status status = init(membership, node, error);
    if (status != FLOWRING_OK || (status = start(membership, error)) != FLOWRING_OK) {
        membership_destroy(membership);
        return status;
    }
    node_lock(node);
    progress_init(&membership->progress, &node->sources,
                  membership->cluster.agent.record.kind == RECORD_INFERRED);
    node->membership = membership;
    membership_exchange(node);
    runtime_post(&node->runtime, FLOWRING_EVENT_ROLES,
                 "this node has entered the election of the primary and the coordinator");
    node_unlock(node);
    return FLOWRING_OK;
}

static bool has_left(const struct condition *condition) {
    const struct cluster *cluster = condition->subject;
    const struct roster_row *own = roster_find(&cluster->agent.roster, cluster->config.link.node_id);
    if (!cluster->agent.is_served || own == NULL || own->member.plan.takeover != FLOWRING_TAKEOVER_NONE)
        return true;
    return id_is_zero(own->store.id) || !cluster->agent.heartbeat.load.copies.is_confirmed
               ? own->member.state == FLOWRING_DISCONNECTED || own->member.state == FLOWRING_OFFLOADED
               : own->is_held_final;
}

void membership_take_leave(struct membership *membership) {
    if (membership == NULL)
        return;
    /* One last report, so that the roster has exactly what is left here and how far the store got. */
    struct flowring_node *node = membership->node;
    node_lock(node);
    progress_step(&membership->progress);
    if (node->runtime.failure == FLOWRING_OK &&
        membership->progress.safe_number != membership->progress.number)
        monitor_sleep(&node->monitor, condition_of_safety(&node->store, membership->progress.lsn),
                      linux_now_ns() + FAREWELL_NS);
    membership_exchange(node);
    node_unlock(node);

    monitor_lock(&membership->monitor);
    membership->cluster.agent.heartbeat.is_last = true;
    agent_beat_soon(&membership->cluster);
    struct condition farewell = {has_left, &membership->cluster, 0};
    monitor_sleep(&membership->monitor, farewell, linux_now_ns() + FAREWELL_NS);
    bool was_heard = membership->cluster.agent.is_served && has_left(&farewell);
    monitor_unlock(&membership->monitor);

    node_lock(node);
    node->copies.has_left_unheard = !was_heard;
    node_unlock(node);
}

void membership_destroy(struct membership *membership) {
    if (membership == NULL)
        return;
    thread_stop(&membership->thread, &membership->monitor);
    if (membership->runtime.io != NULL)
        membership->runtime.io->destroy(membership->runtime.io);
    if (membership->directory.fd >= 0)
        (void)close(membership->directory.fd);
    cluster_fini(&membership->cluster);
    monitor_fini(&membership->monitor);
    buffer_pool_fini(&membership->runtime.buffers);
    free(membership);
}
