/* Carries news between the data path and the seat. */
#include "node/library/core/seat.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define CENSUS_NS (200 * MILLISECOND_NS)

/* ---- Up ---- */

static void note_if_occupied(const void *entry, VISIT visit, void *names) {
    const struct store_queue *queue = *(void *const *)entry;
    if ((visit == postorder || visit == leaf) && store_queue_held(queue).count + queue->prepared.count > 0)
        encode_name(names, queue->name);
}

static void take_census(struct flowring_node *node, struct census *census) {
    struct flowring_error what_is_left = {""};
    census->roster_serial = state_is_leaving(node->balancer.state) ? node->seat->roster_serial : 0;
    census->held = store_held(&node->store);
    census->progress = node->seat->progress.safe_number;
    census->quorum = node->balancer.has_quorum ? node->config.min_nodes : 0;
    census->is_offloaded =
        state_is_leaving(node->balancer.state) && balancer_is_offloaded(&node->balancer, &what_is_left);
    (void)snprintf(census->note, sizeof census->note, "%.255s", what_is_left.message);
    twalk_r(node->store.queue_index.root, note_if_occupied, encoder_reset(&census->occupied));
}

static void pass_bulletins_up(struct flowring_node *node, struct seat *seat) {
    const struct runtime *runtime = &node->runtime;
    seat->events_seen = MAX(seat->events_seen + EVENT_COUNT_MAX, runtime->events_posted) - EVENT_COUNT_MAX;
    for (; seat->events_seen < runtime->events_posted; seat->events_seen++) {
        const struct event *event = &runtime->events[seat->events_seen % EVENT_COUNT_MAX];
        struct timespec now;
        if (event->kind != FLOWRING_EVENT_BULLETIN && event->kind != FLOWRING_EVENT_FAILED)
            continue;
        INVARIANT(clock_gettime(CLOCK_REALTIME, &now) == 0);
        struct bulletin bulletin = {"", (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / MILLISECOND_NS,
                                    event->text};
        name_copy(bulletin.node_id, node->config.id);
        board_pin(&seat->cluster.agent.outbox, &bulletin);
        runtime_stir(&seat->runtime);
    }
}

static void pass_news_up(struct flowring_node *node) {
    struct seat *seat = node->seat;
    struct agent *agent = &seat->cluster.agent;
    struct census census = {0};
    struct activity activity = activity_without_shares(&node->balancer, node_uptime_ms(node));
    activity_add_shares(&activity, &node->balancer);
    memcpy(activity.metadata, node->metadata, sizeof activity.metadata);
    fitness_describe(node, &activity);
    take_census(node, &census);

    monitor_lock(&seat->monitor);
    uint64_t checksum_before = activity_checksum(&agent->activity);
    activity_fini(&agent->activity);
    agent->activity = activity;
    seat->candidacy.state = node->balancer.state;
    seat->candidacy.has_failed = node->runtime.failure != FLOWRING_OK;
    fitness_report_hang(seat);
    if (!census_equal(&census, &agent->heartbeat.census) ||
        activity_checksum(&agent->activity) != checksum_before || !mail_is_empty(&node->sources.mail))
        runtime_stir(&seat->runtime);
    encoder_fini(&agent->heartbeat.census.occupied);
    agent->heartbeat.census = census;
    if (agent->is_served)
        mail_move(&agent->mail_out, &node->sources.mail);
    mail_clear(&node->sources.mail);
    pass_bulletins_up(node, seat);
    monitor_unlock(&seat->monitor);
}

/* ---- Down ---- */

/* What is copied under the seat's lock, to be acted on without it. */
struct news {
    struct election_view election;
    struct cluster_view cluster;
    enum flowring_node_state own_state;
    uint64_t flow_version;
    uint64_t lineage;
    struct known_store own_store;
    struct mail mail;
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

static void hear_members(struct flowring_node *node, enum flowring_node_state own_state) {
    struct seat *seat = node->seat;
    if (seat->members.failed) {
        runtime_fail_no_memory(&node->runtime);
        return;
    }
    uint64_t members_checksum = checksum(seat->members.data, seat->members.size, own_state);
    if (!seat->progress.is_admitted || members_checksum == seat->members_checksum)
        return;
    seat->members_checksum = members_checksum;
    node_hear_members(node, (const void *)seat->members.data, seat->members.size / sizeof(struct member),
                      own_state);
    sources_note_new_members(&node->sources);
}

static void hear_flow(struct flowring_node *node, uint64_t version) {
    if (version != node->flow_version)
        runtime_post(&node->runtime, FLOWRING_EVENT_FLOW, "the flow is at version %" PRIu64, version);
    node->flow_version = version;
}

/* A role that was lost and won again between two exchanges was still lost, even if its epoch is the same. */
static void hear_election(struct flowring_node *node, const struct election_view *view) {
    node->trouble = view->trouble;
    node->lease_end_ns = view->lease_end_ns;
    for (enum flowring_role role = 0; role <= FLOWRING_COORDINATOR; role++) {
        if (view->change_counts[role] > node->seat->heard_change_counts[role] + 1)
            node_hear_leader(node, role, &(struct leader){.epoch = 0});
        node->seat->heard_change_counts[role] = view->change_counts[role];
        node_hear_leader(node, role, &view->leaders[role]);
    }
}

static void view_roster(const struct agent *agent, struct cluster_view *view) {
    const struct roster *roster = &agent->roster;
    view->is_current = agent->is_served;
    view->can_inquire = roster_level(roster) >= 1;
    view->restoration = roster->restoration.number;
    view->has_lost_witness = roster->restoration.has_lost_witness;
    for (view->retired_count = 0; view->retired_count < roster->retired_count; view->retired_count++)
        view->retired[view->retired_count] = roster->retired[view->retired_count].store.id;
}

static void collect_news(struct flowring_node *node, struct news *news) {
    struct seat *seat = node->seat;
    struct agent *agent = &seat->cluster.agent;
    monitor_lock(&seat->monitor);
    const struct enrolment *own = roster_find(&agent->roster, node->config.id);
    *news = (struct news){.election = seat->view,
                          .own_state = cluster_own_state(&seat->cluster),
                          .flow_version = agent->flow_version,
                          .lineage = agent->roster.lineage,
                          .own_store = own != NULL ? own->store : (struct known_store){.progress = 0}};
    view_roster(agent, &news->cluster);
    mail_move(&news->mail, &agent->mail_in);
    pass_events_down(node, &seat->runtime);
    encoder_reset(&seat->members);
    for (size_t i = 0; i < agent->roster.count; i++)
        encode_raw(&seat->members, &agent->roster.rows[i].member, sizeof(struct member));
    seat->roster_serial = agent->roster.serial;
    node->balancer.quorum_of_peers = agent->quorum;
    node->has_chore = chore_due(&seat->cluster, ON_DISK) != CHORE_NONE;
    monitor_unlock_unchanged(&seat->monitor);
}

/* A store that has gone back in time must have marked what it holds before it knows of any peer. */
static void pass_news_down(struct flowring_node *node) {
    struct seat *seat = node->seat;
    struct news news;
    struct letter letter;
    collect_news(node, &news);
    hear_election(node, &news.election);
    hear_flow(node, news.flow_version);
    if (seat->roster_serial != 0)
        progress_hear(&seat->progress, news.lineage, news.own_store);
    hear_members(node, news.own_state);
    news.cluster.is_known = seat->progress.is_admitted;
    sources_set_cluster(&node->sources, &news.cluster);
    for (struct decoder letters = mail_letters(&news.mail);
         news.cluster.is_known && letter_decode(&letters, &letter);)
        sources_hear(&node->sources, &letter);
    mail_clear(&news.mail);
}

/* ---- Both ---- */

void seat_exchange(struct flowring_node *node) {
    node->seat->has_news = false;
    (void)progress_notice_safety(&node->seat->progress);
    pass_news_down(node);
    pass_news_up(node);
}

void seat_call_for_exchange(struct seat *seat) {
    seat->has_news = true;
    seat->node->runtime.io->wake(seat->node->runtime.io);
}

void seat_step(struct flowring_node *node) {
    struct seat *seat = node->seat;
    if (seat == NULL)
        return;
    bool is_due = runtime_reached(&node->runtime, seat->census_ns);
    if (is_due) {
        seat->census_ns = node->runtime.now_ns + CENSUS_NS;
        runtime_reached(&node->runtime, seat->census_ns);
        fitness_note_pulse(node);
    }
    if (is_due || seat->has_news || !mail_is_empty(&node->sources.mail) ||
        progress_notice_safety(&seat->progress))
        seat_exchange(node);
    if (is_due)
        progress_step(&seat->progress);
}
