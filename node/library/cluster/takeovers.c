/* The coordinator's side of a takeover: when one begins, and what follows from the buddy's reports. */
#include "node/library/cluster/internal.h"

static void raise_incarnation(struct cluster *cluster, struct roster_row *row) {
    coordinator_note_change(&cluster->coordinator);
    row->member.plan.incarnation = cluster->coordinator.roster.serial;
}

/* ---- Beginning ---- */

/* Such a member waits for its local state until this buddy is taken over, and is then a destination. */
static bool holds_up_a_return(const struct cluster *cluster, const struct roster_row *row) {
    ARRAY_EACH (other, &cluster->coordinator.roster.rows)
        if (other->member.plan.takeover == FLOWRING_TAKEOVER_DONE &&
            strcmp(other->member.plan.whole.id, row->member.id) == 0 && !other->member.send_only &&
            !other->is_kept_out && !other->is_to_be_removed && coordinator_in_touch(cluster, other) != NULL)
            return true;
    return false;
}

bool takeover_is_possible(const struct cluster *cluster, const struct roster_row *row,
                          struct flowring_error *why_not) {
    const struct roster_row *buddy = roster_find(&cluster->coordinator.roster, row->member.plan.whole.id);
    if (buddy == NULL || is_taken_over(row))
        return FAIL(why_not, false, "there is no whole second copy to take over");
    if (coordinator_in_touch(cluster, buddy) == NULL)
        return FAIL(why_not, false, "the second copy is on %.100s, which is out of touch", buddy->member.id);
    if (roster_row_lacks_mirror(row))
        return FAIL(why_not, false, "%.100s no longer has the second copy", buddy->member.id);
    if (!coordinator_has_other_destination(cluster, row) && !holds_up_a_return(cluster, row))
        return FAIL(why_not, false, "no other node could take the flowfiles of the second copy");
    return true;
}

void takeover_begin(struct cluster *cluster, struct roster_row *row) {
    struct flowring_copy_plan *plan = &row->member.plan;
    plan->takeover = FLOWRING_TAKEOVER_UNDER_WAY;
    plan->filling = (struct flowring_buddy){0};
    /* The owner may have gone on without a mirror that is only remembered, so the stand-in is to mark it. */
    row->store.progress += row->is_plan_unsure ? PROGRESS_LEAP : 0;
    row->has_dropped_out = row->is_awaited = row->is_plan_unsure = row->fell_short = false;
    raise_incarnation(cluster, row);
    coordinator_set_state(cluster, row, FLOWRING_OFFLOADING, "%.100s is taking it over", plan->whole.id);
    RUNTIME_BULLETIN(cluster->runtime, "%s is being taken over by %s, which has its second copy",
                     row->member.id, plan->whole.id);
}

/* A coordinator that hears fewer than half of the members is more likely to be the one that is cut off. */
static bool hears_enough(const struct cluster *cluster) {
    size_t heard_count = 0, silent_count = 0;
    ARRAY_EACH (row, &cluster->coordinator.roster.rows) {
        if (coordinator_in_touch(cluster, row) != NULL)
            heard_count++;
        else if (!is_taken_over(row))
            silent_count += row->has_dropped_out || row->member.state == FLOWRING_CONNECTED;
    }
    return heard_count >= silent_count;
}

static bool may_begin_unasked(const struct cluster *cluster, const struct roster_row *row) {
    return !row->is_plan_unsure && cluster->config.takeover_after_ns != NEVER &&
           takeover_is_possible(cluster, row, NULL) && hears_enough(cluster);
}

void takeover_go_on_with_offload(struct cluster *cluster, struct roster_row *row) {
    if (may_begin_unasked(cluster, row))
        takeover_begin(cluster, row);
}

static bool is_overdue(const struct cluster *cluster, const struct roster_row *row) {
    const struct cluster_config *config = &cluster->config;
    return row->has_dropped_out && row->missed_count > config->heartbeat_misses &&
           (row->missed_count - config->heartbeat_misses - 1) * config->heartbeat_interval_ns >=
               config->takeover_after_ns;
}

void takeovers_tick(struct cluster *cluster) {
    struct roster *roster = &cluster->coordinator.roster;
    ARRAY_EACH (row, &roster->rows) {
        const struct roster_row *buddy = roster_find(roster, row->member.plan.whole.id);
        row->stuck_count = is_taken_over(row) ? row->stuck_count + 1 : 0;
        if (is_overdue(cluster, row) && may_begin_unasked(cluster, row))
            takeover_begin(cluster, row);
        else if (row->member.plan.takeover == FLOWRING_TAKEOVER_UNDER_WAY && buddy != NULL &&
                 coordinator_in_touch(cluster, buddy) == NULL)
            coordinator_set_state(cluster, row, FLOWRING_OFFLOADING,
                                  "%.100s was taking it over, and is out of touch; start that node",
                                  buddy->member.id);
    }
}

/* ---- Ending. The leap has the owner's own directory marked, should that ever go on. ---- */

void takeover_call_off(struct cluster *cluster, struct roster_row *row, const char *reason) {
    struct flowring_error held;
    row->member.plan = (struct flowring_copy_plan){0};
    row->store.progress += PROGRESS_LEAP;
    row->is_to_be_removed = false;
    raise_incarnation(cluster, row);
    coordinator_set_state(cluster, row, FLOWRING_DISCONNECTED, "its takeover was called off");
    stores_describe_held(row, &held);
    RUNTIME_ALARM(
        cluster->runtime,
        "%.100s cannot be taken over, since %s. Only its own data directory has %.200s; start it if you "
        "can, and they go on as possible duplicates",
        row->member.id, reason, held.message);
}

void takeover_suspect(struct cluster *cluster, struct roster_row *row, struct flowring_buddy *buddy) {
    RUNTIME_BULLETIN(cluster->runtime,
                     "only %.100s could say whether %.100s was taken over, and it has lost its data or been "
                     "removed, so what that node holds goes on as possible duplicates",
                     buddy->id, row->member.id);
    *buddy = (struct flowring_buddy){0};
    row->store.progress += PROGRESS_LEAP;
    raise_incarnation(cluster, row);
}

static void finish(struct cluster *cluster, struct roster_row *row) {
    row->member.plan.takeover = FLOWRING_TAKEOVER_DONE;
    row->store.progress += PROGRESS_LEAP;
    row->is_held_final = true;
    coordinator_set_state(cluster, row, FLOWRING_OFFLOADED, "it was taken over by %.100s",
                          row->member.plan.whole.id);
    if (row->fell_short)
        RUNTIME_ALARM(
            cluster->runtime,
            "%.100s has been taken over, but its second copy was damaged or old, so flowfiles may be "
            "missing; if its own data directory still exists, start it, and all that it holds goes "
            "on as possible duplicates",
            row->member.id);
    else
        RUNTIME_NOTICE(cluster->runtime, "%s has been taken over, and all its flowfiles are with other nodes",
                       row->member.id);
}

void takeovers_hear(struct cluster *cluster, const struct member_link *member_link) {
    struct decoder reports = decoder_of(encoder_slice(&member_link->heartbeat.load.copies.takeovers));
    for (struct flowring_takeover_status status; takeover_status_decode(&reports, &status);) {
        struct roster_row *row = roster_find(&cluster->coordinator.roster, status.id);
        if (row == NULL || row->member.plan.takeover != FLOWRING_TAKEOVER_UNDER_WAY ||
            row->member.plan.incarnation != status.incarnation)
            continue;
        if (status.is_impossible) {
            takeover_call_off(cluster, row, "its buddy no longer has the second copy");
            continue;
        }
        if (status.falls_short && !row->fell_short)
            coordinator_note_change(&cluster->coordinator);
        row->fell_short |= status.falls_short;
        if (status.held_count != row->held.count)
            row->stuck_count = 0;
        if (status.held_count != UINT64_MAX)
            row->held = (struct tally){status.held_count, status.held_bytes};
        if (status.is_done)
            finish(cluster, row);
        else
            coordinator_set_state(cluster, row, FLOWRING_OFFLOADING, "%.60s is taking it over%s%.170s",
                                  row->member.plan.whole.id, status.note[0] != '\0' ? ": " : "", status.note);
    }
}

void takeovers_remove_finished(struct cluster *cluster) {
    struct roster *roster = &cluster->coordinator.roster;
    struct flowring_error outcome;
    for (size_t i = roster->rows.count; i-- > 0;) {
        struct roster_row *row = &roster->rows.items[i];
        if (row->is_to_be_removed && row->member.plan.takeover == FLOWRING_TAKEOVER_DONE)
            action_remove(cluster, row, &outcome);
    }
}

/* ---- Coming back after a removal ---- */

void takeover_recall(struct cluster *cluster, struct roster_row *row, struct flowring_id store_id) {
    struct roster *roster = &cluster->coordinator.roster;
    const struct retired_store *retired = roster_find_retired(roster, store_id);
    struct flowring_copy_plan *plan = &row->member.plan;
    if (retired != NULL)
        plan->incarnation = retired->incarnation;
    if (retired == NULL || !retired->was_taken_over)
        return;
    *plan = (struct flowring_copy_plan){.takeover = FLOWRING_TAKEOVER_DONE};
    raise_incarnation(cluster, row);
    row->member.state = FLOWRING_OFFLOADED;
    row->is_plan_unsure = row->is_awaited = false;
    row->fell_short = retired->fell_short;
    row->store = retired->store;
    ARRAY_EACH (keeper, &roster->rows) {
        if (keeper != row && !id_is_zero(retired->keeper) && id_equal(keeper->store.id, retired->keeper)) {
            plan->whole.generation = plan->incarnation;
            name_copy(plan->whole.id, keeper->member.id);
        }
    }
    stores_unlist(roster, retired);
}
