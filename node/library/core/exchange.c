/* Carries news between the data path and the membership, under the node's lock and briefly the membership's.
 * The membership calls for an exchange when it has news. The data path's counts change with every batch, so
 * they go up on a timer. */
#include "node/library/core/membership.h"

#include <inttypes.h>
#include <stdio.h>

#define REPORT_NS (200 * MILLISECOND_NS)

/* ---- Up ---- */

static void note_if_occupied(const void *entry, VISIT visit, void *names) {
    const struct store_queue *queue = *(void *const *)entry;
    if ((visit == postorder || visit == leaf) && store_queue_held(queue).count + queue->prepared.count > 0)
        encode_name(names, queue->name);
}

static void report_copies(struct flowring_node *node, struct copies_report *report) {
    const struct copies *copies = &node->copies;
    const struct journal *journal = &node->store.journal;
    uint64_t tight_bytes = KEEPER_TIGHT_SEGMENT_COUNT * journal->config.segment_bytes;
    *report = (struct copies_report){
        .is_confirmed = copies->is_confirmed && (journal->gate.is_open || copies->plan.whole.generation == 0),
        .incarnation = network_config(&node->network)->incarnation,
        .asks = copies->asks,
        .journal_bytes = journal->live_bytes,
        .room_bytes = journal->space.free_bytes - MIN(journal->space.free_bytes, tight_bytes),
    };
    if (node->config.copies == COPIES_TWO)
        store_watch_room(&node->store);
    LIST_EACH (takeover, &copies->takeovers, struct takeover, entry)
        takeover_status_encode(&report->takeovers, &takeover->status);
    ARRAY_EACH (member, &copies->members) {
        if (strcmp(member->plan.whole.id, node->config.id) == 0 && copies->is_keeping &&
            keeper_lacks(&copies->keeper, member->id)) {
            encode_name(&report->lacked, member->id);
            encode_number(&report->lacked, member->plan.whole.generation);
        }
    }
}

static void report_load(struct flowring_node *node, struct load_report *load) {
    struct flowring_error what_is_left = {""};
    load->roster_serial =
        state_is_leaving(node->balancer.state) ? node->membership->exchange.roster_serial : 0;
    load->held = store_held(&node->store);
    load->progress = node->membership->progress.safe_number;
    load->quorum = node->balancer.has_quorum ? node->config.min_nodes : 0;
    load->is_offloaded =
        state_is_leaving(node->balancer.state) && balancer_is_offloaded(&node->balancer, &what_is_left);
    (void)snprintf(load->note, sizeof load->note, "%.255s", what_is_left.message);
    load->has_failed = node->runtime.failure != FLOWRING_OK;
    report_copies(node, &load->copies);
    twalk_r(node->store.queue_index.root, note_if_occupied, encoder_reset(&load->occupied));
}

static void pass_bulletins_up(struct flowring_node *node, struct membership *membership) {
    const struct runtime *runtime = &node->runtime;
    membership->exchange.events_seen =
        MAX(membership->exchange.events_seen + EVENT_COUNT_MAX, runtime->events_posted) - EVENT_COUNT_MAX;
    for (; membership->exchange.events_seen < runtime->events_posted; membership->exchange.events_seen++) {
        const struct event *event = &runtime->events[membership->exchange.events_seen % EVENT_COUNT_MAX];
        if (event->kind != FLOWRING_EVENT_BULLETIN && event->kind != FLOWRING_EVENT_FAILED)
            continue;
        struct bulletin bulletin = {"", wall_clock_ms(), event->text};
        name_copy(bulletin.node_id, node->config.id);
        bulletins_add(&membership->cluster.agent.outbox, &bulletin);
        runtime_wake(&membership->runtime);
    }
}

static void pass_news_up(struct flowring_node *node) {
    struct membership *membership = node->membership;
    struct agent *agent = &membership->cluster.agent;
    struct load_report load = {0};
    struct activity activity = node_activity(node);
    LIST_EACH (queue, &node->balancer.queues, struct queue, entry) {
        struct share share = share_of_queue(queue, queue_age_ms(&node->ages, queue->stored));
        activity_add_share(&activity, &share);
    }
    activity_add_debts(&activity, &node->balancer);
    encode_raw(&activity.lists[LIST_OF_PROCESSORS], node->processors.data, node->processors.size);
    node_add_links(node, &activity);
    fitness_describe(node, &activity);
    report_load(node, &load);

    monitor_lock(&membership->monitor);
    membership->eligibility.state = node->balancer.state;
    membership->eligibility.has_failed = node->runtime.failure != FLOWRING_OK;
    (void)fitness_report_hang(membership, &activity);
    agent_report(&membership->cluster, &load, &activity);
    if (node->sources.outgoing.size > 0)
        runtime_wake(&membership->runtime);
    if (agent->is_served)
        relay_queue_move(&agent->relay_out, &node->sources.outgoing);
    encoder_fini(&node->sources.outgoing);
    pass_bulletins_up(node, membership);
    monitor_unlock(&membership->monitor);
}

/* ---- Down ---- */

/* What is copied under the membership's lock, to be acted on without it. */
struct news {
    struct election_view election;
    struct cluster_view cluster;
    enum flowring_node_state own_state;
    uint64_t flow_version;
    uint64_t members_revision;
    uint64_t roster_heard_ns;
    uint64_t lineage;
    struct known_store own_store;
    struct copies_view copies;
    bool has_new_members;
    struct encoder incoming;
};

static void pass_events_down(struct flowring_node *node, struct runtime *from) {
    for (; from->events_taken < from->events_posted; from->events_taken++) {
        const struct event *event = &from->events[from->events_taken % EVENT_COUNT_MAX];
        if (event->kind == FLOWRING_EVENT_FAILED)
            runtime_fail(&node->runtime, from->failure, &event->text);
        else
            runtime_post_as(&node->runtime, event->severity, event->kind, "%s", event->text.message);
    }
}

static void hear_members(struct flowring_node *node, const struct news *news) {
    struct exchange *exchange = &node->membership->exchange;
    if (!node->membership->progress.is_admitted && news->own_state != FLOWRING_REMOVED)
        return;
    node->balancer.members_heard_ns = news->roster_heard_ns;
    if (news->members_revision == exchange->members_revision && news->own_state == exchange->own_state)
        return;
    exchange->members_revision = news->members_revision;
    exchange->own_state = news->own_state;
    node_hear_members(node, node->copies.members.items, node->copies.members.count, news->own_state);
    sources_note_new_members(&node->sources);
}

/* A role that was lost and won again between two exchanges was still lost, even if its epoch is the same. */
static void hear_election(struct flowring_node *node, const struct election_view *view) {
    node->roles.trouble = view->trouble;
    node->roles.lease_end_ns = view->lease_end_ns;
    node->roles.observed_ns = view->observed_ns;
    for (enum flowring_role role = 0; role <= FLOWRING_COORDINATOR; role++) {
        if (view->change_counts[role] > node->roles.change_counts[role] + 1)
            node_hear_leader(node, role, &(struct leader){.epoch = 0});
        node->roles.change_counts[role] = view->change_counts[role];
        node_hear_leader(node, role, &view->leaders[role]);
    }
}

static void view_roster(const struct agent *agent, struct cluster_view *view) {
    const struct roster *roster = &agent->roster;
    view->is_current = agent->is_served;
    view->can_query = roster_level(roster) >= 1;
    view->restoration = roster->restoration.number;
    view->has_lost_member = roster->restoration.has_lost_member;
    for (view->retired_count = 0; view->retired_count < roster->retired_count; view->retired_count++)
        view->retired[view->retired_count] = roster->retired[view->retired_count].store.id;
}

static struct copies_view view_copies(const struct flowring_node *node, const struct roster_row *own) {
    const struct agent *agent = &node->membership->cluster.agent;
    const struct roster *roster = &agent->roster;
    struct flowring_id store_id = node->store.journal.store_id;
    struct copies_view view = {
        .is_known = roster->serial != 0,
        .is_store_doubted = own != NULL && (!id_equal(own->store.id, store_id) ||
                                            own->store.progress > node->membership->progress.number),
        .is_store_apart = own != NULL && !id_equal(own->store.id, store_id) &&
                          roster_find_retired(roster, store_id) != NULL,
        .is_store_needed = own != NULL && own->fell_short && id_equal(own->store.id, store_id),
        .is_plan_unsure = own != NULL && own->is_plan_unsure,
        .is_to_be_removed = own != NULL && own->is_to_be_removed,
        .keeps_strays = roster->restoration.number != 0 || own == NULL,
        .recorded_serial = agent->recorded_serial,
    };
    for (size_t i = 0; i < roster->retired_count; i++)
        view.keeps_strays |= id_equal(roster->retired[i].keeper, store_id);
    return view;
}

static void collect_news(struct flowring_node *node, struct news *news) {
    struct membership *membership = node->membership;
    struct exchange *exchange = &membership->exchange;
    struct agent *agent = &membership->cluster.agent;
    monitor_lock(&membership->monitor);
    const struct roster_row *own = roster_find(&agent->roster, node->config.id);
    *news = (struct news){.election = membership->view,
                          .own_state = cluster_own_state(&membership->cluster),
                          .flow_version = agent->flow_version,
                          .members_revision = agent->members_revision,
                          .roster_heard_ns = agent->roster_heard_ns,
                          .lineage = agent->roster.lineage,
                          .own_store = own != NULL ? own->store : (struct known_store){.progress = 0}};
    view_roster(agent, &news->cluster);
    relay_queue_move(&news->incoming, &agent->relay_in);
    pass_events_down(node, &membership->runtime);
    news->copies = view_copies(node, own);
    if ((news->has_new_members = news->members_revision != exchange->heard_revision)) {
        node->copies.members.count = 0;
        ARRAY_EACH (row, &agent->roster.rows)
            if (!ARRAY_APPEND(&node->copies.members, row->member))
                runtime_fail_no_memory(&node->runtime);
    }
    exchange->heard_revision = news->members_revision;
    exchange->roster_serial = agent->roster.serial;
    node->balancer.quorum_of_peers = agent->quorum;
    node->state_thread.has_task = task_due(&membership->cluster, ON_DISK) != TASK_NONE;
    monitor_unlock_unchanged(&membership->monitor);
}

/* A store that has gone back in time must have marked what it holds before it knows of any peer. */
static void pass_news_down(struct flowring_node *node) {
    struct membership *membership = node->membership;
    struct news news;
    struct relayed_message relayed;
    collect_news(node, &news);
    hear_election(node, &news.election);
    if (news.flow_version != membership->exchange.flow_version)
        runtime_post(&node->runtime, FLOWRING_EVENT_FLOW, "the flow is at version %" PRIu64,
                     news.flow_version);
    membership->exchange.flow_version = news.flow_version;
    copies_hear(node, &news.copies, news.has_new_members);
    if (node->copies.is_confirmed && node->runtime.failure == FLOWRING_OK)
        progress_hear(&membership->progress, news.lineage, news.own_store);
    hear_members(node, &news);
    news.cluster.is_known = membership->progress.is_admitted;
    sources_set_cluster(&node->sources, &news.cluster);
    for (struct decoder messages = decoder_of(encoder_slice(&news.incoming));
         relayed_decode(&messages, &relayed);)
        if (!errands_hear(node, &relayed) && news.cluster.is_known)
            sources_hear(&node->sources, &relayed);
    encoder_fini(&news.incoming);
}

/* ---- Both ---- */

void membership_exchange(struct flowring_node *node) {
    node->membership->wants_exchange = node->copies.has_news = false;
    (void)progress_notice_safety(&node->membership->progress);
    pass_news_down(node);
    pass_news_up(node);
}

void membership_call_for_exchange(struct membership *membership) {
    membership->wants_exchange = true;
    membership->node->runtime.io->wake(membership->node->runtime.io);
}

void membership_step(struct flowring_node *node) {
    struct membership *membership = node->membership;
    if (membership == NULL)
        return;
    bool is_due = runtime_reached(&node->runtime, membership->exchange.report_ns);
    if (is_due) {
        membership->exchange.report_ns = node->runtime.now_ns + REPORT_NS;
        runtime_wake_at(&node->runtime, membership->exchange.report_ns);
        fitness_note_pulse(node);
    }
    if (is_due || membership->wants_exchange || node->copies.has_news || node->sources.outgoing.size > 0 ||
        progress_notice_safety(&membership->progress))
        membership_exchange(node);
    if (is_due)
        progress_step(&membership->progress);
}
