/* A member's side: it reports to the coordinator, and keeps what it is told. */
#include "node/library/cluster/internal.h"

#include "transport/base/backoff.h"

#define RETRY_NS_MIN (2 * MILLISECOND_NS)
#define RETRY_NS_MAX (512 * MILLISECOND_NS)

/* ---- Dialling ---- */

static void answer(struct cluster_request *request, enum flowring_status status) {
    request->status = status;
    request->is_answered = true;
    list_remove(&request->entry);
}

void agent_hang_up(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    if (agent->link == NULL)
        return;
    link_destroy(agent->link);
    agent->link = NULL;
    agent->sent_ns = 0;
    agent->has_news |= agent->is_served;
    agent->is_served = false;
    LIST_EACH_SAFE (request, &agent->requests, struct cluster_request, entry)
        if (request->is_sent)
            answer(request,
                   FAIL(&request->outcome, FLOWRING_AGAIN,
                        "the coordinator was lost before it answered; see in the status whether the change "
                        "was made"));
}

static void note_end(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    const struct link *link = agent->link;
    bool refused = link->state == LINK_REFUSING;
    struct flowring_error before = agent->trouble;
    error_write(&agent->trouble, "cannot link to the coordinator %s at %s: %s", link->own.dialled_id,
                address_format(link_address(link)).text, link_trouble(link));
    if ((refused || link->channel->was_violated) && strcmp(before.message, agent->trouble.message) != 0)
        RUNTIME_BULLETIN(cluster->runtime, "%s", agent->trouble.message);
    if (refused)
        agent->refused_epoch = agent->link_epoch;
    agent->retry_pause_ns = backoff_next(agent->retry_pause_ns, RETRY_NS_MIN, RETRY_NS_MAX);
    agent->retry_ns = cluster->runtime->now_ns + agent->retry_pause_ns;
}

static void keep_dialled(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    const struct leader *leader = &cluster->leader;
    bool is_wanted = leader->id[0] != '\0' && !agent->is_removed;
    if (agent->link != NULL) {
        if (!is_wanted || agent->link_epoch == 0)
            link_break(agent->link, "it has lost the role");
        if (!link_is_broken(agent->link))
            return;
        if (is_wanted && agent->link_epoch == leader->epoch)
            note_end(cluster);
        agent_hang_up(cluster);
    }
    if (is_wanted && !agent->heartbeat.is_last && runtime_reached(cluster->runtime, agent->retry_ns) &&
        (agent->link = link_dial(&cluster->links, &leader->address, leader->id, 0)) != NULL)
        agent->link_epoch = leader->epoch;
}

/* ---- Hearing ---- */

static const struct flow_blob *slot_with(const struct agent *agent, const struct digest *digest) {
    for (size_t slot = 0; slot < FLOW_SLOT_COUNT; slot++)
        if (agent->slots[slot].bytes != NULL && digest_equal(&agent->slots[slot].digest, digest))
            return &agent->slots[slot];
    return NULL;
}

static void adopt_flow(struct agent *agent) {
    const struct flow_blob *flow = slot_with(agent, &agent->roster.flow_digest);
    if (flow == NULL && agent->roster.flow_version > 0)
        return;
    flow_clear(&agent->flow);
    if (flow != NULL)
        agent->flow = (struct flow_blob){buffer_retain(flow->bytes), flow->digest};
    agent->flow_version = agent->roster.flow_version;
}

static uint64_t own_progress(const struct cluster *cluster, const struct roster *roster) {
    const struct roster_row *own = roster_find(roster, cluster->config.link.node_id);
    return own != NULL ? own->store.progress : 0;
}

/* A coordinator that has just started knows none. One of release 0.1.0 would list each member's again. */
static void hear_bulletins(struct cluster *cluster, struct decoder *body) {
    struct agent *agent = &cluster->agent;
    const struct roster_row *coordinator = roster_find(&agent->roster, cluster->leader.id);
    struct bulletins told = {.first = 0};
    const struct bulletin *known;
    bulletins_decode(body, &told);
    bool is_full = bulletins_at(&told, BULLETIN_COUNT_MAX - 1) != NULL;
    for (uint64_t i = 0; !agent->is_served && coordinator != NULL && coordinator->level > 0 &&
                         (known = bulletins_at(&agent->bulletins, i)) != NULL;
         i++)
        if (!bulletins_have(&told, known) && !(is_full && known->time_ms < bulletins_at(&told, 0)->time_ms))
            bulletins_add(&agent->outbox, known);
    /* Those that were just sent stay, since this roster may be the last before the link ends. */
    for (uint64_t i = 0; (known = bulletins_at(&told, i)) != NULL; i++)
        bulletins_add(&agent->bulletins, known);
}

static void hear_roster(struct cluster *cluster, struct decoder *body) {
    struct agent *agent = &cluster->agent;
    struct roster told = {0};
    if (!roster_decode(body, &told, cluster->runtime->now_ns)) {
        if (!body->lacked_memory)
            link_reject(agent->link, "its roster is malformed, or of a version that this release lacks");
        return;
    }
    if (!last_roster_accepts(cluster, &told)) {
        roster_fini(&told);
        return;
    }
    /* Most rosters bring only fresh counts, which the data path has no use for. */
    agent->has_news |= !agent->is_served || agent->is_stale || told.serial != agent->roster.serial ||
                       own_progress(cluster, &told) != own_progress(cluster, &agent->roster);
    agent->members_revision += !roster_has_same_members(&told, &agent->roster);
    roster_fini(&agent->roster);
    agent->roster = told;
    hear_bulletins(cluster, body);
    agent->quorum = decode_number(body);
    ARRAY_EACH (row, &agent->roster.rows)
        activity_decode(body, &row->activity);
    roster_decode_extension(body, &agent->roster);
    agent->is_removed = roster_find(&agent->roster, cluster->config.link.node_id) == NULL;
    agent->must_beat |= agent->heartbeat.asks_to_stay_out;
    agent->heartbeat.asks_to_stay_out = false;
    agent->is_served = true;
    agent->roster_heard_ns = cluster->runtime->now_ns;
    agent->is_stale = false;
    agent->refused_epoch = 0;
    agent->retry_pause_ns = 0;
    agent->trouble.message[0] = '\0';
    adopt_flow(agent);
}

/* Uses the slot that the cluster's flow is not in. A task stores it, and then the heartbeat lists it. */
static void hear_flow(struct cluster *cluster, struct decoder *body) {
    struct agent *agent = &cluster->agent;
    size_t slot = slot_with(agent, &agent->roster.flow_digest) == &agent->slots[0];
    agent->heartbeat.flows[slot] = (struct digest){{0}};
    agent->must_beat = agent->has_news = true;
    if (body->left > (size_t)FLOWRING_FLOW_BYTES_MAX)
        link_reject(agent->link, "its flow is larger than %d KiB", FLOWRING_FLOW_BYTES_MAX / 1024);
    else if (!flow_set(&agent->slots[slot], &cluster->runtime->buffers, decode_raw(body, body->left)))
        decoder_fail_no_memory(body);
    adopt_flow(agent);
}

static void hear_flow_wanted(struct agent *agent, struct decoder *body) {
    struct digest digest = digest_decode(body);
    const struct flow_blob *flow = slot_with(agent, &digest);
    if (flow != NULL)
        message_send_bytes(agent->link, MESSAGE_FLOW, buffer_slice(flow->bytes));
}

static void hear_answer(struct agent *agent, struct decoder *body) {
    uint64_t number = decode_number(body);
    bool is_refused = decode_u32(body, 1);
    LIST_EACH_SAFE (request, &agent->requests, struct cluster_request, entry) {
        if (request->number != number)
            continue;
        decode_text(body, request->outcome.message, sizeof request->outcome.message);
        answer(request, is_refused ? FLOWRING_INVALID : FLOWRING_OK);
    }
}

static void hear_relayed(struct agent *agent, struct decoder *body) {
    struct relayed_message relayed;
    if (!relayed_decode(body, &relayed) || !agent->is_served)
        return;
    relay_queue_add(&agent->relay_in, &relayed);
    agent->has_news = true;
}

static void hear(struct cluster *cluster, struct message *message) {
    if (message->kind == MESSAGE_ROSTER)
        hear_roster(cluster, &message->body);
    else if (message->kind == MESSAGE_FLOW)
        hear_flow(cluster, &message->body);
    else if (message->kind == MESSAGE_FLOW_WANTED)
        hear_flow_wanted(&cluster->agent, &message->body);
    else if (message->kind == MESSAGE_ANSWER)
        hear_answer(&cluster->agent, &message->body);
    else if (message->kind == MESSAGE_RELAY)
        hear_relayed(&cluster->agent, &message->body);
    message_finish(cluster->agent.link, message);
}

/* ---- Speaking ---- */

/* Sends a heartbeat when one is due or there is news, so that status is fresh and an offload ends soon. */
static void beat(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    if (agent->sent_ns == 0)
        last_roster_send(cluster);
    /* A coordinator that is not yet serving would hang up, and the bulletins would be lost. */
    bool has_bulletins = agent->is_served && bulletins_at(&agent->outbox, 0) != NULL;
    if (agent->sent_ns != 0 && !agent->must_beat && !has_bulletins &&
        !runtime_reached(cluster->runtime, agent->sent_ns + cluster->config.heartbeat_interval_ns))
        return;
    struct encoder *body = encoder_reset(&cluster->scratch);
    heartbeat_encode(body, &agent->heartbeat);
    if (has_bulletins) {
        bulletins_encode(body, &agent->outbox);
        for (; bulletins_at(&agent->outbox, 0) != NULL; agent->outbox.first++)
            bulletins_add(&agent->bulletins, bulletins_at(&agent->outbox, 0)); /* In case it is lost. */
    } else {
        encode_number(body, 0);
    }
    activity_encode(body, &agent->activity, HEARTBEAT_SHARES_BYTES_MAX);
    heartbeat_encode_extension(body, &agent->heartbeat);
    message_send(agent->link, MESSAGE_HEARTBEAT, body);
    agent->must_beat = false;
    agent->sent_ns = cluster->runtime->now_ns;
}

void agent_beat_soon(struct cluster *cluster) {
    cluster->agent.must_beat = true;
    runtime_wake(cluster->runtime);
}

void agent_report(struct cluster *cluster, const struct load_report *load, const struct activity *activity) {
    struct agent *agent = &cluster->agent;
    if (!load_report_equal(load, &agent->heartbeat.load) || !activity_equal(activity, &agent->activity))
        agent_beat_soon(cluster);
    load_report_fini(&agent->heartbeat.load);
    activity_fini(&agent->activity);
    agent->heartbeat.load = *load;
    agent->activity = *activity;
}

static void send_requests(struct cluster *cluster) {
    LIST_EACH (request, &cluster->agent.requests, struct cluster_request, entry) {
        if (request->is_sent)
            continue;
        struct encoder *body = encoder_reset(&cluster->scratch);
        encode_number(body, request->number);
        encode_raw(body, request->body.data, request->body.size);
        message_send(cluster->agent.link, request->kind, body);
        request->is_sent = true;
    }
}

static void send_relayed(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    struct relayed_message relayed;
    for (struct decoder messages = decoder_of(encoder_slice(&agent->relay_out));
         relayed_decode(&messages, &relayed);)
        message_relay(agent->link, &cluster->scratch, &relayed);
    encoder_fini(&agent->relay_out);
}

void agent_ask(struct cluster *cluster, struct cluster_request *request) {
    request->number = ++cluster->agent.request_count;
    list_append(&cluster->agent.requests, &request->entry);
    runtime_wake(cluster->runtime);
}

static void mark_stale(struct agent *agent) {
    agent->has_news |= !agent->is_stale;
    agent->is_stale = true;
}

/* The cluster may have moved on to another flow meanwhile, and what waits in the socket is old news. */
static void notice_freeze(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    uint64_t now_ns = cluster->runtime->now_ns;
    if (agent->stepped_ns != 0 && now_ns - agent->stepped_ns > cluster->config.link.timeout_ns) {
        mark_stale(agent);
        if (agent->link != NULL)
            link_break(agent->link, "this node was frozen");
    }
    agent->stepped_ns = now_ns;
    runtime_wake_at(cluster->runtime, now_ns + cluster->config.heartbeat_interval_ns);
}

/* After a link timeout the coordinator has disconnected this node, and has no way to tell it. */
static void notice_partition(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    if (agent->link != NULL && agent->is_served)
        agent->in_touch_ns = agent->link->channel->heard_ns;
    else if (cluster->leader.id[0] == '\0' || agent->in_touch_ns == 0)
        agent->in_touch_ns = cluster->runtime->now_ns;
    else if (runtime_reached(cluster->runtime, agent->in_touch_ns + cluster->config.link.timeout_ns))
        mark_stale(agent);
}

void agent_step(struct cluster *cluster) {
    struct agent *agent = &cluster->agent;
    notice_freeze(cluster);
    for (struct message message;
         agent->link_epoch != 0 && agent->link != NULL && message_read(agent->link, &message);)
        hear(cluster, &message);
    keep_dialled(cluster);
    notice_partition(cluster);
    if (agent->link == NULL)
        return;
    if (link_is_open(agent->link) && link_has_room(agent->link, MIB)) {
        beat(cluster);
        if (agent->is_served) {
            send_requests(cluster);
            send_relayed(cluster);
        }
    }
    link_step(agent->link);
}
