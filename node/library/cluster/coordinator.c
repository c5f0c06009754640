/* The coordinator's side: it hears heartbeats, counts the missed ones, and tells every member the roster. */
#include "node/library/cluster/internal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct attendee *coordinator_find(const struct cluster *cluster, const char *id) {
    EACH_ATTENDEE (attendee, cluster)
        if (attendee->has_spoken && !attendee->gets_no_row && link_is_open(&attendee->link) &&
            strcmp(attendee->link.peer.node_id, id) == 0)
            return attendee;
    return NULL;
}

static void note_out_of_touch(struct coordinator *coordinator, struct enrolment *row) {
    coordinator->revision += row->activity.rank != RANK_UNKNOWN;
    row->activity.rank = RANK_UNKNOWN;
    row->activity.trouble[0] = '\0';
}

void coordinator_drop(struct cluster *cluster, struct attendee *attendee) {
    struct enrolment *row = roster_find(&cluster->coordinator.roster, attendee->link.peer.node_id);
    if (attendee->has_spoken && row != NULL && coordinator_find(cluster, row->member.id) == NULL) {
        note_out_of_touch(&cluster->coordinator, row);
        runtime_stir(cluster->runtime);
    }
    if (cluster->coordinator.proposal.proposer == attendee)
        cluster->coordinator.proposal.proposer = NULL;
    encoder_fini(&attendee->heartbeat.census.occupied);
    encoder_fini(&attendee->answers);
    listener_drop(&cluster->coordinator.listener, &attendee->link);
}

void coordinator_answer(struct attendee *attendee, uint64_t request_number, enum flowring_status status,
                        const struct flowring_error *outcome) {
    struct encoder answer = {0};
    encode_number(&answer, request_number);
    encode_number(&answer, status != FLOWRING_OK);
    encode_name(&answer, outcome->message);
    encode_slice(&attendee->answers, encoder_slice(&answer));
    if (answer.failed || attendee->answers.failed || attendee->answers.size > MIB)
        connection_break(&attendee->link.connection, "it asks too much");
    encoder_fini(&answer);
}

/* ---- States ---- */

void coordinator_set_state(struct cluster *cluster, struct enrolment *row, enum flowring_node_state state,
                           const char *note_format, ...) {
    va_list arguments;
    va_start(arguments, note_format);
    (void)vsnprintf(row->note, sizeof row->note, note_format, arguments);
    va_end(arguments);
    if (row->member.state != state)
        coordinator_note_change(&cluster->coordinator);
    row->member.state = state;
}

static void review_offload(struct cluster *cluster, struct enrolment *row, const struct census *census) {
    if (census->roster_serial < row->since_serial)
        return;
    if (census->is_offloaded || (row->member.state == FLOWRING_OFFLOADED && census->held.count == 0))
        coordinator_set_state(cluster, row, FLOWRING_OFFLOADED, "%s", "");
    else
        coordinator_set_state(cluster, row, FLOWRING_OFFLOADING, "%s", census->note);
}

void coordinator_review(struct cluster *cluster, struct enrolment *row) {
    const struct roster *roster = &cluster->coordinator.roster;
    const struct attendee *attendee = coordinator_find(cluster, row->member.id);
    if (attendee == NULL || attendee->heartbeat.is_last ||
        row->missed_count > cluster->config.heartbeat_misses)
        return;
    if (state_is_leaving(row->member.state))
        review_offload(cluster, row, &attendee->heartbeat.census);
    else if (row->is_kept_out)
        return;
    else if (!id_equal(row->store.id, attendee->link.peer.store_id))
        coordinator_set_state(cluster, row, FLOWRING_CONNECTING,
                              "its data directory was retired, and its release cannot mark what that may "
                              "repeat; upgrade it, or start it on an empty directory");
    else if (roster->flow_version == 0 || heartbeat_has_flow(&attendee->heartbeat, &roster->flow_digest))
        coordinator_set_state(cluster, row, FLOWRING_CONNECTED, "%s", "");
    else
        coordinator_set_state(
            cluster, row, FLOWRING_CONNECTING, "it is waiting for version %" PRIu64 " of the flow%s",
            roster->flow_version,
            cluster->coordinator.flow.bytes != NULL
                ? ""
                : ", which no running member has; start one that has, or apply a flow by force");
}

static bool is_expected(const struct enrolment *row) {
    return row->member.state != FLOWRING_DISCONNECTED && row->member.state != FLOWRING_OFFLOADED;
}

/* Counting ticks, and not time, means that a coordinator that was frozen or is new evicts nobody at once. */
static void count_misses(struct cluster *cluster) {
    struct coordinator *coordinator = &cluster->coordinator;
    if (!runtime_reached(cluster->runtime, coordinator->tick_ns))
        return;
    coordinator->tick_ns = cluster->runtime->now_ns + cluster->config.heartbeat_interval_ns;
    runtime_reached(cluster->runtime, coordinator->tick_ns);

    memory_tick(cluster);
    EACH_ROW (row, &coordinator->roster) {
        /* The first tick after a heartbeat is not yet a miss. */
        if (++row->missed_count > 2)
            note_out_of_touch(coordinator, row);
        if (row->missed_count <= cluster->config.heartbeat_misses || !is_expected(row))
            continue;
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "it missed %" PRIu64 " heartbeats",
                              cluster->config.heartbeat_misses);
        struct flowring_error held;
        stores_describe_held(row, &held);
        RUNTIME_BULLETIN(cluster->runtime, "%s is disconnected: %s, and has %s", row->member.id, row->note,
                         held.message);
    }
}

/* ---- Hearing ---- */

static struct enrolment *enrol(struct cluster *cluster, struct attendee *attendee) {
    struct roster *roster = &cluster->coordinator.roster;
    const char *id = attendee->link.peer.node_id;
    struct enrolment *row = roster_find(roster, id);
    if (attendee->has_spoken) /* So if there is no row, it has been removed. */
        return attendee->gets_no_row ? NULL : row;
    if (attendee->gets_no_row) {
        attendee->has_spoken = true;
        return NULL;
    }

    struct attendee *older = coordinator_find(cluster, id);
    if (older != NULL)
        connection_break(&older->link.connection, "it has dialled again");
    attendee->has_spoken = true;
    if (row == NULL && roster->count < MEMBER_COUNT_MAX && (row = roster_add(roster, id)) != NULL)
        coordinator_note_change(&cluster->coordinator);
    if (row == NULL)
        connection_break(&attendee->link.connection,
                         roster->count < MEMBER_COUNT_MAX ? "out of memory" : "the cluster is full");
    return row;
}

static void hear_heartbeat(struct cluster *cluster, struct attendee *attendee, struct decoder *body) {
    struct coordinator *coordinator = &cluster->coordinator;
    const struct heartbeat *heartbeat = &attendee->heartbeat;
    struct activity activity = {0};
    heartbeat_decode(body, &attendee->heartbeat);
    board_decode(body, &coordinator->board);
    activity_decode(body, &activity);
    heartbeat_decode_annex(body, &attendee->heartbeat);
    bool is_new = roster_find(&coordinator->roster, attendee->link.peer.node_id) == NULL;
    struct enrolment *row = body->failed ? NULL : enrol(cluster, attendee);
    if (row == NULL) {
        activity_fini(&activity);
        return;
    }

    if (!address_equal(&heartbeat->address, &row->member.address) ||
        heartbeat->send_only != row->member.send_only || heartbeat->level != row->level)
        coordinator_note_change(coordinator);
    stores_hear(cluster, attendee, row, is_new);
    row->member.address = heartbeat->address;
    row->member.send_only = heartbeat->send_only;
    row->level = heartbeat->level;
    memcpy(row->version, heartbeat->version, sizeof row->version);
    activity_fini(&row->activity);
    row->activity = activity;
    if (heartbeat->level == 0)
        row->activity.rank = RANK_FIT;
    row->heard_ns = cluster->runtime->now_ns;
    row->missed_count = 0;
    coordinator->quorum = MAX(coordinator->quorum, heartbeat->census.quorum);
    coordinator->revision++;

    if (heartbeat->asks_to_stay_out && !(row->is_kept_out && row->member.state == FLOWRING_DISCONNECTED)) {
        row->is_kept_out = true;
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "it was started disconnected");
        coordinator_note_change(coordinator);
    }
    if (heartbeat->is_last && is_expected(row))
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "it was stopped%s",
                              row->member.state == FLOWRING_OFFLOADING
                                  ? " during its offload; offload it again, or connect it"
                                  : "");
    coordinator_review(cluster, row);
}

static void hear_flow(struct cluster *cluster, struct decoder *body) {
    struct coordinator *coordinator = &cluster->coordinator;
    if (coordinator->flow.bytes != NULL)
        return;
    if (!flow_set(&coordinator->flow, &cluster->runtime->buffers, decode_raw(body, body->left)))
        decoder_fail_no_memory(body);
    else if (!digest_equal(&coordinator->flow.digest, &coordinator->roster.flow_digest))
        flow_clear(&coordinator->flow);
}

static void hear(struct cluster *cluster, struct attendee *attendee, struct message *message) {
    if (message->kind == MESSAGE_HEARTBEAT)
        hear_heartbeat(cluster, attendee, &message->body);
    else if (message->kind == MESSAGE_MEMORY || message->kind == MESSAGE_RECORD)
        memory_hear(cluster, attendee, message);
    else if (!attendee->has_spoken && message->kind <= MESSAGE_KIND_MAX)
        decoder_fail(&message->body);
    else if (message->kind == MESSAGE_FLOW)
        hear_flow(cluster, &message->body);
    else if (message->kind == MESSAGE_ACTION)
        action_hear(cluster, attendee, &message->body);
    else if (message->kind == MESSAGE_PROPOSAL)
        proposal_hear(cluster, attendee, &message->body);
    else if (message->kind == MESSAGE_RELAY)
        relay_pass_on(cluster, attendee, &message->body);
    message_finish(&attendee->link, message);
}

static void hear_all(struct cluster *cluster, struct attendee *attendee) {
    for (struct message message; message_read(&attendee->link, &message);) {
        if (coordinator_serves(&cluster->coordinator))
            hear(cluster, attendee, &message);
        else
            connection_break(&attendee->link.connection, "this node is not coordinating");
    }
}

/* ---- Telling ---- */

static void tell_roster(struct cluster *cluster, struct attendee *attendee) {
    const struct coordinator *coordinator = &cluster->coordinator;
    struct runtime *runtime = cluster->runtime;
    if (attendee->told_revision == coordinator->revision ||
        (attendee->told_serial == coordinator->roster.serial && attendee->answers.size == 0 &&
         !runtime_reached(runtime, attendee->told_ns + coordinator_pause_ns(coordinator))))
        return;
    roster_encode(encoder_reset(&cluster->scratch), &coordinator->roster, runtime->now_ns);
    board_encode(&cluster->scratch, &coordinator->board);
    encode_number(&cluster->scratch, coordinator->quorum);
    roster_encode_activities(&cluster->scratch, &coordinator->roster);
    roster_encode_annex(&cluster->scratch, &coordinator->roster);
    message_send(&attendee->link, MESSAGE_ROSTER, &cluster->scratch);
    attendee->told_serial = coordinator->roster.serial;
    attendee->told_revision = coordinator->revision;
    attendee->told_ns = runtime->now_ns;
}

static void tell_answers(struct cluster *cluster, struct attendee *attendee) {
    for (struct decoder answers = decoder_of(encoder_slice(&attendee->answers)); answers.left > 0;) {
        struct flowring_slice answer = decode_slice(&answers);
        encode_raw(encoder_reset(&cluster->scratch), answer.data, answer.size);
        message_send(&attendee->link, MESSAGE_ANSWER, &cluster->scratch);
    }
    encoder_reset(&attendee->answers);
}

/* The flow never passes through the provider, so a new coordinator gets it from a member. */
static void trade_flows(struct cluster *cluster, struct attendee *attendee) {
    const struct coordinator *coordinator = &cluster->coordinator;
    const struct digest *current = &coordinator->roster.flow_digest;
    const struct flow *flow =
        coordinator->proposal.flow.bytes != NULL ? &coordinator->proposal.flow : &coordinator->flow;

    if (flow->bytes != NULL && !digest_equal(&attendee->sent_flow, &flow->digest) &&
        !heartbeat_has_flow(&attendee->heartbeat, &flow->digest)) {
        attendee->sent_flow = flow->digest;
        flow_send(&attendee->link, flow);
    }
    if (coordinator->flow.bytes == NULL && coordinator->roster.flow_version > 0 &&
        !digest_equal(&attendee->asked_flow, current) && heartbeat_has_flow(&attendee->heartbeat, current)) {
        attendee->asked_flow = *current;
        encode_raw(encoder_reset(&cluster->scratch), current, sizeof *current);
        message_send(&attendee->link, MESSAGE_FLOW_WANTED, &cluster->scratch);
    }
}

/* ---- A turn ---- */

/* Members that dial again say everything again, so nothing from an earlier term need be trusted. */
static void start_afresh(struct cluster *cluster) {
    struct coordinator *coordinator = &cluster->coordinator;
    coordinator->linked_term = coordinator->term;
    coordinator->quorum = 0;
    EACH_ATTENDEE (attendee, cluster)
        if (attendee->has_spoken)
            connection_break(&attendee->link.connection, "the coordinator has changed");
    proposal_clear(&coordinator->proposal);
    flow_clear(&coordinator->flow);
}

void coordinator_step(struct cluster *cluster) {
    struct coordinator *coordinator = &cluster->coordinator;
    if (coordinator->linked_term != coordinator->term)
        start_afresh(cluster);
    listener_step(&coordinator->listener);
    EACH_ATTENDEE (attendee, cluster)
        hear_all(cluster, attendee);
    if (coordinator_serves(coordinator)) {
        count_misses(cluster);
        proposal_step(cluster);
        if (coordinator->has_new_counts)
            runtime_reached(cluster->runtime, coordinator->stored_ns + coordinator_pause_ns(coordinator));
    }

    bool may_tell =
        coordinator_serves(coordinator) && coordinator->stored_serial == coordinator->roster.serial;
    LIST_EACH_SAFE (attendee, &coordinator->listener.links, struct attendee, link.entry) {
        if (may_tell && attendee->has_spoken && connection_unsent_bytes(&attendee->link.connection) == 0) {
            tell_roster(cluster, attendee);
            tell_answers(cluster, attendee);
            trade_flows(cluster, attendee);
        }
        link_step(&attendee->link);
        if (connection_is_over(&attendee->link.connection))
            coordinator_drop(cluster, attendee);
    }
}
