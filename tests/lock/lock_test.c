/* The node's lock is for decisions: no call on a file, checksum, cipher, compression or bulk copy is under
 * it. */
#include "tests/copies/plans.h"
#include "tests/library/traffic.h"
#include "tests/lock/spy.h"

static void stop_nodes(void) {
    spy_stop();
    cluster_stop();
}

TestSuite(lock, .fini = stop_nodes);

static uint64_t count_everywhere(const char *name) {
    uint64_t count = 0;
    for (size_t i = 0; cluster_node(i) != NULL; i++)
        count += cluster_node(i)->handle != NULL ? node_counter(cluster_node(i), name) : 0;
    return count;
}

/* Setting a value copies it once, and checkpoints must not copy it again. */
static void set_large_state(struct node *node) {
    static const char value[32 * KIB];
    MUST(flowring_state_set(node->session, FLOWRING_LOCAL_STATE, "large",
                            (struct flowring_slice){value, sizeof value}));
    commit(node->session);
}

static void assert_lock_was_light(void) {
    cr_assert_null(spy_culprit(), "%s was called under the lock", spy_culprit());
    for (enum cost cost = 0; cost < COST_COUNT; cost++)
        cr_assert_gt(spy_count(cost), 0, "cost %d was never seen", cost);
}

/* Small segments are rolled, reused, widened and removed, and a backlog outgrows memory and is read back. */
static void work_every_path(const char *durability, const char *io_threads) {
    every_node_has("durability", durability);
    every_node_has("io-threads", io_threads);
    every_node_has("tls", "on");
    every_node_has("segment-bytes", "512K");
    every_queue_has("strategy", "hash:key");
    every_queue_has("compress", "lz4");
    struct node *sender = start_sender("sender", NULL);
    struct node *near = start_hosted("near", NULL);
    struct node *gone = node_define("gone", HOSTED, NULL);
    struct flowring_queue *stuck =
        node_queue(near, "stuck", SETTINGS({"strategy", "local"}, {"compress", "none"}));
    set_large_state(near);
    spy_watch(sender->handle);
    spy_watch(near->handle);
    cluster_announce();
    EVENTUALLY(node_reaches(sender, near));

    uint32_t count = 0;
    const struct load loads[] = {{.count = 600, .content_bytes = KIB, .per_commit = 1},
                                 {.count = 4000, .content_bytes = KIB, .per_commit = 400},
                                 {.count = 3, .content_bytes = 3 * MIB, .per_commit = 1},
                                 {.count = 640, .content_bytes = 64 * KIB, .per_commit = 8, .queue = stuck}};
    for (const struct load *each = loads; each < loads + COUNT_OF(loads); count += each++->count) {
        struct load load = *each;
        load.first = count;
        produce(load.queue == NULL ? sender : near, load);
    }
    cluster_remove(gone);
    EVENTUALLY((consume(near, stuck), consume(near, near->queue), arrival_count() == count));
    assert_exactly_once(count);

    assert_lock_was_light();
    cr_assert_gt(count_everywhere("batches_merged"), 0);
    cr_assert_gt(count_everywhere("batches_loaded"), 0);
    cr_assert_gt(count_everywhere("flowfiles_rerouted"), 0);
}

Test(lock, is_not_held_for_work_on_bytes_or_files_with_one_thread) {
    work_every_path("sync", "1");
}

Test(lock, is_not_held_for_work_on_bytes_or_files_with_several_threads) {
    work_every_path("sync", "3");
}

Test(lock, is_not_held_for_work_on_bytes_or_files_without_syncs) {
    work_every_path("buffered", "2");
}

/* A mirror is filled from the disk, fed small and large batches, caught up, freed and at last removed. */
static void work_a_mirror(const char *durability, const char *io_threads) {
    every_node_has("copies", "2");
    every_node_has("durability", durability);
    every_node_has("io-threads", io_threads);
    every_node_has("tls", "on");
    every_node_has("segment-bytes", "512K");
    every_queue_has("strategy", "local");
    every_queue_has("compress", "lz4");
    struct node *owner = start_hosted("owner", NULL);
    struct node *buddy = start_hosted("buddy", NULL);
    cluster_form();
    set_large_state(owner);
    plan_fill(owner, buddy); /* A buddy sets up one large struct when an owner first calls. */
    spy_watch(owner->handle);
    spy_watch(buddy->handle);

    produce(owner, (struct load){.count = 32, .content_bytes = 64 * KIB, .per_commit = 4});
    owner->plan.whole = (struct flowring_buddy){0};
    plan_fill(owner, buddy);
    produce(owner, (struct load){.first = 32, .count = 200, .content_bytes = KIB, .per_commit = 1});
    proxy_cut(buddy->proxy);
    produce(owner, (struct load){.first = 232, .count = 2000, .content_bytes = KIB, .per_commit = 400});
    produce(owner, (struct load){.first = 2232, .count = 2, .content_bytes = 3 * MIB, .per_commit = 1});
    assert_exactly_once(2234);
    cr_assert_gt(node_counter(owner, "mirror_bytes_sent"), 10 * MIB);

    owner->plan.whole = (struct flowring_buddy){0};
    cluster_announce();
    EVENTUALLY(!path_exists(mirror_path(owner, buddy)));
    assert_lock_was_light();
}

Test(lock, is_not_held_for_a_mirror_with_one_thread) {
    work_a_mirror("sync", "1");
}

Test(lock, is_not_held_for_a_mirror_with_several_threads_and_no_syncs) {
    work_a_mirror("buffered", "3");
}

Test(lock, has_a_spy_that_can_tell) {
    struct node *node = start_alone(NULL);
    spy_watch(node->handle);
    spy_checksum_under_lock(node->handle);
    cr_assert_str_eq(spy_culprit(), "checksum");
}

Test(lock, counts_the_time_for_which_it_is_held) {
    uint64_t started_ms = monotonic_ms();
    struct node *node = start_alone(NULL);
    uint64_t before_ns = node_counter(node, "lock_held_nanoseconds");
    produce(node, (struct load){.count = 100, .per_commit = 1});
    uint64_t after_ns = node_counter(node, "lock_held_nanoseconds");
    cr_assert(after_ns > before_ns && after_ns / 1000000 <= monotonic_ms() - started_ms);
}
