/* Settings, checked and in the form that the node uses. */
#pragma once

#include "balancer/balancer.h"
#include "node/library/election/zookeeper.h"
#include "transport/io/workers.h"

#include <limits.h>
#include <sched.h>

/* A text is empty if it was not given. */
struct node_config {
    char id[NAME_SIZE];
    char data_dir[PATH_MAX];
    enum durability durability;
    bool send_only;
    char secret_file[PATH_MAX];

    char cluster_dir[PATH_MAX];
    char zookeeper[PATH_MAX];
    char zookeeper_root[NAME_SIZE];
    enum zookeeper_access zookeeper_access;
    uint64_t session_timeout_ns;
    uint64_t min_nodes;
    char move_from[NAME_SIZE];

    uint64_t cluster_port;
    uint64_t heartbeat_interval_ns;
    uint64_t heartbeat_misses;
    bool start_disconnected;

    enum { COPIES_AUTO, COPIES_ONE, COPIES_TWO } copies; /* The node settles the first as it opens. */
    uint64_t min_copies;
    uint64_t takeover_after_ns;
    char zone[NAME_SIZE];

    char host[NAME_SIZE];
    char advertise_host[NAME_SIZE];
    uint64_t balance_port;
    enum tls_policy tls;
    enum channel_kind link;

    struct io_config io;
    uint64_t io_threads; /* 0 for as many as suit the machine. */
    enum cipher_library cipher_library;
    uint64_t links_per_peer;
    uint64_t link_timeout_ns;
    cpu_set_t cpus;
    uint64_t segment_bytes;
    uint64_t max_session_bytes;
};

enum flowring_status node_config_parse(const struct flowring_setting *settings, struct node_config *config,
                                       struct flowring_error *error);
enum flowring_status queue_config_parse(const struct flowring_setting *settings, enum durability durability,
                                        struct queue_config *config, struct flowring_error *error);
