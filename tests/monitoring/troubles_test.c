/* Warnings that a real node gives only after half a minute. */
#include "node/program/admin/api.h"
#include "tests/support/scratch.h"

/* What a node that has run so long makes of a status with those members and that ensemble. */
static const char *diagnose(int uptime_ms, const char *state, const char *ensemble_state) {
    const struct flowring_node_status status = {.id = "a", .state = FLOWRING_CONNECTED, .primary_id = "a"};
    json_t *view = json_pack("{ss s[{ss sb ss ss si}] s{ss ss}}", "node", "a", "nodes", "id", "a", "in_touch",
                             true, "state", state, "note", "why", "uptime_ms", uptime_ms, "zookeeper",
                             "state", ensemble_state, "summary", "one server is down");
    json_t *all = describe_troubles(view, &status, NULL);
    const char *first = json_string_value(json_object_get(json_array_get(all, 0), "message"));
    const char *message = scratch_text("%s", first != NULL ? first : "");

    cr_assert(view != NULL && all != NULL);
    json_decref(all);
    json_decref(view);
    return message;
}

Test(troubles, a_slow_join_and_a_weak_ensemble_are_named_only_once_the_start_is_over) {
    cr_expect_str_empty(diagnose(5000, "connecting", "degraded"));
    cr_expect_str_empty(diagnose(60000, "connected", "healthy"));
    cr_expect_str_eq(diagnose(60000, "connecting", "healthy"), "a is still connecting: why");
    cr_expect_str_eq(diagnose(60000, "connected", "degraded"), "one server is down");
}
