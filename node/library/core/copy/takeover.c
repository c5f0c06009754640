/*
 * Takes over a lost member, on a thread of its own: opens the mirror as a stand-in, has the host recover it,
 * and is its host until it is offloaded. The thread takes this node's lock and the stand-in's in turn, never
 * both.
 */
#include "node/library/core/membership.h"
#include "node/library/core/sized.h"
#include "transport/io/linux.h"

#include <stdio.h>

#define REVIEW_NS (20 * MILLISECOND_NS)
#define RETRY_NS SECOND_NS

/* What the thread copies from this node, for the stand-in. */
struct hosting {
    struct takeover *takeover;
    struct flowring_node *stand_in;
    bool is_recovered;
    bool has_no_provider;
    ARRAY(struct member) members;
    uint64_t members_revision, told_revision;
    struct cluster_view cluster;
    struct keyring keyring;
};

/* ---- With this node's lock ---- */

/* Returns whether to go on. */
static bool pause_for(struct takeover *takeover, uint64_t pause_ns) {
    struct flowring_node *node = takeover->node;
    monitor_sleep(&node->monitor, (struct condition){flag_is_set, &takeover->thread.must_stop, 0},
                  linux_now_ns() + pause_ns);
    return !takeover->thread.must_stop && node->runtime.failure == FLOWRING_OK;
}

static void set_note(struct takeover *takeover, const char *note) {
    (void)snprintf(takeover->status.note, sizeof takeover->status.note, "%.255s", note);
}

static void announce_end(struct takeover *takeover) {
    struct flowring_node *node = takeover->node;
    node->copies.has_news = true;
    node->runtime.counters.takeovers_finished += takeover->status.is_done;
    runtime_post(&node->runtime, FLOWRING_EVENT_COPIES, "the takeover of %s is %s", takeover->status.id,
                 takeover->status.is_done ? "done" : "impossible");
}

/* Until another node has been seen to lead since the fence, a write of the owner's could still land. */
static bool may_read_receipts(const struct takeover *takeover) {
    const struct election_view *roles = &takeover->node->roles;
    const char *primary_id = roles->leaders[FLOWRING_PRIMARY].id;
    return primary_id[0] != '\0' && strcmp(primary_id, takeover->status.id) != 0 &&
           roles->observed_ns > takeover->fenced_ns;
}

static void copy_news(struct hosting *hosting) {
    struct flowring_node *node = hosting->takeover->node;
    const struct copies *copies = &node->copies;
    hosting->keyring = node->keyring;
    hosting->cluster = node->sources.cluster;
    hosting->cluster.is_known &= !hosting->has_no_provider && may_read_receipts(hosting->takeover);
    if (hosting->members_revision == copies->members_revision ||
        !ARRAY_RESERVE(&hosting->members, copies->members.count))
        return;
    hosting->members_revision = copies->members_revision;
    hosting->members.count = copies->members.count;
    memcpy(hosting->members.items, copies->members.items, copies->members.count * sizeof(struct member));
}

static bool find_strategy(struct membership *membership, const char *name, struct rule *rule) {
    struct share share;
    bool is_found = false;
    monitor_lock(&membership->monitor);
    ARRAY_EACH (row, &membership->cluster.agent.roster.rows)
        for (size_t i = 0; !is_found && activity_share_at(&row->activity, i, &share); i++)
            is_found = strcmp(share.name, name) == 0 && rule_parse(flowring_text(share.strategy), rule);
    monitor_unlock_unchanged(&membership->monitor);
    return is_found;
}

/* Keys must go to their owners, so a queue is opened only by a strategy that some member has for it. */
static bool find_config(const struct flowring_node *node, const char *name, struct queue_config *config) {
    const struct flowring_queue *queue = index_find(&node->queues, name, by_name);
    if (queue != NULL) {
        *config = queue->balanced.config;
        return true;
    }
    return node->membership != NULL &&
           queue_config_parse(NULL, node->config.durability, config, NULL) == FLOWRING_OK &&
           find_strategy(node->membership, name, &config->rule);
}

static struct known_store known_store_of(const struct takeover *takeover) {
    struct membership *membership = takeover->node->membership;
    monitor_lock(&membership->monitor);
    const struct roster_row *row = roster_find(&membership->cluster.agent.roster, takeover->status.id);
    struct known_store known = row != NULL ? row->store : (struct known_store){.progress = 0};
    monitor_unlock_unchanged(&membership->monitor);
    return known;
}

/* ---- Without it ---- */

static void tell_news(struct hosting *hosting) {
    struct flowring_node *stand_in = hosting->stand_in;
    struct copies *copies = &stand_in->copies;
    node_lock(stand_in);
    stand_in->keyring = hosting->keyring;
    sources_set_cluster(&stand_in->sources, &hosting->cluster);
    if (hosting->told_revision != hosting->members_revision &&
        ARRAY_RESERVE(&copies->members, hosting->members.count)) {
        hosting->told_revision = hosting->members_revision;
        copies->members.count = hosting->members.count;
        memcpy(copies->members.items, hosting->members.items, hosting->members.count * sizeof(struct member));
        screen_open_links(stand_in);
        node_hear_members(stand_in, copies->members.items, copies->members.count, FLOWRING_OFFLOADING);
    }
    node_unlock(stand_in);
}

/* The stand-in cannot ask the members for a position that the provider has lost, so then it marks. */
static void settle_a_source(struct hosting *hosting) {
    struct flowring_node *node = hosting->takeover->node;
    struct flowring_node *stand_in = hosting->stand_in;
    struct provider_call call;
    node_lock(stand_in);
    bool has_call = provider_call_start(&stand_in->sources, linux_now_ns(), &call);
    node_unlock(stand_in);
    if (!has_call)
        return;
    node_run_provider_call(node, &call);

    node_lock(node);
    if (node->membership != NULL)
        membership_exchange(node);
    hosting->cluster = node->sources.cluster;
    node_unlock(node);

    node_lock(stand_in);
    sources_set_cluster(&stand_in->sources, &hosting->cluster);
    provider_call_finish(&call, linux_now_ns());
    if (call.source->is_in_doubt && hosting->cluster.is_current)
        sources_release_all(&stand_in->sources);
    encoder_fini(&stand_in->sources.outgoing);
    node_unlock(stand_in);
}

static void list_closed_queues(struct flowring_node *stand_in, struct encoder *names) {
    node_lock(stand_in);
    LIST_EACH (queue, &stand_in->store.queues, struct store_queue, entry)
        if (!store_queue_is_open(queue) && store_queue_held(queue).count > 0)
            encode_name(names, queue->name);
    monitor_unlock_unchanged(&stand_in->monitor);
}

/* A recovery that the stand-in's shutdown has cut short does not count, whatever it says. */
static bool recover(const struct hosting *hosting) {
    const struct takeover *takeover = hosting->takeover;
    const struct copies *copies = &takeover->node->copies;
    struct flowring_node *stand_in = hosting->stand_in;
    bool is_recovered = copies->recover == NULL ||
                        copies->recover(copies->context, stand_in, takeover->status.id) == FLOWRING_OK;
    node_lock(stand_in);
    is_recovered &= monitor_check(&stand_in->monitor, NULL) == FLOWRING_OK;
    monitor_unlock_unchanged(&stand_in->monitor);
    return is_recovered;
}

static void open_queues(struct hosting *hosting, struct flowring_error *note) {
    struct flowring_node *node = hosting->takeover->node;
    struct encoder names = {0};
    struct queue_config config;
    char name[NAME_SIZE];
    list_closed_queues(hosting->stand_in, &names);
    for (struct decoder each = decoder_of(encoder_slice(&names)); each.left > 0;) {
        decode_name(&each, name);
        node_lock(node);
        bool is_found = find_config(node, name, &config);
        monitor_unlock_unchanged(&node->monitor);
        if (!is_found) {
            error_write(note, "waiting for the queue \"%s\" to be opened", name);
            continue;
        }
        node_lock(hosting->stand_in);
        (void)node_open_queue(hosting->stand_in, name, &config);
        node_unlock(hosting->stand_in);
    }
    encoder_fini(&names);
}

static void pass_on_bulletins(const struct hosting *hosting) {
    struct flowring_node *node = hosting->takeover->node;
    struct flowring_event event = {.size = sizeof event};
    while (flowring_event_next(hosting->stand_in, &event, 0) == FLOWRING_OK) {
        if (event.kind != FLOWRING_EVENT_BULLETIN)
            continue;
        node_lock(node);
        runtime_post_as(&node->runtime, event.severity, event.kind, "in taking over %.100s: %.390s",
                        hosting->takeover->status.id, event.message);
        node_unlock(node);
    }
}

/* It is stored, since the stand-in's own work hides the signs from its next run. */
#define SHORTFALL_KEY state_key_of(STATE_PROGRESS, "shortfall").text

static bool has_shortfall(const struct store *store, uint64_t incarnation) {
    return slice_equal(store_state(store, SHORTFALL_KEY),
                       (struct flowring_slice){&incarnation, sizeof incarnation});
}

static void note_shortfall(struct store *store, uint64_t incarnation) {
    if (!has_shortfall(store, incarnation))
        store_set_state(store, SHORTFALL_KEY, (struct flowring_slice){&incarnation, sizeof incarnation});
}

/* Fills in all of the status but who and which. */
static enum flowring_status review(struct hosting *hosting, struct flowring_takeover_status *status,
                                   struct flowring_error *note) {
    struct flowring_node *stand_in = hosting->stand_in;
    tell_news(hosting);
    settle_a_source(hosting);
    hosting->is_recovered = hosting->is_recovered || recover(hosting);
    if (hosting->is_recovered)
        open_queues(hosting, note);
    else
        error_write(note, "waiting for its sinks to recover");
    pass_on_bulletins(hosting);

    node_lock(stand_in);
    struct tally held = store_held(&stand_in->store);
    status->held_count = held.count;
    status->held_bytes = held.bytes;
    if (stand_in->runtime.counters.flowfiles_lost > 0)
        note_shortfall(&stand_in->store, status->incarnation);
    status->falls_short |= has_shortfall(&stand_in->store, status->incarnation);
    if (note->message[0] == '\0' && held.count == 0 && !sources_are_settled(&stand_in->sources))
        error_write(note, "waiting for another primary, to settle its source's last commits");
    status->is_done = note->message[0] == '\0' && stand_in->balancer.peer_count > 0 &&
                      balancer_is_offloaded(&stand_in->balancer, note);
    enum flowring_status failure = runtime_check(&stand_in->runtime, note);
    monitor_unlock_unchanged(&stand_in->monitor);
    return failure;
}

/* ---- The thread. These are called with this node's lock, and let go of it meanwhile. ---- */

static enum flowring_status open_stand_in(struct hosting *hosting, struct flowring_error *error) {
    struct takeover *takeover = hosting->takeover;
    struct flowring_node *node = takeover->node;
    struct node_config *config = malloc(sizeof *config);
    if (config == NULL)
        return FAIL_NO_MEMORY(error);
    *config = node->config;
    name_copy(config->id, takeover->status.id);
    config->copies = COPIES_ONE;
    config->min_copies = config->min_nodes = config->io_threads = 1;
    config->io.sqpoll = false;
    int size = snprintf(config->data_dir, PATH_MAX, "%s/" MIRRORS_NAME "/%s",
                        node->store.journal.custody.directory, config->id);
    struct known_store known =
        node->membership != NULL ? known_store_of(takeover) : (struct known_store){.progress = 0};
    copy_news(hosting);

    node_unlock(node);
    enum flowring_status status =
        size < PATH_MAX && name_will_do_for_a_file(config->id)
            ? node_open_stand_in(config, &hosting->keyring, takeover->status.incarnation, &hosting->stand_in,
                                 error)
            : FAIL(error, FLOWRING_DAMAGED, "its id will not do as the name of a mirror");
    free(config);
    if (status == FLOWRING_OK) {
        struct store *store = &hosting->stand_in->store;
        node_lock(hosting->stand_in);
        if (store_is_damaged(store) || progress_is_behind(&hosting->stand_in->sources, known))
            note_shortfall(store, takeover->status.incarnation);
        if (node->membership != NULL)
            progress_take_over(&hosting->stand_in->sources, known);
        node_unlock(hosting->stand_in);
    }
    node_lock(node);
    return status;
}

/* It stays open once it is offloaded, since peers may ask again until the plan says so. */
static enum flowring_status host(struct hosting *hosting, struct flowring_error *note) {
    struct takeover *takeover = hosting->takeover;
    struct flowring_node *node = takeover->node;
    enum flowring_status failure = FLOWRING_OK;
    takeover->stand_in = hosting->stand_in;
    while (failure == FLOWRING_OK && pause_for(takeover, hosting->told_revision == 0 ? 0 : REVIEW_NS)) {
        struct flowring_takeover_status status = takeover->status;
        *note = (struct flowring_error){""};
        copy_news(hosting);
        node_unlock(node);
        failure = review(hosting, &status, note);
        node_lock(node);
        if (takeover->status.is_done || failure != FLOWRING_OK)
            continue;
        takeover->status.held_count = status.held_count;
        takeover->status.held_bytes = status.held_bytes;
        takeover->status.falls_short = status.falls_short;
        set_note(takeover, note->message);
        if ((takeover->status.is_done = status.is_done))
            announce_end(takeover);
    }
    takeover->stand_in = NULL;
    node_unlock(node);
    flowring_close(hosting->stand_in);
    node_lock(node);
    return failure;
}

static void attempt(struct takeover *takeover) {
    struct flowring_node *node = takeover->node;
    struct flowring_error error = {""};
    struct hosting *hosting = runtime_allocate(&node->runtime, sizeof *hosting);
    if (hosting == NULL)
        return;
    hosting->takeover = takeover;
    hosting->has_no_provider = node->election.state[FLOWRING_PRIMARY].read_state == NULL;
    enum flowring_status status = open_stand_in(hosting, &error);
    takeover->status.is_impossible = status == FLOWRING_DAMAGED;
    if (status == FLOWRING_OK)
        status = host(hosting, &error);
    if (status != FLOWRING_OK &&
        strncmp(takeover->status.note, error.message, sizeof takeover->status.note - 1) != 0) {
        RUNTIME_ALARM(&node->runtime, "cannot take over %.100s: %.380s", takeover->status.id, error.message);
        set_note(takeover, error.message);
    }
    if (takeover->status.is_impossible)
        announce_end(takeover);
    keyring_wipe(&hosting->keyring);
    ARRAY_FINI(&hosting->members);
    free(hosting);
}

static void *run(void *argument) {
    struct takeover *takeover = argument;
    node_lock(takeover->node);
    for (uint64_t pause_ns = 0; pause_for(takeover, pause_ns); pause_ns = RETRY_NS)
        if (!takeover->status.is_impossible)
            attempt(takeover);
    takeover->has_ended = true;
    runtime_wake(&takeover->node->runtime);
    node_unlock(takeover->node);
    return NULL;
}

/* ---- Starting and stopping it ---- */

struct takeover *takeover_find(const struct copies *copies, const char *id) {
    LIST_EACH (takeover, &copies->takeovers, struct takeover, entry)
        if (strcmp(takeover->status.id, id) == 0)
            return takeover;
    return NULL;
}

static bool is_due_here(const struct flowring_node *node, const struct member *member) {
    return member != NULL && member->plan.takeover == FLOWRING_TAKEOVER_UNDER_WAY &&
           strcmp(member->plan.whole.id, node->config.id) == 0;
}

/* Returns false if it must be tried again. */
static bool begin(struct flowring_node *node, const struct member *member) {
    struct copies *copies = &node->copies;
    const struct takeover *other = takeover_find(copies, member->id);
    struct flowring_error error;
    if (other != NULL)
        return !other->thread.must_stop;
    if (!keeper_has_let_go(&copies->keeper, member->id) ||
        member->plan.incarnation > copies->view.recorded_serial)
        return false;
    struct takeover *takeover = runtime_allocate(&node->runtime, sizeof *takeover);
    if (takeover == NULL)
        return false;
    node->monitor.guest_turn = NULL; /* A turn may join the thread, so that thread must take none. */
    takeover->node = node;
    takeover->fenced_ns = linux_now_ns();
    takeover->status = (struct flowring_takeover_status){
        .size = sizeof takeover->status, .incarnation = member->plan.incarnation, .held_count = UINT64_MAX};
    name_copy(takeover->status.id, member->id);
    enum flowring_status status = thread_start(&takeover->thread, run, takeover, "flowring-take", &error);
    if (status == FLOWRING_OK) {
        list_append(&copies->takeovers, &takeover->entry);
    } else {
        runtime_fail(&node->runtime, status, &error);
        free(takeover);
    }
    return true;
}

/* The host's recovery may be waiting on the stand-in. */
static void ask_to_stop(struct takeover *takeover) {
    if (!takeover->thread.must_stop && takeover->stand_in != NULL)
        flowring_shutdown(takeover->stand_in);
    takeover->thread.must_stop = true;
}

static void reap(struct takeover *takeover) {
    ASSERT(pthread_join(takeover->thread.id, NULL) == 0);
    list_remove(&takeover->entry);
    free(takeover);
}

void takeovers_step(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    if (copies->is_closing)
        return;
    LIST_EACH_SAFE (takeover, &copies->takeovers, struct takeover, entry) {
        const struct member *member = copies_find(copies, takeover->status.id);
        if (!is_due_here(node, member) || member->plan.incarnation != takeover->status.incarnation)
            ask_to_stop(takeover);
        if (takeover->has_ended) {
            reap(takeover);
            runtime_wake(&node->runtime);
        }
    }
    if (!copies->has_takeover_to_begin)
        return;
    copies->has_takeover_to_begin = false;
    ARRAY_EACH (member, &copies->members)
        copies->has_takeover_to_begin |= is_due_here(node, member) && !begin(node, member);
}

void takeovers_stop(struct flowring_node *node) {
    node_lock(node);
    node->copies.is_closing = true;
    for (struct takeover *takeover;
         (takeover = LIST_FIRST(&node->copies.takeovers, struct takeover, entry)) != NULL;) {
        ask_to_stop(takeover);
        monitor_sleep_until_set(&node->monitor, &takeover->has_ended);
        reap(takeover);
    }
    node_unlock(node);
}

bool flowring_takeover_at(struct flowring_node *node, size_t index, struct flowring_takeover_status *status) {
    if (!node_can_fill(node, status, "flowring_takeover_status"))
        return false;
    bool exists = false;
    node_lock(node);
    LIST_EACH (takeover, &node->copies.takeovers, struct takeover, entry) {
        if ((exists = index-- == 0)) {
            sized_copy(status, &takeover->status);
            break;
        }
    }
    monitor_unlock_unchanged(&node->monitor);
    return exists;
}
