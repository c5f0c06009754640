/* What an operator may do to a member, and when. */
#include "node/library/cluster/internal.h"

enum { STUCK_COUNT = 4 }; /* Of ticks. */

typedef enum flowring_status action(struct cluster *cluster, struct roster_row *row,
                                    struct flowring_error *outcome);

static bool is_in_touch(const struct cluster *cluster, const struct roster_row *row) {
    return coordinator_in_touch(cluster, row) != NULL;
}

static enum flowring_status disconnect(struct cluster *cluster, struct roster_row *row,
                                       struct flowring_error *outcome) {
    row->is_kept_out = true;
    row->has_dropped_out = false;
    if (row->member.state != FLOWRING_OFFLOADED && !is_taken_over(row))
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "an operator disconnected it");
    error_write(outcome, "%s is %s, and stays out until it is told to connect%s", row->member.id,
                flowring_node_state_name(row->member.state),
                coordinator_has_other_destination(cluster, row) ? "" : "; no node is left to run the flow");
    return FLOWRING_OK;
}

static enum flowring_status reconnect(struct cluster *cluster, struct roster_row *row,
                                      struct flowring_error *outcome) {
    if (row->is_kept_out && !is_taken_over(row))
        coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "it is not running");
    row->is_kept_out = row->is_to_be_removed = false;
    coordinator_review(cluster, row);
    if (is_in_touch(cluster, row))
        error_write(outcome, "%s is %s", row->member.id, flowring_node_state_name(row->member.state));
    else
        error_write(outcome, "%s will connect as soon as it is heard from", row->member.id);
    return FLOWRING_OK;
}

static enum flowring_status begin_offload(struct cluster *cluster, struct roster_row *row,
                                          struct flowring_error *outcome) {
    if (!state_is_leaving(row->member.state)) {
        row->is_kept_out = true;
        coordinator_set_state(cluster, row, FLOWRING_OFFLOADING, "%s", "");
        row->since_serial = cluster->coordinator.roster.serial;
    }
    error_write(outcome, "%s is %s", row->member.id, flowring_node_state_name(row->member.state));
    return FLOWRING_OK;
}

static enum flowring_status offload(struct cluster *cluster, struct roster_row *row,
                                    struct flowring_error *outcome) {
    struct flowring_error why_not;
    if (row->member.state != FLOWRING_OFFLOADED && !is_taken_over(row) && !is_in_touch(cluster, row)) {
        if (!takeover_is_possible(cluster, row, &why_not))
            return REFUSE(outcome, "%.200s, and %s is not running; start it, or offload its data directory",
                          why_not.message, row->member.id);
        if (row->is_plan_unsure)
            return REFUSE(
                outcome,
                "the list of members was restored, so the second copy of %.100s may be out of date; start "
                "that node, or remove it by force",
                row->member.id);
        takeover_begin(cluster, row);
    }
    if (!state_is_leaving(row->member.state) && !coordinator_has_other_destination(cluster, row))
        return REFUSE(outcome, "no other node could take the flowfiles of %s; connect one first",
                      row->member.id);
    return begin_offload(cluster, row, outcome);
}

static enum flowring_status force_offload(struct cluster *cluster, struct roster_row *row,
                                          struct flowring_error *outcome) {
    return (is_in_touch(cluster, row) ? begin_offload : offload)(cluster, row, outcome);
}

static bool is_at_work(const struct cluster *cluster, const struct roster_row *row) {
    return row->member.state == FLOWRING_CONNECTED && is_in_touch(cluster, row);
}

void action_remove(struct cluster *cluster, struct roster_row *row, struct flowring_error *outcome) {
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
    coordinator_note_change(&cluster->coordinator);
}

/* A second order ends a takeover that has stopped moving. */
static bool awaits_takeover(const struct cluster *cluster, const struct roster_row *row) {
    const struct roster_row *buddy = roster_find(&cluster->coordinator.roster, row->member.plan.whole.id);
    return row->member.plan.takeover == FLOWRING_TAKEOVER_UNDER_WAY && buddy != NULL &&
           is_in_touch(cluster, buddy) && (!row->is_to_be_removed || row->stuck_count < STUCK_COUNT);
}

static enum flowring_status force_remove(struct cluster *cluster, struct roster_row *row,
                                         struct flowring_error *outcome) {
    if (is_at_work(cluster, row))
        return REFUSE(outcome, "%s is connected; offload it, or disconnect it, first", row->member.id);
    if (row->member.state != FLOWRING_OFFLOADED && takeover_is_possible(cluster, row, NULL))
        takeover_begin(cluster, row);
    if (awaits_takeover(cluster, row)) {
        row->is_to_be_removed = true;
        error_write(outcome, "%.100s is being taken over by %.100s, and is removed once that is done",
                    row->member.id, row->member.plan.whole.id);
    } else {
        action_remove(cluster, row, outcome);
    }
    return FLOWRING_OK;
}

static enum flowring_status remove_offloaded(struct cluster *cluster, struct roster_row *row,
                                             struct flowring_error *outcome) {
    struct flowring_error held;
    stores_describe_held(row, &held);
    if (row->member.state == FLOWRING_OFFLOADING)
        return REFUSE(outcome, "%.100s is still offloading%s%.200s; remove it once that has ended%s",
                      row->member.id, row->note[0] != '\0' ? ": " : "", row->note,
                      is_at_work(cluster, row) ? "" : ", or force the removal");
    if (row->member.state != FLOWRING_OFFLOADED)
        return REFUSE(outcome, "%s is %s, and has %s; offload it first%s", row->member.id,
                      flowring_node_state_name(row->member.state), held.message,
                      is_at_work(cluster, row) ? "" : ", or force the removal");
    const struct roster_row *dependant = buddies_find_dependant(cluster, row);
    if (dependant != NULL && !buddies_has_own_data(cluster, dependant))
        return REFUSE(outcome,
                      "%.100s has the only copy in reach of the data of %.100s; start or offload that node "
                      "first, or force the removal",
                      row->member.id, dependant->member.id);
    return force_remove(cluster, row, outcome);
}

static const struct {
    action *act;
    const char *deed;
} ACTIONS[] = {
    [FLOWRING_ACTION_DISCONNECT] = {disconnect, "disconnected"},
    [FLOWRING_ACTION_CONNECT] = {reconnect, "connected"},
    [FLOWRING_ACTION_OFFLOAD] = {offload, "ordered the offload of"},
    [FLOWRING_ACTION_REMOVE] = {remove_offloaded, "removed"},
    [FLOWRING_ACTION_FORCE_REMOVE] = {force_remove, "forced the removal of"},
    [FLOWRING_ACTION_FORCE_OFFLOAD] = {force_offload, "ordered the offload of"},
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
    else if ((status = ACTIONS[kind].act(cluster, row, &outcome)) == FLOWRING_OK) {
        coordinator_note_change(&cluster->coordinator);
        RUNTIME_NOTICE(cluster->runtime, "an operator at %s has %s %s", member_link->link.peer.node_id,
                       ACTIONS[kind].deed, id);
    }
    coordinator_answer(member_link, request_number, status, &outcome);
}
