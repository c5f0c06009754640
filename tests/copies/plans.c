#include "tests/copies/plans.h"

#include <stdio.h>

static uint64_t last_number; /* Of a generation or an incarnation. */

struct flowring_copy_report report_of(const struct node *node) {
    struct flowring_copy_report report = {.size = sizeof report};
    flowring_copy_report_get(node->handle, &report);
    return report;
}

struct flowring_takeover_status takeover_by(const struct node *buddy, const struct node *owner) {
    struct flowring_takeover_status status = {.size = sizeof status};
    for (size_t i = 0; flowring_takeover_at(buddy->handle, i, &status); i++)
        if (strcmp(status.id, owner->id) == 0)
            return status;
    return (struct flowring_takeover_status){.size = sizeof status};
}

const char *mirror_path(const struct node *owner, const struct node *buddy) {
    return scratch_text("%s/mirrors/%s", buddy->data_dir, owner->id);
}

/* ---- The rules. Each returns whether it has changed the plan. ---- */

static bool clear_if(struct flowring_buddy *buddy, uint64_t generation) {
    if (generation == 0 || generation != buddy->generation)
        return false;
    *buddy = (struct flowring_buddy){0};
    return true;
}

static bool hear_owner(struct flowring_copy_plan *plan, struct flowring_copy_report report) {
    if (plan->takeover == FLOWRING_TAKEOVER_DONE && report.restored == plan->incarnation) {
        *plan = (struct flowring_copy_plan){.incarnation = plan->incarnation};
        return true;
    }
    if (plan->takeover != FLOWRING_TAKEOVER_NONE)
        return false;
    struct flowring_buddy filling = plan->filling;
    bool is_filled = clear_if(&plan->filling, report.filled);
    if (is_filled)
        plan->whole = filling;
    bool lost_whole = clear_if(&plan->whole, report.lost_whole);
    bool lost_filling = clear_if(&plan->filling, report.lost_filling);
    return is_filled || lost_whole || lost_filling;
}

static bool hear_buddy(struct flowring_copy_plan *plan, struct flowring_takeover_status status) {
    if (plan->takeover != FLOWRING_TAKEOVER_UNDER_WAY || status.incarnation != plan->incarnation ||
        !status.is_done)
        return false;
    plan->takeover = FLOWRING_TAKEOVER_DONE;
    return true;
}

void plans_review(void) {
    bool has_changed = false;
    for (size_t i = 0; cluster_node(i) != NULL; i++) {
        struct node *owner = cluster_node(i);
        if (owner->handle != NULL)
            has_changed |= hear_owner(&owner->plan, report_of(owner));
        for (size_t k = 0; cluster_node(k) != NULL; k++)
            if (cluster_node(k)->handle != NULL)
                has_changed |= hear_buddy(&owner->plan, takeover_by(cluster_node(k), owner));
    }
    if (has_changed)
        cluster_announce();
}

/* ---- The host's own decisions ---- */

/* A buddy that is given up on the way is tried again, under a new generation. */
static bool is_filled(struct node *owner, const struct node *buddy) {
    struct flowring_copy_plan *plan = &owner->plan;
    if (strcmp(plan->whole.id, buddy->id) == 0)
        return true;
    if (plan->filling.generation == 0 && plan->takeover == FLOWRING_TAKEOVER_NONE) {
        plan->filling.generation = ++last_number;
        snprintf(plan->filling.id, sizeof plan->filling.id, "%s", buddy->id);
        cluster_announce();
    }
    return false;
}

void plan_fill(struct node *owner, const struct node *buddy) {
    PLANS_UNTIL(is_filled(owner, buddy));
}

void plan_begin_takeover(struct node *owner) {
    struct flowring_copy_plan *plan = &owner->plan;
    cr_assert(plan->whole.generation != 0 && plan->takeover == FLOWRING_TAKEOVER_NONE);
    *plan = (struct flowring_copy_plan){
        .whole = plan->whole, .takeover = FLOWRING_TAKEOVER_UNDER_WAY, .incarnation = ++last_number};
    cluster_announce();
}

void plan_await_takeover(struct node *owner) {
    PLANS_UNTIL(owner->plan.takeover == FLOWRING_TAKEOVER_DONE);
}
