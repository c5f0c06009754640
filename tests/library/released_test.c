/* Data directories that pass between this release and the last. scripts/build-released builds that. */
#include "tests/library/traffic.h"
#include "tests/support/process.h"

#include <signal.h>

static struct process process;

static void require_release(void) {
    if (!path_exists(RELEASED_PROGRAM))
        cr_skip_test("the last release is not built; run scripts/build-released");
}

TestSuite(a_released_directory, .init = require_release, .fini = cluster_stop);

Test(a_released_directory, opens_there_after_a_fan_out_and_is_refused_after_a_transfer) {
    struct node *node = start_alone(NULL);
    struct flowring_queue *fan_out;
    MUST(flowring_fan_out_create((struct flowring_queue *[]){node->queue, local_queue(node, "other")}, 2,
                                 &fan_out, NULL));
    produce(node, (struct load){0, 1, 2 * MIB, .queue = fan_out});
    flowring_fan_out_destroy(fan_out);
    node_stop(node);
    const char *const *check = ARGV(RELEASED_PROGRAM, "journal", "check", node->data_dir);
    cr_assert_eq(process_run(&process, check, NULL), 0, "%s", process.err);
    assert_mentions(process.out, "other");
    process_free(&process);

    node_start(node);
    transfer_count(node, node->queue, local_queue(node, "other"), 1, NULL);
    node_stop(node);
    cr_assert_neq(process_run(&process, check, NULL), 0);
    assert_mentions(process.err, "has format 3");
    process_free(&process);
    node_start(node);
    cr_assert_eq(consume(node, local_queue(node, "other")), 2);
}

Test(a_released_directory, opens_here_under_an_id_that_is_not_utf8) {
    struct node *node = node_define("a", LOCAL, SETTINGS({"id", "caf\xe9"}));
    process_start(&process,
                  ARGV(RELEASED_PROGRAM, "node", "--id", "caf\xe9", "--data-dir", node->data_dir,
                       "--cluster-dir", scratch_path("cluster"), "--balance-port", "0", "--cluster-port", "0",
                       "--web-port", "0"),
                  NULL);
    process_await_output(&process, "this node is connected");
    cr_assert_eq(kill(process.pid, SIGTERM), 0);
    cr_assert_eq(process_wait(&process), 0);
    process_free(&process);
    node_start(node);
}
