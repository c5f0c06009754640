#include "node/library/core/membership.h"
#include "tests/sim/story/copies.h"
#include "tests/sim/story/worker.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { WATCH_MS = 50 };

struct host hosts[MACHINE_COUNT_MAX];

struct number_text {
    char text[24];
};

static struct number_text spell(uint64_t number, const char *unit) {
    struct number_text spelled;
    (void)snprintf(spelled.text, sizeof spelled.text, "%" PRIu64 "%s", number, unit);
    return spelled;
}

/* ---- Opening ---- */

static bool open_node(struct host *host) {
    const struct machine *machine = host->machine;
    struct number_text min_nodes = spell(plan.is_steady ? plan.machine_count : 1, "");
    struct number_text links = spell(plan.links_per_peer, "");
    struct number_text link_timeout = spell(plan.link_timeout_ms, "ms");
    struct number_text segment_bytes = spell(plan.segment_bytes, "");
    struct number_text takeover_after = spell(plan.takeover_after_ms, "ms");
    const struct flowring_setting settings[] = {
        {"id", machine->id},
        {"host", machine->host},
        {"data-dir", "data"},
        {"secret-file", "secret"},
        {"zookeeper", "ensemble"},
        {"session-timeout", "600ms"},
        {"heartbeat-interval", "200ms"},
        {"heartbeat-misses", "3"},
        {"durability", durability_name(plan.durability)},
        {"send-only", plan.is_send_only[machine->index] ? "true" : "false"},
        {"tls", plan.has_tls ? "on" : "off"},
        {"link", "tcp"},
        {"min-nodes", min_nodes.text},
        {"io-threads", plan.has_io_threads ? "3" : "1"},
        {"links-per-peer", links.text},
        {"link-timeout", link_timeout.text},
        {"segment-bytes", segment_bytes.text},
        {"copies", plan.copies > 1 ? "2" : "1"},
        {"min-copies", plan.min_copies > 1 ? "2" : "1"},
        {"takeover-after", plan.takeover_after_ms != NEVER ? takeover_after.text : "never"},
        {"zone", plan.has_zones && machine->index % 2 == 1 ? "west" : "east"},
        {host->move_from[0] != '\0' ? "move-from" : NULL, host->move_from},
        {NULL, NULL},
    };
    struct flowring_error error;
    bool has_store = disk_find(&machine->disk, "store") != NULL;
    enum flowring_status status = flowring_open(settings, &host->node, &error);
    if (status != FLOWRING_OK && status != FLOWRING_SYSTEM)
        fail("cannot start: %s", error.message);
    trace("%s", status == FLOWRING_OK ? "has opened" : error.message);
    feats.recoveries += status == FLOWRING_OK && has_store;
    return status == FLOWRING_OK;
}

static bool open_queues(struct host *host, const struct flow_text *flow) {
    for (size_t i = 0; i < QUEUE_COUNT; i++) {
        const struct queue_rules *rules = &flow->queues[i];
        struct number_text count = spell(plan.limits[i].count, "");
        struct number_text bytes = spell(plan.limits[i].bytes, "");
        const struct flowring_setting settings[] = {
            {"strategy", rules->strategy},
            {"compress", rules->compress},
            {"when-down", rules->when_down},
            {"in-doubt-timeout", rules->in_doubt_timeout},
            {"stall-timeout", plan.stall_timeout},
            {"max-count", count.text},
            {"max-bytes", bytes.text},
            {NULL, NULL},
        };
        if (strcmp(rules->in_doubt_timeout, "never") != 0)
            excuse_marked_duplicates();
        if (flowring_queue_open(host->node, QUEUE_NAMES[i], settings, &host->queues[i], NULL) != FLOWRING_OK)
            return false;
    }
    return true;
}

/* ---- Running ---- */

static void follow_flow(struct host *host) {
    char *bytes;
    size_t size;
    struct flow_text flow;
    if (flowring_flow_get(host->node, &bytes, &size, &host->flow_version) != FLOWRING_OK) {
        host->flow_version = 0;
        return;
    }
    ASSERT(size == sizeof flow);
    memcpy(&flow, bytes, size);
    free(bytes);
    audit_flow(host->flow_version, &flow);
    open_queues(host, &flow);
}

/* A node that has never heard of the cluster cannot tell a provider that lost its data from a new one. */
static void notice_second_founding(const char *cluster_id) {
    static char first_id[FLOWRING_CLUSTER_ID_SIZE];
    if (first_id[0] == '\0')
        memcpy(first_id, cluster_id, sizeof first_id);
    if (cluster_id[0] == '\0' || strcmp(cluster_id, first_id) == 0)
        return;
    if (!state_was_lost())
        fail("a second cluster was founded");
    excuse_lines_read_again();
}

static bool follows_advice_to_move(struct host *host, const char *message) {
    static const char advice[] = "set move-from to ";
    const char *found = strstr(message, advice);
    if (found == NULL || !state_was_lost())
        return false;
    (void)snprintf(host->move_from, sizeof host->move_from, "%s", found + strlen(advice));
    feats.moves++;
    return true;
}

static bool can_go_on(struct host *host) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_error error;
    enum flowring_status failure = flowring_node_status_get(host->node, &status, &error);
    feats.zombies_woken += failure == FLOWRING_TAKEN_OVER;
    copies_observe(host);
    if (failure != FLOWRING_OK && failure != FLOWRING_SYSTEM && failure != FLOWRING_TAKEN_OVER &&
        !follows_advice_to_move(host, error.message))
        fail("has failed: %s", error.message);
    notice_second_founding(status.cluster_id);
    feats.nodes_failed += failure != FLOWRING_OK;
    /* A removed node lingers, so that whoever removed it can take its disk away. */
    return failure == FLOWRING_OK && !host->must_close &&
           (status.state != FLOWRING_REMOVED || !roll_one_in(4));
}

static void watch(struct host *host) {
    while (can_go_on(host)) {
        struct flowring_event event = {.size = sizeof event};
        if (flowring_event_next(host->node, &event, WATCH_MS) == FLOWRING_OK) {
            trace("%s", event.message);
            feats.nodes_evicted += strstr(event.message, "it missed") != NULL;
            feats.positions_restored += strstr(event.message, "is restored from the members") != NULL;
            feats.roles_handed_on += strstr(event.message, "hands the primary's role on") != NULL;
            if (event.kind == FLOWRING_EVENT_FLOW)
                follow_flow(host);
            continue;
        }
        for (size_t i = 0; i < QUEUE_COUNT; i++) {
            struct flowring_queue_status status = {.size = sizeof status};
            flowring_queue_status_get(host->queues[i], &status);
            audit_limits(i, &status);
        }
    }
}

static void serve(struct host *host) {
    struct fiber *workers[WORKER_COUNT];
    for (size_t kind = 0; kind < WORKER_COUNT; kind++)
        workers[kind] = worker_start(host, kind);
    watch(host);
    trace("is closing");
    host->must_close = true;
    flowring_shutdown(host->node);
    for (size_t kind = 0; kind < WORKER_COUNT; kind++)
        fiber_join(workers[kind]);
}

/* A dead process cannot be asked, so this looks into its memory. */
static struct flowring_node *take_node(struct host *host) {
    struct flowring_node *node = host->node;
    copies_observe(host);
#define ADD_COUNTER(name, help) feats.counters.name += node != NULL ? node->runtime.counters.name : 0;
    COUNTER_TABLE(ADD_COUNTER)
#undef ADD_COUNTER
    if (node != NULL && node->runtime.counters.journal_damage_found > 0 && !host->may_be_damaged)
        fail("%s has found damage that nothing should have caused", host->machine->id);
    host->node = NULL;
    host->is_zombie = false;
    host->flow_version = 0;
    return node;
}

static void note_end(struct host *host) {
    if (!host->is_up)
        return;
    host->is_up = false;
    host->ended_ns = now_ns;
    if (plan.durability == DURABILITY_MEMORY) {
        excuse_loss(now_ns);
        host_forget_commits(host);
    }
}

static void *run(void *argument) {
    struct host *host = argument;
    for (fiber_sleep(host->delay_ns); !host->is_retired; fiber_sleep(roll_magnitude(MS(1), MS(300)))) {
        host->must_close = false;
        host->is_up = true;
        if (open_node(host) && open_queues(host, &plan.first_flow))
            serve(host);
        flowring_close(take_node(host));
        note_end(host);
    }
    return NULL;
}

/* ---- From outside ---- */

void host_init(size_t index) {
    struct host *host = &hosts[index];
    machine_init(index);
    host->machine = &machines[index];
    for (size_t kind = 0; kind < WORKER_COUNT; kind++)
        host->logs[kind].is_kept = kind <= PRODUCER && !roll_one_in(3);
    host_forget_commits(host);
}

void host_start(struct host *host, uint64_t delay_ns) {
    host->delay_ns = delay_ns;
    fiber_start(host->machine, run, host);
}

void host_kill(struct host *host) {
    copies_note_death(host);
    take_node(host);
    note_end(host);
    machine_kill_process(host->machine);
}

void host_cut_power(struct host *host) {
    copies_note_death(host);
    take_node(host);
    note_end(host);
    machine_cut_power(host->machine);
}

void host_forget_commits(struct host *host) {
    for (struct commit_log *log = host->logs; log < host->logs + WORKER_COUNT; log++) {
        log->last_done_number = 0;
        list_init(&log->unknown);
    }
}

/* These look without the lock, because only one instant, on all machines, shows that nothing is under way. */
enum flowring_node_state host_state(const struct host *host) {
    return host->node != NULL ? host->node->balancer.state : FLOWRING_DISCONNECTED;
}

static const struct file *record_of(const struct host *host) {
    return host->machine != NULL ? disk_find(&host->machine->disk, "membership") : NULL;
}

static bool recorded_roster(const struct host *host, struct roster *roster) {
    const struct file *file = record_of(host);
    if (file == NULL)
        return false;
    struct decoder record = decoder_of((struct flowring_slice){file->bytes, file->size});
    (void)decode_slice(&record);
    (void)decode_slice(&record);
    return roster_decode_whole(&record, roster, now_ns);
}

bool hosts_have_a_stranger(void) {
    bool has_stranger = false;
    for (const struct host *host = hosts; host < hosts + MACHINE_COUNT_MAX; host++) {
        struct roster roster = {0};
        if (recorded_roster(host, &roster))
            for (const struct host *other = hosts; other < hosts + MACHINE_COUNT_MAX; other++)
                has_stranger |= record_of(other) != NULL && roster_find(&roster, other->machine->id) == NULL;
        roster_fini(&roster);
    }
    return has_stranger;
}

uint64_t host_progress(const struct host *host) {
    return host_state(host) == FLOWRING_CONNECTED ? host->node->membership->progress.number : UINT64_MAX;
}

bool host_is_drained(const struct host *host) {
    return host_state(host) == FLOWRING_CONNECTED && host->has_put_in_calm &&
           store_held(&host->node->store).count == 0 && list_is_empty(&host->node->store.transactions) &&
           copies_are_settled(host);
}

void host_describe(const struct host *host) {
    trace("%s is %s%s, with flow %" PRIu64, host->machine->id, flowring_node_state_name(host_state(host)),
          host->has_put_in_calm ? "" : " and has yet to put", host->flow_version);
    if (host->node == NULL)
        return;
    copies_trace(host);
    LIST_EACH (queue, &host->node->store.queues, struct store_queue, entry)
        LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
            if (shelf->parcel_count > 0)
                trace("    %s: %" PRIu64 " on a shelf of kind %d for \"%s\"", queue->name, shelf->tally.count,
                      shelf->key.kind, shelf->key.node);
}
