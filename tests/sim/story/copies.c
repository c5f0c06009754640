#include "tests/sim/story/copies.h"

#include "node/library/core/membership.h"
#include "tests/sim/world/ensemble.h"
#include "transport/journal/internal.h"

#include <inttypes.h>

static struct fate {
    uint64_t given_up;   /* The latest generation of its mirror that it has reported as lost, */
    uint64_t harmed;     /* that was on a disk which was wiped or replaced, */
    uint64_t made_older; /* and on one that went back to a backup. */
    uint64_t first_harmed;
    uint64_t replaced_ns;  /* When it last replaced its store. */
    bool is_only_mirrored; /* Its own disk does not have its data. */
} fates[MACHINE_COUNT_MAX];

static struct host *host_named(const char *id) {
    return &hosts[id[1] - '1'];
}

static struct fate *fate_of(const struct host *host) {
    return &fates[host->machine->index];
}

static struct roster_row stored_row(const struct host *host) {
    struct roster roster = {0};
    ensemble_read_roster(&roster);
    const struct roster_row *found = roster_find(&roster, host->machine->id);
    struct roster_row row = found != NULL ? *found : (struct roster_row){.member.state = FLOWRING_REMOVED};
    roster_fini(&roster);
    return row;
}

/* Its data may be lost or come back older, as if its own disk had. */
static void excuse_all_of(struct host *host) {
    trace("%s: its second copy is not to be relied on", host->machine->id);
    excuse_loss_and_repeats(now_ns);
    host_forget_commits(host);
    host->may_be_damaged = true;
}

/* ---- Questions ---- */

static bool depends_on(const struct roster_row *row, const struct host *buddy) {
    const struct flowring_copy_plan *its = &row->member.plan;
    return strcmp(its->whole.id, buddy->machine->id) == 0 &&
           (its->takeover == FLOWRING_TAKEOVER_UNDER_WAY ||
            (its->takeover == FLOWRING_TAKEOVER_NONE &&
             fate_of(host_named(row->member.id))->is_only_mirrored));
}

bool copies_depend_on(const struct host *host) {
    struct roster roster = {0};
    bool has_dependant = false;
    if (plan.copies > 1)
        ensemble_read_roster(&roster);
    ARRAY_EACH (row, &roster.rows)
        has_dependant |= depends_on(row, host);
    roster_fini(&roster);
    return has_dependant;
}

bool copies_can_save(const struct host *host) {
    struct roster_row row = stored_row(host);
    return row.member.plan.whole.generation != 0 && !row.is_plan_unsure && !roster_row_lacks_mirror(&row) &&
           row.member.state != FLOWRING_OFFLOADED;
}

bool copies_await_takeover_by(const struct host *buddy) {
    for (size_t i = 0; i < plan.machine_count; i++) {
        struct flowring_copy_plan its = stored_row(&hosts[i]).member.plan;
        if (its.takeover == FLOWRING_TAKEOVER_UNDER_WAY && host_named(its.whole.id) == buddy)
            return true;
    }
    return false;
}

bool copies_have_lost_two(const struct host *host) {
    for (size_t i = 0; (plan.outruns_promise || state_was_lost()) && i < plan.machine_count; i++) {
        const struct flowring_node *node = hosts[i].node;
        if (node != NULL && !node->copies.is_confirmed &&
            strcmp(node->copies.plan.whole.id, host->machine->id) == 0 &&
            now_ns > plan.calm_ns + 5 * SECOND_NS)
            return true;
    }
    return false;
}

struct host *copies_buddy_of(const struct host *host) {
    struct flowring_buddy buddy = stored_row(host).member.plan.whole;
    return buddy.generation != 0 ? host_named(buddy.id) : NULL;
}

bool copies_may_lose(const struct host *host) {
    struct flowring_copy_plan its = stored_row(host).member.plan;
    const struct fate *fate = fate_of(host);
    if (its.whole.generation <= MAX(fate->given_up, fate->harmed) || host->is_retired || state_was_lost() ||
        (its.filling.generation != 0 && its.filling.generation <= fate->harmed))
        return false;
    const struct host *buddy = host_named(its.whole.id);
    return !state_is_leaving(stored_row(buddy).member.state) && !buddy->was_forced_out &&
           !copies_depend_on(host);
}

bool copies_have_moved_keys(void) {
    for (size_t i = 0; i < plan.machine_count; i++)
        if (stored_row(&hosts[i]).member.plan.incarnation != 0)
            return true;
    return false;
}

bool copies_has_dropped_out(const struct host *host) {
    return stored_row(host).has_dropped_out;
}

bool copies_are_confirmed(const struct host *host) {
    return host->node != NULL && host->node->copies.is_confirmed;
}

uint64_t copies_replaced_ns(const struct host *host) {
    return fate_of(host)->replaced_ns;
}

bool copies_are_far_behind(const struct host *host, const struct host *buddy) {
    char name[NAME_SIZE];
    if (!copies_are_confirmed(host) || host->node->store.journal.current == NULL)
        return false;
    const struct journal *journal = &host->node->store.journal;
    (void)snprintf(name, sizeof name, "mirrors/%s/%s", host->machine->id,
                   segment_name(journal->current->number).text);
    const struct file *head = disk_find(&buddy->machine->disk, name);
    return head != NULL && !list_is_empty(&head->writes) && journal->safe + 3 < journal->durable;
}

bool copies_are_settled(const struct host *host) {
    size_t count = 0;
    for (size_t i = 0; i < plan.machine_count; i++)
        count += !hosts[i].is_retired;
    ARRAY_EACH (member, &host->node->copies.members)
        if (member->plan.takeover == FLOWRING_TAKEOVER_UNDER_WAY ||
            (host_named(member->id)->is_destroyed && member->state != FLOWRING_OFFLOADED))
            return false;
    return plan.copies == 1 || count == 1 || host->node->copies.plan.whole.generation != 0;
}

void copies_trace(const struct host *host) {
    const struct copies *copies = &host->node->copies;
    const struct journal *journal = &host->node->store.journal;
    trace("    %sconfirmed, whole on \"%s\", filling \"%s\", takeover %d; appended %" PRIu64
          ", durable %" PRIu64 ", safe %" PRIu64,
          copies->is_confirmed ? "" : "not ", copies->plan.whole.id, copies->plan.filling.id,
          copies->plan.takeover, journal->appended, journal->durable, journal->safe);
    LIST_EACH (takeover, &copies->takeovers, struct takeover, entry)
        trace("    takes over %s: %s", takeover->status.id, takeover->status.note);
}

/* ---- Faults ---- */

void copies_note_harm(struct host *host, enum harm harm, bool is_promised) {
    struct roster roster = {0};
    ensemble_read_roster(&roster);
    ARRAY_EACH (row, &roster.rows) {
        const struct flowring_copy_plan *its = &row->member.plan;
        struct fate *fate = fate_of(host_named(row->member.id));
        uint64_t generation = strcmp(its->filling.id, host->machine->id) == 0 ? its->filling.generation
                              : strcmp(its->whole.id, host->machine->id) == 0 ? its->whole.generation
                                                                              : 0;
        fate->harmed = MAX(fate->harmed, generation);
        fate->first_harmed = fate->first_harmed != 0 ? fate->first_harmed : generation;
        fate->made_older = MAX(fate->made_older, harm == HARM_OLDER ? generation : 0);
        if (depends_on(row, host))
            excuse_all_of(host_named(row->member.id));
    }
    roster_fini(&roster);
    fate_of(host)->is_only_mirrored |= is_promised;
}

void copies_note_second_loss(void) {
    for (size_t i = 0; i < plan.machine_count; i++)
        if (fates[i].is_only_mirrored)
            excuse_all_of(&hosts[i]);
}

void copies_note_death(const struct host *host) {
    if (host->node == NULL)
        return;
    feats.deaths_amid_takeover += !list_is_empty(&host->node->copies.takeovers);
    feats.deaths_amid_filling += host->node->copies.plan.filling.generation != 0;
}

void copies_observe(struct host *host) {
    struct fate *fate = fate_of(host);
    const struct flowring_node *node = host->node;
    if (node == NULL || !node->copies.is_confirmed)
        return;
    if (node->store.journal.gate.is_open)
        fate->is_only_mirrored = false;
    /* It was away while its buddy lost the mirror, so its takeover may have been called off. */
    if (fate->harmed != 0 && network_config(&node->network)->incarnation > fate->first_harmed)
        excuse_marked_duplicates();
}

/* ---- What the library does, as the linker lets the story see it ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */

__typeof__(agent_report) __real_agent_report;
__typeof__(node_open_stand_in) __real_node_open_stand_in;
__typeof__(node_replace_store) __real_node_replace_store;
__typeof__(store_doubt_flowfiles) __real_store_doubt_flowfiles;

/* A store that returns after its removal cannot vouch for what its senders hold, nor get its mirror back. */
void __wrap_store_doubt_flowfiles(struct store *store) {
    if (hosts[this_machine()->index].may_be_new &&
        (store_held(store).count == 0 || feats.backups_made_good > 0))
        excuse_marked_duplicates();
    __real_store_doubt_flowfiles(store);
}

void __wrap_agent_report(struct cluster *cluster, const struct load_report *load,
                         const struct activity *activity) {
    struct fate *fate = &fates[this_machine()->index];
    fate->given_up = MAX(fate->given_up, MAX(load->copies.asks.lost_whole, load->copies.asks.lost_filling));
    __real_agent_report(cluster, load, activity);
}

enum flowring_status __wrap_node_open_stand_in(const struct node_config *config,
                                               const struct keyring *keyring, uint64_t incarnation,
                                               struct flowring_node **opened, struct flowring_error *error) {
    struct host *owner = host_named(config->id);
    struct fate *fate = fate_of(owner);
    trace("opens a stand-in for %s", config->id);
    feats.stand_ins_opened++;
    uint64_t generation = stored_row(owner).member.plan.whole.generation;
    if ((fate->made_older != 0 && generation <= fate->made_older) ||
        (owner->was_forced_out && state_was_lost() && generation <= fate->given_up))
        excuse_all_of(owner);
    enum flowring_status status = __real_node_open_stand_in(config, keyring, incarnation, opened, error);
    /* A takeover that finds no mirror is called off, and then the owner's own directory counts. */
    owner->is_zombie |= status == FLOWRING_OK && owner->node != NULL && owner->node->copies.is_confirmed &&
                        network_config(&owner->node->network)->incarnation < incarnation;
    return status;
}

/*
 * Whether a backup may have put an older mirror, or an older takeover, in the place of the one that counts.
 */
static bool may_get_old_mirror(const struct host *host, const struct flowring_copy_plan *its,
                               enum replacement replacement) {
    bool has_had_backup = feats.backups_restored + feats.backups_made_good > 0;
    bool is_recalled = its->whole.generation == its->incarnation; /* A removal has erased its generation. */
    if (has_had_backup && state_was_lost() && its->takeover == FLOWRING_TAKEOVER_DONE)
        return true;
    return replacement != REPLACE_BY_EMPTY &&
           (its->whole.generation <= fate_of(host)->made_older || (is_recalled && has_had_backup));
}

bool __wrap_node_replace_store(struct flowring_node *node, enum replacement replacement) {
    struct host *host = &hosts[this_machine()->index];
    trace("replaces its store, in way %d", replacement);
    feats.journal_ends_fetched += replacement == REPLACE_END;
    feats.rejoined_without_mirror += replacement == REPLACE_BY_EMPTY;
    if (may_get_old_mirror(host, &node->copies.plan, replacement)) {
        excuse_all_of(host);
    } else if (replacement == REPLACE_BY_EMPTY) {
        host_forget_commits(host);
        excuse_marked_duplicates(); /* Its state is stale, so what is put along with that is marked. */
    }
    struct flowring_id before = network_config(&node->network)->store_id;
    bool was_new_after_lost_state = node->store.opened_number > 0 && node->copies.view.is_plan_unsure;
    bool is_replaced = __real_node_replace_store(node, replacement);
    fate_of(host)->replaced_ns = now_ns;
    /* It had lost its disk while nobody knew of the mirror, so there were two stores. One is set aside. */
    if (was_new_after_lost_state &&
        (!is_replaced || !id_equal(before, network_config(&node->network)->store_id)))
        excuse_all_of(host);
    return is_replaced;
}

/* NOLINTEND(bugprone-reserved-identifier) */
