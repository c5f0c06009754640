/*
 * Whether this node can do the primary's work, and whether it should stand for the role.
 *
 * Each member reports a priority. A node does not stand while a member in touch has a higher one, and so
 * hands the role on if it has it. The highest stands even if it is unfit, and all stand while the role stays
 * vacant.
 */
#include "node/library/core/membership.h"

#include <inttypes.h>
#include <stdio.h>

/* A busy disk is full for moments, and priorities differ while nodes take up a flow. Both must last. */
#define FULL_DISK_NS (2 * SECOND_NS)
#define GIVE_WAY_NS SECOND_NS
#define VACANT_NS SECOND_NS
#define HANG_NS_MIN (2 * SECOND_NS)

enum { HANG_CHECK_COUNT = 4 };

/* ---- With the node's lock ---- */

void flowring_set_fitness(struct flowring_node *node, enum flowring_fitness fitness, const char *trouble) {
    if (node_is_inherited(node))
        return;
    node_lock(node);
    node->fitness.of_host = fitness;
    (void)snprintf(node->fitness.trouble, sizeof node->fitness.trouble, "%s", trouble != NULL ? trouble : "");
    node_unlock(node);
}

static enum priority report(struct activity *activity, enum priority priority, const char *trouble) {
    (void)snprintf(activity->trouble, sizeof activity->trouble, "%.255s", trouble);
    return priority;
}

static enum priority priority_of(struct flowring_node *node, struct activity *activity) {
    const struct fitness *fitness = &node->fitness;
    struct flowring_error wait = {""};
    if (node->runtime.failure != FLOWRING_OK)
        return report(activity, PRIORITY_UNFIT, node->runtime.failure_text.message);
    if (fitness->of_host == FLOWRING_UNFIT)
        return report(activity, PRIORITY_UNFIT,
                      fitness->trouble[0] != '\0' ? fitness->trouble : "its host cannot work");
    if (node->runtime.now_ns - fitness->had_room_ns >= FULL_DISK_NS)
        return report(
            activity, PRIORITY_UNFIT,
            "the disk of its data directory is full, so it takes no new flowfiles; free some space, or "
            "let its queues drain");

    enum priority priority = fitness->of_host == FLOWRING_NEEDED                      ? PRIORITY_NEEDED
                             : node->config.send_only && !fitness->uses_cluster_state ? PRIORITY_IDLE
                                                                                      : PRIORITY_FIT;
    bool waits = copies_describe_wait(node, &wait) || sources_describe_wait(&node->sources, &wait) ||
                 (fitness->trouble[0] == '\0' && balancer_describe_mistake(&node->balancer, &wait));
    return report(activity, priority, waits ? wait.message : fitness->trouble);
}

void fitness_describe(struct flowring_node *node, struct activity *activity) {
    if (!store_disk_is_full(&node->store) || node->fitness.had_room_ns == 0)
        node->fitness.had_room_ns = node->runtime.now_ns;
    activity->priority = priority_of(node, activity);
}

void fitness_note_pulse(struct flowring_node *node) {
    const struct journal *journal = &node->store.journal;
    bool writes = journal->durable != node->fitness.durable || journal->durable == journal->appended ||
                  journal->writer.is_refused || journal_awaits_mirror(journal);
    bool makes_files =
        !journal->space.request.pending || journal->space.measured_ns != node->fitness.measured_ns;
    if (!writes || !makes_files)
        return;
    node->membership->pulse_count++;
    node->fitness.durable = journal->durable;
    node->fitness.measured_ns = journal->space.measured_ns;
}

/* ---- With the membership's lock, since a disk that hangs may hold up the I/O thread ---- */

static uint64_t hang_ns(const struct membership *membership) {
    return MAX(membership->node->config.session_timeout_ns, HANG_NS_MIN);
}

bool fitness_report_hang(const struct membership *membership, struct activity *activity) {
    char trouble[NOTE_SIZE];
    if (membership->eligibility.silent_check_count < HANG_CHECK_COUNT || membership->eligibility.has_failed)
        return false;
    (void)snprintf(trouble, sizeof trouble,
                   "a write to its data directory has hung for over %" PRIu64 " s; check the disk",
                   hang_ns(membership) / SECOND_NS);
    bool is_new = activity->priority != PRIORITY_UNFIT || strcmp(activity->trouble, trouble) != 0;
    activity->priority = report(activity, PRIORITY_UNFIT, trouble);
    return is_new;
}

/* Checks are counted instead of time, so that a thawed process is not taken for one that hangs. */
static void check_pulse(struct membership *membership) {
    struct eligibility *eligibility = &membership->eligibility;
    if (runtime_reached(&membership->runtime, eligibility->check_ns)) {
        uint64_t pulse_count = membership->pulse_count;
        eligibility->silent_check_count =
            pulse_count == eligibility->pulse_count ? eligibility->silent_check_count + 1 : 0;
        eligibility->pulse_count = pulse_count;
        eligibility->check_ns = membership->runtime.now_ns + hang_ns(membership) / HANG_CHECK_COUNT;
        runtime_wake_at(&membership->runtime, eligibility->check_ns);
    }
    if (fitness_report_hang(membership, &membership->cluster.agent.activity))
        agent_beat_soon(&membership->cluster);
}

static bool has_better_member(const struct agent *agent, const char *own_id) {
    ARRAY_EACH (row, &agent->roster.rows)
        if (row->member.state == FLOWRING_CONNECTED && row->activity.priority > agent->activity.priority &&
            strcmp(row->member.id, own_id) != 0)
            return true;
    return false;
}

/* Whether something has been so for `duration_ns`. `since_ns` is 0 while it is not. */
static bool has_lasted(struct runtime *runtime, bool is_so, uint64_t *since_ns, uint64_t duration_ns) {
    if (!is_so || *since_ns == 0)
        *since_ns = is_so ? runtime->now_ns : 0;
    return is_so && runtime_reached(runtime, *since_ns + duration_ns);
}

void fitness_review(struct membership *membership) {
    struct eligibility *eligibility = &membership->eligibility;
    struct runtime *runtime = &membership->runtime;
    const char *own_id = membership->node->config.id;
    const char *primary_id = membership->view.leaders[FLOWRING_PRIMARY].id;
    check_pulse(membership);

    bool is_vacant = has_lasted(runtime, primary_id[0] == '\0', &eligibility->vacant_ns, VACANT_NS);
    bool gives_way = has_lasted(runtime, !is_vacant && has_better_member(&membership->cluster.agent, own_id),
                                &eligibility->has_better_ns, GIVE_WAY_NS);
    const struct activity *own = &membership->cluster.agent.activity;
    if (gives_way && !eligibility->gives_way && strcmp(primary_id, own_id) == 0)
        runtime_post_as(
            runtime, own->priority == PRIORITY_UNFIT ? FLOWRING_SEVERITY_WARNING : FLOWRING_SEVERITY_INFO,
            own->priority == PRIORITY_UNFIT ? FLOWRING_EVENT_BULLETIN : FLOWRING_EVENT_ROLES,
            "this node hands the primary's role on, as %s",
            own->priority == PRIORITY_UNFIT ? own->trouble : "another member has more use for it");
    eligibility->gives_way = gives_way;
}

enum flowring_status flowring_health_check(struct flowring_node *node, struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    struct monitor *monitor = node->membership != NULL ? &node->membership->monitor : &node->monitor;
    struct activity alone = {0};
    monitor_lock(monitor);
    if (node->membership == NULL)
        fitness_describe(node, &alone);
    const struct activity *own =
        node->membership != NULL ? &node->membership->cluster.agent.activity : &alone;
    enum flowring_status status =
        own->priority == PRIORITY_UNFIT ? FAIL(error, FLOWRING_SYSTEM, "%s", own->trouble) : FLOWRING_OK;
    monitor_unlock_unchanged(monitor);
    return status;
}
