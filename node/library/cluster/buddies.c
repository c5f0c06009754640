/*
 * The coordinator's choice of buddies, and what it does on their owners' reports. docs/internals/mirrors.md
 * has the rules. A copy moves by filling the new buddy before the old one is let go, so a move costs no
 * safety.
 */
#include "node/library/cluster/internal.h"

/*
 * In ticks, after an owner has given a buddy up: it is not chosen at all at first, and then only if need be.
 */
enum { SHUNNED_COUNT = 60, BARRED_COUNT = 2 };

static void clear(struct cluster *cluster, struct flowring_buddy *buddy) {
    if (buddy->generation != 0)
        coordinator_note_change(&cluster->coordinator);
    *buddy = (struct flowring_buddy){0};
}

/* ---- Reports ---- */

bool buddies_trust(const struct roster_row *row, const struct heartbeat *heartbeat) {
    const struct copies_report *report = &heartbeat->load.copies;
    const struct flowring_copy_plan *plan = &row->member.plan;
    return !is_taken_over(row) &&
           (report->is_confirmed ? report->incarnation >= plan->incarnation : plan->whole.generation == 0);
}

static void hear_of_loss(struct cluster *cluster, const struct roster_row *row, struct flowring_buddy *buddy,
                         uint64_t generation) {
    if (generation == 0 || generation != buddy->generation)
        return;
    struct roster_row *lost = roster_find(&cluster->coordinator.roster, buddy->id);
    if (lost != NULL && row->wants_copy)
        lost->shunned_count = SHUNNED_COUNT;
    clear(cluster, buddy);
}

/* It stays out if an operator had wanted it so. */
static void hear_of_return(struct cluster *cluster, struct roster_row *row) {
    row->member.plan = (struct flowring_copy_plan){.incarnation = row->member.plan.incarnation};
    row->is_held_final = true;
    if (!row->is_kept_out)
        coordinator_set_state(cluster, row, FLOWRING_CONNECTING, "%s", "");
    coordinator_note_change(&cluster->coordinator);
}

static bool is_listed(struct decoder lacked, const struct roster_row *owner) {
    for (char id[NAME_SIZE]; lacked.left > 0;) {
        decode_name(&lacked, id);
        if (decode_number(&lacked) == owner->member.plan.whole.generation &&
            strcmp(id, owner->member.id) == 0)
            return true;
    }
    return false;
}

/* The plan stays, since the buddy may only have been started on the wrong directory. */
static void hear_of_lacked(struct cluster *cluster, const struct member_link *member_link,
                           const char *buddy_id) {
    struct decoder lacked = decoder_of(encoder_slice(&member_link->heartbeat.load.copies.lacked));
    ARRAY_EACH (owner, &cluster->coordinator.roster.rows) {
        const struct flowring_buddy *whole = &owner->member.plan.whole;
        if ((lacked.left == 0 && !roster_row_lacks_mirror(owner)) || strcmp(whole->id, buddy_id) != 0 ||
            is_listed(lacked, owner) == roster_row_lacks_mirror(owner))
            continue;
        owner->lacked_generation = roster_row_lacks_mirror(owner) ? 0 : whole->generation;
        coordinator_note_change(&cluster->coordinator);
        if (roster_row_lacks_mirror(owner) && !is_taken_over(owner) &&
            coordinator_in_touch(cluster, owner) == NULL)
            RUNTIME_BULLETIN(
                cluster->runtime,
                "%.100s no longer has the second copy of %.100s, whose data so has one copy until it is "
                "started again",
                buddy_id, owner->member.id);
    }
}

void buddies_hear(struct cluster *cluster, const struct member_link *member_link, struct roster_row *row) {
    const struct flowring_copy_report *asks = &member_link->heartbeat.load.copies.asks;
    struct flowring_copy_plan *plan = &row->member.plan;

    hear_of_lacked(cluster, member_link, row->member.id);
    /* Nothing else says that a member has become fit to have a buddy, or to be one. */
    cluster->coordinator.must_review_plans |=
        row->is_plan_unsure || (row->wants_copy && plan->whole.generation == 0);
    if (plan->takeover == FLOWRING_TAKEOVER_DONE && asks->restored == plan->incarnation &&
        !row->is_to_be_removed)
        hear_of_return(cluster, row);
    if (is_taken_over(row) || row->is_plan_unsure)
        return;
    if (asks->filled != 0 && asks->filled == plan->filling.generation) {
        plan->whole = plan->filling;
        clear(cluster, &plan->filling);
    }
    hear_of_loss(cluster, row, &plan->whole, asks->lost_whole);
    hear_of_loss(cluster, row, &plan->filling, asks->lost_filling);
}

bool buddies_has_own_data(const struct cluster *cluster, const struct roster_row *row) {
    const struct member_link *member_link = coordinator_in_touch(cluster, row);
    return member_link != NULL && buddies_trust(row, &member_link->heartbeat);
}

const struct roster_row *buddies_find_dependant(const struct cluster *cluster,
                                                const struct roster_row *buddy) {
    const struct roster_row *found = NULL;
    ARRAY_EACH (row, &cluster->coordinator.roster.rows) {
        if (row->member.state == FLOWRING_OFFLOADED ||
            strcmp(row->member.plan.whole.id, buddy->member.id) != 0)
            continue;
        if (found == NULL || is_taken_over(row) || row->member.plan.filling.generation != 0 ||
            !buddies_has_own_data(cluster, row))
            found = row;
    }
    return found;
}

/* ---- Plans that cannot stand ---- */

static bool is_awaited(const struct cluster *cluster, const struct flowring_buddy *buddy) {
    const struct roster_row *row = roster_find(&cluster->coordinator.roster, buddy->id);
    return row != NULL && row->is_awaited && coordinator_in_touch(cluster, row) == NULL;
}

/*
 * Only its buddies can say that a member was not taken over, so until then an unsure plan holds its gate. And
 * until the member has a sound store or does without, that mirror is still the best that there is.
 */
static bool is_past_unsure_plan(const struct cluster *cluster, const struct roster_row *row) {
    const struct flowring_copy_plan *plan = &row->member.plan;
    const struct member_link *member_link = coordinator_in_touch(cluster, row);
    return !is_awaited(cluster, &plan->whole) && !is_awaited(cluster, &plan->filling) &&
           (plan->whole.generation == 0 ||
            (member_link != NULL &&
             (buddies_trust(row, &member_link->heartbeat) ||
              member_link->heartbeat.load.copies.asks.lost_whole == plan->whole.generation)));
}

static void question(struct cluster *cluster, struct roster_row *row, struct flowring_buddy *buddy) {
    const struct member_link *member_link = coordinator_find(cluster, buddy->id);
    bool is_member = roster_find(&cluster->coordinator.roster, buddy->id) != NULL;
    if (buddy->generation != 0 && (!is_member || (member_link != NULL && !member_link->remembers)))
        takeover_suspect(cluster, row, buddy);
}

static void mend_plan(struct cluster *cluster, struct roster_row *row) {
    struct roster *roster = &cluster->coordinator.roster;
    struct flowring_copy_plan *plan = &row->member.plan;
    if (row->is_plan_unsure) {
        question(cluster, row, &plan->whole);
        question(cluster, row, &plan->filling);
    }
    bool is_void = row->is_plan_unsure && is_past_unsure_plan(cluster, row);
    bool lacks_buddy = roster_find(roster, plan->whole.id) == NULL;

    if (is_void) {
        row->is_plan_unsure = false;
        coordinator_note_change(&cluster->coordinator);
    }
    if (lacks_buddy && plan->takeover == FLOWRING_TAKEOVER_UNDER_WAY)
        takeover_call_off(cluster, row, "its buddy has been removed");
    if (is_void || lacks_buddy)
        clear(cluster, &plan->whole);
    if ((row->is_plan_unsure && !is_awaited(cluster, &plan->filling)) || is_void ||
        roster_find(roster, plan->filling.id) == NULL)
        clear(cluster, &plan->filling);
}

/* ---- Choosing ---- */

struct candidate {
    struct roster_row *row;
    uint64_t room_bytes;
};

/* Each reason outweighs all that follow it. */
static uint64_t cost_of(const struct roster_row *owner, const struct roster_row *buddy) {
    uint64_t zone_cost = owner->zone[0] == '\0'                      ? 0
                         : strcasecmp(owner->zone, buddy->zone) == 0 ? 2
                                                                     : buddy->zone[0] == '\0';
    uint64_t host_cost = address_same_host(&owner->member.address, &buddy->member.address);
    return ((zone_cost * 2 + host_cost) * 2 + buddy->member.send_only) * 2 * MEMBER_COUNT_MAX +
           buddy->ward_count;
}

static const struct flowring_buddy *intended_buddy(const struct roster_row *row) {
    return row->member.plan.filling.generation != 0 ? &row->member.plan.filling : &row->member.plan.whole;
}

/* One that waits to rejoin will do. With min-copies, its takeover could not end without it as a buddy. */
static bool is_rejoining(const struct roster_row *row, const struct member_link *member_link) {
    return is_taken_over(row) && !row->is_to_be_removed && !member_link->heartbeat.load.copies.is_confirmed;
}

static bool is_willing(const struct roster_row *row, const struct member_link *member_link) {
    return row->wants_copy && !row->is_kept_out && member_link->heartbeat.load.copies.room_bytes > 0 &&
           (!state_is_leaving(row->member.state) || is_rejoining(row, member_link));
}

static struct roster_row *best_of(const struct candidate *candidates, size_t count,
                                  const struct roster_row *owner, uint64_t journal_bytes) {
    struct roster_row *best = NULL;
    for (const struct candidate *each = candidates; each < candidates + count; each++) {
        struct roster_row *row = each->row;
        if (row == owner || each->room_bytes <= journal_bytes ||
            strcmp(row->member.id, owner->member.plan.whole.id) == 0)
            continue;
        if (best == NULL ||
            (row->shunned_count != best->shunned_count ? row->shunned_count < best->shunned_count
                                                       : cost_of(owner, row) < cost_of(owner, best)))
            best = row;
    }
    return best;
}

/* If the present buddy is out of touch, it is for the owner to give it up. */
static bool is_worth_moving(const struct cluster *cluster, const struct roster_row *owner,
                            const struct roster_row *present, const struct roster_row *best) {
    const struct member_link *member_link = coordinator_in_touch(cluster, present);
    return member_link != NULL && best->shunned_count == 0 &&
           (!is_willing(present, member_link) || cost_of(owner, best) + 1 < cost_of(owner, present));
}

static void choose_for(struct cluster *cluster, struct roster_row *owner, const struct candidate *candidates,
                       size_t count) {
    struct roster *roster = &cluster->coordinator.roster;
    struct flowring_copy_plan *plan = &owner->member.plan;
    if (!owner->wants_copy || plan->filling.generation != 0 || is_taken_over(owner) || owner->is_plan_unsure)
        return;
    const struct member_link *member_link = coordinator_in_touch(cluster, owner);
    if (member_link == NULL || !member_link->heartbeat.load.copies.is_confirmed ||
        member_link->heartbeat.load.has_failed)
        return;
    struct roster_row *present = roster_find(roster, plan->whole.id);
    struct roster_row *best =
        best_of(candidates, count, owner, member_link->heartbeat.load.copies.journal_bytes);
    if (best == NULL || (present != NULL && !is_worth_moving(cluster, owner, present, best)))
        return;
    if (present != NULL)
        present->ward_count--;
    best->ward_count++;
    roster->has_had_copies = true;
    coordinator_note_change(&cluster->coordinator);
    plan->filling.generation = roster->serial;
    name_copy(plan->filling.id, best->member.id);
}

static void choose(struct cluster *cluster) {
    struct roster *roster = &cluster->coordinator.roster;
    ARRAY(struct candidate) candidates = {0};
    ARRAY_EACH (row, &roster->rows) {
        const struct member_link *member_link = row->wants_copy ? coordinator_in_touch(cluster, row) : NULL;
        row->ward_count = 0;
        /* Without memory it is passed over, until the next tick. */
        if (member_link != NULL && is_willing(row, member_link) &&
            (row->member.state == FLOWRING_CONNECTED || is_taken_over(row)) &&
            !member_link->heartbeat.load.has_failed && row->shunned_count <= SHUNNED_COUNT - BARRED_COUNT)
            (void)ARRAY_APPEND(&candidates,
                               (struct candidate){row, member_link->heartbeat.load.copies.room_bytes});
    }
    ARRAY_EACH (row, &roster->rows) {
        struct roster_row *buddy = is_taken_over(row) ? NULL : roster_find(roster, intended_buddy(row)->id);
        if (buddy != NULL)
            buddy->ward_count++;
    }
    ARRAY_EACH (row, &roster->rows)
        choose_for(cluster, row, candidates.items, candidates.count);
    ARRAY_FINI(&candidates);
}

/* ---- A turn ---- */

void buddies_tick(struct cluster *cluster) {
    cluster->coordinator.must_review_plans = true;
    ARRAY_EACH (row, &cluster->coordinator.roster.rows)
        row->shunned_count -= row->shunned_count > 0;
}

void buddies_step(struct cluster *cluster) {
    struct coordinator *coordinator = &cluster->coordinator;
    if (!coordinator->must_review_plans && coordinator->reviewed_serial == coordinator->roster.serial)
        return;
    ARRAY_EACH (row, &coordinator->roster.rows)
        mend_plan(cluster, row);
    if (roster_level(&coordinator->roster) >= 1)
        choose(cluster);
    /* An offload may have been waiting for a copy to move. */
    ARRAY_EACH (row, &coordinator->roster.rows)
        if (row->member.state == FLOWRING_OFFLOADING)
            coordinator_review(cluster, row);
    coordinator->must_review_plans = false;
    coordinator->reviewed_serial = coordinator->roster.serial;
}
