/* The thread that drives the data path. It creates the ring, recovers the store and opens the port, and a
 * failure so far fails flowring_open(). Then it steps every state machine in turn under the node's lock, and
 * sleeps in the kernel without it. If the node fails, it closes the links and waits to be stopped. On
 * stopping it makes the journal safe, says goodbye to its peers, and frees what it set up. */
#include "node/library/core/channels.h"
#include "node/library/core/membership.h"
#include "transport/io/linux.h"

/* What arrived is stored, what has credit is assigned, and the journal writes all of that as one group. */
static void turn(void *context) {
    struct flowring_node *node = context;
    membership_step(node);
    network_receive(&node->network);
    copies_step(node);
    if (!node->store.journal.gate.is_held)
        balancer_step(&node->balancer);
    if (node->runtime.failure == FLOWRING_OK)
        network_send(&node->network);
    sources_step(&node->sources);
    ages_step(&node->ages, &node->store);
    store_step(&node->store);
}

static enum flowring_status create_ring(struct flowring_node *node, struct flowring_error *error) {
    struct node_config *config = &node->config;
    if (CPU_COUNT(&config->cpus) > 0 &&
        pthread_setaffinity_np(pthread_self(), sizeof config->cpus, &config->cpus) != 0)
        return FAIL(error, FLOWRING_INVALID, "cpus: this process may use none of those; see taskset -cp PID");
    enum flowring_status status = workers_create(&config->io, config->io_threads, &node->runtime.io, error);
    node->monitor.polls = config->io.sqpoll;
    return status;
}

static enum flowring_status open_port(struct flowring_node *node, struct flowring_error *error) {
    if (node->kind == NODE_ALONE || node->kind == NODE_STAND_IN)
        return FLOWRING_OK;
    enum flowring_status status =
        channels_prepare(&node->config, &node->network.context.rdma, &node->runtime.buffers, error);
    return status == FLOWRING_OK ? listener_open(&node->network.listener, &node->address, error) : status;
}

/* A journal on disk needs the kernel for every commit, and the last two settings ask for the I/O thread. */
static bool welcomes_guests(const struct node_config *config) {
    return config->durability == DURABILITY_MEMORY && config->link != CHANNEL_TCP && !config->io.sqpoll &&
           CPU_COUNT(&config->cpus) == 0;
}

static enum flowring_status run_on_store(struct flowring_node *node, struct flowring_error *error) {
    const struct node_config *config = &node->config;
    static const enum flowring_node_state first_states[] = {[NODE_ALONE] = FLOWRING_CONNECTED,
                                                            [NODE_ELECTED] = FLOWRING_CONNECTING,
                                                            [NODE_HOSTED] = FLOWRING_CONNECTED,
                                                            [NODE_STAND_IN] = FLOWRING_OFFLOADING};
    network_init(&node->network, &node->store,
                 &(struct link_config){LINK_FOR_BALANCE, config->id, node->store.journal.store_id,
                                       config->durability, &node->keyring, config->tls,
                                       config->cipher_library, config->link_timeout_ns,
                                       .incarnation = node->copies.plan.incarnation, .channel = config->link,
                                       .host_mark = config->link != CHANNEL_TCP ? channels_host_mark() : 0});
    node->network.context.rdma.address = node->advertised;
    listener_spare_descriptors(&node->network.listener, linux_descriptor_count_max());
    balancer_init(&node->balancer, &node->network,
                  &(struct balancer_config){(uint32_t)config->links_per_peer, config->min_nodes,
                                            first_states[node->kind]});
    sources_init(&node->sources, &node->balancer, node->kind == NODE_ALONE);

    copies_open(node);
    enum flowring_status status = open_port(node, error);
    if (status == FLOWRING_OK) {
        address_set_port(&node->advertised, address_port(&node->address));
        if (welcomes_guests(config)) {
            node->monitor.guest_turn = turn;
            node->monitor.guest_context = node;
        }
        thread_serve(&node->io_thread, &node->monitor, turn, node);
        if (node->runtime.failure != FLOWRING_OK) { /* So that peers turn to others at once. */
            copies_close(node);
            network_close(&node->network);
        }
        monitor_sleep_until_set(&node->monitor, &node->io_thread.must_stop);
    }

    ages_finish(&node->ages, &node->store);
    copies_note_stop(node);
    store_finish(&node->store);
    copies_take_leave(node);
    network_take_leave(&node->network);
    copies_close(node);
    sources_fini(&node->sources);
    node_destroy_queues(node);
    balancer_fini(&node->balancer);
    network_fini(&node->network);
    return status;
}

enum flowring_status node_open_store(struct flowring_node *node, struct flowring_error *error) {
    const struct node_config *config = &node->config;
    struct journal_config journal = {config->data_dir,   config->id,
                                     config->durability, config->segment_bytes,
                                     HOLD_NEVER,         .must_exist = node->kind == NODE_STAND_IN};
    if (node->kind == NODE_ELECTED || node->kind == NODE_HOSTED)
        journal.hold = config->copies == COPIES_TWO ? HOLD_ALWAYS : HOLD_IF_MIRRORED;
    if (node->copies.directory[0] != '\0')
        journal.directory = node->copies.directory;
    return store_open(&node->store, &node->runtime, &journal, error);
}

static void *run(void *argument) {
    struct flowring_node *node = argument;
    struct flowring_error *error = &node->io_thread.launch_error;

    node_lock(node);
    enum flowring_status status = create_ring(node, error);
    if (status == FLOWRING_OK) {
        if ((status = node_open_store(node, error)) == FLOWRING_OK)
            status = run_on_store(node, error);
        store_close(&node->store);
        node->runtime.io->stop(node->runtime.io);
    }
    node->io_thread.launch_status = status;
    node->io_thread.has_launched = true;
    node_unlock(node);
    return NULL;
}

enum flowring_status io_thread_start(struct flowring_node *node, struct flowring_error *error) {
    return thread_launch(&node->io_thread, &node->monitor, run, node, "flowring-io", error);
}
