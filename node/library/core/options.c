/* Every option of the library, each described once. */
#include "node/library/core/options.h"

#include "transport/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ZOOKEEPER_PORT = 2181, CLUSTER_PORT = 7474 };

struct option {
    struct flowring_option shown;
    bool (*parse)(const struct option *option, const char *text, void *field, struct flowring_error *why_not);
    size_t offset;
    size_t size;
    uint64_t min;
    uint64_t max;
    const char *range; /* The least and the most, in words. */
};

#define REFUSE(why_not, ...) FAIL(why_not, false, __VA_ARGS__)

/* ---- Kinds of value ---- */

static bool parse_text(const struct option *option, const char *text, void *field,
                       struct flowring_error *why_not) {
    if (*text == '\0' || strlen(text) >= option->size)
        return REFUSE(why_not, "it takes 1 to %zu bytes", option->size - 1);
    memcpy(field, text, strlen(text) + 1);
    return true;
}

/* Hosts name files after a node's id. */
static bool parse_id(const struct option *option, const char *text, void *field,
                     struct flowring_error *why_not) {
    if (!parse_text(option, text, field, why_not))
        return false;
    if (!name_is_valid(text) || !name_will_do_for_a_file(text))
        return REFUSE(why_not, "\"%s\" would not do as the name of a file; choose one like node-1", text);
    return true;
}

static bool parse_name(const struct option *option, const char *text, void *field,
                       struct flowring_error *why_not) {
    struct flowring_slice name = slice_trim(flowring_text(text));
    if (name.size < option->size)
        *bytes_copy(field, name) = '\0';
    return (name.size < option->size && name_is_valid(field)) ||
           REFUSE(why_not, "it takes 1 to %zu bytes, and no control characters", option->size - 1);
}

static bool parse_switch(const struct option *option, const char *text, void *field,
                         struct flowring_error *why_not) {
    (void)option;
    int index = word_index(slice_trim(flowring_text(text)), "false|true|no|yes|off|on");
    *(bool *)field = index % 2 == 1;
    return index >= 0 || REFUSE(why_not, "\"%.200s\" is neither true nor false", text);
}

static bool parse_opposite(const struct option *option, const char *text, void *field,
                           struct flowring_error *why_not) {
    bool is_valid = parse_switch(option, text, field, why_not);
    *(bool *)field = !*(bool *)field;
    return is_valid;
}

static bool refuse_choice(const struct option *option, const char *text, struct flowring_error *why_not) {
    return REFUSE(why_not, "\"%.200s\" is not one of %s", text, option->shown.argument);
}

/* The field is an enum, in the order of the option's argument. */
static bool parse_choice(const struct option *option, const char *text, void *field,
                         struct flowring_error *why_not) {
    int index = word_index(slice_trim(flowring_text(text)), option->shown.argument);
    memcpy(field, &index, sizeof index);
    return index >= 0 || refuse_choice(option, text, why_not);
}

static bool parse_rule(const struct option *option, const char *text, void *field,
                       struct flowring_error *why_not) {
    return rule_parse(flowring_text(text), field) || refuse_choice(option, text, why_not);
}

static bool check_range(const struct option *option, const char *text, const uint64_t *value,
                        struct flowring_error *why_not) {
    return (*value >= option->min && *value <= option->max) ||
           REFUSE(why_not, "\"%.200s\" is out of range; give %s", text, option->range);
}

static bool read_number(const char **text, uint64_t *number) {
    char *end;
    *text = slice_trim(flowring_text(*text)).data;
    if (**text < '0' || **text > '9')
        return false;
    errno = 0;
    *number = strtoull(*text, &end, 10);
    *text = slice_trim(flowring_text(end)).data;
    return errno == 0;
}

static bool parse_count(const struct option *option, const char *text, void *field,
                        struct flowring_error *why_not) {
    const char *rest = text;
    if (!read_number(&rest, field) || *rest != '\0')
        return REFUSE(why_not, "\"%.200s\" is not a whole number; give %s", text, option->range);
    return check_range(option, text, field, why_not);
}

/* The field is 0 for "auto". */
static bool parse_count_or_auto(const struct option *option, const char *text, void *field,
                                struct flowring_error *why_not) {
    *(uint64_t *)field = 0;
    return slice_is_word(slice_trim(flowring_text(text)), "auto") ||
           parse_count(option, text, field, why_not);
}

static bool parse_size(const struct option *option, const char *text, void *field,
                       struct flowring_error *why_not) {
    return flowring_parse_size(text, field, why_not) == FLOWRING_OK &&
           check_range(option, text, field, why_not);
}

static bool parse_duration(const struct option *option, const char *text, void *field,
                           struct flowring_error *why_not) {
    if (slice_is_word(slice_trim(flowring_text(text)), "never"))
        *(uint64_t *)field = NEVER;
    else if (flowring_parse_duration(text, field, why_not) != FLOWRING_OK)
        return false;
    return check_range(option, text, field, why_not);
}

static bool parse_cpus(const struct option *option, const char *text, void *field,
                       struct flowring_error *why_not) {
    (void)option;
    CPU_ZERO((cpu_set_t *)field);
    uint64_t first;
    for (const char *at = text; read_number(&at, &first); at++) {
        uint64_t last = first;
        if ((*at == '-' && (at++, !read_number(&at, &last))) || last < first || last >= CPU_SETSIZE)
            break;
        for (; first <= last; first++)
            CPU_SET(first, (cpu_set_t *)field);
        if (*at == '\0')
            return true;
        if (*at != ',')
            break;
    }
    return REFUSE(why_not, "\"%.200s\" is not a list of processors; write one like 0,2-3", text);
}

/* Without its blanks, and with every port named, as the client wants it. */
static bool parse_servers(const struct option *option, const char *text, void *field,
                          struct flowring_error *why_not) {
    size_t used = 0;
    for (const char *at = text;; at++) {
        struct flowring_slice server = slice_trim((struct flowring_slice){at, strcspn(at, ",")});
        const char *host = server.data;
        size_t host_size = strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
        const char *rest = slice_trim(flowring_text(host + host_size)).data;
        uint64_t port = ZOOKEEPER_PORT;
        if (host_size == 0 || (*rest == ':' && (rest++, !read_number(&rest, &port))) || port == 0 ||
            port > UINT16_MAX || (*rest != ',' && *rest != '\0'))
            return REFUSE(why_not, "\"%.200s\" is not a list of servers; write one like zk1:2181,zk2:2181",
                          text);
        used += (size_t)snprintf((char *)field + used, option->size - used, "%s%.*s:%" PRIu64,
                                 used > 0 ? "," : "", (int)host_size, host, port);
        if (used >= option->size)
            return REFUSE(why_not, "it takes at most %zu bytes", option->size - 1);
        if (*(at = rest) == '\0')
            return true;
    }
}

static bool parse_znode(const struct option *option, const char *text, void *field,
                        struct flowring_error *why_not) {
    char *path = field;
    if (!parse_text(option, text, field, why_not))
        return false;
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/'; size--)
        path[size - 1] = '\0';
    return (path[0] == '/' && name_is_valid(path) && strstr(path, "//") == NULL &&
            strstr(path, "/.") == NULL) ||
           REFUSE(why_not, "\"%s\" is not the path of a znode; write one like /nifi", text);
}

/* ---- The tables ---- */

#define FIELD_OF(type, field) .offset = offsetof(type, field), .size = sizeof(((type *)NULL)->field)
#define NODE(field) FIELD_OF(struct node_config, field)
#define QUEUE(field) FIELD_OF(struct queue_config, field)

/* clang-format off */
static const struct option NODE_OPTIONS[] = {
    {{"id", "identity", "NAME", NULL,
      "This node's name in the cluster. A data directory belongs to one id. Default: the host name.", NULL},
     parse_id, NODE(id)},
    {{"data-dir", "identity", "DIR", "./flowring-data", "The directory that holds this node's journal.", NULL},
     parse_text, NODE(data_dir)},
    {{"durability", "identity", "sync|buffered|memory", "sync",
      "What a commit survives: with sync a power loss, with buffered a killed process, and with memory only "
      "broken links. Give every node the same.", NULL},
     parse_choice, NODE(durability)},
    {{"send-only", "identity", NULL, "false",
      "This node puts flowfiles, but is never a destination for them.", NULL},
     parse_switch, NODE(send_only)},
    {{"secret-file", "identity", "FILE", NULL,
      "The cluster's secret, of mode 600. A missing one is created only if the host is loopback. Default: "
      "\"secret\" in the cluster-dir.", NULL},
     parse_text, NODE(secret_file)},

    {{"cluster-dir", "election", "DIR", NULL,
      "The directory where the nodes of one machine meet, in place of ZooKeeper.", NULL},
     parse_text, NODE(cluster_dir)},
    {{"zookeeper", "election", "HOST:PORT,...", NULL,
      "The ZooKeeper servers, for nodes on several machines, in place of a cluster-dir. A server's port is 2181"
      " unless it is given. It needs a secret-file.", "nifi.zookeeper.connect.string"},
     parse_servers, NODE(zookeeper)},
    {{"zookeeper-root", "election", "PATH", "/",
      "The cluster keeps to the znode \"flowring\" under this one.", "nifi.zookeeper.root.node"},
     parse_znode, NODE(zookeeper_root)},
    {{"zookeeper-access", "election", "auto|open|creator-only", "auto",
      "creator-only shuts out any ZooKeeper client that lacks the cluster's secret, and open does not. auto is "
      "creator-only for a new cluster, and leaves an existing one as it is.", NULL},
     parse_choice, NODE(zookeeper_access)},
    {{"session-timeout", "election", "TIME", "10s",
      "A node that ZooKeeper has not heard for so long loses its roles.", "nifi.zookeeper.session.timeout"},
     parse_duration, NODE(session_timeout_ns), 100 * MILLISECOND_NS, 3600 * SECOND_NS, "100ms to 1 hour"},
    {{"min-nodes", "election", "N", "1",
      "Puts wait until so many members have been ready at once, since the whole cluster last started.", NULL},
     parse_count, NODE(min_nodes), 1, MEMBER_COUNT_MAX, "1 to 1024"},
    {{"move-from", "election", "CLUSTER", NULL,
      "The id of the cluster that this data directory leaves on purpose, to meet elsewhere or to join another.",
      NULL},
     parse_text, NODE(move_from)},

    {{"cluster-port", "cluster", "PORT", NULL,
      "The port on which the coordinator hears heartbeats. Default: 7474, or a free one if the balance-port is "
      "0.", "nifi.cluster.node.protocol.port"},
     parse_count, NODE(cluster_port), 0, UINT16_MAX, "0 to 65535"},
    {{"heartbeat-interval", "cluster", "TIME", "5s",
      "How often a node tells the coordinator that it is alive.", "nifi.cluster.protocol.heartbeat.interval"},
     parse_duration, NODE(heartbeat_interval_ns), 10 * MILLISECOND_NS, 3600 * SECOND_NS, "10ms to 1 hour"},
    {{"heartbeat-misses", "cluster", "N", "8",
      "The coordinator disconnects a node that misses so many heartbeats.",
      "nifi.cluster.protocol.heartbeat.missable.max"},
     parse_count, NODE(heartbeat_misses), 2, 1000, "2 to 1000"},
    {{"start-disconnected", "cluster", NULL, "false", "Join as if an operator had disconnected this node.", NULL},
     parse_switch, NODE(start_disconnected)},
    {{"copies", "cluster", "auto|1|2", "auto",
      "With 2, a commit returns only once another node, the buddy, has the data too. auto is 2 under ZooKeeper "
      "unless the durability is memory, and otherwise 1.", NULL},
     parse_choice, NODE(copies)},
    {{"min-copies", "cluster", "1|2", "1",
      "With 2, commits wait while there is no whole second copy. With 1, they go on without it.", NULL},
     parse_count, NODE(min_copies), 1, 2, "1 or 2"},
    {{"takeover-after", "cluster", "TIME|never", "5min",
      "How long after a member drops out unasked its buddy takes its second copy over. Give every node the same.",
      NULL},
     parse_duration, NODE(takeover_after_ns), 0, NEVER, "any time"},
    {{"zone", "cluster", "NAME", NULL,
      "The rack or site that this node may be lost with. A buddy is in another zone where there is one, and else "
      "on another host. Default: none.", NULL},
     parse_name, NODE(zone)},

    {{"host", "network", "HOST", "127.0.0.1",
      "The address on which this node listens for its peers.", "nifi.cluster.load.balance.host"},
     parse_text, NODE(host)},
    {{"advertise-host", "network", "HOST", NULL,
      "The address that peers dial to reach this node. Default: the host.", "nifi.cluster.node.address"},
     parse_text, NODE(advertise_host)},
    {{"balance-port", "network", "PORT", "6342",
      "The port on which this node receives flowfiles from its peers. 0 picks a free one.",
      "nifi.cluster.load.balance.port"},
     parse_count, NODE(balance_port), 0, UINT16_MAX, "0 to 65535"},
    {{"tls", "network", "auto|on|off", "auto",
      "Whether links are encrypted, with TLS 1.3 keyed by the secret. auto encrypts those on TCP that "
      "leave loopback, and on keeps all on TCP.",
      NULL},
     parse_choice, NODE(tls)},
    {{"link", "network", "auto|tcp|shm|rdma", "auto",
      "What links run on. auto is shared memory between processes of one user on one machine, and otherwise TCP, "
      "or what the peer names. rdma is not encrypted, so it needs tls off.", NULL},
     parse_choice, NODE(link)},

    {{"io", "tuning", "auto|uring|epoll", "auto",
      "The I/O back end. auto uses io_uring, or epoll where io_uring is forbidden.", NULL},
     parse_choice, NODE(io.back_end)},
    {{"io-threads", "tuning", "auto|N", "auto",
      "The number of threads for I/O, up to 64. Those after the first carry the links. auto is half of the "
      "processors, and at most 8, or 1 with sqpoll.", NULL},
     parse_count_or_auto, NODE(io_threads), 1, IO_THREAD_COUNT_MAX, "auto, or 1 to 64"},
    {{"cipher-library", "tuning", "auto|openssl", "auto",
      "What encrypts the links. auto uses libipsec-mb where that is installed and faster, and otherwise OpenSSL.",
      NULL},
     parse_choice, NODE(cipher_library)},
    {{"links-per-peer", "tuning", "N", "1",
      "The number of connections to each peer, up to 16. A key keeps to one link.",
      "nifi.cluster.load.balance.connections.per.node"},
     parse_count, NODE(links_per_peer), 1, LINK_COUNT_MAX, "1 to 16"},
    {{"link-timeout", "tuning", "TIME", "30s",
      "A link that is silent for so long is lost.", "nifi.cluster.load.balance.comms.timeout"},
     parse_duration, NODE(link_timeout_ns), 50 * MILLISECOND_NS, 86400 * SECOND_NS, "50ms to 1 day"},
    {{"sqpoll", "tuning", NULL, "false",
      "With io_uring, poll in place of system calls. It takes two cores or more while the node is busy.", NULL},
     parse_switch, NODE(io.sqpoll)},
    {{"zero-copy", "tuning", NULL, "false",
      "With io_uring, send without copying. It is of use only off loopback and without TLS.", NULL},
     parse_switch, NODE(io.zero_copy)},
    {{"cpus", "tuning", "LIST", NULL,
      "Keep the I/O threads on these processors, such as 0,2-3. Default: any.", NULL},
     parse_cpus, NODE(cpus)},
    {{"segment-bytes", "tuning", "SIZE", "16M",
      "The size of one journal file. A node needs room for two, and works best with eight.", NULL},
     parse_size, NODE(segment_bytes), 64 * KIB, 1024 * MIB, "64K to 1G"},
    {{"max-session-bytes", "tuning", "SIZE", "1G", "The most that one commit may put in memory mode.", NULL},
     parse_size, NODE(max_session_bytes), 1, UINT64_MAX, "more than 0"},
    {.parse = NULL},
};

static const struct option QUEUE_OPTIONS[] = {
    {{"strategy", "queue", RULE_SPELLINGS, "round-robin",
      "How flowfiles are spread over the nodes. node:ATTR is only for the library.", NULL},
     parse_rule, QUEUE(rule)},
    {{"compress", "queue", "auto|lz4|none", "auto",
      "How batches are compressed in the journal and on links. auto uses lz4 while a disk or a link limits the "
      "rate.", NULL},
     parse_choice, QUEUE(compression)},
    {{"max-bytes", "queue", "SIZE", NULL,
      "How much of the queue each node holds before it pushes back. Default: 1 GB, or 64 MB in memory mode.", NULL},
     parse_size, QUEUE(limit.bytes), 1, UINT64_MAX / 4, "more than 0"},
    {{"max-count", "queue", "N", NULL,
      "How many of the queue's flowfiles each node holds before it pushes back. Default: no limit.", NULL},
     parse_count, QUEUE(limit.count), 1, UINT64_MAX / 4, "more than 0"},
    {{"when-down", "queue", "wait|reroute", "wait",
      "Whether the flowfiles of a key wait while its node is down, or are rerouted to another.", NULL},
     parse_choice, QUEUE(when_down)},
    {{"in-doubt-timeout", "queue", "TIME", "never",
      "How long to wait before resending, as possible duplicates, what a lost peer did not acknowledge.", NULL},
     parse_duration, QUEUE(in_doubt_timeout_ns), 0, NEVER, "any time"},
    {{"stall-timeout", "queue", "TIME", "10 s",
      "How long a node's consumers may finish nothing while flowfiles wait, before round-robin and least-loaded "
      "turn to nodes that work. It may be never.", NULL},
     parse_duration, QUEUE(stall_timeout_ns), MILLISECOND_NS, NEVER, "at least 1 ms"},
    {{"consume", "library", NULL, "true",
      "Whether this node takes from the queue. One that does not can put into it, and is never its destination.",
      NULL},
     parse_opposite, QUEUE(abstains)},
    {.parse = NULL},
};
/* clang-format on */

/* ---- Reading settings ---- */

static enum flowring_status apply(const struct option *option, const char *text, void *config,
                                  struct flowring_error *error) {
    struct flowring_error why_not = {"it has no value"};
    if (text == NULL || !option->parse(option, text, (char *)config + option->offset, &why_not))
        return FAIL(error, FLOWRING_INVALID, "%s: %.400s", option->shown.name, why_not.message);
    return FLOWRING_OK;
}

static enum flowring_status apply_all(const struct option *table, const struct flowring_setting *settings,
                                      void *config, struct flowring_error *error) {
    for (const struct option *option = table; option->parse != NULL; option++)
        if (option->shown.preset != NULL)
            ASSERT(apply(option, option->shown.preset, config, NULL) == FLOWRING_OK);

    for (; settings != NULL && settings->name != NULL; settings++) {
        const struct option *option = table;
        while (option->parse != NULL && strcmp(option->shown.name, settings->name) != 0)
            option++;
        if (option->parse == NULL)
            return FAIL(error, FLOWRING_INVALID, "a %s has no setting \"%.200s\"; check its spelling",
                        table == NODE_OPTIONS ? "node" : "queue", settings->name);
        if (apply(option, settings->value, config, error) != FLOWRING_OK)
            return FLOWRING_INVALID;
    }
    return FLOWRING_OK;
}

enum flowring_status node_config_parse(const struct flowring_setting *settings, struct node_config *config,
                                       struct flowring_error *error) {
    memset(config, 0, sizeof *config);
    if (gethostname(config->id, sizeof config->id) < 0 || !name_is_valid(config->id))
        memcpy(config->id, "localhost", sizeof "localhost");
    config->cluster_port = UINT64_MAX;
    enum flowring_status status = apply_all(NODE_OPTIONS, settings, config, error);
    if (config->cluster_port == UINT64_MAX)
        config->cluster_port = config->balance_port == 0 ? 0 : CLUSTER_PORT;
    return status;
}

enum flowring_status queue_config_parse(const struct flowring_setting *settings, enum durability durability,
                                        struct queue_config *config, struct flowring_error *error) {
    *config =
        (struct queue_config){.limit = {UINT64_MAX / 4, (durability == DURABILITY_MEMORY ? 64 : 1024) * MIB}};
    enum flowring_status status = apply_all(QUEUE_OPTIONS, settings, config, error);
    if (status == FLOWRING_OK && config->abstains && config->rule.strategy->stays_here)
        return FAIL(error, FLOWRING_INVALID,
                    "consume: only this node can consume a local queue; choose another strategy");
    return status;
}

enum flowring_status flowring_settings_check(enum flowring_option_scope scope,
                                             const struct flowring_setting *settings,
                                             struct flowring_error *error) {
    struct node_config node;
    struct queue_config queue;
    return scope == FLOWRING_NODE_OPTIONS ? node_config_parse(settings, &node, error)
                                          : queue_config_parse(settings, DURABILITY_SYNC, &queue, error);
}

const struct flowring_option *flowring_option_at(enum flowring_option_scope scope, size_t index) {
    if (scope == FLOWRING_NODE_OPTIONS && index < COUNT_OF(NODE_OPTIONS) - 1)
        return &NODE_OPTIONS[index].shown;
    if (scope == FLOWRING_QUEUE_OPTIONS && index < COUNT_OF(QUEUE_OPTIONS) - 1)
        return &QUEUE_OPTIONS[index].shown;
    return NULL;
}
