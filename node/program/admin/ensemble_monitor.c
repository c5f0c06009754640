#include "node/program/admin/ensemble_monitor.h"

#include "node/program/admin/api.h"
#include "node/program/base/clock.h"
#include "node/program/net/metadata.h"
#include "transport/base/threads.h"

#define PROBE_PAUSE_NS (2 * SECOND_NS)
#define REVIEW_PAUSE_NS SECOND_NS
#define REFRESH_NS_MAX ((PROBE_SECONDS_MAX + 1) * SECOND_NS)
#define MNTR_RETRY_NS (60 * SECOND_NS)

/* Servers start one after another, and an election stops them all for a moment. */
#define BULLETIN_DELAY_NS (5 * SECOND_NS)

/* A node that was removed has stopped its server by then. */
#define STOPPING_NS (10 * SECOND_NS)

struct server_history {
    uint64_t asked_ns;    /* When the latest finished probe began. */
    uint64_t answered_ns; /* When the latest probe that was answered began. */
    uint64_t member_ns;   /* When its node was last seen to be a member. */
    bool is_orphan;       /* Its node has been removed from the cluster. */
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct quorum quorum;
    struct server_history histories[ENSEMBLE_SERVERS_MAX];
    const struct server_history *own;
    uint64_t wanted_ns; /* Probes from before this are too old. */

    /* The main thread's. */
    char own_name[HOST_SIZE + sizeof ":65535"];
    uint64_t review_ns;
    unsigned lacking_count, reported_count; /* Servers that do not serve. */
    uint64_t lacking_ns;
} monitor = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* With the lock. Returns false once the time has come. */
static bool await_change(uint64_t deadline_ns) {
    const struct timespec deadline = {(time_t)(deadline_ns / SECOND_NS), (long)(deadline_ns % SECOND_NS)};
    return pthread_cond_clockwait(&monitor.changed, &monitor.lock, CLOCK_MONOTONIC, &deadline) == 0;
}

/* ---- Probing ---- */

static void *keep_watch(void *context) {
    struct quorum_server *server = context;
    struct server_history *history = &monitor.histories[server - monitor.quorum.servers];

    for (uint64_t mntr_ns = 0;;) {
        uint64_t asked_ns = monotonic_ns();
        struct probe probe = probe_server(&server->target);
        unsigned voter_count = 0, serving_count = 0;
        if (probe.mode == SERVER_LEADER && asked_ns >= mntr_ns &&
            !probe_leader(&server->target, &voter_count, &serving_count)) {
            mntr_ns = asked_ns + MNTR_RETRY_NS;
            voter_count = 0;
        }

        mutex_lock(&monitor.lock);
        server->probe = probe;
        server->told_voter_count = voter_count;
        server->told_serving_count = serving_count;
        history->asked_ns = asked_ns;
        if (probe.mode != SERVER_UNREACHABLE)
            history->answered_ns = asked_ns;
        if (server_mode_serves(probe.mode))
            server->is_observer = probe.mode == SERVER_OBSERVER;
        pthread_cond_broadcast(&monitor.changed);
        while (asked_ns >= monitor.wanted_ns && await_change(asked_ns + PROBE_PAUSE_NS))
            continue;
        mutex_unlock(&monitor.lock);
    }
    return NULL;
}

bool ensemble_monitor_start(const struct quorum *servers, const struct host_port *own,
                            struct failure *failure) {
    monitor.quorum = *servers;
    if (own != NULL)
        snprintf(monitor.own_name, sizeof monitor.own_name, "%s:%u", own->host, own->port);
    for (size_t index = 0; index < servers->count; index++) {
        pthread_t thread;
        if (own == &servers->servers[index].target)
            monitor.own = &monitor.histories[index];
        int cause = pthread_create(&thread, NULL, keep_watch, &monitor.quorum.servers[index]);
        if (cause != 0 || (cause = pthread_detach(thread)) != 0)
            return fail(failure, "cannot start a thread to watch ZooKeeper: %s", strerror(cause));
    }
    return true;
}

/* ---- Whose server is which ---- */

struct owner_hints {
    char by_tag[FLOWRING_NAME_BYTES_MAX + 1];
    char by_host[FLOWRING_NAME_BYTES_MAX + 1];
    unsigned neighbour_count; /* Members on its host. */
    bool keeps_node;          /* Its last owner is still a member, but is not connected. */
    bool has_node;
};

static bool is_on_host(const struct flowring_member_status *member, const struct quorum_server *server) {
    size_t size = strlen(server->probe.address);
    return size > 0 && strncmp(member->address, server->probe.address, size) == 0 &&
           member->address[size] == ':';
}

/* Two nodes may spell a server's name differently. */
static bool is_named_by(const struct flowring_member_status *member, const struct quorum_server *server) {
    struct metadata_value name = metadata_read(member, METADATA_ZOOKEEPER);
    const char *list = name.text;
    struct host_port named;

    return server_list_next(&list, &named) && named.port == server->target.port &&
           (strcasecmp(named.host, server->target.host) == 0 ||
            strcmp(named.host, server->probe.address) == 0 || is_on_host(member, server));
}

static void add_hints(const struct flowring_member_status *member, const struct quorum_server *server,
                      struct owner_hints *hints) {
    if (is_named_by(member, server) && (*hints->by_tag == '\0' || member->state == FLOWRING_CONNECTED))
        memcpy(hints->by_tag, member->id, sizeof member->id);
    if (is_on_host(member, server) && hints->neighbour_count++ == 0 &&
        *metadata_read(member, METADATA_ZOOKEEPER).text == '\0')
        memcpy(hints->by_host, member->id, sizeof member->id);
    if (strcmp(member->id, server->node) == 0) {
        hints->has_node = true;
        hints->keeps_node = member->state != FLOWRING_CONNECTED;
    }
}

/* Where nodes run the servers, a member that has said nothing is taken to run the one on its machine. */
static void choose_owner(struct quorum_server *server, struct server_history *history,
                         const struct owner_hints *hints) {
    bool is_guessed = monitor.own != NULL && hints->neighbour_count == 1 && *hints->by_host != '\0';

    history->is_orphan = false;
    if (*hints->by_tag != '\0' || is_guessed)
        memcpy(server->node, *hints->by_tag != '\0' ? hints->by_tag : hints->by_host, sizeof server->node);
    else if (!hints->has_node && *server->node != '\0' && monotonic_ns() - history->member_ns < STOPPING_NS)
        history->is_orphan = true;
    else if (!hints->keeps_node)
        *server->node = '\0';
    if (!history->is_orphan)
        history->member_ns = monotonic_ns();
}

/* It works on a copy, so that the node's lock is never awaited under this one. */
static void match_members(struct flowring_node *node) {
    struct flowring_member_status member = {.size = sizeof member};
    struct owner_hints hints[ENSEMBLE_SERVERS_MAX] = {0};
    struct quorum quorum;

    ensemble_monitor_get(&quorum);
    for (size_t at = 0; flowring_member_status_at(node, at, &member); at++)
        for (size_t index = 0; member.state != FLOWRING_REMOVED && index < quorum.count; index++)
            add_hints(&member, &quorum.servers[index], &hints[index]);
    mutex_lock(&monitor.lock);
    for (size_t index = 0; index < quorum.count; index++)
        choose_owner(&monitor.quorum.servers[index], &monitor.histories[index], &hints[index]);
    mutex_unlock(&monitor.lock);
}

/* ---- Telling ---- */

void ensemble_monitor_get(struct quorum *quorum) {
    mutex_lock(&monitor.lock);
    *quorum = monitor.quorum;
    for (size_t index = 0; index < quorum->count; index++)
        if (monitor.histories[index].is_orphan && quorum->servers[index].probe.mode != SERVER_UNREACHABLE)
            quorum->servers[index].probe.mode = SERVER_STOPPING;
    mutex_unlock(&monitor.lock);
}

void ensemble_monitor_refresh(struct flowring_node *node, struct quorum *quorum) {
    mutex_lock(&monitor.lock);
    uint64_t wanted_ns = monitor.wanted_ns = monotonic_ns();
    pthread_cond_broadcast(&monitor.changed);
    for (size_t index = 0; index < monitor.quorum.count; index++) {
        while (monitor.histories[index].asked_ns < wanted_ns && await_change(wanted_ns + REFRESH_NS_MAX))
            continue;
    }
    mutex_unlock(&monitor.lock);
    match_members(node);
    ensemble_monitor_get(quorum);
}

uint64_t ensemble_monitor_own_silence_ns(uint64_t started_ns) {
    const struct server_history *own = monitor.own;

    mutex_lock(&monitor.lock);
    uint64_t silence_ns = own != NULL && own->answered_ns > started_ns ? own->asked_ns - own->answered_ns : 0;
    mutex_unlock(&monitor.lock);
    return silence_ns;
}

static void report_change(struct flowring_node *node) {
    struct quorum quorum;

    ensemble_monitor_get(&quorum);
    struct quorum_tally tally = quorum_tally(&quorum);
    unsigned lacking_count = tally.voter_count - MIN(tally.serving_count, tally.voter_count);
    if (lacking_count != monitor.lacking_count || tally.state == QUORUM_UNKNOWN) {
        monitor.lacking_count = lacking_count;
        monitor.lacking_ns = monotonic_ns();
    }
    if (lacking_count == monitor.reported_count || monotonic_ns() - monitor.lacking_ns < BULLETIN_DELAY_NS)
        return;
    monitor.reported_count = lacking_count;
    flowring_bulletin_post(node, quorum_summary(&quorum).message);
}

void ensemble_monitor_review(struct flowring_node *node) {
    if (monitor.quorum.count == 0 || monotonic_ns() < monitor.review_ns)
        return;
    monitor.review_ns = monotonic_ns() + REVIEW_PAUSE_NS;
    /* Each time, since the node may have been opened anew. Without room for it, the others go by the host. */
    (void)metadata_publish(node, METADATA_ZOOKEEPER, monitor.own_name);
    match_members(node);
    report_change(node);
}
