/*
 * Until a store is confirmed, it may not be the one that its cluster knows. This compares it with its whole
 * mirror, has it replaced if need be, and then lets it go on under the plan's incarnation.
 */
#include "node/library/core/membership.h"

/* After so long at work, a local key that is still absent is a new one, and not one that was lost. */
#define RELEARNING_NS (86400 * SECOND_NS)

static void drop_fetcher(struct copies *copies) {
    fetcher_destroy(copies->fetcher);
    copies->fetcher = NULL;
}

/* The gate stays shut until owner_step() has set it by the plan. */
static void confirm(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    struct journal *journal = &node->store.journal;
    if (journal->gate.is_held) {
        store_report_damage(&node->store);
        fetcher_clean_up(journal);
    }
    journal->gate.is_held = false;
    node->network.context.config.incarnation = copies->plan.incarnation;
    copies->asks = (struct flowring_copy_report){0};
    copies->is_confirmed = copies->has_news = true;
    copies->relearned_ns =
        store_state(&node->store, FORGOTTEN_KEY).data != NULL ? node->runtime.now_ns + RELEARNING_NS : NEVER;
    runtime_wake(&node->runtime);
}

/* The last run's report that it had filled a buddy may still reach a host, where no coordinator would hear
 * it. */
static bool awaits_first_filling(const struct copies *copies) {
    return copies->first_filling != 0 && copies->first_filling == copies->plan.filling.generation;
}

/* A restored plan may be from before that mirror became whole, and was taken over. */
static bool awaits_unsure_filling(const struct copies *copies) {
    return copies->view.is_plan_unsure && copies->plan.filling.generation != 0;
}

static bool has_nothing_to_compare(const struct copies *copies) {
    return copies->plan.takeover == FLOWRING_TAKEOVER_NONE && copies->plan.whole.generation == 0 &&
           !awaits_first_filling(copies) && !awaits_unsure_filling(copies);
}

void start_hear(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    const struct flowring_copy_plan *plan = &copies->plan;
    uint64_t *incarnation = &node->network.context.config.incarnation;
    struct flowring_error error;

    if (!copies->is_confirmed) {
        if (has_nothing_to_compare(copies) && copies->fetcher == NULL)
            confirm(node);
    } else if (plan->incarnation <= *incarnation && plan->takeover != FLOWRING_TAKEOVER_UNDER_WAY) {
        *incarnation = plan->incarnation;
    } else if (!copies->view.is_to_be_removed) {
        runtime_fail(
            &node->runtime,
            FAIL(&error, FLOWRING_TAKEN_OVER,
                 "this node was out of touch, and its second copy has been taken over; it rejoins empty once "
                 "it is opened again"),
            &error);
    }
}

/* ---- With a mirror ---- */

static enum journal_standing standing_of(const struct flowring_node *node) {
    if (node->copies.plan.takeover == FLOWRING_TAKEOVER_DONE)
        return JOURNAL_SUPERSEDED;
    if (node->copies.has_fetched)
        return JOURNAL_FETCHED;
    return node->copies.view.is_store_doubted || node->store.opened_number == 0 ||
                   store_is_damaged(&node->store)
               ? JOURNAL_DOUBTED
               : JOURNAL_SOUND;
}

static void replace(struct flowring_node *node, enum replacement replacement) {
    struct copies *copies = &node->copies;
    bool was_taken_over = copies->plan.takeover == FLOWRING_TAKEOVER_DONE;
    const char *fault = node->store.opened_number == 0   ? "empty"
                        : store_is_damaged(&node->store) ? "damaged"
                                                         : "older than the cluster knows it";
    const char *aside = node->store.opened_number > 0 ? "; its old journal is kept in " SET_ASIDE_NAME : "";
    bool has_forgotten = replacement == REPLACE_BY_EMPTY && node->store.opened_number == 0;
    drop_fetcher(copies);
    if (!node_replace_store(node, replacement))
        return;
    if (has_forgotten) {
        store_set_state(&node->store, FORGOTTEN_KEY, flowring_text(""));
        RUNTIME_BULLETIN(
            &node->runtime,
            "this node's local state is lost with its second copy, so its own sources start over, and "
            "mark what they read until they have caught up");
    }
    copies->has_fetched = true;
    copies->asks = (struct flowring_copy_report){.restored = was_taken_over ? copies->plan.incarnation : 0};
    node->runtime.counters.journals_restored += replacement != REPLACE_END;
    if (was_taken_over)
        RUNTIME_NOTICE(&node->runtime, "this node has been taken over, and rejoins empty%s", aside);
    else if (replacement == REPLACE_ALL)
        RUNTIME_BULLETIN(&node->runtime,
                         "%.200s was %s, and has got its data back from the second copy on %.100s%s",
                         node->config.data_dir, fault, copies->plan.whole.id, aside);
}

/* A journal that is doubted waits for its buddy, however long: the mirror may be all that is left. */
static bool may_do_without(const struct fetcher *fetcher, const struct member *buddy) {
    if (fetcher->outcome == FETCH_IMPOSSIBLE)
        return true;
    return buddy_link_is_lost(&fetcher->buddy_link) && fetcher->standing != JOURNAL_DOUBTED &&
           (fetcher->standing != JOURNAL_SUPERSEDED || buddy->plan.takeover != FLOWRING_TAKEOVER_NONE);
}

static void compare(struct flowring_node *node, const struct member *buddy) {
    struct copies *copies = &node->copies;
    enum journal_standing standing = standing_of(node);
    if (copies->fetcher != NULL &&
        (copies->fetcher->buddy_link.buddy.generation != copies->plan.whole.generation ||
         copies->fetcher->standing != standing))
        drop_fetcher(copies);
    if (copies->fetcher == NULL &&
        (copies->fetcher = fetcher_create(&node->store.journal, standing, &node->network.context,
                                          &copies->plan.whole, &buddy->address)) == NULL)
        return;

    struct fetcher *fetcher = copies->fetcher;
    fetcher->buddy_link.address = buddy->address;
    fetcher_step(fetcher);
    if (fetcher->outcome == FETCH_NEEDLESS) {
        drop_fetcher(copies);
        confirm(node);
    } else if (fetcher->outcome == FETCHED_END || fetcher->outcome == FETCHED_ALL) {
        replace(node, fetcher->outcome == FETCHED_END ? REPLACE_END : REPLACE_ALL);
    } else if (standing != JOURNAL_SUPERSEDED) {
        copies->asks.lost_whole = may_do_without(fetcher, buddy) ? copies->plan.whole.generation : 0;
    } else if (may_do_without(fetcher, buddy)) {
        replace(node, REPLACE_BY_EMPTY);
    }
}

void start_step(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    const struct flowring_copy_plan *plan = &copies->plan;
    const struct member *buddy = copies_find(copies, plan->whole.id);
    bool is_superseded = plan->takeover == FLOWRING_TAKEOVER_DONE;

    if (plan->takeover == FLOWRING_TAKEOVER_UNDER_WAY || awaits_unsure_filling(copies) ||
        (is_superseded && copies->asks.restored == plan->incarnation) ||
        copies_find(copies, node->config.id) == NULL) {
        drop_fetcher(copies);
    } else if (awaits_first_filling(copies)) {
        copies->asks.lost_filling = copies->first_filling;
    } else if (has_nothing_to_compare(copies)) {
        drop_fetcher(copies);
        confirm(node);
    } else if (is_superseded && (copies->view.is_store_apart || copies->view.is_store_needed)) {
        drop_fetcher(copies);
        if (copies->view.is_store_apart) /* The store that was taken over may have read further. */
            store_doubt_state(&node->store);
        copies->asks = (struct flowring_copy_report){.restored = plan->incarnation};
    } else if (node->store.journal.gate.is_held && buddy != NULL) {
        compare(node, buddy);
    } else if (node->store.journal.gate.is_held && is_superseded) {
        replace(node, REPLACE_BY_EMPTY);
    } else { /* It declines a copy, or its buddy is not a member. The roster has whatever is older marked. */
        copies->asks = (struct flowring_copy_report){.lost_whole = plan->whole.generation,
                                                     .restored = is_superseded ? plan->incarnation : 0};
    }
}
