/* Keeps a shipper for each buddy of this node's plan, sets the journal's gate by them, and says how they
 * fare. */
#include "node/library/core/node.h"
#include "transport/mirror/shipper.h"

static struct shipper *find_shipper(const struct copies *copies, uint64_t generation) {
    LIST_EACH (shipper, &copies->shippers, struct shipper, entry)
        if (!shipper->is_abandoned && shipper->buddy_link.buddy.generation == generation)
            return shipper;
    return NULL;
}

/* ---- Following the plan ---- */

static void tell_of_change(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    const struct member *own = copies_find(copies, node->config.id);
    const struct shipper *last = find_shipper(copies, copies->whole_generation);
    if (copies->whole_generation == copies->plan.whole.generation)
        return;
    copies->whole_generation = copies->plan.whole.generation;
    if (copies->whole_generation != 0) {
        runtime_post(&node->runtime,
                     copies->has_told_of_loss ? FLOWRING_EVENT_BULLETIN : FLOWRING_EVENT_COPIES,
                     "this node has a whole second copy on %s", copies->plan.whole.id);
        copies->has_told_of_loss = false;
    } else if (last != NULL && node->config.copies == COPIES_TWO && own != NULL &&
               own->state != FLOWRING_OFFLOADED) {
        node->runtime.counters.buddies_lost++;
        copies->has_told_of_loss = true;
        RUNTIME_BULLETIN(
            &node->runtime, "this node has one copy until another buddy is filled, as it has lost %s: %s",
            last->buddy_link.buddy.id,
            copies->asks.lost_whole != 0 ? last->buddy_link.trouble.message : "the plan has changed");
    }
}

static void keep_shipper(struct flowring_node *node, const struct flowring_buddy *buddy, bool is_whole) {
    struct copies *copies = &node->copies;
    if (buddy->generation == 0)
        return;
    const struct member *member = copies_find(copies, buddy->id);
    struct shipper *shipper = find_shipper(copies, buddy->generation);
    if (shipper == NULL) {
        if ((shipper = shipper_create(&node->store, &node->network.context, buddy, &(struct address){0})) ==
            NULL)
            return;
        list_append(&copies->shippers, &shipper->entry);
    }
    if (member != NULL)
        shipper->buddy_link.address = member->address;
    if (is_whole && !shipper->is_binding)
        shipper_bind(shipper);
}

/* During this node's own takeover, whatever held the gate goes on holding it. */
static void follow_plan(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    const struct flowring_copy_plan *plan = &copies->plan;
    if (plan->takeover != FLOWRING_TAKEOVER_NONE ||
        plan->incarnation != network_config(&node->network)->incarnation)
        return;
    tell_of_change(node);
    LIST_EACH_SAFE (shipper, &copies->shippers, struct shipper, entry) {
        uint64_t generation = shipper->buddy_link.buddy.generation;
        if (!shipper->is_abandoned && generation != plan->whole.generation &&
            generation != plan->filling.generation)
            shipper_abandon(shipper);
        if (shipper->is_abandoned && !shipper_is_busy(shipper))
            shipper_destroy(shipper);
    }
    keep_shipper(node, &plan->whole, true);
    if (node->config.copies == COPIES_TWO)
        keep_shipper(node, &plan->filling, false);
}

/* ---- The gate, and the report ---- */

static bool lacks_copies(const struct flowring_node *node) {
    const struct member *own = copies_find(&node->copies, node->config.id);
    return node->config.min_copies > 1 && node->copies.plan.whole.generation == 0 && own != NULL &&
           own->state != FLOWRING_OFFLOADED;
}

/* A buddy that is known to be away is waited for only while nothing else is. */
static bool is_lost(const struct flowring_node *node, const struct shipper *shipper) {
    const struct member *buddy = copies_find(&node->copies, shipper->buddy_link.buddy.id);
    const struct journal *journal = &node->store.journal;
    bool is_away = buddy == NULL || buddy_link_is_refused(&shipper->buddy_link) ||
                   (buddy->state == FLOWRING_DISCONNECTED && shipper->phase != SHIPPING &&
                    shipper->buddy_link.backoff_ns != 0);
    return buddy_link_is_lost(&shipper->buddy_link) ||
           (is_away && (!shipper->is_binding || (journal->gate.is_open && journal->safe < journal->durable &&
                                                 !node->monitor.is_shut_down)));
}

static void report(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    const struct flowring_copy_plan *plan = &copies->plan;
    const struct shipper *whole = find_shipper(copies, plan->whole.generation);
    const struct shipper *filling = find_shipper(copies, plan->filling.generation);
    bool declines = node->config.copies != COPIES_TWO;

    copies->asks = (struct flowring_copy_report){0};
    if (plan->takeover == FLOWRING_TAKEOVER_DONE &&
        plan->incarnation == network_config(&node->network)->incarnation)
        copies->asks.restored = plan->incarnation; /* The plan has gone back in time. */
    if (declines || (whole != NULL && is_lost(node, whole)))
        copies->asks.lost_whole = plan->whole.generation;
    if (declines || (filling != NULL && is_lost(node, filling)))
        copies->asks.lost_filling = plan->filling.generation;
    else if (filling != NULL && filling->is_binding && node->store.journal.format == FORMAT_MIRRORED &&
             plan->filling.generation <= copies->view.recorded_serial)
        copies->asks.filled = plan->filling.generation;
}

void owner_step(struct flowring_node *node) {
    struct journal *journal = &node->store.journal;
    struct gate gate = GATE_WIDE_OPEN;
    follow_plan(node);
    /* The format must say that there is a mirror before that counts. */
    if (!list_is_empty(&node->copies.shippers))
        journal_want_format(&node->store.journal, FORMAT_MIRRORED);
    LIST_EACH (shipper, &node->copies.shippers, struct shipper, entry) {
        if (!shipper->is_abandoned)
            shipper_step(shipper);
        shipper_narrow(shipper, &gate);
    }
    chunks_clear(&journal->tapped);
    if (lacks_copies(node))
        gate.limit = gate.is_open = 0;
    journal_set_gate(journal, gate);
    report(node);
}

bool copies_are_stalled(const struct flowring_node *node) {
    LIST_EACH (shipper, &node->copies.shippers, struct shipper, entry)
        if (shipper->is_binding && (shipper->phase != SHIPPING || buddy_link_is_lost(&shipper->buddy_link)))
            return true;
    return node->store.journal.gate.is_held || lacks_copies(node);
}
