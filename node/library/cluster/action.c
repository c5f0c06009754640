/* What an operator may do to a member, and when. */
#include "node/library/cluster/internal.h"

typedef enum flowring_status action(struct cluster *cluster, struct roster_row *row,
                                    struct flowring_error *outcome);

static bool is_in_touch(const struct cluster *cluster, const struct roster_row *row) {
    return coordinator_find(cluster, row->member.id) != NULL &&
           row->missed_count <= cluster->config.heartbeat_misses;
}

static enum flowring_status disconnect(struct cluster *cluster, struct roster_row *row,
                                       struct flowring_error *outcome) {
    row->is_kept_out = true;
    if (row->member.state != FLOWRING_OFFLOADED)
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "an operator disconnected it");
    error_write(outcome, "%s is %s, and stays out until it is told to connect", row->member.id,
                flowring_node_state_name(row->member.state));
    return FLOWRING_OK;
}

static enum flowring_status reconnect(struct cluster *cluster, struct roster_row *row,
                                      struct flowring_error *outcome) {
    if (row->is_kept_out)
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "it is not running");
    row->is_kept_out = false;
    coordinator_review(cluster, row);
    if (is_in_touch(cluster, row))
        error_write(outcome, "%s is %s", row->member.id, flowring_node_state_name(row->member.state));
    else
        error_write(outcome, "%s will connect as soon as it is heard from", row->member.id);
    return FLOWRING_OK;
}

static bool has_other_destination(const struct cluster *cluster, const struct roster_row *row) {
    const struct roster *roster = &cluster->coordinator.roster;
    ARRAY_EACH (other, &roster->rows)
        if (other != row && other->member.state == FLOWRING_CONNECTED && !other->member.send_only)
            return true;
    return false;
}

static enum flowring_status offload(struct cluster *cluster, struct roster_row *row,
                                    struct flowring_error *outcome) {
    if (row->member.state != FLOWRING_OFFLOADED && !is_in_touch(cluster, row))
        return REFUSE(outcome, "%s is not running; start it, or offload its data directory", row->member.id);
    if (!state_is_leaving(row->member.state)) {
        if (!has_other_destination(cluster, row))
            return REFUSE(outcome, "no other node could take the flowfiles of %s; connect one first",
                          row->member.id);
        row->is_kept_out = true;
        coordinator_set_state(cluster, row, FLOWRING_OFFLOADING, "%s", "");
        row->since_serial = cluster->coordinator.roster.serial;
    }
    error_write(outcome, "%s is %s", row->member.id, flowring_node_state_name(row->member.state));
    return FLOWRING_OK;
}

static bool is_at_work(const struct cluster *cluster, const struct roster_row *row) {
    return row->member.state == FLOWRING_CONNECTED && is_in_touch(cluster, row);
}

static enum flowring_status force_remove(struct cluster *cluster, struct roster_row *row,
                                         struct flowring_error *outcome) {
    if (is_at_work(cluster, row))
        return REFUSE(outcome, "%s is connected; offload it, or disconnect it, first", row->member.id);
    struct flowring_error held;
    stores_describe_held(row, &held);
    if (row->member.state == FLOWRING_OFFLOADED)
        error_write(outcome, "%s is removed", row->member.id);
    else
        error_write(
            outcome,
            "%s is removed. That strands %s; what others had sent it unacknowledged goes elsewhere, as "
            "possible duplicates",
            row->member.id, held.message);
    RUNTIME_BULLETIN(cluster->runtime, "%s", outcome->message);
    /* A source that has not run since the restoration began has yet to ask it for its position. */
    struct roster *roster = &cluster->coordinator.roster;
    roster->restoration.has_lost_member |= roster->restoration.number != 0;
    stores_retire(roster, row, true);
    roster_remove(roster, row);
    return FLOWRING_OK;
}

static enum flowring_status remove_offloaded(struct cluster *cluster, struct roster_row *row,
                                             struct flowring_error *outcome) {
    struct flowring_error held;
    stores_describe_held(row, &held);
    if (row->member.state != FLOWRING_OFFLOADED)
        return REFUSE(outcome, "%s is %s, and has %s; offload it first%s", row->member.id,
                      flowring_node_state_name(row->member.state), held.message,
                      is_at_work(cluster, row) ? "" : ", or force the removal");
    return force_remove(cluster, row, outcome);
}

static action *const ACTIONS[] = {
    [FLOWRING_ACTION_DISCONNECT] = disconnect,     [FLOWRING_ACTION_CONNECT] = reconnect,
    [FLOWRING_ACTION_OFFLOAD] = offload,           [FLOWRING_ACTION_REMOVE] = remove_offloaded,
    [FLOWRING_ACTION_FORCE_REMOVE] = force_remove,
};

void action_hear(struct cluster *cluster, struct member_link *member_link, struct decoder *body) {
    char id[NAME_SIZE];
    uint64_t request_number = decode_number(body);
    uint64_t kind = decode_number(body);
    decode_name(body, id);
    if (body->failed)
        return;

    struct flowring_error outcome;
    struct roster_row *row = roster_find(&cluster->coordinator.roster, id);
    enum flowring_status status;
    if (kind >= COUNT_OF(ACTIONS))
        status = REFUSE(&outcome, "the coordinator does not know that action; upgrade it");
    else if (row == NULL)
        status = REFUSE(&outcome, "there is no member \"%s\"; the status lists them", id);
    else if ((status = ACTIONS[kind](cluster, row, &outcome)) == FLOWRING_OK)
        coordinator_note_change(&cluster->coordinator);
    coordinator_answer(member_link, request_number, status, &outcome);
}
