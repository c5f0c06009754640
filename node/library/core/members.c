/* Who the members are and who leads, as a provider or the host tells it. */
#include "node/library/core/node.h"
#include "node/library/core/sized.h"
#include "transport/io/linux.h"

#include <inttypes.h>
#include <stdlib.h>

void node_hear_members(struct flowring_node *node, const struct member *members, size_t count,
                       enum flowring_node_state own_state) {
    enum flowring_node_state state_before = node->balancer.state;
    struct member *all = runtime_allocate(&node->runtime, (count + 1) * sizeof *all);
    if (all == NULL)
        return;
    size_t all_count = 1;
    *all =
        (struct member){.address = node->advertised, .send_only = node->config.send_only, .state = own_state};
    name_copy(all->id, node->config.id);
    for (size_t i = 0; i < count; i++)
        if (strcmp(members[i].id, node->config.id) != 0)
            all[all_count++] = members[i];
    for (struct member *member = all + 1; member < all + all_count; member++)
        member->address = copies_address_of(node, member);
    if (node->runtime.failure == FLOWRING_OK)
        balancer_set_members(&node->balancer, all, all_count);
    free(all);
    if (node->balancer.state != state_before)
        runtime_post(&node->runtime, FLOWRING_EVENT_STATE, "this node is %s",
                     flowring_node_state_name(own_state));
}

bool node_holds(const struct flowring_node *node, enum flowring_role role) {
    return strcmp(node->roles.leaders[role].id, node->config.id) == 0 &&
           linux_now_ns() < node->roles.lease_end_ns;
}

void node_hear_leader(struct flowring_node *node, enum flowring_role role, const struct leader *leader) {
    struct leader *known = &node->roles.leaders[role];
    if (strcmp(known->id, leader->id) == 0 && (known->epoch == leader->epoch || leader->id[0] == '\0'))
        return;
    if (node->kind == NODE_ELECTED && known->id[0] != '\0')
        runtime_post(&node->runtime, FLOWRING_EVENT_ROLES, "%s is no longer the %s; %s", known->id,
                     role_name(role),
                     node->roles.trouble.message[0] != '\0' ? "this node is out of touch with the election"
                                                            : "an election has started");
    if (leader->id[0] != '\0')
        runtime_post(&node->runtime, FLOWRING_EVENT_ROLES, "%s is the %s, in epoch %" PRIu64, leader->id,
                     role_name(role), leader->epoch);
    else if (node->kind == NODE_HOSTED)
        runtime_post(&node->runtime, FLOWRING_EVENT_ROLES, "there is no %s", role_name(role));
    *known = *leader;
    if (role == FLOWRING_PRIMARY)
        sources_set_role(&node->sources, strcmp(leader->id, node->config.id) == 0, leader->epoch);
}

/* ---- From the host ---- */

static enum flowring_status check_hosted(const struct flowring_node *node, struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    if (node->kind != NODE_HOSTED)
        return FAIL(
            error, FLOWRING_INVALID,
            "this node finds its own members and leaders; open it with flowring_open_hosted() to tell it");
    return FLOWRING_OK;
}

static bool is_valid_buddy(const struct flowring_buddy *buddy, const char *owner_id) {
    return buddy->generation == 0 || (memchr(buddy->id, '\0', sizeof buddy->id) != NULL &&
                                      name_is_valid(buddy->id) && strcmp(buddy->id, owner_id) != 0);
}

/* A takeover settles the member's state, so that a host cannot give the two at odds. */
static bool take_plan(const struct flowring_copy_plan *plan, struct member *member) {
    if (!is_valid_buddy(&plan->whole, member->id) || !is_valid_buddy(&plan->filling, member->id) ||
        (unsigned)plan->takeover > FLOWRING_TAKEOVER_DONE)
        return false;
    member->plan = (struct flowring_copy_plan){.takeover = plan->takeover, .incarnation = plan->incarnation};
    if (plan->whole.generation != 0)
        member->plan.whole = plan->whole;
    if (plan->filling.generation != 0)
        member->plan.filling = plan->filling;
    if (plan->takeover != FLOWRING_TAKEOVER_NONE)
        member->state = plan->takeover == FLOWRING_TAKEOVER_DONE ? FLOWRING_OFFLOADED : FLOWRING_OFFLOADING;
    return strcmp(member->plan.whole.id, member->plan.filling.id) != 0 || member->plan.whole.generation == 0;
}

static enum flowring_status resolve_member(const struct flowring_member *given, struct member *member,
                                           struct flowring_error *error) {
    if (name_check(given->id, "a node's id", error) != FLOWRING_OK)
        return FLOWRING_INVALID;
    name_copy(member->id, given->id);
    member->send_only = given->send_only;
    member->state = given->state;
    if ((unsigned)given->state > FLOWRING_OFFLOADED)
        return FAIL(error, FLOWRING_INVALID, "the member %s has a state that no member can have", given->id);
    if (given->copy_plan != NULL && !take_plan(given->copy_plan, member))
        return FAIL(error, FLOWRING_INVALID,
                    "the member %s has a copy plan that cannot be; see the embedding guide", given->id);
    if (given->host != NULL)
        return address_resolve(given->host, given->balance_port, &member->address, error);
    return FAIL(error, FLOWRING_INVALID, "the member %s has no host", given->id);
}

/* The host's array has the stride of the header that it was compiled with. */
static enum flowring_status resolve_members(const struct flowring_member *given, struct member *members,
                                            size_t count, struct flowring_error *error) {
    if (count > 0 && given->size < SIZE_THROUGH(struct flowring_member, state))
        return FAIL(error, FLOWRING_INVALID, "set each member's size to sizeof(struct flowring_member)");
    for (size_t i = 0; i < count; i++) {
        struct flowring_member each = {.size = sizeof each};
        memcpy(&each, (const char *)given + i * given->size, MIN(given->size, sizeof each));
        enum flowring_status status = resolve_member(&each, &members[i], error);
        if (status != FLOWRING_OK)
            return status;
    }
    qsort(members, count, sizeof *members, by_name);
    for (size_t i = 1; i < count; i++)
        if (strcmp(members[i - 1].id, members[i].id) == 0)
            return FAIL(error, FLOWRING_INVALID, "two members have the id %s; give each its own",
                        members[i].id);
    return FLOWRING_OK;
}

enum flowring_status flowring_set_members(struct flowring_node *node, const struct flowring_member *members,
                                          size_t member_count, struct flowring_error *error) {
    enum flowring_status status = check_hosted(node, error);
    if (status != FLOWRING_OK)
        return status;
    if (member_count > MEMBER_COUNT_MAX)
        return FAIL(error, FLOWRING_TOO_LARGE, "a cluster has at most %d members", MEMBER_COUNT_MAX);
    struct member *resolved = calloc(member_count + 1, sizeof *resolved);
    if (resolved == NULL)
        return FAIL_NO_MEMORY(error);

    status = resolve_members(members, resolved, member_count, error);
    if (status == FLOWRING_OK) {
        const struct member *self =
            bsearch(node->config.id, resolved, member_count, sizeof *resolved, by_name);
        node_lock(node);
        copies_hear_host(node, resolved, member_count);
        node_hear_members(node, resolved, member_count, self != NULL ? self->state : FLOWRING_CONNECTED);
        status = runtime_check(&node->runtime, error);
        node_unlock(node);
    }
    free(resolved);
    return status;
}

enum flowring_status flowring_set_leader(struct flowring_node *node, enum flowring_role role, const char *id,
                                         uint64_t epoch, struct flowring_error *error) {
    enum flowring_status status = check_hosted(node, error);
    if (status != FLOWRING_OK ||
        (id != NULL && (status = name_check(id, "a node's id", error)) != FLOWRING_OK))
        return status;
    if (role != FLOWRING_PRIMARY && role != FLOWRING_COORDINATOR)
        return FAIL(error, FLOWRING_INVALID, "the role is FLOWRING_PRIMARY or FLOWRING_COORDINATOR");
    struct leader leader = {.epoch = epoch};
    name_copy(leader.id, id != NULL ? id : "");
    node_lock(node);
    node_hear_leader(node, role, &leader);
    node_unlock(node);
    return FLOWRING_OK;
}
