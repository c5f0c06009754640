/*
 * What a member remembers of its cluster, and what follows when the provider holds something else.
 *
 * A member begins each link with the last roster that it heard, in this run or by its data directory.
 *
 *     the provider has            and the member                     so
 *     the same cluster            knows no later roster              it joins
 *                                 knows a later one                  the roster is restored from it
 *     no cluster                  is where its cluster met           likewise
 *     a cluster just founded      was running, or that has no flow   likewise: the founder came in between
 *     no cluster, or another      anything else                      it stops, unless it is told to move
 *
 * A restoration awaits every member, since any may know a later roster, flow or source's position.
 */
#include "node/library/cluster/internal.h"

/* A restored roster's serials begin above any that were lost. */
#define SERIAL_LEAP (UINT64_C(1) << 32)

struct last_roster {
    const struct roster *roster; /* Its serial is 0 if there is none. */
    bool is_of_this_run;
    bool is_at_home;
    bool may_leave;
};

static struct last_roster own_last_roster(const struct agent *agent) {
    const struct cluster_record *recorded = &agent->record;
    if (agent->roster.serial > 0)
        return (struct last_roster){&agent->roster, .is_of_this_run = true, .is_at_home = true};
    return (struct last_roster){&recorded->roster, .is_at_home = recorded->is_at_home || recorded->may_move,
                                .may_leave = recorded->may_move};
}

static uint64_t draw_number(const struct cluster *cluster) {
    const struct flowring_id *store_id = &cluster->config.link.store_id;
    return checksum(store_id, sizeof *store_id, cluster->runtime->now_ns) | 1;
}

/* ---- Restoring ---- */

const struct roster_row *restoration_awaited(const struct roster *roster) {
    ARRAY_EACH (row, &roster->rows)
        if (row->is_awaited)
            return row;
    return NULL;
}

/*
 * Of two takeovers the later counts, whoever remembers it. But a member that has been let go on without that
 * mirror may hold newer flowfiles, so for it the takeover is called off.
 */
static bool takeover_stands(struct cluster *cluster, struct roster_row *row, struct flowring_id store_id,
                            uint64_t incarnation, uint64_t generation) {
    const struct flowring_copy_plan *plan = &row->member.plan;
    bool has_mirror =
        generation != 0 && (plan->whole.generation == generation || plan->filling.generation == generation);
    if (incarnation <= plan->incarnation)
        return false;
    if (!id_equal(row->store.id, store_id) || row->is_plan_unsure || has_mirror ||
        !buddies_has_own_data(cluster, row))
        return true;
    takeover_call_off(cluster, row, "it has gone on while the list of members was lost");
    return false;
}

/* A member that is in touch has said what it is now, which leaves only an operator's condition to restore. */
static bool restore_row(struct cluster *cluster, const struct roster_row *old, bool is_anew) {
    struct roster *roster = &cluster->coordinator.roster;
    struct roster_row *row = roster_find(roster, old->member.id);
    if (row == NULL &&
        (roster->rows.count == MEMBER_COUNT_MAX || roster_find_retired(roster, old->store.id) != NULL))
        return true;
    if (row != NULL && row->member.plan.incarnation > old->member.plan.incarnation)
        return true;
    if (row != NULL && is_taken_over(old) && old->member.plan.incarnation > row->member.plan.incarnation &&
        !takeover_stands(cluster, row, old->store.id, old->member.plan.incarnation,
                         old->member.plan.whole.generation))
        return true;
    struct member_link *member_link = coordinator_find(cluster, old->member.id);
    if (member_link != NULL && !id_equal(member_link->link.peer.store_id, old->store.id))
        member_link->remembers = false;
    if (row != NULL && member_link != NULL && row->member.plan.incarnation == old->member.plan.incarnation) {
        if (id_equal(row->store.id, old->store.id))
            row->store.progress = MAX(row->store.progress, old->store.progress);
        if (old->is_kept_out) {
            row->is_kept_out = true;
            row->member.state = old->member.state;
            memcpy(row->note, old->note, sizeof row->note);
        }
        return true;
    }

    bool is_awaited = (row == NULL || is_anew || row->is_awaited) && !is_taken_over(old);
    if (row == NULL && (row = roster_add(roster, old->member.id)) == NULL)
        return false;
    if (is_taken_over(old) && !id_equal(row->store.id, old->store.id))
        stores_retire(roster, row, false); /* It has begun anew since, and that store is to go on. */
    activity_fini(&row->activity);
    *row = *old;
    row->activity = (struct activity){0};
    row->heard_ns = row->missed_count = 0;
    row->is_awaited = is_awaited;
    return true;
}

/* A member that was taken over and removed may have a row all the same, having heard of neither. */
static void restore_removal(struct cluster *cluster, struct roster_row *row,
                            const struct roster *remembered) {
    struct roster *roster = &cluster->coordinator.roster;
    const struct retired_store *retired = roster_find_retired(remembered, row->store.id);
    if (retired == NULL || !retired->was_taken_over ||
        !takeover_stands(cluster, row, row->store.id, retired->incarnation, 0))
        return;
    if (roster_find_retired(roster, row->store.id) == NULL)
        stores_list(roster, retired);
    takeover_recall(cluster, row, row->store.id);
}

static bool has_row_for(const struct roster *roster, struct flowring_id store_id) {
    ARRAY_EACH (row, &roster->rows)
        if (id_equal(row->store.id, store_id))
            return true;
    return false;
}

/* Members whose stores the later roster has retired were removed, even if they have joined anew since. */
static void restore_retired(struct cluster *cluster, const struct roster *remembered) {
    struct roster *roster = &cluster->coordinator.roster;
    for (size_t i = roster->rows.count; i-- > 0;) {
        struct roster_row *row = &roster->rows.items[i];
        const struct retired_store *retired = roster_find_retired(remembered, row->store.id);
        if (retired != NULL && row->member.plan.incarnation <= retired->incarnation &&
            !has_row_for(remembered, row->store.id) && coordinator_find(cluster, row->member.id) == NULL)
            roster_remove(roster, row);
    }
    for (size_t i = 0; i < remembered->retired_count; i++) {
        const struct retired_store *retired = &remembered->retired[i];
        if (roster_find_retired(roster, retired->store.id) == NULL &&
            !(retired->was_taken_over && has_row_for(roster, retired->store.id)))
            stores_list(roster, retired);
    }
    ARRAY_EACH (row, &roster->rows)
        restore_removal(cluster, row, remembered);
    ARRAY_EACH (old, &remembered->rows) {
        const struct retired_store *returned = roster_find_retired(roster, old->store.id);
        if (returned != NULL && returned->was_taken_over && old->store.progress > returned->store.progress)
            stores_unlist(roster, returned);
    }
}

/* Replaces a founder's first flow, or one from an older roster, but none that was applied since. */
static void restore_flow(struct coordinator *coordinator, const struct roster *remembered, bool is_anew) {
    struct roster *roster = &coordinator->roster;
    if (remembered->flow_version == 0 ||
        (!is_anew && roster->flow_version != roster->restoration.flow_version))
        return;
    if (!digest_equal(&roster->flow_digest, &remembered->flow_digest)) {
        roster->flow_version++;
        roster->flow_digest = remembered->flow_digest;
        flow_clear(&coordinator->flow);
    }
    roster->restoration.flow_version = roster->flow_version =
        MAX(roster->flow_version, remembered->flow_version);
}

static void restore(struct cluster *cluster, const struct roster *remembered, const char *member_id) {
    struct coordinator *coordinator = &cluster->coordinator;
    struct roster *roster = &coordinator->roster;
    bool is_anew = roster->restoration.number == 0 || remembered->lineage != roster->lineage ||
                   remembered->serial > roster->serial;
    if (is_anew) {
        RUNTIME_BULLETIN(
            cluster->runtime,
            "the list of members has %s the election provider, and is restored from what %s last heard",
            remembered->lineage == roster->lineage ? "gone back in time in" : "vanished from", member_id);
        roster->restoration = (struct restoration){
            .number = draw_number(cluster), .has_lost_member = remembered->restoration.has_lost_member};
        roster->serial = MAX(roster->serial, remembered->serial + SERIAL_LEAP);
        roster->lineage = remembered->lineage;
        coordinator->is_founder = false;
        coordinator->whole_tick_count = 0;
    }
    roster->restoration.basis_serial = remembered->serial;
    restore_flow(coordinator, remembered, is_anew);
    restore_retired(cluster, remembered);
    ARRAY_EACH (old, &remembered->rows)
        if (!restore_row(cluster, old, is_anew))
            runtime_fail_no_memory(cluster->runtime);
    encode_raw(encoder_reset(&roster->paused), remembered->paused.data, remembered->paused.size);
    if (roster->paused.failed)
        runtime_fail_no_memory(cluster->runtime);
    roster->has_had_copies |= remembered->has_had_copies;
    coordinator_note_change(coordinator);
    ARRAY_EACH (row, &roster->rows) {
        row->is_plan_unsure = !is_taken_over(row);
        coordinator_review(cluster, row);
    }
}

/* A serial from before a restoration says nothing beside those given out since. */
static bool is_later(const struct roster *remembered, const struct roster *roster) {
    bool is_from_before =
        remembered->restoration.number != roster->restoration.number && roster->restoration.number != 0;
    return remembered->serial > (is_from_before ? roster->restoration.basis_serial : roster->serial);
}

static void restore_takeovers(struct cluster *cluster, const struct roster *remembered) {
    ARRAY_EACH (row, &cluster->coordinator.roster.rows) {
        const struct roster_row *old = roster_find(remembered, row->member.id);
        if (row->is_plan_unsure)
            restore_removal(cluster, row, remembered);
        if (row->is_plan_unsure && old != NULL && is_taken_over(old) &&
            id_equal(row->store.id, old->store.id) &&
            old->member.plan.incarnation > row->member.plan.incarnation && restore_row(cluster, old, false))
            coordinator_note_change(&cluster->coordinator);
    }
}

static void consider(struct cluster *cluster, struct last_roster last, const char *member_id) {
    struct coordinator *coordinator = &cluster->coordinator;
    const struct roster *roster = &coordinator->roster;
    bool displaces_founder = coordinator->is_founder && last.is_at_home && last.roster->serial > 0 &&
                             (last.is_of_this_run || roster->flow_version == 0);
    if (last.roster->lineage == roster->lineage ? is_later(last.roster, roster) : displaces_founder)
        restore(cluster, last.roster, member_id);

    /* After a second loss, a roster with a lower serial may still know of a takeover, or a later flow. */
    if (last.roster->lineage != roster->lineage)
        return;
    restore_takeovers(cluster, last.roster);
    if (last.roster->flow_version > roster->flow_version) {
        restore_flow(coordinator, last.roster, false);
        coordinator_note_change(coordinator);
    }
}

/* Ends a restoration once every member has been in touch for a minute: sources have queried them by then. */
void restoration_tick(struct cluster *cluster) {
    struct coordinator *coordinator = &cluster->coordinator;
    struct roster *roster = &coordinator->roster;
    bool is_whole = roster->restoration.number != 0;
    ARRAY_EACH (row, &roster->rows)
        is_whole &= !row->is_awaited && (row->missed_count <= 1 || is_taken_over(row));
    coordinator->whole_tick_count = is_whole ? coordinator->whole_tick_count + 1 : 0;
    if (coordinator->whole_tick_count * cluster->config.heartbeat_interval_ns < 60 * SECOND_NS)
        return;
    roster->restoration = (struct restoration){0};
    coordinator_note_change(coordinator);
}

/* ---- The coordinator's side ---- */

static bool stop_out_of_place(struct cluster *cluster, uint64_t own_lineage, uint64_t found_lineage) {
    struct flowring_error found = {"there is no cluster"};
    struct flowring_error error;
    if (found_lineage != 0)
        error_write(&found, "the cluster %s meets", cluster_id_of(found_lineage).text);
    runtime_fail(cluster->runtime,
                 cluster_record_refuse(&cluster->agent.record, own_lineage, &cluster->config.place,
                                       found.message, &error),
                 &error);
    return false;
}

bool roster_found_or_restore(struct cluster *cluster) {
    struct coordinator *coordinator = &cluster->coordinator;
    struct last_roster last = own_last_roster(&cluster->agent);
    coordinator->is_founder = coordinator->roster.serial == 0;
    if (coordinator->is_founder) {
        if (cluster->agent.record.kind >= RECORD_INFERRED && !last.is_at_home)
            return stop_out_of_place(cluster, last.roster->lineage, 0);
        coordinator->roster.lineage = draw_number(cluster);
    }
    consider(cluster, last, cluster->config.link.node_id);
    return true;
}

void last_roster_hear(struct cluster *cluster, struct member_link *member_link, struct message *message) {
    const struct roster *roster = &cluster->coordinator.roster;
    const struct hello *peer = &member_link->link.peer;
    struct decoder *body = &message->body;
    struct roster remembered = {0};
    struct last_roster last = {&remembered, message->kind == MESSAGE_LAST_ROSTER, true, true};
    if (member_link->has_spoken)
        link_reject(&member_link->link, "it sent its last roster after its first heartbeat");
    else if (!roster_decode_whole(body, &remembered, cluster->runtime->now_ns) && !body->lacked_memory)
        link_reject(&member_link->link,
                    "its last roster is malformed, or of a version that this release lacks");
    if (body->left > 0) {
        last.is_at_home = decode_u32(body, 1);
        last.may_leave = decode_u32(body, 1);
    }
    if (!body->failed && link_is_open(&member_link->link)) {
        consider(cluster, last, peer->node_id);
        member_link->remembers = remembered.lineage == roster->lineage;
        member_link->gets_no_row =
            remembered.lineage == roster->lineage
                ? last.is_of_this_run && roster_find(roster, peer->node_id) == NULL
                : !last.may_leave && !roster_knows_store(roster, peer->node_id, peer->store_id);
    }
    roster_fini(&remembered);
}

/* ---- The member's side ---- */

/* A coordinator of 0.1.0 would take a member that was removed before this run for one to keep out. */
void last_roster_send(struct cluster *cluster) {
    struct last_roster last = own_last_roster(&cluster->agent);
    struct encoder *body = encoder_reset(&cluster->scratch);
    if (last.roster->serial == 0)
        return;
    roster_encode_whole(body, last.roster, cluster->runtime->now_ns);
    encode_number(body, last.is_at_home);
    encode_number(body, last.may_leave);
    message_send(cluster->agent.link, last.is_of_this_run ? MESSAGE_LAST_ROSTER : MESSAGE_RECORD, body);
}

/* Another cluster can know this store only by having displaced the one that this node was in. */
bool last_roster_accepts(struct cluster *cluster, const struct roster *told) {
    const struct link_config *own = &cluster->config.link;
    struct last_roster last = own_last_roster(&cluster->agent);
    return last.roster->serial == 0 || last.roster->lineage == told->lineage || last.may_leave ||
           roster_knows_store(told, own->node_id, own->store_id) ||
           stop_out_of_place(cluster, last.roster->lineage, told->lineage);
}
