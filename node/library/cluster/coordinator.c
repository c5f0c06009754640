/*
 * The coordinator: it hears heartbeats, counts the missed ones, and sends every member the roster.
 *
 * It serves once task.c has loaded the roster. A change raises the roster's serial, and nobody hears of it,
 * nor gets an answer, until the provider has stored that serial. Fresh counts only raise the revision, and
 * are sent a little later. A new leader or a failed write ends the term: the links are broken, the roster is
 * loaded again, and members dial and repeat what they know. A link that breaks the protocol is dropped.
 */
#include "node/library/cluster/internal.h"

#include <inttypes.h>

struct member_link *coordinator_find(const struct cluster *cluster, const char *id) {
    EACH_MEMBER_LINK (member_link, cluster)
        if (member_link->has_spoken && !member_link->gets_no_row && link_is_open(&member_link->link) &&
            strcmp(member_link->link.peer.node_id, id) == 0)
            return member_link;
    return NULL;
}

const struct member_link *coordinator_in_touch(const struct cluster *cluster, const struct roster_row *row) {
    const struct member_link *member_link = coordinator_find(cluster, row->member.id);
    return member_link != NULL && !member_link->heartbeat.is_last &&
                   row->missed_count <= cluster->config.heartbeat_misses
               ? member_link
               : NULL;
}

bool coordinator_has_other_destination(const struct cluster *cluster, const struct roster_row *row) {
    ARRAY_EACH (other, &cluster->coordinator.roster.rows)
        if (other != row && other->member.state == FLOWRING_CONNECTED && !other->member.send_only)
            return true;
    return false;
}

static void note_out_of_touch(struct coordinator *coordinator, struct roster_row *row) {
    coordinator->revision += row->activity.priority != PRIORITY_UNKNOWN;
    row->activity.priority = PRIORITY_UNKNOWN;
    row->activity.trouble[0] = '\0';
    row->activity.lists[LIST_OF_LINKS].size = row->activity.lists[LIST_OF_PROCESSORS].size = 0;
}

void coordinator_drop(struct cluster *cluster, struct member_link *member_link) {
    struct roster_row *row = roster_find(&cluster->coordinator.roster, member_link->link.peer.node_id);
    if (member_link->has_spoken && row != NULL && coordinator_find(cluster, row->member.id) == NULL) {
        note_out_of_touch(&cluster->coordinator, row);
        runtime_wake(cluster->runtime);
    }
    if (cluster->coordinator.proposal.proposer == member_link)
        cluster->coordinator.proposal.proposer = NULL;
    load_report_fini(&member_link->heartbeat.load);
    encoder_fini(&member_link->answers);
    listener_drop(&cluster->coordinator.listener, &member_link->link);
}

void coordinator_answer(struct member_link *member_link, uint64_t request_number, enum flowring_status status,
                        const struct flowring_error *outcome) {
    struct encoder answer = {0};
    encode_number(&answer, request_number);
    encode_number(&answer, status != FLOWRING_OK);
    encode_name(&answer, outcome->message);
    encode_slice(&member_link->answers, encoder_slice(&answer));
    if (answer.failed || member_link->answers.failed || member_link->answers.size > MIB)
        link_break(&member_link->link, "it asks too much");
    encoder_fini(&answer);
}

/* ---- States ---- */

void coordinator_set_state(struct cluster *cluster, struct roster_row *row, enum flowring_node_state state,
                           const char *note_format, ...) {
    FORMAT_ARGUMENTS(row->note, note_format);
    if (row->member.state == state)
        return;
    coordinator_note_change(&cluster->coordinator);
    if (row->member.state == FLOWRING_DISCONNECTED && !state_is_leaving(state))
        RUNTIME_NOTICE(cluster->runtime, "%s is back in the cluster", row->member.id);
    if (state == FLOWRING_OFFLOADED && !is_taken_over(row))
        RUNTIME_NOTICE(cluster->runtime, "%s is offloaded", row->member.id);
    row->member.state = state;
}

static void review_offload(struct cluster *cluster, struct roster_row *row, const struct load_report *load) {
    if (load->roster_serial < row->since_serial)
        return;
    const struct roster_row *dependant = buddies_find_dependant(cluster, row);
    if (load->is_offloaded && row->member.state == FLOWRING_OFFLOADING && dependant != NULL &&
        (is_taken_over(dependant) || dependant->member.plan.filling.generation != 0))
        coordinator_set_state(cluster, row, FLOWRING_OFFLOADING,
                              "waiting for the second copy of %.100s to leave it", dependant->member.id);
    else if (load->is_offloaded || (row->member.state == FLOWRING_OFFLOADED && load->held.count == 0))
        coordinator_set_state(cluster, row, FLOWRING_OFFLOADED, "%s", "");
    else
        coordinator_set_state(cluster, row, FLOWRING_OFFLOADING, "%s", load->note);
}

void coordinator_review(struct cluster *cluster, struct roster_row *row) {
    const struct roster *roster = &cluster->coordinator.roster;
    const struct member_link *member_link = coordinator_in_touch(cluster, row);
    if (member_link == NULL || is_taken_over(row))
        return;
    bool is_trusted = buddies_trust(row, &member_link->heartbeat);
    if (state_is_leaving(row->member.state) && is_trusted)
        review_offload(cluster, row, &member_link->heartbeat.load);
    else if (state_is_leaving(row->member.state) || row->is_kept_out)
        return;
    else if (!is_trusted)
        coordinator_set_state(cluster, row, FLOWRING_CONNECTING, "%s",
                              row->activity.trouble[0] != '\0'
                                  ? row->activity.trouble
                                  : "it is comparing its data with its second copy");
    else if (!id_equal(row->store.id, member_link->link.peer.store_id))
        coordinator_set_state(cluster, row, FLOWRING_CONNECTING,
                              "its data directory was retired, and its release cannot mark what that may "
                              "repeat; upgrade it, or start it on an empty directory");
    else if (roster->flow_version == 0 || heartbeat_has_flow(&member_link->heartbeat, &roster->flow_digest))
        coordinator_set_state(cluster, row, FLOWRING_CONNECTED, "%s", "");
    else
        coordinator_set_state(
            cluster, row, FLOWRING_CONNECTING, "it is waiting for version %" PRIu64 " of the flow%s",
            roster->flow_version,
            cluster->coordinator.flow.bytes != NULL
                ? ""
                : ", which no running member has; start one that has, or apply a flow by force");
}

static bool is_expected(const struct roster_row *row) {
    return row->member.state != FLOWRING_DISCONNECTED && row->member.state != FLOWRING_OFFLOADED &&
           !is_taken_over(row);
}

static void report_dropout(struct cluster *cluster, const struct roster_row *row) {
    struct debt debt = roster_debt(&cluster->coordinator.roster, row->member.id);
    struct flowring_error held;
    struct flowring_error owed = {""};
    stores_describe_held(row, &held);
    if (debt.assigned_count > 0)
        error_write(&owed, "; %" PRIu64 " that were sent to it are in doubt, and wait for it",
                    debt.assigned_count);
    RUNTIME_BULLETIN(cluster->runtime, "%s is disconnected: %s, and has %s%s", row->member.id, row->note,
                     held.message, owed.message);
}

/* Ticks are counted instead of time, so that a new or thawed coordinator evicts nobody at once. */
static void count_misses(struct cluster *cluster) {
    struct coordinator *coordinator = &cluster->coordinator;
    if (!runtime_reached(cluster->runtime, coordinator->tick_ns))
        return;
    coordinator->tick_ns = cluster->runtime->now_ns + cluster->config.heartbeat_interval_ns;
    runtime_wake_at(cluster->runtime, coordinator->tick_ns);

    restoration_tick(cluster);
    ARRAY_EACH (row, &coordinator->roster.rows) {
        /* The first tick after a heartbeat is not yet a miss. */
        if (++row->missed_count > 2)
            note_out_of_touch(coordinator, row);
        if (row->missed_count <= cluster->config.heartbeat_misses || !is_expected(row))
            continue;
        bool was_offloading = row->member.state == FLOWRING_OFFLOADING;
        row->has_dropped_out = true;
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "it missed %" PRIu64 " heartbeats",
                              cluster->config.heartbeat_misses);
        report_dropout(cluster, row);
        if (was_offloading)
            takeover_go_on_with_offload(cluster, row);
    }
    buddies_tick(cluster);
    takeovers_tick(cluster);
}

/* ---- Hearing ---- */

static struct roster_row *row_for_heartbeat(struct cluster *cluster, struct member_link *member_link) {
    struct roster *roster = &cluster->coordinator.roster;
    const char *id = member_link->link.peer.node_id;
    struct roster_row *row = roster_find(roster, id);
    if (member_link->has_spoken) /* If it has no row by now, it has been removed. */
        return member_link->gets_no_row ? NULL : row;
    if (member_link->gets_no_row) {
        member_link->has_spoken = true;
        return NULL;
    }

    struct member_link *older = coordinator_find(cluster, id);
    if (older != NULL)
        link_break(&older->link, "it has dialled again");
    member_link->has_spoken = true;
    if (row == NULL && roster->rows.count < MEMBER_COUNT_MAX && (row = roster_add(roster, id)) != NULL)
        takeover_recall(cluster, row, member_link->link.peer.store_id);
    /* Storing the roster anew proves that the first plan which the member hears is not an old one. */
    coordinator_note_change(&cluster->coordinator);
    if (row != NULL)
        row->shunned_count = 0;
    if (row == NULL)
        link_break(&member_link->link,
                   roster->rows.count < MEMBER_COUNT_MAX ? "out of memory" : "the cluster is full");
    return row;
}

/* A node that has failed says goodbye too, but nobody asked it to go. */
static void hear_condition(struct cluster *cluster, struct roster_row *row,
                           const struct heartbeat *heartbeat) {
    if (heartbeat->asks_to_stay_out && !(row->is_kept_out && row->member.state == FLOWRING_DISCONNECTED)) {
        row->is_kept_out = true;
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "it was started disconnected");
        coordinator_note_change(&cluster->coordinator);
    }
    if (!heartbeat->is_last) {
        row->has_dropped_out = false;
    } else if (is_expected(row)) {
        row->has_dropped_out = heartbeat->load.has_failed;
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "it was stopped%s%s",
                              row->has_dropped_out ? " by a failure" : "",
                              row->member.state == FLOWRING_OFFLOADING
                                  ? " during its offload; offload it again, or connect it"
                                  : "");
        RUNTIME_NOTICE(cluster->runtime, "%s is disconnected: %s", row->member.id, row->note);
    }
}

static void hear_heartbeat(struct cluster *cluster, struct member_link *member_link, struct decoder *body) {
    struct coordinator *coordinator = &cluster->coordinator;
    const struct heartbeat *heartbeat = &member_link->heartbeat;
    struct activity activity = {0};
    heartbeat_decode(body, &member_link->heartbeat);
    bulletins_decode(body, &coordinator->bulletins);
    activity_decode(body, &activity);
    heartbeat_decode_extension(body, &member_link->heartbeat);
    bool is_new = roster_find(&coordinator->roster, member_link->link.peer.node_id) == NULL;
    struct roster_row *row = body->failed ? NULL : row_for_heartbeat(cluster, member_link);
    if (row == NULL) {
        activity_fini(&activity);
        return;
    }

    if (!address_equal(&heartbeat->address, &row->member.address) ||
        heartbeat->send_only != row->member.send_only || heartbeat->level != row->level ||
        heartbeat->wants_copy != row->wants_copy || strcmp(heartbeat->zone, row->zone) != 0)
        coordinator_note_change(coordinator);
    row->wants_copy = heartbeat->wants_copy;
    name_copy(row->zone, heartbeat->zone);
    buddies_hear(cluster, member_link, row);
    if (buddies_trust(row, heartbeat))
        stores_hear(cluster, member_link, row, is_new);
    takeovers_hear(cluster, member_link);
    row->member.address = heartbeat->address;
    row->member.send_only = heartbeat->send_only;
    row->level = heartbeat->level;
    memcpy(row->version, heartbeat->version, sizeof row->version);
    activity_fini(&row->activity);
    row->activity = activity;
    if (heartbeat->level == 0)
        row->activity.priority = PRIORITY_FIT;
    row->heard_ns = cluster->runtime->now_ns;
    row->missed_count = 0;
    coordinator->quorum = MAX(coordinator->quorum, heartbeat->load.quorum);
    coordinator->revision++;

    if (!is_taken_over(row))
        hear_condition(cluster, row, heartbeat);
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

/* Members have links only to the coordinator, so it relays their messages to each other. */
static void relay_pass_on(struct cluster *cluster, const struct member_link *sender, struct decoder *body) {
    struct relayed_message relayed;
    char addressee[NAME_SIZE];
    if (!relayed_decode(body, &relayed) || sender->gets_no_row)
        return;
    name_copy(addressee, relayed.node_id);
    name_copy(relayed.node_id, sender->link.peer.node_id);
    EACH_MEMBER_LINK (member_link, cluster)
        if (member_link != sender && member_link->has_spoken && !member_link->gets_no_row &&
            link_is_open(&member_link->link) &&
            (addressee[0] == '\0' || strcmp(addressee, member_link->link.peer.node_id) == 0))
            message_relay(&member_link->link, &cluster->scratch, &relayed);
}

static void hear(struct cluster *cluster, struct member_link *member_link, struct message *message) {
    if (message->kind == MESSAGE_HEARTBEAT)
        hear_heartbeat(cluster, member_link, &message->body);
    else if (message->kind == MESSAGE_LAST_ROSTER || message->kind == MESSAGE_RECORD)
        last_roster_hear(cluster, member_link, message);
    else if (!member_link->has_spoken && message->kind <= MESSAGE_KIND_MAX)
        link_reject(&member_link->link, "it sent a message of kind %d before its first heartbeat",
                    message->kind);
    else if (message->kind == MESSAGE_FLOW)
        hear_flow(cluster, &message->body);
    else if (message->kind == MESSAGE_ACTION)
        action_hear(cluster, member_link, &message->body);
    else if (message->kind == MESSAGE_PAUSE)
        pause_hear(cluster, member_link, &message->body);
    else if (message->kind == MESSAGE_PROPOSAL)
        proposal_hear(cluster, member_link, &message->body);
    else if (message->kind == MESSAGE_RELAY)
        relay_pass_on(cluster, member_link, &message->body);
    message_finish(&member_link->link, message);
}

static void hear_all(struct cluster *cluster, struct member_link *member_link) {
    for (struct message message; message_read(&member_link->link, &message);) {
        if (coordinator_serves(&cluster->coordinator))
            hear(cluster, member_link, &message);
        else
            link_break(&member_link->link, "this node is not coordinating");
    }
}

/* ---- Telling ---- */

static void tell_roster(struct cluster *cluster, struct member_link *member_link) {
    const struct coordinator *coordinator = &cluster->coordinator;
    struct runtime *runtime = cluster->runtime;
    if (member_link->told_revision == coordinator->revision ||
        (member_link->told_serial == coordinator->roster.serial && member_link->answers.size == 0 &&
         !runtime_reached(runtime, member_link->told_ns + coordinator_pause_ns(coordinator))))
        return;
    roster_encode(encoder_reset(&cluster->scratch), &coordinator->roster, runtime->now_ns);
    bulletins_encode(&cluster->scratch, &coordinator->bulletins);
    encode_number(&cluster->scratch, coordinator->quorum);
    ARRAY_EACH (row, &coordinator->roster.rows)
        activity_encode(&cluster->scratch, &row->activity,
                        ROSTER_SHARES_BYTES_MAX / coordinator->roster.rows.count);
    roster_encode_extension(&cluster->scratch, &coordinator->roster);
    message_send(&member_link->link, MESSAGE_ROSTER, &cluster->scratch);
    member_link->told_serial = coordinator->roster.serial;
    member_link->told_revision = coordinator->revision;
    member_link->told_ns = runtime->now_ns;
}

static void tell_answers(struct member_link *member_link) {
    for (struct decoder answers = decoder_of(encoder_slice(&member_link->answers)); answers.left > 0;)
        message_send_bytes(&member_link->link, MESSAGE_ANSWER, decode_slice(&answers));
    encoder_reset(&member_link->answers);
}

/* The flow never passes through the provider, so a new coordinator gets it from a member. */
static void trade_flows(struct cluster *cluster, struct member_link *member_link) {
    const struct coordinator *coordinator = &cluster->coordinator;
    const struct digest *current = &coordinator->roster.flow_digest;
    const struct flow_blob *flow =
        coordinator->proposal.flow.bytes != NULL ? &coordinator->proposal.flow : &coordinator->flow;

    if (flow->bytes != NULL && !digest_equal(&member_link->sent_flow, &flow->digest) &&
        !heartbeat_has_flow(&member_link->heartbeat, &flow->digest)) {
        member_link->sent_flow = flow->digest;
        message_send_bytes(&member_link->link, MESSAGE_FLOW, buffer_slice(flow->bytes));
    }
    if (coordinator->flow.bytes == NULL && coordinator->roster.flow_version > 0 &&
        !digest_equal(&member_link->asked_flow, current) &&
        heartbeat_has_flow(&member_link->heartbeat, current)) {
        member_link->asked_flow = *current;
        encode_raw(encoder_reset(&cluster->scratch), current, sizeof *current);
        message_send(&member_link->link, MESSAGE_FLOW_WANTED, &cluster->scratch);
    }
}

/* ---- A turn ---- */

/* Members that dial again say everything again, so nothing from an earlier term need be trusted. */
static void start_afresh(struct cluster *cluster) {
    struct coordinator *coordinator = &cluster->coordinator;
    coordinator->linked_term = coordinator->term;
    coordinator->quorum = 0;
    EACH_MEMBER_LINK (member_link, cluster)
        if (member_link->has_spoken)
            link_break(&member_link->link, "the coordinator has changed");
    proposal_clear(&coordinator->proposal);
    flow_clear(&coordinator->flow);
}

void coordinator_step(struct cluster *cluster) {
    struct coordinator *coordinator = &cluster->coordinator;
    if (coordinator->linked_term != coordinator->term)
        start_afresh(cluster);
    listener_step(&coordinator->listener);
    EACH_MEMBER_LINK (member_link, cluster)
        hear_all(cluster, member_link);
    if (coordinator_serves(coordinator)) {
        count_misses(cluster);
        takeovers_remove_finished(cluster);
        buddies_step(cluster);
        proposal_step(cluster);
        if (coordinator->has_new_counts)
            runtime_wake_at(cluster->runtime, coordinator->stored_ns + coordinator_pause_ns(coordinator));
    }

    bool may_tell =
        coordinator_serves(coordinator) && coordinator->stored_serial == coordinator->roster.serial;
    LIST_EACH_SAFE (member_link, &coordinator->listener.links, struct member_link, link.entry) {
        if (may_tell && member_link->has_spoken && link_is_flushed(&member_link->link)) {
            tell_roster(cluster, member_link);
            tell_answers(member_link);
            trade_flows(cluster, member_link);
        }
        link_step(&member_link->link);
        if (link_is_broken(&member_link->link))
            coordinator_drop(cluster, member_link);
    }
}
