/* Hears the plans, and steps the parts that follow them. */
#include "node/library/core/membership.h"
#include "node/library/core/sized.h"
#include "transport/io/linux.h"
#include "transport/mirror/shipper.h"

#include <inttypes.h>

#define FAREWELL_NS (2 * SECOND_NS)

void copies_init(struct copies *copies) {
    list_init(&copies->shippers);
    list_init(&copies->takeovers);
}

const struct member *copies_find(const struct copies *copies, const char *id) {
    return copies->members.count == 0
               ? NULL
               : bsearch(id, copies->members.items, copies->members.count, sizeof(struct member), by_name);
}

/* ---- Hearing ---- */

void copies_hear(struct flowring_node *node, const struct copies_view *view, bool has_new_members) {
    struct copies *copies = &node->copies;
    const struct member *own = copies_find(copies, node->config.id);
    if (has_new_members || view->recorded_serial != copies->view.recorded_serial)
        runtime_wake(&node->runtime);
    if (own != NULL && !copies->view.is_known && node->kind == NODE_HOSTED)
        copies->first_filling = own->plan.filling.generation;
    if (own != NULL)
        copies->plan = own->plan;
    copies->view = *view;
    if (own != NULL && view->is_known)
        start_hear(node);
    if (!has_new_members)
        return;
    copies->members_revision++;
    copies->has_takeover_to_begin = true;
    screen_open_links(node);
}

void copies_hear_host(struct flowring_node *node, const struct member *members, size_t count) {
    struct copies *copies = &node->copies;
    struct member self = {.address = node->advertised, .send_only = node->config.send_only};
    name_copy(self.id, node->config.id);
    if (!ARRAY_RESERVE(&copies->members, count + 1)) {
        runtime_fail_no_memory(&node->runtime);
        return;
    }
    memcpy(copies->members.items, members, count * sizeof *members);
    copies->members.count = count;
    if (copies_find(copies, self.id) == NULL) {
        self.plan = copies->plan;
        copies->members.items[copies->members.count++] = self;
        qsort(copies->members.items, copies->members.count, sizeof self, by_name);
    }
    copies_hear(node, &(struct copies_view){.is_known = true, .recorded_serial = UINT64_MAX}, true);
}

/* Set by a node that stops cleanly while it is out of touch with its buddy or the coordinator. */
#define UNSURE_KEY state_key_of(STATE_PROGRESS, "unsure").text

void copies_note_stop(struct flowring_node *node) {
    struct store *store = &node->store;
    bool is_unsure = linux_now_ns() >= store->journal.gate.lease_end_ns || copies_are_stalled(node) ||
                     (node->copies.has_left_unheard && node->copies.plan.whole.generation != 0);
    if (node->copies.is_confirmed && is_unsure != (store_state(store, UNSURE_KEY).data != NULL))
        store_set_state(store, UNSURE_KEY, is_unsure ? flowring_text("") : (struct flowring_slice){NULL, 0});
}

/* A node that its cluster saw stop is taken over only by order, and whoever gave that knows. */
void copies_doubt_if_mirrored(struct flowring_node *node) {
    struct store *store = &node->store;
    bool is_unsure = store->had_crashed || store_state(store, UNSURE_KEY).data != NULL;
    if (store->journal.format != FORMAT_MIRRORED || !is_unsure || store_held(store).count == 0)
        return;
    store_set_state(store, UNSURE_KEY, (struct flowring_slice){NULL, 0});
    store_doubt_flowfiles(store);
    store_doubt_sequences(store);
    RUNTIME_BULLETIN(&node->runtime,
                     "%s has had a second copy, which may have been taken over, so the %" PRIu64
                     " flowfiles that it holds go on as possible duplicates",
                     node->config.data_dir, store_held(store).count);
}

/* The token of the last doubt that this store's marks answer. */
#define DOUBT_KEY state_key_of(STATE_PROGRESS, "doubt").text

/* A held store cannot write its marks, so a file beside it says that they are due, even after a crash. */
void copies_heed_doubt(struct flowring_node *node) {
    struct store *store = &node->store;
    struct encoder token = {0};
    struct flowring_error error;
    int result = journal_is_in_memory(&store->journal) ? 0 : journal_read_doubt(&store->journal, &token);
    if (result < 0) {
        runtime_fail(&node->runtime,
                     FAIL_SYSTEM(&error, -result, "cannot read %s/" DOUBT_NAME, node->config.data_dir),
                     &error);
    } else if (token.size > 0 && !slice_equal(store_state(store, DOUBT_KEY), encoder_slice(&token))) {
        progress_doubt(&node->sources, true);
        store_set_state(store, DOUBT_KEY, encoder_slice(&token));
    }
    encoder_fini(&token);
}

/* ---- As a buddy ---- */

/* A mirror that no plan names may still be all that is left of a member that is away. */
static struct keeping look_up(const struct keeper *keeper, const char *id) {
    const struct flowring_node *node = CONTAINER_OF(keeper, struct flowring_node, copies.keeper);
    const struct copies *copies = &node->copies;
    const struct member *member = copies_find(copies, id);
    if (!copies->view.is_known || takeover_find(copies, id) != NULL)
        return (struct keeping){.kind = KEEP_UNTOUCHED};
    if (member == NULL)
        return (struct keeping){.kind = copies->view.keeps_strays ? KEEP_UNTOUCHED : KEEP_NOTHING};

    const struct flowring_copy_plan *plan = &member->plan;
    if (strcmp(plan->whole.id, node->config.id) == 0)
        return (struct keeping){plan->takeover == FLOWRING_TAKEOVER_NONE   ? KEEP_MIRRORING
                                : plan->takeover == FLOWRING_TAKEOVER_DONE ? KEEP_FOR_FETCHING
                                                                           : KEEP_UNTOUCHED,
                                plan->whole.generation};
    if (strcmp(plan->filling.id, node->config.id) == 0 && plan->takeover == FLOWRING_TAKEOVER_NONE)
        return (struct keeping){KEEP_MIRRORING, plan->filling.generation};
    bool is_elsewhere = plan->whole.generation != 0 || member->state == FLOWRING_CONNECTED ||
                        member->state == FLOWRING_OFFLOADED;
    return (struct keeping){.kind = is_elsewhere ? KEEP_NOTHING : KEEP_UNTOUCHED};
}

/* ---- The I/O thread's ---- */

void copies_open(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    node->network.context.screen = screen_link;
    copies->is_keeping = node->kind == NODE_ELECTED || node->kind == NODE_HOSTED;
    if (copies->is_keeping)
        keeper_init(&copies->keeper, &node->network, look_up);
    copies_heed_doubt(node);
}

void copies_step(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    const struct flowring_copy_report asked = copies->asks;
    bool was_open = node->store.journal.gate.is_open;
    screen_adopt_handed(node);
    if (!copies->is_keeping || node->runtime.failure != FLOWRING_OK)
        return;
    keeper_step(&copies->keeper);
    if (!copies->view.is_known)
        return;
    takeovers_step(node);
    if (!copies->is_confirmed)
        start_step(node);
    if (copies->is_confirmed && node->runtime.now_ns >= copies->relearned_ns) {
        copies->relearned_ns = NEVER;
        store_set_state(&node->store, FORGOTTEN_KEY, (struct flowring_slice){NULL, 0});
    }
    if (copies->is_confirmed)
        owner_step(node);

    bool has_new_asks = memcmp(&asked, &copies->asks, sizeof asked) != 0;
    if (has_new_asks && node->kind == NODE_HOSTED)
        runtime_post(&node->runtime, FLOWRING_EVENT_COPIES, "this node has a new report on its second copy");
    if (has_new_asks || was_open != node->store.journal.gate.is_open) {
        copies->has_news = true;
        runtime_wake(&node->runtime);
    }
}

void copies_take_leave(struct flowring_node *node) {
    struct runtime *runtime = &node->runtime;
    struct io *io = runtime->io;
    uint64_t end_ns = io->system->now_ns(io) + FAREWELL_NS;
    while (runtime->failure == FLOWRING_OK && node->copies.is_confirmed && node->copies.is_keeping) {
        runtime->now_ns = io->system->now_ns(io);
        keeper_step(&node->copies.keeper); /* Its buddy may be closing too, and waiting for the same. */
        owner_step(node);
        if (store_is_safe(&node->store, node->store.journal.durable) || copies_are_stalled(node) ||
            runtime->now_ns >= end_ns || io->wait(io, end_ns) < 0)
            return;
        io->complete(io);
    }
}

void copies_close(struct flowring_node *node) {
    struct copies *copies = &node->copies;
    screen_drop_handed(node);
    fetcher_destroy(copies->fetcher);
    copies->fetcher = NULL;
    LIST_EACH_SAFE (shipper, &copies->shippers, struct shipper, entry)
        shipper_destroy(shipper);
    if (copies->is_keeping)
        keeper_fini(&copies->keeper);
    copies->is_keeping = false;
}

enum flowring_status flowring_copy_report_get(struct flowring_node *node,
                                              struct flowring_copy_report *report) {
    if (node_is_inherited(node))
        return FLOWRING_CLOSED;
    if (!node_can_fill(node, report, "flowring_copy_report"))
        return FLOWRING_INVALID;
    node_lock(node);
    struct flowring_copy_report now = node->copies.asks;
    monitor_unlock_unchanged(&node->monitor);
    now.size = sizeof now;
    sized_copy(report, &now);
    return FLOWRING_OK;
}
