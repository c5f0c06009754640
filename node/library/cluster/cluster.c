#include "node/library/cluster/internal.h"

void cluster_init(struct cluster *cluster, struct runtime *runtime, const struct cluster_config *config) {
    cluster->runtime = runtime;
    cluster->config = *config;
    cluster->links = (struct link_context){.runtime = runtime, .config = config->link};
    cluster->coordinator.term = cluster->agent.members_revision = 1;
    cluster->agent.heartbeat.level = FEATURE_LEVEL;
    list_init(&cluster->agent.requests);
    listener_init(&cluster->coordinator.listener, &cluster->links, sizeof(struct member_link));
}

void cluster_step(struct cluster *cluster) {
    /* A node that is refused does not stand for coordinator, where 0.1.0 could not read the roster. */
    if (cluster->agent.roster.has_had_copies || cluster->coordinator.roster.has_had_copies)
        cluster->links.config.version_min = VERSION_OF_MIRRORS;
    agent_step(cluster);
    coordinator_step(cluster);
    for (size_t site = 0; site < TASK_SITE_COUNT; site++)
        runtime_wake_at(cluster->runtime, cluster->task_retry_ns[site]);
}

void cluster_hear_coordinator(struct cluster *cluster, const struct leader *leader) {
    if (leader->epoch == cluster->leader.epoch && strcmp(leader->id, cluster->leader.id) == 0)
        return;
    cluster->leader = *leader;
    cluster->coordinator.term++;
    cluster->task_retry_ns[AT_PROVIDER] = cluster->agent.retry_ns = cluster->agent.in_touch_ns = 0;
    /* The agent breaks its link on its own thread, even for the same epoch: a provider may lose its data. */
    cluster->agent.link_epoch = 0;
    cluster->agent.is_served = false;
    cluster->agent.has_news = true;
    cluster->agent.retry_pause_ns = 0;
    runtime_wake(cluster->runtime);
}

void cluster_change_store(struct cluster *cluster, struct flowring_id store_id) {
    cluster->config.link.store_id = cluster->links.config.store_id = store_id;
    cluster->agent.link_epoch = 0;
    cluster->agent.is_served = false;
    runtime_wake(cluster->runtime);
}

enum flowring_node_state cluster_own_state(const struct cluster *cluster) {
    const struct agent *agent = &cluster->agent;
    const struct roster_row *own = roster_find(&agent->roster, cluster->config.link.node_id);
    if (own == NULL)
        return agent->is_removed ? FLOWRING_REMOVED : FLOWRING_CONNECTING;
    if (own->member.state == FLOWRING_CONNECTED &&
        (agent->is_stale || !digest_equal(&agent->flow.digest, &agent->roster.flow_digest)))
        return FLOWRING_CONNECTING;
    return own->member.state;
}

void cluster_close(struct cluster *cluster) {
    agent_hang_up(cluster);
    listener_close(&cluster->coordinator.listener);
    LIST_EACH_SAFE (member_link, &cluster->coordinator.listener.links, struct member_link, link.entry)
        coordinator_drop(cluster, member_link);
}

void cluster_fini(struct cluster *cluster) {
    for (size_t slot = 0; slot < FLOW_SLOT_COUNT; slot++)
        flow_clear(&cluster->agent.slots[slot]);
    flow_clear(&cluster->agent.flow);
    roster_fini(&cluster->agent.roster);
    roster_fini(&cluster->agent.record.roster);
    encoder_fini(&cluster->agent.relay_out);
    encoder_fini(&cluster->agent.relay_in);
    load_report_fini(&cluster->agent.heartbeat.load);
    activity_fini(&cluster->agent.activity);
    proposal_clear(&cluster->coordinator.proposal);
    flow_clear(&cluster->coordinator.flow);
    roster_fini(&cluster->coordinator.roster);
    encoder_fini(&cluster->scratch);
    link_context_fini(&cluster->links);
}
