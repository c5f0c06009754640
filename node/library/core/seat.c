/* The cluster thread. */
#include "node/library/core/seat.h"

#include "transport/io/files.h"
#include "transport/io/linux.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define FAREWELL_NS (500 * MILLISECOND_NS)
#define LINK_TIMEOUT_NS_MIN SECOND_NS

static void turn(void *context) {
    struct seat *seat = context;
    const struct cluster *cluster = &seat->cluster;
    cluster_step(&seat->cluster);
    uint64_t activity_before = activity_checksum(&cluster->agent.activity);
    fitness_review(seat);
    if (activity_checksum(&cluster->agent.activity) != activity_before)
        runtime_stir(&seat->runtime);

    const struct enrolment *own = roster_find(&cluster->agent.roster, seat->node->config.id);
    const uint64_t news[] = {
        cluster->agent.roster.serial,         cluster_own_state(cluster), cluster->agent.flow_version,
        seat->runtime.events_posted,          cluster->agent.is_served,   chore_due(cluster, ON_DISK),
        own != NULL ? own->store.progress : 0};
    uint64_t news_checksum = checksum(news, sizeof news, 0);
    if (news_checksum != seat->news_checksum || !mail_is_empty(&cluster->agent.mail_in))
        seat_call_for_exchange(seat);
    seat->news_checksum = news_checksum;
}

static enum flowring_status run_on_ring(struct seat *seat, struct flowring_error *error) {
    struct heartbeat *heartbeat = &seat->cluster.agent.heartbeat;
    const struct flowring_node *node = seat->node;
    heartbeat->address = node->advertised;
    heartbeat->send_only = node->config.send_only;
    heartbeat->asks_to_stay_out = node->config.start_disconnected;
    memcpy(heartbeat->version, FLOWRING_VERSION, sizeof FLOWRING_VERSION);

    enum flowring_status status = cluster_load(&seat->cluster, &seat->directory, error);
    if (status == FLOWRING_OK)
        status = listener_open(&seat->cluster.coordinator.listener, &seat->address, error);
    if (status == FLOWRING_OK)
        thread_serve(&seat->thread, &seat->monitor, turn, seat);
    cluster_close(&seat->cluster);
    return status;
}

static void *run(void *argument) {
    struct seat *seat = argument;
    struct flowring_error *error = &seat->thread.launch_error;
    monitor_lock(&seat->monitor);
    struct io_config plain = {.back_end = seat->node->config.io.back_end};
    enum flowring_status status = io_create(&plain, &seat->runtime.io, error);
    if (status == FLOWRING_OK) {
        status = run_on_ring(seat, error);
        seat->runtime.io->stop(seat->runtime.io);
    }
    if (!seat->thread.has_launched)
        seat->thread.launch_status = status;
    seat->thread.has_launched = true;
    monitor_unlock(&seat->monitor);
    return NULL;
}

/* The flow is kept there even in memory mode, where no journal locks the directory. */
static enum flowring_status open_directory(const struct node_config *config, int *fd,
                                           struct flowring_error *error) {
    if (config->durability == DURABILITY_MEMORY)
        return journal_explain_lock(*fd = linux_system.lock_directory(NULL, config->data_dir),
                                    config->data_dir, error);
    int result = file_make_directory(config->data_dir);
    if (result == 0 && (*fd = open(config->data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        result = -errno;
    return journal_explain_lock(result, config->data_dir, error);
}

enum flowring_status seat_create(struct flowring_node *node, struct seat **seat,
                                 struct flowring_error *error) {
    struct seat *created = *seat = calloc(1, sizeof *created);
    if (created == NULL)
        return FAIL_NO_MEMORY(error);
    created->node = node;
    created->directory = (struct local_directory){node->config.data_dir, -1};
    created->address = node->address;
    address_set_port(&created->address, (uint16_t)node->config.cluster_port);
    created->candidacy.state = FLOWRING_CONNECTING;
    created->runtime.now_ns = linux_now_ns();
    buffer_pool_init(&created->runtime.buffers, MIB);
    monitor_init(&created->monitor, &created->runtime, NULL);
    if (node->config.cluster_dir[0] != '\0' &&
        realpath(node->config.cluster_dir, created->cluster_dir) == NULL)
        return FAIL_SYSTEM(error, errno, "cannot find the cluster directory %s", node->config.cluster_dir);
    return open_directory(&node->config, &created->directory.fd, error);
}

enum flowring_status seat_start(struct seat *seat, struct flowring_error *error) {
    const struct node_config *config = &seat->node->config;
    struct cluster_config cluster = {
        seat->node->network.context.config,
        config->heartbeat_interval_ns,
        config->heartbeat_misses,
        {config->zookeeper, seat->cluster_dir[0] != '\0' ? seat->cluster_dir : config->zookeeper_root},
        config->move_from};
    cluster.link.purpose = LINK_FOR_CLUSTER;
    cluster.link.timeout_ns =
        MIN(MAX(config->heartbeat_interval_ns * config->heartbeat_misses, LINK_TIMEOUT_NS_MIN),
            86400 * SECOND_NS);
    cluster_init(&seat->cluster, &seat->runtime, &cluster);
    listener_spare_descriptors(&seat->cluster.coordinator.listener, linux_descriptor_count_max());

    enum flowring_status status = thread_start(&seat->thread, run, seat, "flowring-beat", error);
    if (status == FLOWRING_OK &&
        (status = thread_await_launch(&seat->thread, &seat->monitor, error)) == FLOWRING_OK) {
        node_lock(seat->node);
        progress_init(&seat->progress, &seat->node->sources,
                      seat->cluster.agent.membership.kind == MEMBERSHIP_INFERRED);
        seat->node->seat = seat;
        seat_exchange(seat->node);
        runtime_stir(&seat->node->runtime);
        node_unlock(seat->node);
    }
    return status;
}

static bool has_left(const struct wish *wish) {
    const struct cluster *cluster = wish->subject;
    const struct enrolment *own = roster_find(&cluster->agent.roster, cluster->config.link.node_id);
    if (!cluster->agent.is_served || own == NULL)
        return true;
    return id_is_zero(own->store.id)
               ? own->member.state == FLOWRING_DISCONNECTED || own->member.state == FLOWRING_OFFLOADED
               : own->is_held_final;
}

void seat_take_leave(struct seat *seat) {
    if (seat == NULL)
        return;
    /* So that the roster has just what is left here, and how far the store got. */
    struct flowring_node *node = seat->node;
    node_lock(node);
    progress_step(&seat->progress);
    if (node->runtime.failure == FLOWRING_OK && seat->progress.safe_number != seat->progress.number)
        monitor_sleep(&node->monitor, wish_for_safety(&node->store, seat->progress.position),
                      linux_now_ns() + FAREWELL_NS);
    seat_exchange(node);
    node_unlock(node);

    monitor_lock(&seat->monitor);
    seat->cluster.agent.heartbeat.is_last = true;
    runtime_stir(&seat->runtime);
    monitor_sleep(&seat->monitor, (struct wish){has_left, &seat->cluster, 0}, linux_now_ns() + FAREWELL_NS);
    monitor_unlock(&seat->monitor);
}

void seat_destroy(struct seat *seat) {
    if (seat == NULL)
        return;
    thread_stop(&seat->thread, &seat->monitor);
    if (seat->runtime.io != NULL)
        seat->runtime.io->destroy(seat->runtime.io);
    if (seat->directory.fd >= 0)
        (void)close(seat->directory.fd);
    cluster_fini(&seat->cluster);
    encoder_fini(&seat->members);
    monitor_fini(&seat->monitor);
    buffer_pool_fini(&seat->runtime.buffers);
    free(seat);
}
