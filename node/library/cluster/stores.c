/*
 * Which store each member has, how far it has got, and which are retired.
 *
 * A store's progress is a number in its journal that grows while it works. The roster keeps the highest that
 * it has heard. A member that is told a higher one than its own has gone back in time, and marks all that it
 * holds before it does anything else (node/library/core/progress.c). So the way to make a store that has come
 * back from retirement do the same is to tell it a progress that it never reached.
 */
#include "node/library/cluster/internal.h"

#include <inttypes.h>

void stores_describe_held(const struct roster_row *row, struct flowring_error *text) {
    const struct tally *held = &row->held;
    if (row->is_held_final || row->heard_ns != 0)
        error_write(text, "the %" PRIu64 " flowfiles (%" PRIu64 " bytes) that it held when %s", held->count,
                    held->bytes, row->is_held_final ? "it stopped" : "last heard");
    else if (held->count > 0)
        error_write(text, "an unknown number of flowfiles, which was %" PRIu64 " when it was last stored",
                    held->count);
    else
        error_write(text, "an unknown number of flowfiles, as no running member saw it end");
}

void stores_unlist(struct roster *roster, const struct retired_store *retired) {
    size_t index = (size_t)(retired - roster->retired);
    memmove(&roster->retired[index], retired + 1, (--roster->retired_count - index) * sizeof *retired);
}

/* The oldest entry makes room. Should its store return, it has progress but no row, and so is doubted. */
void stores_list(struct roster *roster, const struct retired_store *retired) {
    if (roster->retired_count == RETIRED_COUNT_MAX)
        stores_unlist(roster, &roster->retired[0]);
    roster->retired[roster->retired_count++] = *retired;
}

void stores_retire(struct roster *roster, const struct roster_row *row, bool may_repeat) {
    const struct flowring_copy_plan *plan = &row->member.plan;
    const struct roster_row *keeper = roster_find(roster, plan->whole.id);
    struct retired_store retired = {row->store, may_repeat || plan->incarnation != 0, plan->incarnation,
                                    .was_taken_over = plan->takeover == FLOWRING_TAKEOVER_DONE,
                                    .fell_short = row->fell_short};
    if (retired.was_taken_over && keeper != NULL)
        retired.keeper = keeper->store.id;
    roster->restoration.has_lost_member |= row->is_awaited;
    if (!id_is_zero(row->store.id))
        stores_list(roster, &retired);
}

static void report_other_store(struct cluster *cluster, const struct roster_row *row, bool is_in_memory) {
    struct flowring_error held;
    bool was_empty = row->held.count == 0 && (row->is_held_final || is_in_memory);
    if (was_empty || row->member.state == FLOWRING_OFFLOADED)
        return;
    stores_describe_held(row, &held);
    if (is_in_memory)
        RUNTIME_ALARM(cluster->runtime, "%s has restarted in memory mode, and has lost %s", row->member.id,
                      held.message);
    else
        RUNTIME_ALARM(cluster->runtime,
                      "%s has come back with an empty or another data directory, and has lost %s; if the old "
                      "directory still exists, offload this one, and start the node on that",
                      row->member.id, held.message);
}

static void report_older_copy(struct cluster *cluster, const struct roster_row *row) {
    struct flowring_error held;
    stores_describe_held(row, &held);
    RUNTIME_ALARM(
        cluster->runtime,
        "%s has come back with an older copy of its data directory, as from a backup, so what that holds "
        "is marked; of %s, any that came after the copy are lost",
        row->member.id, held.message);
}

/* Returns false for a release that cannot mark what its store may repeat. */
static bool take_store(struct cluster *cluster, const struct member_link *member_link, struct roster_row *row,
                       bool is_new) {
    struct roster *roster = &cluster->coordinator.roster;
    const struct heartbeat *heartbeat = &member_link->heartbeat;
    struct known_store store = {member_link->link.peer.store_id, heartbeat->load.progress};
    const struct retired_store *retired = roster_find_retired(roster, store.id);
    bool may_repeat = retired != NULL ? retired->may_repeat : is_new && store.progress > 0;
    if (may_repeat && heartbeat->level == 0 && heartbeat->load.held.count > 0)
        return false;

    /* A store takes a new id when it has lost records, and then reports that itself. */
    bool is_salvaged = retired == NULL && store.progress > 0;
    bool is_in_memory = member_link->link.peer.durability == DURABILITY_MEMORY;
    if (retired != NULL) {
        store.progress = MAX(store.progress, retired->store.progress);
        stores_unlist(roster, retired);
    }
    if (!id_is_zero(row->store.id) && !is_salvaged)
        report_other_store(cluster, row, is_in_memory);
    if (is_in_memory)
        roster->restoration.has_lost_member |= row->is_awaited;
    else if (!id_is_zero(row->store.id))
        stores_retire(roster, row, is_salvaged);

    row->member.plan = (struct flowring_copy_plan){.incarnation = row->member.plan.incarnation};
    row->store = store;
    row->store.progress += may_repeat ? PROGRESS_LEAP : 0;
    coordinator_note_change(&cluster->coordinator);
    return true;
}

void stores_hear(struct cluster *cluster, struct member_link *member_link, struct roster_row *row,
                 bool is_new) {
    struct coordinator *coordinator = &cluster->coordinator;
    const struct load_report *load = &member_link->heartbeat.load;
    if (!id_equal(row->store.id, member_link->link.peer.store_id)) {
        if (!take_store(cluster, member_link, row, is_new))
            return;
    } else if (!member_link->was_vetted && member_link->heartbeat.level > 0 && !row->fell_short &&
               is_older_copy(load->progress, &row->store)) {
        report_older_copy(cluster, row);
    }
    member_link->was_vetted = true;
    row->fell_short &= load->progress < row->store.progress; /* Until it has marked what it holds. */
    if (row->is_awaited) {
        coordinator->roster.restoration.has_lost_member |= is_older_copy(load->progress, &row->store);
        row->is_awaited = false;
        coordinator_note_change(coordinator);
    }

    /* A member does nothing until the first step of its run is stored, so that an older copy is always
     * noticed. That may be the second step heard, after one that its last run never reported. */
    bool has_progressed = load->progress > row->store.progress;
    if ((has_progressed && member_link->step_count++ < 2) ||
        row->is_held_final != member_link->heartbeat.is_last)
        coordinator_note_change(coordinator);
    if (member_link->link.peer.durability != DURABILITY_MEMORY)
        coordinator->has_new_counts |= has_progressed || load->held.count != row->held.count;
    row->store.progress = MAX(row->store.progress, load->progress);
    row->held = load->held;
    row->is_held_final = member_link->heartbeat.is_last;
}
