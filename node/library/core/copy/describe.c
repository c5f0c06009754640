/* What the status says of second copies. */
#include "node/library/core/membership.h"

#include <stdio.h>

const char *flowring_copy_state_name(enum flowring_copy_state state) {
    static const char *const names[] = {"off", "missing", "filling", "whole", "taking-over", "taken-over"};
    return (size_t)state < COUNT_OF(names) ? names[state] : "unknown";
}

bool copies_describe_wait(const struct flowring_node *node, struct flowring_error *text) {
    const struct copies *copies = &node->copies;
    const struct fetcher *fetcher = copies->fetcher;
    const char *buddy_id = copies->plan.whole.id;
    bool awaits_filling = !copies->is_confirmed && copies->plan.filling.generation != 0;
    if (!copies->is_confirmed && copies->plan.takeover == FLOWRING_TAKEOVER_UNDER_WAY)
        error_write(text, "it rejoins once %.100s has finished taking it over", buddy_id);
    else if (fetcher != NULL && fetcher->is_own_fault)
        error_write(text,
                    "it cannot get its data back: %.140s; any " SET_ASIDE_NAME
                    " folder beside that may be deleted",
                    fetcher->buddy_link.trouble.message);
    else if (fetcher != NULL && fetcher_is_fetching(fetcher) && fetcher->wants_all)
        error_write(text, "it is getting its data back from its second copy on %.100s", buddy_id);
    else if (fetcher != NULL && copies->asks.lost_whole == 0 && buddy_link_is_lost(&fetcher->buddy_link))
        error_write(
            text,
            "it needs its second copy, but cannot get that from %.40s: %.80s; start or mend that node, or "
            "give up on it by forcing its removal",
            buddy_id, fetcher->buddy_link.trouble.message);
    else if (copies->view.is_plan_unsure && (copies->asks.lost_whole != 0 || awaits_filling))
        error_write(
            text,
            "the election provider has lost its data, and only %.60s knows whether this node was taken "
            "over; start that node, or give up on it by forcing its removal",
            awaits_filling ? copies->plan.filling.id : buddy_id);
    else if (copies->is_confirmed && node->config.min_copies > 1 && copies->plan.whole.generation == 0 &&
             copies_are_stalled(node))
        error_write(text, "its commits wait for a whole second copy; %s, or lower min-copies",
                    copies->plan.filling.generation != 0 ? "wait for its buddy to be filled"
                                                         : "start another node");
    else
        return false;
    return true;
}

static enum flowring_copy_state state_of(const struct member *member, bool wants_copy, bool is_unsure) {
    const struct flowring_copy_plan *plan = &member->plan;
    if (plan->takeover != FLOWRING_TAKEOVER_NONE)
        return plan->takeover == FLOWRING_TAKEOVER_DONE ? FLOWRING_COPY_TAKEN_OVER
                                                        : FLOWRING_COPY_TAKING_OVER;
    if (plan->whole.generation != 0 && !is_unsure)
        return FLOWRING_COPY_WHOLE;
    if (plan->filling.generation != 0 && !is_unsure)
        return FLOWRING_COPY_FILLING;
    return wants_copy && member->state != FLOWRING_OFFLOADED ? FLOWRING_COPY_MISSING : FLOWRING_COPY_OFF;
}

/*
 * An owner that is running gives such a buddy up. One that is not cannot. A buddy that comes back amid its
 * own takeover can still take the owner over.
 */
static bool has_lost_buddy(const struct roster *roster, const struct roster_row *row) {
    const struct roster_row *buddy = roster_find(roster, row->member.plan.whole.id);
    return row->member.state == FLOWRING_DISCONNECTED && buddy != NULL &&
           (roster_row_lacks_mirror(row) || buddy->has_dropped_out ||
            (buddy->member.plan.takeover != FLOWRING_TAKEOVER_NONE &&
             buddy->activity.priority == PRIORITY_UNKNOWN));
}

static void explain_missing(const struct roster *roster, const struct roster_row *row,
                            struct flowring_error *note) {
    bool has_other = false;
    ARRAY_EACH (other, &roster->rows) {
        if (other->level == 0) {
            error_write(note, "copies start once %.100s has been upgraded", other->member.id);
            return;
        }
        has_other |= other != row && other->wants_copy && other->member.state == FLOWRING_CONNECTED;
    }
    error_write(note, "%s",
                row->is_plan_unsure ? "the election provider has lost its data"
                : row->member.state == FLOWRING_DISCONNECTED
                    ? "it has no whole second copy, and can get none while it is away"
                : has_other ? "no other member has yet proved to be in reach, with room on its disk"
                            : "no other member that keeps copies is connected");
}

/* A coordinator of 0.1.0 does not say who wants a copy, and a host does not either. */
static void describe(const struct flowring_node *node, const char *id,
                     struct flowring_member_status *status) {
    const struct member *member = copies_find(&node->copies, id);
    struct flowring_error note = {""};
    bool wants_copy = node->config.copies == COPIES_TWO;
    status->copy_state = wants_copy ? FLOWRING_COPY_MISSING : FLOWRING_COPY_OFF;
    if (member == NULL)
        return;
    status->copy_state = state_of(member, wants_copy, false);
    if (node->membership != NULL) {
        const struct roster *roster = &node->membership->cluster.agent.roster;
        monitor_lock(&node->membership->monitor);
        const struct roster_row *row = roster_find(roster, id);
        if (row != NULL) {
            status->copy_state =
                state_of(member, row->level > 0 ? row->wants_copy : wants_copy, row->is_plan_unsure);
            name_copy(status->zone, row->zone);
        }
        if (row != NULL && status->copy_state == FLOWRING_COPY_MISSING)
            explain_missing(roster, row, &note);
        if (row != NULL && status->copy_state == FLOWRING_COPY_WHOLE && has_lost_buddy(roster, row)) {
            status->copy_state = FLOWRING_COPY_MISSING;
            error_write(&note, "its buddy %.200s is gone too, or has lost the copy", member->plan.whole.id);
        }
        monitor_unlock_unchanged(&node->membership->monitor);
    }
    if (status->copy_state == FLOWRING_COPY_WHOLE && member->plan.filling.generation != 0)
        error_write(&note, "it is moving to %.200s", member->plan.filling.id);
    if (status->copy_state >= FLOWRING_COPY_FILLING)
        name_copy(
            status->buddy,
            (status->copy_state == FLOWRING_COPY_FILLING ? member->plan.filling : member->plan.whole).id);
    (void)snprintf(status->copy_note, sizeof status->copy_note, "%.255s", note.message);
}

void copies_describe_member(const struct flowring_node *node, struct flowring_member_status *status) {
    describe(node, status->id, status);
}

void copies_describe_node(const struct flowring_node *node, struct flowring_node_status *status) {
    struct flowring_member_status own = {.size = sizeof own};
    struct flowring_error wait;
    describe(node, node->config.id, &own);
    status->copy_state = own.copy_state;
    ARRAY_EACH (member, &node->copies.members)
        status->mirror_count += strcmp(member->plan.whole.id, node->config.id) == 0 ||
                                strcmp(member->plan.filling.id, node->config.id) == 0;
    if (node->membership == NULL && copies_describe_wait(node, &wait))
        memcpy(status->trouble, wait.message, sizeof status->trouble);
}
