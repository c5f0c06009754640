/* When links share memory, when they cannot, and how much of it a peer can pin. */
#include "tests/channels/channel.h"
#include "tests/support/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static void leave_link_to_auto(void) {
    every_node_has("link", "auto");
    every_node_has("durability", "memory");
    every_queue_has("compress", "none");
}

TestSuite(shared_memory, .init = leave_link_to_auto, .fini = cluster_stop);

static void deliver_on(const char *link) {
    produce(sender, (struct load){arrival_count(), 100, .content_bytes = KIB});
    assert_exactly_once(arrival_count() + 100);
    await_link(sender, receiver, link);
}

/* Passes over all of the node's events. */
static size_t count_told(const struct node *node, const char *text) {
    size_t count = 0;
    for (struct flowring_event event = {.size = sizeof event};
         flowring_event_next(node->handle, &event, 0) == FLOWRING_OK;)
        count += strstr(event.message, text) != NULL;
    return count;
}

static void expect_tcp_and_one_word_of(const char *cause) {
    deliver_on("tcp");
    proxy_cut(receiver->proxy);
    EVENTUALLY(node_counter(sender, "links_lost") == 1);
    deliver_on("tcp");
    cr_assert_eq(count_told(sender, cause), 1);
    cr_assert_eq(count_told(receiver, cause), 1);
}

Test(shared_memory, is_the_default_and_leaves_nothing_behind) {
    start_pair(NULL, NULL);
    deliver_on("shm");
    cr_assert_gt(shared_mapping_count(), 0);
    cr_assert_null(strstr(file_read("/proc/self/maps", NULL), "/dev/shm/flowring"));
    cr_assert_null(strstr(file_read("/proc/self/maps", NULL), "libibverbs"));
    cluster_stop();
    cr_assert_eq(shared_mapping_count(), 0);
}

Test(shared_memory, gives_way_to_tls_that_either_end_asks_for) {
    start_pair(NULL, SETTINGS({"tls", "on"}));
    deliver_on("tcp");
    cr_assert(link_of(sender, receiver).encrypted);
    cr_assert_eq(shared_mapping_count(), 0);
}

Test(shared_memory, by_name_is_at_odds_with_tls) {
    struct flowring_error error;
    ANSWERS(FLOWRING_INVALID,
            node_try_open(node_define("odd", HOSTED, SETTINGS({"link", "SHM "}, {"tls", "on"})), &error));
    assert_mentions(error.message, "tls on keeps links on TCP");
}

static void limit_file_size(void) {
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){16 * MIB, 16 * MIB}), 0);
}

Test(shared_memory, that_cannot_be_made_leaves_tcp_and_the_log_says_why_once) {
    limit_file_size();
    start_pair(NULL, NULL);
    expect_tcp_and_one_word_of("ulimit -f");
}

Test(shared_memory, by_name_that_cannot_be_made_keeps_a_node_from_opening) {
    struct flowring_error error;
    limit_file_size();
    ANSWERS(FLOWRING_SYSTEM, node_try_open(node_define("small", HOSTED, SETTINGS({"link", "shm"})), &error));
    assert_mentions(error.message, "ulimit -f");
}

/* The bare calls change only this thread, and so the node's threads that it starts. */
static void start_pair_of_two_users(const struct flowring_setting *for_sender) {
    sender = start_sender("sender", for_sender);
    if (syscall(SYS_setresuid, -1, NOBODY, -1) != 0)
        cr_skip_test("changing the user takes root");
    (void)setfsuid(0);
    receiver = start_hosted("receiver", NULL);
    cr_assert_eq(syscall(SYS_setresuid, -1, 0, -1), 0);
    cluster_announce();
}

Test(shared_memory, is_not_shared_with_another_user) {
    start_pair_of_two_users(NULL);
    expect_tcp_and_one_word_of("different users");
    cr_assert_eq(shared_mapping_count(), 0);
}

Test(shared_memory, by_name_is_refused_with_another_user) {
    start_pair_of_two_users(SETTINGS({"link", "shm"}));
    await_refusal("different users", "run both as one");
}

static int enter_new_network(void) {
    if (unshare(CLONE_NEWNET) != 0)
        cr_skip_test("making a network namespace takes root");
    return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
}

static void configure_network(const char *line) {
    struct process ip;
    cr_assert_eq(process_run(&ip, ARGV("sh", "-ec", line), NULL), 0, "%s", ip.err);
    process_free(&ip);
}

Test(shared_memory, across_containers_leaves_tcp_with_tls) {
    every_node_has("secret-file", scratch_path("secret"));
    node_stop(start_hosted("maker-of-the-secret", NULL));
    int first = enter_new_network();
    int second = enter_new_network();
    configure_network(
        scratch_text("ip link add near type veth peer name far netns /proc/%d/fd/%d; ip link set lo up;"
                     "ip address add 192.0.2.2/24 dev near; ip link set near up",
                     getpid(), first));
    receiver = start_local("receiver", SETTINGS({"host", "192.0.2.2"}));
    cr_assert(setns(first, CLONE_NEWNET) == 0 && close(first) == 0 && close(second) == 0);
    configure_network("ip link set lo up; ip address add 192.0.2.1/24 dev far; ip link set far up");
    sender = start_local("sender", SETTINGS({"host", "192.0.2.1"}, {"send-only", "true"}));

    EVENTUALLY(node_reaches(sender, receiver));
    deliver_on("tcp");
    cr_assert(link_of(sender, receiver).encrypted);
    cr_assert_eq(count_told(sender, "different network namespaces"), 1);
}

Test(shared_memory, is_copied_out_once_a_queue_holds_much_of_it) {
    start_pair(NULL, NULL);
    cluster_form();
    produce(sender, (struct load){.count = 400, .content_bytes = 100 * KIB, .per_commit = 4});
    await_delivery(sender);
    EVENTUALLY(node_counter(receiver, "link_bytes_copied") >= 400 * (100 * KIB) - 16 * MIB);
    assert_exactly_once(400);

    /* Once it is all given back, batches are lent again. */
    produce(sender, (struct load){400, 4, 100 * KIB, .per_commit = 4});
    consume_until(404);
    uint64_t copied_bytes = node_counter(receiver, "link_bytes_copied");
    produce(sender, (struct load){404, 40, 100 * KIB, .per_commit = 4});
    assert_exactly_once(444);
    cr_assert_eq(node_counter(receiver, "link_bytes_copied"), copied_bytes);
}

/* A peer's arena is the only mapping that is shared and cannot be written. */
static bool maps_a_peers_arena(void) {
    char *maps = file_read("/proc/self/maps", NULL);
    for (char *line; (line = strsep(&maps, "\n")) != NULL;)
        if (strstr(line, " r--s ") != NULL && strstr(line, "memfd:flowring") != NULL)
            return true;
    return false;
}

Test(shared_memory, of_a_sender_that_is_gone_is_freed_while_its_batches_are_still_queued) {
    start_pair(NULL, NULL);
    cluster_form();
    produce(sender, (struct load){.count = 100, .content_bytes = 20 * KIB, .per_commit = 10});
    await_delivery(sender);
    cr_assert(maps_a_peers_arena());
    node_stop(sender);
    EVENTUALLY(!maps_a_peers_arena());
    assert_exactly_once(100);
}

Test(shared_memory, of_a_sender_that_is_gone_is_freed_by_a_receiver_that_reads_no_more) {
    const char *data_dir = path_join(small_disk_create("disk", 4 * MIB), "data");
    every_node_has("durability", "sync");
    every_node_has("link-timeout", "2s");
    start_pair(NULL, SETTINGS({"data-dir", data_dir}, {"segment-bytes", "256K"}));
    cluster_form();
    produce(sender, (struct load){.count = 12000, .content_bytes = KIB});
    EVENTUALLY(node_status(receiver).disk_full);
    node_stop(sender);
    EVENTUALLY(!maps_a_peers_arena());
}

static bool is_resident(const void *at) {
    unsigned char state;
    size_t page_bytes = (size_t)getpagesize();
    cr_assert_eq(mincore((char *)at - (uintptr_t)at % page_bytes, 1, &state), 0);
    return state & 1;
}

Test(shared_memory, that_was_copied_when_its_sender_went_is_freed_batch_by_batch) {
    start_pair(NULL, NULL);
    cluster_form();
    produce(sender, (struct load){.count = 4, .content_bytes = 200 * KIB, .per_commit = 1});
    await_delivery(sender);
    node_stop(sender);
    EVENTUALLY(!maps_a_peers_arena());

    MUST(flowring_take(receiver->session, receiver->queue, 1, 0));
    const void *content = flowring_next(receiver->session)->content.data;
    cr_assert(is_resident(content));
    commit(receiver->session);
    EVENTUALLY(!is_resident(content));
}

static void *take_each(void *session) {
    while (flowring_take(session, receiver->queue, 1, FLOWRING_FOREVER) == FLOWRING_OK) {
        CHECK(flowring_next(session) != NULL, "a take gave nothing");
        commit(session);
    }
    return NULL;
}

/* With the next ping an hour off, a wake-up that was lost would never be made up for. */
Test(shared_memory, wakes_consumers_that_wait_for_each_flowfile) {
    pthread_t consumers[2];
    every_node_has("link-timeout", "4 hours");
    start_pair(NULL, NULL);
    cluster_form();
    for (size_t i = 0; i < COUNT_OF(consumers); i++)
        cr_assert_eq(pthread_create(&consumers[i], NULL, take_each, node_session(receiver)), 0);
    for (uint32_t count = 1; count <= 3000; count++) {
        produce(sender, (struct load){.count = 1, .content_bytes = count % 2 == 0 ? 100 : 20 * KIB});
        for (uint64_t end_ms = monotonic_ms() + PATIENCE_MS;
             node_counter(receiver, "flowfiles_acked") < count; sched_yield())
            CHECK(monotonic_ms() < end_ms, "flowfile %u was never taken", count);
    }
    await_delivery(sender);
    flowring_shutdown(receiver->handle);
    for (size_t i = 0; i < COUNT_OF(consumers); i++)
        cr_assert_eq(pthread_join(consumers[i], NULL), 0);
}
