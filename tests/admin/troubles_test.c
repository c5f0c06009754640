/* The first line of the status names the cause. */
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"

TestSuite(troubles, .init = home_isolate, .fini = cluster_free);

static bool first_line_has(const char *part) {
    const char *text = command(&a, 0, ARGV("status")).out;
    const char *found = strstr(text, part);

    return found != NULL && found < strchr(text, '\n');
}

static json_t *troubles(void) {
    return json_object_get(member_status(&a), "troubles");
}

static bool is_calm(void) {
    return json_array_size(troubles()) == 0 && a.status != NULL;
}

Test(troubles, a_frozen_receiver_is_named_with_what_waits_for_it) {
    cluster_start(2, IMPATIENT);
    cluster_fill("strategy: 'hash:uuid'");
    EVENTUALLY(is_calm());
    member_freeze(&b);
    file_write_text(scratch_path("in.log"), scratch_text("%s%s", file_read(scratch_path("in.log"), NULL),
                                                         file_read(scratch_path("in.log"), NULL)));

    EVENTUALLY(first_line_has("Trouble: b is out of touch; ") && first_line_has(" for it") &&
               count_of("b", "in_doubt") + count_of("b", "awaiting") > 0);
    member_thaw(&b);
    EVENTUALLY(is_calm());
}

Test(troubles, a_node_that_is_killed_amid_its_offload_is_gone_before_its_state_says_so) {
    cluster_start(2, PATIENT);
    cluster_fill("strategy: round-robin, max-count: 500");
    cr_assert_eq(api(&a, "POST /api/nodes/b/offload", NULL).status, 200);
    EVENTUALLY(member_sees(&a, "b", "offloading"));
    member_kill(&b);

    EVENTUALLY(first_line_has("Trouble: b is out of touch, so its offload has stopped; "));
    const char *text = command(&a, 0, ARGV("status")).out;
    expect_text(text, "\nb     out of touch  ");
    cr_expect_null(strstr(text, "is offloading"), "%s", text);
    cr_expect(member_sees(&a, "b", "offloading"));
    cr_expect_str_eq(json_string_value(json_object_get(json_array_get(troubles(), 0), "node")), "b");
}
