#include "tests/accidents/scene.h"

#include <flowring/flowring.h>

#include <string.h>

TestSuite(a_data_directory, .fini = scene_end);

static const char *deliver_and_stop(void) {
    log_lines(600);
    join(&a, "a", NULL);
    apply_flow(&a, WHOLE_FLOW);
    await_every_line();
    const char *cluster_id =
        scratch_text("%s", json_string_value(json_object_get(member_status(&a), "cluster")));
    member_stop(&a);
    return cluster_id;
}

static void expect_refusal(const char *cluster_id) {
    cr_assert_eq(process_wait(&a.process), 1, "%s", a.process.err);
    cr_assert_not_null(strstr(a.process.err, scratch_text("set move-from to %s", cluster_id)), "%s",
                       a.process.err);
}

Test(a_data_directory, refuses_to_found_a_second_cluster_without_its_zookeeper_and_moves_on_purpose) {
    zookeeper_start(&zookeeper, 1);
    const char *cluster_id = deliver_and_stop();
    file_write_text(scratch_path("seed.yaml"), WHOLE_FLOW);
    member_free(&a);

    member_launch(&a, "a", ARGV("--flow", "seed.yaml"));
    expect_refusal(cluster_id);
    relaunch(&a, ARGV("--move-from", cluster_id));
    await_connection(&a);
    cr_assert_str_eq(json_string_value(json_object_get(member_status(&a), "cluster")), cluster_id);
    cr_assert_eq(await_every_line().marked, 0);

    member_stop(&a);
    member_restart(&a);
    cr_assert_eq(await_every_line().marked, 0);
}

Test(a_data_directory, refuses_to_found_a_second_cluster_in_another_place_of_the_same_kind) {
    const char *cluster_id = deliver_and_stop();
    relaunch(&a, ARGV("--cluster-dir", "elsewhere"));
    expect_refusal(cluster_id);
    relaunch(&a, ARGV("--cluster-dir", "elsewhere", "--move-from", "0123456789abcdef"));
    expect_refusal(cluster_id);
    member_restart(&a);
    cr_assert_eq(await_every_line().marked, 0);
}

Test(a_data_directory, follows_its_cluster_directory_when_that_is_renamed) {
    deliver_and_stop();
    tree_copy(scratch_path("cluster"), scratch_path("renamed"));
    relaunch(&a, ARGV("--cluster-dir", "renamed"));
    cr_assert_eq(await_every_line().marked, 0);
}

Test(a_data_directory, stays_out_of_another_cluster_and_leaves_no_trace_there_unless_it_is_moved) {
    const char *cluster_id = deliver_and_stop();
    join(&b, "b", ARGV("--cluster-dir", "other"));
    relaunch(&a, ARGV("--cluster-dir", "other"));
    expect_refusal(cluster_id);
    cr_assert_null(member_row(&b, "a"));
    cr_assert_eq(json_integer_value(json_object_get(member_status(&b), "flow_version")), 0);

    apply_flow(&b, QUEUE "processors:\n" SINK);
    relaunch(&a, ARGV("--cluster-dir", "other", "--move-from", cluster_id));
    EVENTUALLY(member_sees(&b, "a", "connected"));
}

Test(a_data_directory, is_opened_alone_only_on_purpose_and_then_keeps_its_sources_position) {
    const char *cluster_id = deliver_and_stop();
    struct flowring_setting settings[] = {
        {"id", "a"}, {"data-dir", a.data_dir}, {NULL, cluster_id}, {NULL, NULL}};
    struct flowring_node *node;
    struct flowring_session *session;
    struct flowring_error error;
    struct flowring_slice position;
    cr_assert_eq(flowring_open(settings, &node, &error), FLOWRING_INVALID);
    cr_assert_not_null(strstr(error.message, cluster_id), "%s", error.message);

    settings[2].name = "move-from";
    cr_assert_eq(flowring_open(settings, &node, &error), FLOWRING_OK, "%s", error.message);
    flowring_close(node);
    settings[2].name = NULL;
    cr_assert_eq(flowring_open(settings, &node, &error), FLOWRING_OK, "%s", error.message);
    cr_assert_eq(flowring_session_create(node, &session, NULL), FLOWRING_OK);
    cr_assert_eq(
        flowring_state_get(session, FLOWRING_CLUSTER_STATE, "tail:read", &position, FLOWRING_FOREVER),
        FLOWRING_OK);
    cr_assert_gt(position.size, 0);
    flowring_session_destroy(session);
    flowring_close(node);

    relaunch(&a, ARGV("--cluster-dir", "new"));
    await_connection(&a);
    apply_flow(&a, WHOLE_FLOW);
    cr_assert_eq(await_every_line().marked, 0);
}
