/* Somebody at each node who offloads, removes and reconnects members, changes the flow and touches queues. */
#include "tests/sim/story/copies.h"
#include "tests/sim/story/worker.h"

static bool act(struct worker *worker, const char *id, enum flowring_action action) {
    static const char *const verbs[] = {"disconnect", "connect", "offload", "remove", "force the removal of"};
    struct flowring_error outcome = {""};
    hosts[id[1] - '1'].may_be_new |= action >= FLOWRING_ACTION_REMOVE;
    trace("asks to %s %s", verbs[action], id);
    enum flowring_status status = flowring_member_act(worker->host->node, id, action, TIMEOUT_MS, &outcome);
    trace("is told: %s", outcome.message);
    return status == FLOWRING_OK;
}

static void change_flow(struct worker *worker, bool force) {
    struct flow_text flow = flow_roll();
    struct flowring_flow_change change = {
        sizeof change, {&flow, sizeof flow}, QUEUE_NAMES, force, FLOWRING_ANY_VERSION};
    feats.flow_changes += flowring_flow_apply(worker->host->node, &change, TIMEOUT_MS, NULL) == FLOWRING_OK;
}

/* An offloaded node claims to hold nothing, so its disk goes with no excuse made to the audit. */
static void scrap(struct host *host) {
    enum flowring_node_state state = host_state(host);
    if (host->machine == this_machine() || (state != FLOWRING_OFFLOADED && state != FLOWRING_REMOVED) ||
        host->was_forced_out)
        return;
    trace("scraps %s", host->machine->id);
    host_kill(host);
    copies_note_harm(host, HARM_WIPED, false);
    disk_copy(&host->machine->disk, NULL);
    host_forget_commits(host);
    host->is_retired = host != &hosts[0] && roll_one_in(2);
    host_start(host, roll_magnitude(MS(10), MS(1000)));
}

static void force_out(struct worker *worker, struct host *host) {
    excuse_marked_duplicates();
    copies_note_second_loss();
    host->was_forced_out = true;
    feats.removals_forced += act(worker, host->machine->id, FLOWRING_ACTION_FORCE_REMOVE);
}

static void drop_oldest(struct flowring_node *node, const char *id, size_t queue) {
    struct flowring_queue_change change = {.size = sizeof change};
    struct flowring_browser *browser;
    const struct flowring_sighting *sighting;
    struct flowring_slice uuid;
    ASSERT(flowring_browse(node, id, QUEUE_NAMES[queue], NULL, &browser, NULL) == FLOWRING_OK);
    if (flowring_browser_next(browser, &sighting, TIMEOUT_MS, NULL) == FLOWRING_OK &&
        flowring_attribute_find(sighting->flowfile, "uuid", &uuid)) {
        const char *text = memcpy(allocate(uuid.size + 1), uuid.data, uuid.size);
        audit_drop(sighting->flowfile, queue);
        (void)flowring_queue_drop(node, id, QUEUE_NAMES[queue], &text, 1, &change, TIMEOUT_MS, NULL);
    }
    flowring_browser_destroy(browser);
}

/* A move into the same queue changes nothing that the audit looks at, since members change anyway. */
static void run_errand(struct worker *worker, const char *id) {
    struct flowring_queue_change change = {.size = sizeof change};
    size_t queue = roll_between(0, QUEUE_COUNT - 1);
    trace("sends %s on an errand", id);
    if (roll_one_in(2))
        drop_oldest(worker->host->node, id, queue);
    else
        (void)flowring_queue_move(worker->host->node, id, QUEUE_NAMES[queue], QUEUE_NAMES[queue], NULL, 0,
                                  &change, TIMEOUT_MS, NULL);
    feats.flowfiles_moved += change.done_count;
}

static void meddle(struct worker *worker, struct host *host, enum flowring_node_state state) {
    const char *id = host->machine->id;
    if (state == FLOWRING_OFFLOADED) {
        feats.offloads_finished++;
        if (roll_one_in(3)) {
            act(worker, id, FLOWRING_ACTION_CONNECT);
        } else if (!copies_depend_on(host) && act(worker, id, FLOWRING_ACTION_REMOVE)) {
            feats.removals++;
            scrap(host);
        }
    } else if (state == FLOWRING_DISCONNECTED && roll_one_in(4 * plan.machine_count)) {
        if (plan.forces_removals && roll_one_in(2))
            force_out(worker, host);
        else
            act(worker, id, roll_one_in(4) ? FLOWRING_ACTION_OFFLOAD : FLOWRING_ACTION_CONNECT);
    } else if (roll_one_in(10 * plan.machine_count * plan.machine_count)) {
        if (roll_one_in(3))
            feats.disconnections += act(worker, id, FLOWRING_ACTION_DISCONNECT);
        else
            act(worker, id, FLOWRING_ACTION_OFFLOAD);
    }
}

/* An offload is left to finish, if it has anywhere to go. */
static void restore(struct worker *worker, struct host *host, const struct flowring_member_status *member,
                    bool has_destination) {
    enum flowring_node_state state = member->state;
    bool has_lost_disks = feats.disks_wiped + feats.backups_restored + feats.removals + feats.machines_lost +
                                  feats.backups_made_good >
                              0 ||
                          state_was_lost();
    bool is_overdue = now_ns > plan.calm_ns + 10 * SECOND_NS;
    bool may_be_minority = is_overdue && feats.machines_lost_for_good > 1;
    /* The last node that could take its flowfiles may have been lost too. */
    bool has_nowhere_to_go =
        is_overdue && !has_destination && member->copy_state == FLOWRING_COPY_TAKING_OVER;
    bool is_waited_for_in_vain =
        host->is_destroyed && is_overdue && (copies_await_takeover_by(host) || state_was_lost());
    /* Nobody has to act on one machine that dropped out, unless the settings say so. */
    if ((host->is_destroyed && copies_have_lost_two(host)) || (has_nowhere_to_go && !is_waited_for_in_vain)) {
        excuse_loss(now_ns);
        force_out(worker, host);
    } else if (is_waited_for_in_vain) {
        force_out(worker, host);
    } else if (host->is_destroyed && member->copy_state >= FLOWRING_COPY_WHOLE &&
               state != FLOWRING_OFFLOADED) {
        if (state == FLOWRING_DISCONNECTED &&
            (plan.takeover_after_ms == NEVER || !copies_has_dropped_out(host) || may_be_minority))
            act(worker, host->machine->id, FLOWRING_ACTION_OFFLOAD);
    } else if (host->is_retired &&
               (copies_depend_on(host) || (host->is_destroyed && copies_can_save(host)))) {
        return;
    } else if (host->is_retired)
        act(worker, host->machine->id, FLOWRING_ACTION_FORCE_REMOVE);
    else if (has_lost_disks && strstr(member->note, "which no running member has") != NULL && roll_one_in(20))
        change_flow(worker, true);
    else if (state == FLOWRING_DISCONNECTED || state == FLOWRING_OFFLOADED ||
             (state == FLOWRING_OFFLOADING && !has_destination))
        act(worker, host->machine->id, FLOWRING_ACTION_CONNECT);
}

void operate(struct worker *worker) {
    struct flowring_member_status members[MACHINE_COUNT_MAX];
    size_t count = 0;
    bool has_destination = false;
    worker->is_over = plan.is_steady;
    if (worker->is_over)
        return;

    fiber_sleep(roll_between(MS(10), MS(100)));
    for (; count < MACHINE_COUNT_MAX; count++) {
        members[count].size = sizeof *members;
        if (!flowring_member_status_at(worker->host->node, count, &members[count]))
            break;
        has_destination |= members[count].state == FLOWRING_CONNECTED && !members[count].send_only;
    }
    for (const struct flowring_member_status *member = members; member < members + count; member++) {
        struct host *host = &hosts[member->id[1] - '1'];
        if (is_calm())
            restore(worker, host, member, has_destination);
        else
            meddle(worker, host, member->state);
    }
    if (!is_calm() && count > 0 && roll_one_in(4 * plan.machine_count))
        run_errand(worker, members[roll_between(0, count - 1)].id);
    if (!is_calm() && roll_one_in(12 * plan.machine_count))
        change_flow(worker, roll_one_in(2));
}
