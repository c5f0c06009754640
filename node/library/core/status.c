/* What a host can see of a node: status, counters and events. */
#include "node/library/core/membership.h"
#include "node/library/core/sized.h"
#include "transport/io/linux.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *name;
    const char *help;
    size_t offset;
} COUNTERS[] = {
#define COUNTER_ROW(name, help) {#name, help, offsetof(struct counters, name)},
    COUNTER_TABLE(COUNTER_ROW)
#undef COUNTER_ROW
};

const char *flowring_version(void) {
    return FLOWRING_VERSION;
}

void flowring_free(void *memory) {
    free(memory);
}

const char *flowring_status_name(enum flowring_status status) {
    switch (status) {
    case FLOWRING_OK:
        return "ok";
    case FLOWRING_AGAIN:
        return "try again";
    case FLOWRING_FULL:
        return "full";
    case FLOWRING_END:
        return "end";
    case FLOWRING_INVALID:
        return "invalid";
    case FLOWRING_TOO_LARGE:
        return "too large";
    case FLOWRING_NO_MEMORY:
        return "out of memory";
    case FLOWRING_SYSTEM:
        return "system error";
    case FLOWRING_DAMAGED:
        return "damaged";
    case FLOWRING_IN_USE:
        return "in use";
    case FLOWRING_NOT_PRIMARY:
        return "not primary";
    case FLOWRING_CLOSED:
        return "closed";
    case FLOWRING_TAKEN_OVER:
        return "taken over";
    }
    return "unknown";
}

/* A hosted node has no coordinator to declare its offload done. */
static enum flowring_node_state own_state(const struct flowring_node *node, struct flowring_error *note) {
    bool is_done =
        node->balancer.state == FLOWRING_OFFLOADING && balancer_is_offloaded(&node->balancer, note);
    return is_done && node->membership == NULL ? FLOWRING_OFFLOADED : node->balancer.state;
}

static void describe_members_trouble(const struct flowring_node *node, struct flowring_error *trouble) {
    const struct agent *agent = &node->membership->cluster.agent;
    if (agent->activity.trouble[0] != '\0')
        error_write(trouble, "%s: %s", node->config.id, agent->activity.trouble);
    ARRAY_EACH (row, &agent->roster.rows) {
        if (trouble->message[0] == '\0' && row->activity.trouble[0] != '\0' &&
            strcmp(row->member.id, node->config.id) != 0)
            error_write(trouble, "%s: %s", row->member.id, row->activity.trouble);
    }
}

static void describe_membership(const struct flowring_node *node, struct flowring_node_status *status) {
    const struct agent *agent = &node->membership->cluster.agent;
    monitor_lock(&node->membership->monitor);
    struct flowring_error trouble = node->membership->view.trouble;
    status->flow_version = node->membership->exchange.flow_version;
    status->cluster_port = address_port(&node->membership->address);
    if (agent->roster.serial != 0)
        memcpy(status->cluster_id, cluster_id_of(agent->roster.lineage).text, sizeof status->cluster_id);
    status->feature_level = roster_level(&agent->roster);
    if (trouble.message[0] == '\0' && !agent->is_served && !agent->is_removed)
        error_write(&trouble, "%s",
                    status->coordinator_id[0] == '\0' ? "there is no coordinator yet"
                                                      : agent->trouble.message);
    if (trouble.message[0] == '\0')
        describe_members_trouble(node, &trouble);
    if (trouble.message[0] == '\0' && balancer_lacks_quorum(&node->balancer))
        error_write(&trouble,
                    "sources wait until %" PRIu64 " members are ready; start more, or lower min-nodes",
                    node->config.min_nodes);
    memcpy(status->trouble, trouble.message, sizeof status->trouble);
    monitor_unlock(&node->membership->monitor);
}

static void describe_io(const struct io_config *config, char name[FLOWRING_IO_NAME_SIZE],
                        char note[sizeof config->note.message]) {
    (void)snprintf(name, FLOWRING_IO_NAME_SIZE, "%s", io_back_end_name(config->back_end));
    memcpy(note, config->note.message, sizeof config->note.message);
}

enum flowring_status flowring_io_choose(const struct flowring_setting *settings,
                                        struct flowring_io_choice *choice, struct flowring_error *error) {
    if (sized_check(choice, "flowring_io_choice", error) != FLOWRING_OK)
        return FLOWRING_INVALID;
    struct node_config config;
    struct io *io;
    enum flowring_status status = node_config_parse(settings, &config, error);
    if (status != FLOWRING_OK || (status = io_create(&config.io, &io, error)) != FLOWRING_OK)
        return status;
    io->stop(io);
    io->destroy(io);

    struct flowring_io_choice now = {.size = sizeof now};
    describe_io(&config.io, now.io, now.note);
    sized_copy(choice, &now);
    return FLOWRING_OK;
}

enum flowring_status flowring_node_status_get(struct flowring_node *node, struct flowring_node_status *status,
                                              struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    if (sized_check(status, "flowring_node_status", error) != FLOWRING_OK)
        return FLOWRING_INVALID;
    struct flowring_node_status now = {.size = sizeof now, .balance_port = address_port(&node->address)};
    name_copy(now.id, node->config.id);
    describe_io(&node->config.io, now.io, now.io_note);

    node_lock(node);
    name_copy(now.primary_id, node->roles.leaders[FLOWRING_PRIMARY].id);
    name_copy(now.coordinator_id, node->roles.leaders[FLOWRING_COORDINATOR].id);
    now.primary_epoch = node->roles.leaders[FLOWRING_PRIMARY].epoch;
    now.coordinator_epoch = node->roles.leaders[FLOWRING_COORDINATOR].epoch;
    now.primary = node_holds(node, FLOWRING_PRIMARY);
    now.coordinator = node_holds(node, FLOWRING_COORDINATOR);
    now.disk_full = store_disk_is_full(&node->store);
    now.state = own_state(node, NULL);
    copies_describe_node(node, &now);
    if (node->membership != NULL)
        describe_membership(node, &now);
    struct flowring_error mistake;
    if (now.trouble[0] == '\0' && balancer_describe_mistake(&node->balancer, &mistake))
        memcpy(now.trouble, mistake.message, sizeof now.trouble);
    enum flowring_status failure = runtime_check(&node->runtime, error);
    node_unlock(node);

    sized_copy(status, &now);
    return failure;
}

static uint64_t held_bytes(const struct flowring_queue *queue) {
    return store_queue_held(queue->balanced.stored).bytes;
}

static struct flowring_queue *fullest_branch(const struct flowring_queue *queue) {
    struct flowring_queue *fullest = queue->branches[0];
    for (size_t i = 1; i < queue->branch_count; i++)
        fullest = held_bytes(queue->branches[i]) > held_bytes(fullest) ? queue->branches[i] : fullest;
    return fullest;
}

enum flowring_status flowring_queue_status_get(struct flowring_queue *queue,
                                               struct flowring_queue_status *status) {
    struct flowring_error wait;
    if (node_is_inherited(queue->node))
        return FLOWRING_CLOSED;
    if (!node_can_fill(queue->node, status, "flowring_queue_status"))
        return FLOWRING_INVALID;
    node_lock(queue->node);
    queue = fullest_branch(queue);
    const struct tally *tallies = queue->balanced.stored->tallies;
    struct tally outbound = store_queue_outbound(queue->balanced.stored);
    struct flowring_queue_status now = {
        .size = sizeof now,
        .queued_count = tallies[SHELF_QUEUED].count,
        .queued_bytes = tallies[SHELF_QUEUED].bytes,
        .outbound_count = outbound.count,
        .outbound_bytes = outbound.bytes,
        .in_doubt_count = queue_in_doubt_count(&queue->balanced),
        .opening_count = queue_opening_count(&queue->balanced),
    };
    if (queue_describe_wait(&queue->balanced, &wait))
        (void)snprintf(now.note, sizeof now.note, "%.255s", wait.message);
    node_unlock(queue->node);
    sized_copy(status, &now);
    return FLOWRING_OK;
}

struct activity node_activity(const struct flowring_node *node) {
    const struct counters *counters = &node->runtime.counters;
    struct activity activity = {.uptime_ms = (linux_now_ns() - node->opened_ns) / MILLISECOND_NS,
                                .put = {counters->flowfiles_put, counters->bytes_put},
                                .acked = {counters->flowfiles_acked, counters->bytes_acked}};
    activity.received_count = counters->flowfiles_queued;
    keyring_describe(&node->keyring, activity.secret_id);
    memcpy(activity.metadata, node->metadata, sizeof activity.metadata);
    LIST_EACH (queue, &node->balancer.queues, struct queue, entry)
        activity.queue_count++;
    return activity;
}

static void describe_activity(const struct activity *activity, struct flowring_member_status *status) {
    status->uptime_ms = activity->uptime_ms;
    status->put_count = activity->put.count;
    status->put_bytes = activity->put.bytes;
    status->acked_count = activity->acked.count;
    status->acked_bytes = activity->acked.bytes;
    status->queue_count = activity->queue_count;
    status->received_count = activity->received_count;
    memcpy(status->metadata, activity->metadata, sizeof status->metadata);
    memcpy(status->secret_id, activity->secret_id, sizeof status->secret_id);
}

/* The coordinator knows best. Between two of them, a working link and a recent heartbeat must do. */
static bool is_in_touch(const struct cluster *cluster, const struct roster_row *row,
                        const struct flowring_member_status *status) {
    if (cluster->agent.is_served && row->activity.priority != PRIORITY_UNKNOWN)
        return true;
    return (status->reachable || (status->send_only && row->member.state != FLOWRING_DISCONNECTED)) &&
           (!cluster->agent.is_served ||
            status->heartbeat_age_ms < 2 * cluster->config.heartbeat_interval_ns / MILLISECOND_NS);
}

static void describe_heartbeat(struct membership *membership, struct flowring_member_status *status) {
    monitor_lock(&membership->monitor);
    const struct roster_row *row = roster_find(&membership->cluster.agent.roster, status->id);
    if (row != NULL) {
        memcpy(status->version, row->version, sizeof status->version);
        memcpy(status->note, row->note, sizeof status->note);
        status->held_count = row->held.count;
        status->held_bytes = row->held.bytes;
        status->held_is_known = row->is_held_final || row->heard_ns != 0;
        status->feature_level = row->level;
        status->store_id = row->store.id;
        status->store_progress = row->store.progress;
        describe_activity(&row->activity, status);
        memcpy(status->trouble, row->activity.trouble, sizeof status->trouble);
        if (row->heard_ns != 0)
            status->heartbeat_age_ms = (linux_now_ns() - row->heard_ns) / MILLISECOND_NS;
        struct debt debt = roster_debt(&membership->cluster.agent.roster, status->id);
        status->in_doubt_count = debt.assigned_count;
        status->awaiting_count = debt.waiting_count;
        status->in_touch = is_in_touch(&membership->cluster, row, status);
    }
    monitor_unlock(&membership->monitor);
}

static void describe_self(const struct flowring_node *node, struct flowring_member_status *status) {
    struct flowring_error note = {""};
    struct tally held = store_held(&node->store);
    struct activity activity = node_activity(node);
    describe_activity(&activity, status);
    status->state = own_state(node, &note);
    status->held_count = held.count;
    status->held_bytes = held.bytes;
    status->held_is_known = status->in_touch = true;
    if (node->membership != NULL)
        return;
    status->heartbeat_age_ms = 0;
    memcpy(status->version, FLOWRING_VERSION, sizeof FLOWRING_VERSION);
    (void)snprintf(status->note, sizeof status->note, "%.255s", note.message);
}

enum flowring_status flowring_set_metadata(struct flowring_node *node, const char *text,
                                           struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    size_t size = strlen(text) + 1;
    if (size > sizeof node->metadata)
        return FAIL(error, FLOWRING_TOO_LARGE, "metadata takes at most %d bytes; shorten it",
                    FLOWRING_METADATA_SIZE - 1);
    node_lock(node);
    memcpy(node->metadata, text, size);
    node_unlock(node);
    return FLOWRING_OK;
}

/* A node that waits on its second copy has no peers yet, but whoever is to help it must see the members. */
static const struct member *member_at(const struct flowring_node *node, size_t index) {
    struct flowring_error wait;
    if (node->balancer.peer_count > 0)
        return index < node->balancer.peer_count ? &node->balancer.peers[index].member : NULL;
    return index < node->copies.members.count && copies_describe_wait(node, &wait)
               ? &node->copies.members.items[index]
               : NULL;
}

bool flowring_member_status_at(struct flowring_node *node, size_t index,
                               struct flowring_member_status *status) {
    if (!node_can_fill(node, status, "flowring_member_status"))
        return false;
    node_lock(node);
    const struct member *member = member_at(node, index);
    bool exists = member != NULL;
    if (exists) {
        bool is_self = strcmp(member->id, node->config.id) == 0;
        struct flowring_member_status now = {
            .size = sizeof now,
            .send_only = member->send_only,
            .reachable =
                is_self || (node->balancer.peer_count > 0 && peer_is_reachable(&node->balancer.peers[index])),
            .primary = strcmp(member->id, node->roles.leaders[FLOWRING_PRIMARY].id) == 0,
            .coordinator = strcmp(member->id, node->roles.leaders[FLOWRING_COORDINATOR].id) == 0,
            .state = member->state,
            .heartbeat_age_ms = UINT64_MAX,
        };
        now.in_touch = now.reachable;
        name_copy(now.id, member->id);
        if (node->kind != NODE_ALONE)
            (void)snprintf(now.address, sizeof now.address, "%s",
                           address_format(copies_own_address_of(node, member)).text);
        if (node->membership != NULL)
            describe_heartbeat(node->membership, &now);
        if (is_self)
            describe_self(node, &now);
        copies_describe_member(node, &now);
        sized_copy(status, &now);
    }
    node_unlock(node);
    return exists;
}

static bool find_own_share(struct flowring_node *node, size_t index, struct share *share) {
    bool exists = false;
    node_lock(node);
    LIST_EACH (queue, &node->balancer.queues, struct queue, entry) {
        if ((exists = index-- == 0)) {
            *share = share_of_queue(queue, queue_age_ms(&node->ages, queue->stored));
            break;
        }
    }
    node_unlock(node);
    return exists;
}

static bool find_heard_share(struct membership *membership, const char *id, size_t index,
                             struct share *share) {
    monitor_lock(&membership->monitor);
    const struct roster_row *row = roster_find(&membership->cluster.agent.roster, id);
    bool exists = row != NULL && activity_share_at(&row->activity, index, share);
    if (exists && row->heard_ns != 0)
        share_grow_older(share, (linux_now_ns() - row->heard_ns) / SECOND_NS);
    monitor_unlock(&membership->monitor);
    return exists;
}

static double fullness_of(struct tally tally, struct tally limit) {
    return MAX((double)tally.count / (double)MAX(limit.count, 1),
               (double)tally.bytes / (double)MAX(limit.bytes, 1));
}

bool flowring_share_status_at(struct flowring_node *node, const char *member_id, size_t index,
                              struct flowring_share_status *status) {
    if (!node_can_fill(node, status, "flowring_share_status"))
        return false;
    struct share share;
    bool exists =
        strcmp(member_id, node->config.id) == 0
            ? find_own_share(node, index, &share)
            : node->membership != NULL && find_heard_share(node->membership, member_id, index, &share);
    if (!exists)
        return false;
    struct flowring_share_status now = {
        .size = sizeof now,
        .queued_count = share.queued.count,
        .queued_bytes = share.queued.bytes,
        .outbound_count = share.outbound.count,
        .outbound_bytes = share.outbound.bytes,
        .max_count = share.limit.count < UINT64_MAX / 4 ? share.limit.count : UINT64_MAX,
        .max_bytes = share.limit.bytes,
        .in_doubt_count = share.in_doubt_count,
        .oldest_age_s = share.oldest_age_s,
        .stalled_s = share.stalled_s,
        .fullness = MAX(fullness_of(share.queued, share.limit), fullness_of(share.outbound, share.limit)),
    };
    name_copy(now.queue, share.name);
    memcpy(now.strategy, share.strategy, sizeof now.strategy);
    sized_copy(status, &now);
    return true;
}

/* Bulletins that have yet to reach the coordinator come last. */
bool flowring_bulletin_at(struct flowring_node *node, size_t index, struct flowring_bulletin *bulletin) {
    if (!node_can_fill(node, bulletin, "flowring_bulletin"))
        return false;
    if (node->membership == NULL)
        return false;
    const struct agent *agent = &node->membership->cluster.agent;
    monitor_lock(&node->membership->monitor);
    const struct bulletin *found = bulletins_at(&agent->bulletins, index);
    if (found == NULL)
        found = bulletins_at(&agent->outbox, index - (agent->bulletins.end - agent->bulletins.first));
    if (found != NULL) {
        struct flowring_bulletin now = {.size = sizeof now, .time_ms = found->time_ms};
        name_copy(now.node_id, found->node_id);
        memcpy(now.message, found->text.message, sizeof now.message);
        sized_copy(bulletin, &now);
    }
    monitor_unlock(&node->membership->monitor);
    return found != NULL;
}

void flowring_bulletin_post_as(struct flowring_node *node, enum flowring_severity severity,
                               const char *message) {
    if (node_is_inherited(node))
        return;
    node_lock(node);
    runtime_post_as(&node->runtime, severity, FLOWRING_EVENT_BULLETIN, "%s", message);
    node_unlock(node);
}

void flowring_bulletin_post(struct flowring_node *node, const char *message) {
    flowring_bulletin_post_as(node, FLOWRING_SEVERITY_WARNING, message);
}

bool flowring_counter_at(struct flowring_node *node, size_t index, struct flowring_counter *counter) {
    if (!node_can_fill(node, counter, "flowring_counter"))
        return false;
    if (index >= COUNT_OF(COUNTERS))
        return false;
    struct flowring_counter now = {sizeof now, COUNTERS[index].name, COUNTERS[index].help, 0};
    node_lock(node);
    memcpy(&now.value, (const char *)&node->runtime.counters + COUNTERS[index].offset, sizeof now.value);
    node_unlock(node);
    sized_copy(counter, &now);
    return true;
}

static bool has_event(const struct condition *condition) {
    const struct runtime *runtime = condition->subject;
    return runtime->events_taken < runtime->events_posted;
}

enum flowring_status flowring_event_next(struct flowring_node *node, struct flowring_event *event,
                                         int timeout_ms) {
    if (node_is_inherited(node))
        return FLOWRING_CLOSED;
    if (sized_check(event, "flowring_event", NULL) != FLOWRING_OK)
        return FLOWRING_INVALID;
    struct runtime *runtime = &node->runtime;
    node_lock(node);
    enum flowring_status status =
        monitor_await(&node->monitor, (struct condition){has_event, runtime, 0},
                      &(struct timeout){timeout_ms, 0}, &node->event_notifier, NULL);
    if (status == FLOWRING_OK) {
        const struct event *oldest = &runtime->events[runtime->events_taken++ % EVENT_COUNT_MAX];
        struct flowring_event now = {.size = sizeof now, .kind = oldest->kind, .severity = oldest->severity};
        memcpy(now.message, oldest->text.message, sizeof now.message);
        sized_copy(event, &now);
    }
    node_unlock(node);
    return status;
}

int flowring_event_fd(struct flowring_node *node) {
    if (node_is_inherited(node))
        return -1;
    node_lock(node);
    int fd = notifier_fd(&node->event_notifier);
    node_unlock(node);
    return fd;
}
