#include "tests/copies/pairs.h"

#include <signal.h>

static void (*doomed_life)(struct node *node);

void use_copies(void) {
    every_node_has("copies", "2");
    every_node_has("takeover-after", "never");
    every_node_has("heartbeat-interval", "100ms");
    every_node_has("segment-bytes", "512K");
}

static bool has_copy_on(const struct flowring_member_status *view, const char *buddy_id) {
    return view->copy_state == FLOWRING_COPY_WHOLE && strcmp(view->buddy, buddy_id) == 0 &&
           view->copy_note[0] == '\0';
}

void await_copy_on(const struct node *owner, const char *buddy_id) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    for (struct flowring_member_status view; view = view_of(owner, owner), !has_copy_on(&view, buddy_id);)
        CHECK(pause_before(deadline_ms), "the copy of %s is %s on \"%s\", not whole on %s: %s", owner->id,
              flowring_copy_state_name(view.copy_state), view.buddy, buddy_id, view.copy_note);
}

static void live_with_copy(struct node *node) {
    await_copy_on(node, "buddy");
    doomed_life(node);
}

struct trio trio_define(void (*life)(struct node *node)) {
    struct trio trio = {.doomed = node_define("doomed", LOCAL, SETTINGS({"zone", "east"})),
                        .buddy = node_define("buddy", LOCAL, SETTINGS({"zone", "west"})),
                        .bystander = node_define("bystander", LOCAL, SETTINGS({"zone", "East"}))};
    doomed_life = life;
    trio.child = child_start_later(trio.doomed, live_with_copy);
    return trio;
}

void trio_start_survivors(const struct trio *trio) {
    node_start(trio->buddy);
    node_start(trio->bystander);
    await_copy_on(trio->buddy, "bystander");
    await_copy_on(trio->bystander, "buddy");
}

void trio_resume_doomed(const struct trio *trio) {
    cr_assert_eq(kill(trio->child, SIGCONT), 0);
}

void trio_await_loss(const struct trio *trio) {
    child_await_death(trio->child);
    tree_remove(trio->doomed->data_dir);
}

/* The order is refused while the coordinator has not heard the buddy lately. */
void order_takeover(struct node *via, const struct node *member) {
    struct flowring_error outcome;
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    await_state(member, FLOWRING_DISCONNECTED);
    while (flowring_member_act(via->handle, member->id, FLOWRING_ACTION_OFFLOAD, PATIENCE_MS, &outcome) !=
           FLOWRING_OK)
        CHECK(pause_before(deadline_ms), "%s", outcome.message);
}
