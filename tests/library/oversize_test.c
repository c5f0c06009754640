/* Flowfiles and commits that are larger than a node's disk. */
#include "tests/library/traffic.h"

#define DISK_BYTES (8 * MIB)
#define HUGE_BYTES (10 * MIB)
#define MARGINAL_BYTES \
    (7 * MIB + 256 * KIB) /* Less than a receiver expects to hold, and more than it does. */

static const char *disk;

static void start_uncompressed(void) {
    every_queue_has("compress", "none");
}

TestSuite(oversize, .init = start_uncompressed, .fini = cluster_stop);

static const struct flowring_setting *on_small_disk(void) {
    static struct flowring_setting settings[] = {{"data-dir", NULL}, {"segment-bytes", "256K"}, {NULL, NULL}};
    disk = small_disk_create("disk", DISK_BYTES);
    settings[0].value = path_join(disk, "data");
    return settings;
}

/* Adds a mebibyte to the flowfile that is being streamed. */
static enum flowring_status write_more(struct flowring_session *session, int timeout_ms) {
    static char piece[MIB];
    return flowring_put_write(session, (struct flowring_slice){piece, sizeof piece}, timeout_ms);
}

static enum flowring_status stream_until_refused(struct node *node) {
    enum flowring_status status = flowring_put_begin(node->session, node->queue, NULL, 0, PATIENCE_MS);
    for (size_t bytes = 0; status == FLOWRING_OK && bytes < 2 * DISK_BYTES; bytes += MIB)
        status = write_more(node->session, PATIENCE_MS);
    return status;
}

static void await_bulletin(const struct node *node, const char *text) {
    while (strstr(await_event(node, FLOWRING_EVENT_BULLETIN), text) == NULL)
        continue;
}

Test(oversize, a_flowfile_is_refused_and_its_room_is_free_before_the_rollback) {
    struct node *node = start_alone(on_small_disk());
    struct flowring_session *other = node_session(node);
    ANSWERS(FLOWRING_TOO_LARGE, stream_until_refused(node));
    assert_mentions(flowring_session_error(node->session), "too large for the disk under");
    ANSWERS(FLOWRING_TOO_LARGE, flowring_commit(node->session, 0));

    MUST(put_number(other, node->queue, 0, 4 * MIB, PATIENCE_MS));
    commit(other);
    flowring_rollback(node->session);
    node_restart(node);
    assert_exactly_once(1);
}

Test(oversize, a_commit_of_small_flowfiles_is_refused_to_a_host_that_never_waits) {
    struct node *node = start_alone(on_small_disk());
    enum flowring_status status = FLOWRING_OK;
    for (uint32_t i = 0; status == FLOWRING_OK; i++)
        EVENTUALLY((status = put_number(node->session, node->queue, i, 16 * KIB, 0)) != FLOWRING_FULL);
    ANSWERS(FLOWRING_TOO_LARGE, status);
    flowring_rollback(node->session);
    produce(node, (struct load){.count = 100});
    assert_exactly_once(100);
}

Test(oversize, of_two_commits_that_fit_one_at_a_time_one_gives_way) {
    struct node *node = start_alone(on_small_disk());
    struct flowring_session *sessions[] = {node->session, node_session(node)};
    enum flowring_status status;
    size_t turn = 0;
    for (size_t i = 0; i < 2; i++)
        MUST(flowring_put_begin(sessions[i], node->queue, NULL, 0, PATIENCE_MS));
    for (size_t i = 0; i < 6; i++)
        MUST(write_more(sessions[i % 2], PATIENCE_MS));
    EVENTUALLY((status = write_more(sessions[++turn % 2], 20)) < 0);
    ANSWERS(FLOWRING_SYSTEM, status);
    assert_mentions(flowring_session_error(sessions[turn % 2]), "no room for it now");
    MUST(flowring_put_flush(sessions[(turn + 1) % 2], PATIENCE_MS));
}

Test(oversize, one_that_is_stuck_behind_a_backlog_gives_way_too) {
    struct node *node = start_alone(on_small_disk());
    produce(node, (struct load){.count = 2000, .content_bytes = KIB});
    ANSWERS(FLOWRING_SYSTEM, stream_until_refused(node));
    flowring_rollback(node->session);
    produce(node, (struct load){.first = 2000, .count = 100});
    assert_exactly_once(2100);
}

Test(oversize, a_consumer_that_puts_works_off_a_disk_that_a_link_has_filled) {
    struct node *receiver = start_hosted("receiver", on_small_disk());
    struct node *sender = start_sender("sender", NULL);
    struct flowring_queue *onward = node_queue(receiver, "onward", SETTINGS({"strategy", "local"}));
    cluster_form();
    produce(sender, (struct load){.count = 600, .content_bytes = 16 * KIB});
    EVENTUALLY(node_status(receiver).disk_full);
    for (uint32_t i = 0; i < 600; i++) {
        uint32_t number = read_number(receiver->session, take_one(receiver->session, receiver->queue));
        MUST(put_number(receiver->session, onward, number, 0, PATIENCE_MS));
        commit(receiver->session);
        consume(receiver, onward);
    }
    assert_exactly_once(600);
}

/* Numbers 0 and 1 are large, and a hundred small ones follow. */
static void send_large_then_small(struct node *sender, size_t content_bytes) {
    produce(sender, (struct load){.count = 2, .content_bytes = content_bytes});
    produce(sender, (struct load){.first = 2, .count = 100});
}

static void assert_goes_to_the_node_with_room(size_t content_bytes) {
    start_hosted("small", on_small_disk());
    struct node *large = start_hosted("large", NULL);
    struct node *sender = start_sender("sender", NULL);
    cluster_form();
    send_large_then_small(sender, content_bytes);
    assert_exactly_once(102);
    cr_assert(arrival_of(0)->node == large && arrival_of(1)->node == large);
}

Test(oversize, under_round_robin_it_goes_to_a_node_with_room) {
    assert_goes_to_the_node_with_room(HUGE_BYTES);
}

Test(oversize, under_round_robin_it_goes_on_unmarked_from_a_node_that_has_begun_to_store_it) {
    assert_goes_to_the_node_with_room(MARGINAL_BYTES);
}

static void assert_waits_by_name_while_the_rest_flows(const char *strategy, size_t content_bytes) {
    const struct flowring_attribute filename = {flowring_text("filename"), flowring_text("dump.tar")};
    every_queue_has("strategy", strategy);
    every_queue_has("max-bytes", "12M");
    struct node *receiver = start_hosted("receiver", on_small_disk());
    struct node *sender = start_sender("sender", NULL);
    cluster_form();
    MUST(flowring_set_common_attributes(sender->session, &filename, 1));
    send_large_then_small(sender, content_bytes);
    await_bulletin(sender, scratch_text("\"dump.tar\" of %zu bytes is too large for the disk of receiver",
                                        content_bytes));
    consume_until(100);

    node_restart(sender);
    node_restart(receiver);
    produce(sender, (struct load){.first = 102, .count = 100});
    consume_until(200);
    EVENTUALLY(queue_status(sender->queue).outbound_count == 2);
    small_disk_resize(disk, 8 * DISK_BYTES);
    assert_exactly_once(202);
}

Test(oversize, under_hash_it_waits_for_a_larger_disk) {
    assert_waits_by_name_while_the_rest_flows("hash:key", HUGE_BYTES);
}

Test(oversize, under_single_node_it_waits_for_a_larger_disk) {
    assert_waits_by_name_while_the_rest_flows("single-node", MARGINAL_BYTES);
}

Test(oversize, under_least_loaded_it_waits_for_a_larger_disk) {
    assert_waits_by_name_while_the_rest_flows("least-loaded", HUGE_BYTES);
}
