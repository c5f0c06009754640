/* What a transfer has only referred to must be in the second copy too. */
#include "tests/copies/pairs.h"

#include <fcntl.h>
#include <unistd.h>

TestSuite(mirrored_amendment, .init = use_copies, .fini = cluster_stop);

enum { SMALL_COUNT = 1000, COUNT = SMALL_COUNT + 1 };

static void transfer_a_backlog(struct node *node) {
    struct flowring_queue *input =
        node_queue(node, "input", SETTINGS({"strategy", "local"}, {"compress", "none"}));
    produce(node, (struct load){0, SMALL_COUNT, 500, .queue = input});
    produce(node, (struct load){SMALL_COUNT, 1, 2 * MIB, .queue = input});
    transfer_count(node, input, node->queue, COUNT, &(struct flowring_attribute){{"stage", 5}, {"done", 4}});
}

Test(mirrored_amendment, is_moved_by_a_takeover) {
    every_queue_has("strategy", "local");
    struct trio trio = trio_define(transfer_a_backlog);
    trio_start_survivors(&trio);
    trio_resume_doomed(&trio);
    trio_await_loss(&trio);
    order_takeover(trio.buddy, trio.doomed);
    await_state(trio.doomed, FLOWRING_OFFLOADED);
    assert_exactly_once(COUNT);
}

/* A numbered flowfile starts with its number and its size. */
static void spoil_number(const struct node *node, uint32_t number, uint32_t content_bytes) {
    const uint32_t label[] = {number, content_bytes};
    const char *path = path_join(node->data_dir, "segment-0000000001");
    size_t size;
    const char *bytes = file_read(path, &size);
    const char *found = memmem(bytes, size, label, sizeof label);
    cr_assert_not_null(found);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    cr_assert_eq(pwrite(fd, "spoilt", 6, found - bytes), 6);
    cr_assert(fsync(fd) == 0 && close(fd) == 0);
}

Test(mirrored_amendment, is_mended_from_the_buddy) {
    every_node_has("segment-bytes", "8M");
    every_queue_has("strategy", "local");
    struct node *owner = start_local("owner", NULL);
    start_local("buddy", NULL);
    cluster_form();
    await_copy_on(owner, "buddy");
    transfer_a_backlog(owner);
    node_restart(owner);
    cluster_form();
    await_copy_on(owner, "buddy");

    spoil_number(owner, 555, 500);
    assert_exactly_once(COUNT);
    cr_assert_gt(node_counter(owner, "batches_mended"), 0);
}
